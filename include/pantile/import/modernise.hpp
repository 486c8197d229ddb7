// Replaces older operations by today's, so that the verifier and the translator know only one spelling. The module has
// not been verified yet, so nothing is assumed of an operation but that its operands exist.
#pragma once

#include <pantile/import/external_weights.hpp>
#include <pantile/import/respell.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>

namespace pantile::detail::importer {

class moderniser {
 public:
  moderniser(mlir::MLIRContext& context, external_weights& weights) : ops_(&context), weights_(weights) {}

  /// Failures are reported as diagnostics, but for missing weights, which are refused.
  mlir::LogicalResult run(mlir::ModuleOp module) {
    module->walk([](mlir::func::FuncOp function) { drop_fences(function); });
    llvm::SmallVector<mlir::Operation*> all;
    module->walk([&](mlir::Operation* op) {
      const bool is_global = name_of(op) == "util.global" || name_of(op) == "ml_program.global";
      if (is_global) globals_[setting(op, "sym_name")] = setting(op, op->isRegistered() ? "value" : "initial_value");
      all.push_back(op);
    });
    for (mlir::Operation* op : all) {
      if (mlir::failed(update(op))) return mlir::failure();
    }
    return mlir::success();
  }

 private:
  static llvm::StringRef name_of(mlir::Operation* op) {
    llvm::StringRef name = op->getName().getStringRef();
    name.consume_front(older_prefix);
    return name;
  }

  /// The generic form may give it as a property or as an attribute.
  static mlir::Attribute setting(mlir::Operation* op, llvm::StringRef name) {
    const auto properties = mlir::dyn_cast_or_null<mlir::DictionaryAttr>(op->getPropertiesAsAttribute());
    return properties && properties.contains(name) ? properties.get(name) : op->getAttr(name);
  }

  /// IREE gives a model an entry point `NAME$async`, which takes two fences, and a function `NAME` that waits for it.
  static void drop_fences(mlir::func::FuncOp function) {
    if (function.isExternal() || !function.getSymNameAttr()) return;
    mlir::Block& body = function.front();
    if (llvm::any_of(body, [](mlir::Operation& op) { return name_of(&op) == "hal.fence.await"; }))
      return function.erase();
    if (llvm::StringRef name = function.getSymName(); name.consume_back("$async")) {
      function.setSymName(name);
      function.removeArgAttrsAttr();
      body.eraseArguments([](mlir::BlockArgument each) {
        const auto type = mlir::dyn_cast<mlir::OpaqueType>(each.getType());
        return each.use_empty() && type && type.getTypeData() == "fence";
      });
    }
  }

  static mlir::LogicalResult replace(mlir::Operation* op, mlir::ValueRange values) {
    op->replaceAllUsesWith(values);
    op->erase();
    return mlir::success();
  }

  mlir::LogicalResult update(mlir::Operation* op) {
    ops_.setInsertionPoint(op);
    const llvm::StringRef name = name_of(op);
    const bool is_unary = op->getNumOperands() == 1 && op->getNumResults() == 1;
    if (is_unary && name.ends_with(".expand_shape") && op->isRegistered() && !setting(op, "static_output_shape"))
      return add_output_shape(op);
    if (name == "util.global.load" || name.starts_with("ml_program.global_load")) return load_global(op);
    if (name == op->getName().getStringRef()) return mlir::success();
    if (name.starts_with("tm_tensor.") || name.starts_with("iree_linalg_ext.")) {
      // The generic form gives them as properties.
      if (const auto given = mlir::dyn_cast_or_null<mlir::DictionaryAttr>(op->getPropertiesAsAttribute()))
        llvm::for_each(given,
                       [&](mlir::NamedAttribute each) { op->setDiscardableAttr(each.getName(), each.getValue()); });
      return mlir::success();
    }
    if (name.starts_with("linalg.")) return make_generic(op);
    if (name == "util.global" && op->getNumResults() == 0) return replace(op, {});
    if (name == "hal.tensor.barrier" && op->getOperandTypes() == op->getResultTypes() &&
        !llvm::is_contained(op->getUsers(), op))
      return replace(op, llvm::to_vector(op->getOperands()));
    if (is_unary && name.starts_with("hal.tensor.")) return pass_tensor(op);
    if (!is_unary || !name.starts_with("bufferization.")) return op->emitOpError("is malformed");
    mlir::OperationState modern(op->getLoc(), name.ends_with("to_tensor") ? name : "bufferization.to_buffer",
                                op->getOperands(), op->getResultTypes(), op->getAttrs());
    return replace(op, ops_.create(modern)->getResults());
  }

