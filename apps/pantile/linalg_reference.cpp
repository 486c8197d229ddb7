#include "linalg_reference.hpp"

#include <pantile/core/isolation.hpp>
#include <pantile/import/module.hpp>

#include "loop_lowering.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;

/// What may differ without being wrong.
struct tolerance {
  double share_of_largest = 5e-5;  ///< For a float: sums are made in another order, and halves are rounded.
  double whole = 0;                ///< For an integer: one, if it was converted from such a float.
};

tolerance tolerance_for(mlir::ModuleOp module) {
  constexpr double most_steps = 0x1p33;
  tolerance allowed;
  double steps = 0;
  module.walk([&](mlir::Operation* op) {
    if (auto loops = mlir::dyn_cast<mlir::linalg::LinalgOp>(op)) {
      double points = 1;
      for (const std::int64_t length : loops.getStaticLoopRanges()) points *= std::max<double>(length, 1);
      steps += points;
    }
    if (mlir::isa<mlir::arith::FPToSIOp, mlir::arith::FPToUIOp>(op)) allowed.whole = 1;
    for (const mlir::Type type : op->getResultTypes()) {
      const mlir::Type scalar = mlir::getElementTypeOrSelf(type);
      if (is_half(scalar)) allowed.share_of_largest = std::max(allowed.share_of_largest, scalar.isF16() ? 2e-3 : 1e-2);
    }
  });
  if (steps > most_steps) refuse("scalar loops would take {:.1e} steps", steps);
  return allowed;
}

/// Adds a function that passes plain buffers to the entry and stores its results.
class caller {
 public:
  caller(mlir::func::FuncOp entry, const argument_list& arguments, const run_arrays& arrays)
      : ops_(entry.getLoc(), entry), entry_(entry) {
    auto source = arrays.sources.begin();
    auto result = arrays.results.begin();
    for (const package::argument& each : arguments) {
      const array& given = each.is_output ? *result++ : *source++;
      const element type = detail::is_floating(each.type) ? element::f32 : each.type;
      // An input and what it holds afterwards are one buffer.
      buffers_.try_emplace(stem_of(each.name),
                           each.is_output ? array(type, given.shape()) : detail::converted(given, type));
    }
  }

  void run() {
    auto module = mlir::cast<mlir::ModuleOp>(entry_->getParentOp());
    for (mlir::Operation& op : llvm::make_early_inc_range(*module.getBody())) {
      if (mlir::isa<mlir::SymbolOpInterface>(op) && !mlir::isa<mlir::ModuleOp>(op)) {
        mlir::SymbolTable::setSymbolVisibility(&op, mlir::SymbolTable::Visibility::Private);
      } else if (op.use_empty()) {
        op.erase();
      }
    }
    constexpr llvm::StringLiteral name = "pantile.reference";
    auto function = mlir::func::FuncOp::create(ops_, name, ops_.getFunctionType({}, {}));
    ops_.setInsertionPointToStart(function.addEntryBlock());
    llvm::SmallVector<mlir::Value> operands;
    for (const auto [number, type] : llvm::enumerate(entry_.getArgumentTypes()))
      operands.push_back(passed(buffer(fmt::format("arg{}", number), type), type));
    auto call = mlir::func::CallOp::create(ops_, entry_, operands);
    for (const auto [number, value] : llvm::enumerate(call.getResults()))
      store(value, buffer(fmt::format("result{}", number), value.getType()));
    mlir::func::ReturnOp::create(ops_);
    function.setType(ops_.getFunctionType(function.front().getArgumentTypes(), {}));
    run_as_loops(module, name, addresses_);
  }

  [[nodiscard]] const array& expected(const std::string& name) const { return buffers_.at(stem_of(name)); }

 private:
  static std::string stem_of(const std::string& name) { return name.substr(0, name.find('_')); }

  mlir::Value buffer(const std::string& name, mlir::Type type) {
    if (!buffers_.contains(name)) {
      const auto memory = mlir::cast<mlir::MemRefType>(type);
      if (!memory.hasStaticShape()) refuse("the size of {} is not known", name);
      buffers_.try_emplace(name, element::i32, memory.getShape().vec());
    }
    array& values = buffers_.at(name);
    if (mlir::getElementTypeOrSelf(type).isInteger(1)) {
      for (std::byte& each : values.bytes()) each = each == std::byte{0} ? each : std::byte{1};
    }
    addresses_.push_back(values.bytes().data());
    llvm::ArrayRef<std::int64_t> shape = values.shape();
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
    shape = shape.take_back(shaped ? shaped.getRank() : 0);
    return ops_.getBlock()->addArgument(mlir::MemRefType::get(shape, mlir::getElementTypeOrSelf(type)), ops_.getLoc());
  }

