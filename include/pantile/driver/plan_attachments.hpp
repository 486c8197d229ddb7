// What the pass plan adds to a trace: the planner's reasons, and where each kernel came from.
#pragma once

#include <pantile/core/mapped_file.hpp>
#include <pantile/driver/pass.hpp>
#include <pantile/trace/kernel_profile.hpp>
#include <pantile/trace/planning.hpp>

#include <llvm/ADT/StringExtras.h>

#include <set>

namespace pantile::detail {

/// The name of the op that a line of MLIR text starts with, after any results. Empty if there is none.
inline std::string op_name_on(llvm::StringRef line) {
  line = line.ltrim();
  if (line.starts_with("%")) line = line.split('=').second.ltrim();
  const llvm::StringRef name =
      line.ltrim('"').take_while([](char letter) { return llvm::isAlnum(letter) || letter == '.' || letter == '_'; });
  return name.contains('.') ? name.str() : "";
}

/// Reads the ops' names from their files, as far into each as is needed.
inline void name_source_ops(kernel_profile& profile) {
  std::map<std::string, std::multimap<int, source_op*>> wanted;
  for (profiled_kernel& kernel : profile.kernels) {
    for (source_op& each : kernel.sources) wanted[each.file].emplace(each.line, &each);
  }
  for (const auto& [path, lines] : wanted) {
    if (std::error_code unknown; !path.ends_with(".mlir") || !std::filesystem::is_regular_file(path, unknown)) continue;
    const shared_bytes file = map_descriptor(descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
    llvm::StringRef rest = file.view();
    for (int line = 1; const auto& [number, source] : lines) {
      for (; line < number && !rest.empty(); ++line) rest = rest.split('\n').second;
      source->op = op_name_on(rest.take_until([](char letter) { return letter == '\n' || letter == '<'; }));
    }
  }
  // What unpacks an argument or a constant has the line that declares it.
  for (profiled_kernel& kernel : profile.kernels)
    std::erase_if(kernel.sources,
                  [](const source_op& each) { return each.op == "func.func" || each.op == "arith.constant"; });
}

/// A constant, a plain load, or a view or a conversion of one. Its line is that of whatever made the value.
inline bool only_fetches(mlir::Operation* op) {
  while (op != nullptr && mlir::isa<broadcast_op, transpose_op, mlir::CastOpInterface>(op))
    op = op->getOperand(0).getDefiningOp();
  auto load = mlir::dyn_cast_or_null<load_op>(op);
  return op == nullptr || op->hasTrait<mlir::OpTrait::ConstantLike>() || (load && !has_computed(load.indices()));
}

inline profiled_kernel describe_sources(kernel_op kernel) {
  profiled_kernel described{kernel.name().str()};
  std::set<std::pair<std::string, int>> places;
  for (mlir::Operation* op : ops_in(kernel)) {
    const place where = place_in(op->getLoc());
    if (where.line > 0 && !only_fetches(op)) places.emplace(where.file, where.line);
  }
  for (const auto& [file, line] : places) described.sources.push_back({file, line});
  for (const mlir::Value parameter : kernel.parameters()) {
    const auto type = mlir::cast<mlir::MemRefType>(parameter.getType());
    if (!type.hasStaticShape()) return described.bytes = 0, described;
    described.bytes += type.getNumElements() * llvm::divideCeil(type.getElementTypeBitWidth(), 8U);
  }
  return described;
}

/// The reasons leave the IR whether or not anyone wants them.
inline void attach_plans(compilation_unit& unit) {
  program_op program = unit.program();
  if (unit.wants_attachments) {
    planning_record planning;
    kernel_profile profile;
    llvm::StringMap<int> launches;
    for (launch_op launch : program.all<launch_op>()) ++launches[launch.kernel()];
    for (kernel_op kernel : program.kernels()) {
      profile.kernels.emplace_back(describe_sources(kernel)).launches = launches[kernel.name()];
      if (kernel->hasAttr(reasons_attribute))
        planning.kernels[kernel.name().str()] = read_record<plan_reasons>(kernel, reasons_attribute);
    }
    name_source_ops(profile);
    unit.attachments[std::string(kernel_profile::kind)] = encode_picture(profile);
    unit.attachments[std::string(planning_record::kind)] = encode_picture(planning);
  }
  for (const kernel_op kernel : program.kernels()) kernel->removeAttr(reasons_attribute);
}

}  // namespace pantile::detail