  mlir::LogicalResult load_global(mlir::Operation* op) {
    const auto symbol = mlir::dyn_cast_or_null<mlir::SymbolRefAttr>(setting(op, "global"));
    const auto global = symbol ? globals_.find(symbol.getLeafReference()) : globals_.end();
    if (op->getNumResults() != 1 || global == globals_.end()) return op->emitOpError("needs a global of this file");
    const mlir::Type type = op->getResult(0).getType();
    mlir::TypedAttr value = weights_.value_of_global(symbol.getLeafReference(), global->second, type, op->getLoc());
    if (!value) value = mlir::dyn_cast_or_null<mlir::TypedAttr>(global->second);
    if (!value || !mlir::arith::ConstantOp::isBuildableWith(value, type))
      return op->emitOpError("needs a global whose value is in the file, or in a safetensors file");
    return replace(op, mlir::arith::ConstantOp::create(ops_, op->getLoc(), value).getResult());
  }

  /// IREE's entry points take and return opaque buffers. The function gets the tensors in their place.
  mlir::LogicalResult pass_tensor(mlir::Operation* op) {
    auto function = mlir::dyn_cast<mlir::func::FuncOp>(op->getParentOp());
    mlir::Value source = op->getOperand(0);
    const bool is_import = name_of(op).ends_with("import");
    if (!function || (is_import && (!mlir::isa<mlir::BlockArgument>(source) || !source.hasOneUse())) ||
        source.getDefiningOp() == op)
      return op->emitOpError("can only pass a function's argument or result");
    if (is_import) source.setType(op->getResult(0).getType());
    (void)replace(op, source);
    mlir::Block& body = function.front();
    if (!body.empty()) function.setType(ops_.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
    return mlir::success();
  }

  /// Each group could have one dynamic size, which is what the others leave.
  mlir::LogicalResult add_output_shape(mlir::Operation* op) {
    const auto type = mlir::dyn_cast<mlir::ShapedType>(op->getResult(0).getType());
    const auto source = mlir::dyn_cast<mlir::ShapedType>(op->getOperand(0).getType());
    const auto groups = mlir::dyn_cast_or_null<mlir::ArrayAttr>(setting(op, "reassociation"));
    if (!type || !source || !type.hasRank() || !source.hasRank() || !groups) return op->emitOpError("is malformed");
    llvm::ArrayRef<std::int64_t> rest = type.getShape();
    for (const auto [axis, group] : llvm::enumerate(groups.getValue().take_front(source.getRank()))) {
      const auto members = mlir::dyn_cast<mlir::ArrayAttr>(group);
      const llvm::ArrayRef<std::int64_t> sizes = rest.take_front(members ? members.size() : 0);
      rest = rest.drop_front(sizes.size());
      if (llvm::count_if(sizes, mlir::ShapedType::isDynamic) != 1) continue;
      std::uint64_t others = 1;
      for (const std::int64_t size : sizes) others *= std::max<std::int64_t>(size, 1);
      const mlir::Value whole = mlir::linalg::createOrFoldDimOp(ops_, op->getLoc(), op->getOperand(0), axis);
      const mlir::Value divisor = mlir::arith::ConstantIndexOp::create(ops_, op->getLoc(), others);
      op->insertOperands(op->getNumOperands(),
                         mlir::arith::DivSIOp::create(ops_, op->getLoc(), whole, divisor).getResult());
    }
    op->setAttr("static_output_shape", ops_.getDenseI64ArrayAttr(type.getShape()));
    return mlir::success();
  }

  llvm::SmallVector<mlir::AffineMap> product_maps(llvm::StringRef name) {
    const unsigned batch = name.contains("batch") ? 1 : 0;
    const auto map = [&](unsigned row, unsigned column, bool is_transposed) {
      llvm::SmallVector<unsigned> loops(batch, 0);
      loops.append({batch + (is_transposed ? column : row), batch + (is_transposed ? row : column)});
      return mlir::AffineMap::getMultiDimMapWithTargets(batch + 3, loops, ops_.getContext());
    };
    return {map(0, 2, name.ends_with("_a")), map(2, 1, name.ends_with("_b")), map(0, 1, false)};
  }

  static llvm::StringRef function_of(mlir::Operation* op, bool is_unary) {
    const mlir::Attribute given = setting(op, "fun");
    if (!given) return is_unary ? "exp" : "add";
    if (auto unary = mlir::dyn_cast<mlir::linalg::UnaryFnAttr>(given); unary && is_unary)
      return stringifyEnum(unary.getValue());
    if (auto binary = mlir::dyn_cast<mlir::linalg::BinaryFnAttr>(given); binary && !is_unary)
      return stringifyEnum(binary.getValue());
    return "";
  }

  mlir::Value computed(llvm::StringRef function, llvm::SmallVector<mlir::Value> operands) {
    const mlir::Type type = operands.front().getType();
    const mlir::Location location = operands.front().getLoc();
    if (function == "square") return computed("mul", {operands[0], operands[0]});
    if (function == "reciprocal")
      return computed("div", {mlir::arith::ConstantOp::create(ops_, location, ops_.getOneAttr(type)), operands[0]});
    const bool is_float = type.isFloat();
    const bool is_bit = type.isInteger(1);
    const std::string name = llvm::StringSwitch<std::string>(function)
                                 .Case("add", is_float ? "arith.addf"
                                              : is_bit ? "arith.ori"
                                                       : "arith.addi")
                                 .Case("sub", is_float ? "arith.subf" : "arith.subi")
                                 .Case("mul", is_float ? "arith.mulf" : "arith.muli")
                                 .Case("div", is_float ? "arith.divf" : "arith.divsi")
                                 .Case("div_unsigned", "arith.divui")
                                 .Case("max_signed", is_float ? "arith.maximumf" : "arith.maxsi")
                                 .Case("min_signed", is_float ? "arith.minimumf" : "arith.minsi")
                                 .Case("max_unsigned", is_float ? "arith.maximumf" : "arith.maxui")
                                 .Case("min_unsigned", is_float ? "arith.minimumf" : "arith.minui")
                                 .Case("negf", "arith.negf")
                                 .Case("abs", is_float ? "math.absf" : "math.absi")
                                 .Default("math." + function.str());
    return ops_.create(location, ops_.getStringAttr(name), operands, type)->getResult(0);
  }

  /// Every operand is first converted to the result's element type, and a scalar is broadcast.
  mlir::LogicalResult make_generic(mlir::Operation* op) {
    namespace linalg = mlir::linalg;
    const llvm::StringRef name = name_of(op);
    const bool is_product = name.contains("matmul");
    const unsigned inputs = name.ends_with("unary") ? 1 : 2;
    const auto is_usable = [](mlir::Type type) {
      const mlir::Type scalar = mlir::getElementTypeOrSelf(type);
      return (scalar.isSignlessInteger() || scalar.isFloat()) &&
             (scalar == type || mlir::isa<mlir::RankedTensorType, mlir::MemRefType>(type));
    };
    const llvm::StringRef function = function_of(op, inputs == 1);
    if (op->getNumOperands() != inputs + 1 || !llvm::all_of(op->getOperandTypes(), is_usable) || function.empty())
      return op->emitOpError("needs ") << inputs << " inputs and one output of plain numbers, and a function to match";
    const auto rank_of = [](mlir::Value operand) {
      const auto type = mlir::dyn_cast<mlir::ShapedType>(operand.getType());
      return type ? type.getRank() : 0;
    };
    const mlir::Value output = op->getOperands().back();
    llvm::SmallVector<mlir::AffineMap> maps;
    for (const mlir::Value operand : op->getOperands()) {
      maps.push_back(rank_of(operand) == 0 ? mlir::AffineMap::get(rank_of(output), 0, ops_.getContext())
                                           : ops_.getMultiDimIdentityMap(rank_of(output)));
    }
    if (is_product) maps = product_maps(name);
    llvm::SmallVector<mlir::utils::IteratorType> loops(maps.back().getNumDims(), mlir::utils::IteratorType::parallel);
    if (is_product) loops.back() = mlir::utils::IteratorType::reduction;
    const auto cast = mlir::dyn_cast_or_null<linalg::TypeFnAttr>(setting(op, "cast"));
    const bool is_unsigned = name.ends_with("unsigned") || (cast && cast.getValue() == linalg::TypeFn::cast_unsigned);
    auto generic = linalg::GenericOp::create(
        ops_, op->getLoc(), op->getResultTypes(), op->getOperands().drop_back(), output, maps, loops,
        [&](mlir::OpBuilder& /*same*/, mlir::Location location, mlir::ValueRange elements) {
          llvm::SmallVector<mlir::Value> operands;
          for (mlir::Value each : elements.drop_back()) {
            each.setLoc(location);
            operands.push_back(convertScalarToDtype(ops_, location, each, elements.back().getType(), is_unsigned));
          }
          const mlir::Value value =
              is_product ? computed("add", {computed("mul", operands), elements.back()}) : computed(function, operands);
          linalg::YieldOp::create(ops_, location, value);
        });
    return replace(op, generic.getResults());
  }

  mlir::OpBuilder ops_;
  external_weights& weights_;
  llvm::DenseMap<mlir::Attribute, mlir::Attribute> globals_;
};

}  // namespace pantile::detail::importer