  mlir::Value passed(mlir::Value memory, mlir::Type type) {
    if (!mlir::isa<mlir::ShapedType>(type)) return mlir::memref::LoadOp::create(ops_, memory);
    if (mlir::isa<mlir::MemRefType>(type)) return mlir::memref::CastOp::create(ops_, type, memory).getResult();
    const mlir::Type fixed = mlir::memref::getTensorTypeFromMemRefType(memory.getType());
    return mlir::tensor::CastOp::create(ops_, type, mlir::bufferization::ToTensorOp::create(ops_, fixed, memory, true))
        .getResult();
  }

  void store(mlir::Value value, mlir::Value memory) {
    if (!mlir::isa<mlir::ShapedType>(value.getType())) {
      mlir::memref::StoreOp::create(ops_, value, memory);
    } else if (mlir::isa<mlir::MemRefType>(value.getType())) {
      mlir::memref::CopyOp::create(ops_, value, memory);
    } else {
      mlir::bufferization::MaterializeInDestinationOp::create(ops_, mlir::Type(), value, memory, false, true);
    }
  }

  mlir::ImplicitLocOpBuilder ops_;
  mlir::func::FuncOp entry_;
  std::map<std::string, array> buffers_;
  std::vector<void*> addresses_;
};

std::string difference(const array& result, const array& expected, tolerance allowed) {
  double largest = 0;
  for (const double value : values_of(expected))
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double limit = detail::is_floating(result.type()) ? allowed.share_of_largest * largest : allowed.whole;
  array rounded(result.type(), {});
  std::int64_t wrong = 0;
  std::string first;
  for (std::int64_t position = 0; position < result.size(); ++position) {
    const double got = result.get(position);
    const double wanted = expected.get(position);
    rounded.set(0, wanted);
    if (got == rounded.get(0) || std::abs(got - wanted) <= limit || (std::isnan(got) && std::isnan(wanted))) continue;
    if (wrong++ == 0) first = fmt::format("element {} is {}, not {}", position, got, wanted);
  }
  return wrong == 0 ? "" : fmt::format("{} of {} elements are wrong; {}", wrong, result.size(), first);
}

/// Returns what is wrong, or nothing.
std::string faults_in(const linalg_file& file, const argument_list& arguments, const run_arrays& arrays) {
  detail::importer::parsed_file parsed = detail::importer::parse_file(file.path, file.entry);
  const mlir::ScopedDiagnosticHandler quiet(parsed.context.get(), [](mlir::Diagnostic& /*diagnostic*/) {});
  for (const char* dialect : {"memref", "tensor"}) parsed.context->getOrLoadDialect(dialect);
  const tolerance allowed = tolerance_for(*parsed.module);
  widen_halves(*parsed.module);
  caller reference(parsed.entry, arguments, arrays);
  reference.run();
  for (const auto [output, result] : llvm::zip(only(arguments, true), arrays.results)) {
    const std::string fault = difference(result, reference.expected(output.name), allowed);
    if (!fault.empty()) return fmt::format("{}: {}", output.name, fault);
  }
  return "";
}

}  // namespace

reference_verdict check_against_loops(const linalg_file& file, const argument_list& arguments,
                                      const run_arrays& arrays) {
  try {
    // Random inputs may divide by zero there.
    const std::string fault = detail::run_isolated([&](const detail::stage_reporter& report) {
      report("the reference");
      return faults_in(file, arguments, arrays);
    });
    std::int64_t count = 0;
    for (const array& result : arrays.results) count += result.size();
    return {fault.empty() ? verdict::right : verdict::wrong,
            fault.empty() ? fmt::format("{} elements checked: all agree with the reference", count) : fault};
  } catch (const error& problem) {
    return {verdict::not_checked, fmt::format("not checked, as there is no reference: {}", problem.what())};
  }
}

}  // namespace apps
