#include "linalg_reference.hpp"

#include <pantile/core/isolation.hpp>
#include <pantile/import/module.hpp>

#include "bufferization.hpp"
#include "linalg_evaluator.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;

/// Adds a function that passes plain buffers to the entry and stores its results.
class caller {
 public:
  caller(mlir::func::FuncOp entry, const argument_list& arguments, const run_arrays& arrays)
      : ops_(entry.getLoc(), entry), entry_(entry) {
    auto source = arrays.sources.begin();
    auto result = arrays.results.begin();
    for (const package::argument& each : arguments) {
      const array& given = each.is_output ? *result++ : *source++;
      // An input and what it holds afterwards are one buffer.
      arrays_.try_emplace(stem_of(each.name), &given);
      if (!each.is_output) inputs_.insert(each.name);
    }
  }

  /// Returns the roundoff of the coarsest float that was computed.
  double run(const bounds::precision& asked) {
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
    bufferize(module);
    narrow_f64(module);
    return evaluate_function(function, arguments_, asked);
  }

  [[nodiscard]] std::vector<enclosure> expected(const package::argument& output) const {
    const auto& [storage, bits] = buffers_.at(stem_of(output.name));
    std::vector<enclosure> elements = *storage;
    for (enclosure& each : elements) each = stored_as(bits == 1 ? as_unsigned(each, 1) : each, output.type);
    return elements;
  }

 private:
  static std::string stem_of(const std::string& name) { return name.substr(0, name.find('_')); }

  mlir::Value buffer(const std::string& name, mlir::Type type) {
    const array* given = arrays_.contains(name) ? arrays_.at(name) : nullptr;
    if (given == nullptr && !mlir::cast<mlir::MemRefType>(type).hasStaticShape())
      refuse("the size of {} is not known", name);
    auto shape = given != nullptr ? llvm::ArrayRef(given->shape()) : mlir::cast<mlir::MemRefType>(type).getShape();
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
    shape = shape.take_back(shaped ? shaped.getRank() : 0);
    const bounds::scalar_type scalar(type);
    // Two elements of 4 bits come in a byte.
    index_list unpacked(shape);
    if (scalar.bits == 4) unpacked.back() = shaped.getShape().back();
    const std::int64_t row_bytes = shape.empty() ? 1 : shape.back();
    shape = unpacked;
    std::vector<enclosure>& elements = *arguments_.emplace_back(strided_view::dense(shape, scalar.unknown())).storage;
    for (std::int64_t position = 0; inputs_.contains(name) && position < std::ssize(elements); ++position) {
      const std::int64_t column = scalar.bits == 4 ? position % shape.back() : 0;
      const double value = scalar.bits != 4
                               ? given->get(position)
                               : std::floor(given->get((position / shape.back() * row_bytes) + (column / 2)) /
                                            (column % 2 == 0 ? 1 : 16));
      const enclosure number = bounds::exactly(scalar.bits == 1 ? static_cast<double>(value != 0) : value);
      elements.at(position) = scalar.format              ? number
                              : std::abs(value) < 0x1p53 ? wrapped(number, scalar.bits)
                                                         : bounds::any_integer(64, value);
    }
    buffers_.try_emplace(name, arguments_.back().storage, scalar.bits);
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
  std::map<std::string, const array*> arrays_;
  std::set<std::string> inputs_;
  std::vector<strided_view> arguments_;
  std::map<std::string, std::pair<std::shared_ptr<std::vector<enclosure>>, int>>
      buffers_;  ///< With their width in bits.
};

reference_verdict compare_with_file(const linalg_file& file, const argument_list& arguments, const run_arrays& arrays,
                                    const bounds::precision& asked) {
  detail::importer::parsed_file parsed =
      detail::importer::parse_file(file.path, file.entry, detail::safetensors_files(file.weights));
  const mlir::ScopedDiagnosticHandler quiet(parsed.context.get(), [](mlir::Diagnostic& /*diagnostic*/) {});
  for (const char* dialect : {"memref", "tensor"}) parsed.context->getOrLoadDialect(dialect);
  caller reference(parsed.entry, arguments, arrays);
  const double roundoff = reference.run(asked);
  bounds::comparison all;
  std::string name;
  for (const auto [output, result] : llvm::zip(only(arguments, true), arrays.results)) {
    const bounds::comparison found = bounds::compare(result, {reference.expected(output), {}, roundoff});
    if (found.wrong.count > 0) return verdict_of(found, result.size(), output.name);
    if (!name.empty()) continue;
    all.checked += found.checked;
    if (found.undecided.count > 0) all = found, name = output.name;
  }
  return verdict_of(all, all.checked, name);
}

}  // namespace

reference_verdict check_against_linalg(const linalg_file& file, const argument_list& arguments,
                                       const run_arrays& arrays, const bounds::precision& asked) {
  try {
    // Upstream's passes may crash on a file that pantile takes.
    const std::string reply = detail::run_isolated([&](const detail::stage_reporter& report) {
      report("the reference");
      const reference_verdict found = compare_with_file(file, arguments, arrays, asked);
      return static_cast<char>(found.result) + found.text;
    });
    return {static_cast<verdict>(reply.front()), reply.substr(1)};
  } catch (const error& problem) {
    return {verdict::not_checked, fmt::format("not checked, as there is no reference: {}", problem.what()), false};
  }
}

}  // namespace apps
