// Walks a function from its arguments to its results, following calls and the contents of memrefs.
#pragma once

#include <pantile/import/extension_ops.hpp>
#include <pantile/import/plan.hpp>
#include <pantile/import/respell.hpp>
#include <pantile/import/tensor_ops.hpp>
#include <pantile/runtime/array.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace pantile::detail::importer {

class translator {
 public:
  /// `fixed` gives sizes to the function's dynamic dimensions, by their names.
  translator(function_graph& result, const std::string& path, const extents& fixed)
      : result_(result), all_(result.all), values_(all_, path), tensors_(values_), fixed_(fixed) {}

  /// All that is wrong with a function that `run` refuses, as far as one fault does not hide another.
  std::vector<std::string> survey(mlir::func::FuncOp function) {
    values_.problems.emplace();
    values_.attempt({}, [&] { run(function); });
    return *values_.problems;
  }

  void run(mlir::func::FuncOp function) {
    const place start = values_.locate(function.getLoc());
    expanded_size(function, 0);
    result_.name = identifier_for(function.getName());
    for (const mlir::BlockArgument argument : function.getArguments())
      values_.attempt(argument, [&] { declare(argument, start); });
    mlir::Operation* exit = walk(function);
    for (const parameter& input : result_.inputs) {
      // A memref that is returned is a result, even if it is an argument too.
      const mlir::Value argument = function.getArgument(input.position);
      if (written_.contains(input.position) && !llvm::is_contained(exit->getOperands(), argument))
        result_.outputs.push_back({input.name + "_after", input.type, values_[argument], {}, -1, input.where});
    }
    const place end = values_.locate(exit->getLoc());
    for (const auto [number, value] : llvm::enumerate(exit->getOperands())) {
      const view contents = values_[value];
      const element type = checked_type(value.getType(), all_.shape_of(contents.axes));
      result_.outputs.push_back({fmt::format("result{}", number), type, contents, {}, -1, end});
    }
    if (result_.outputs.empty()) refuse_at(start, "the function returns nothing and writes to none of its arguments");
    const std::set<std::int64_t> live = live_tensors();
    std::erase_if(result_.inputs, [&](const parameter& input) {
      return written_.contains(input.position) && !live.contains(input.tensor);
    });
  }

 private:
  static std::string identifier_for(llvm::StringRef name) {
    constexpr std::size_t longest = 64;
    std::string text = name.take_front(longest).str();
    std::ranges::replace_if(text, [](char letter) { return !llvm::isAlnum(letter); }, '_');
    return is_identifier(text) ? text : "f" + text;
  }

  mlir::func::FuncOp callee_of(mlir::func::CallOp call) {
    values_.locate(call.getLoc());
    auto callee = symbols_.lookupNearestSymbolFrom<mlir::func::FuncOp>(call, call.getCalleeAttr());
    if (!callee || callee.isExternal()) refuse_at(all_.where, "@{} has no body in the file", call.getCallee().str());
    return callee;
  }

  /// The number of operations once every call is inlined, which may be exponential in the size of the file.
  std::int64_t expanded_size(mlir::func::FuncOp function, int depth) {
    if (depth > deepest_nesting) refuse_at(all_.where, "calls are recursive or nest over {} deep", deepest_nesting);
    if (const auto known = sizes_.find(function); known != sizes_.end()) return known->second;
    std::int64_t count = 0;
    for (mlir::Operation& op : function.front()) {
      auto call = mlir::dyn_cast<mlir::func::CallOp>(op);
      count += call ? expanded_size(callee_of(call), depth + 1) : 1;
      if (count > most_operations)
        refuse_at(values_.locate(op.getLoc()), "with calls inlined there are over {} operations", most_operations);
    }
    return sizes_[function] = count;
  }

  /// The type in which an argument or a result is passed.
  element checked_type(mlir::Type type, const std::vector<size>& shape) {
    const mlir::Type scalar = mlir::getElementTypeOrSelf(type);
    if (scalar.isF64()) refuse_type(all_.where, scalar);
    const element narrow = element_for(all_.where, type);
    const element held = is_wide(scalar) ? element::i64 : narrow;
    std::vector<std::int64_t> least;
    least.reserve(shape.size());
    for (const size each : shape) least.push_back(std::max<std::int64_t>(each.value, 1));
    concerning(fmt::format("{}:{}", all_.where.file, all_.where.line), [&] { return checked_bytes(held, least); });
    return held == element::boolean ? element::u8 : held;
  }

  void declare(mlir::BlockArgument argument, place function) {
    if (values_.locate(argument.getLoc()).line == 0) all_.where = function;
    if (is_empty(argument)) return values_.set_empty(argument);
    const mlir::Type type = argument.getType();
    std::vector<size> shape;
    for (const std::int64_t length : dimensions_of(all_.where, type)) {
      shape.push_back(mlir::ShapedType::isDynamic(length) ? all_.add_unknown() : all_.checked_size(length));
      const std::int64_t given = fixed_.find(all_.spelled(shape.back())).value_or(dynamic);
      if (given != dynamic) all_.unify(shape.back(), all_.checked_size(given));
      shape.back() = all_.resolved(shape.back());
    }
    const std::size_t number = argument.getArgNumber();
    const bool is_packed =
        mlir::getElementTypeOrSelf(type).isSignlessInteger(4) && mlir::isa<mlir::TensorType>(type) && !shape.empty();
    const size row = is_packed ? shape.back() : size();
    if (is_packed && !row.is_static()) all_.refuse_dynamic("the rows of a tensor of i4 have a dynamic length");
    if (is_packed) shape.back() = {divide_up(row.value, 2)};
    const mlir::Type held_type =
        is_packed ? mlir::IntegerType::get(type.getContext(), 8, mlir::IntegerType::Unsigned) : type;
    parameter input{
        fmt::format("arg{}", number), checked_type(held_type, shape), {}, {}, std::ssize(all_.tensors), all_.where};
    input.position = number;
    input.contents = stored_view(all_, buffer_role::input,
                                 mlir::getElementTypeOrSelf(type).isInteger(1) ? element::boolean : input.type, shape);
    input.stored_axes = all_.without_units(input.contents.axes);
    result_.inputs.push_back(input);
    if (!mlir::isa<mlir::MemRefType>(type)) {
      values_.set(argument, is_packed ? nibbles_of(all_, input.contents, row) : input.contents);
      return;
    }
    const memory held = value_table::allocation(input.contents);
    values_.set(argument, memory{held.get, [this, held, number](const view& next) {
                                   written_.insert(number);
                                   held.set(next);
                                 }});
  }

  std::set<std::int64_t> live_tensors() {
    std::set<std::int64_t> live;
    const auto note = [&](const formulas& roots) {
      for (const formula part : all_.parts_of(roots)) {
        if (all_[part].reads_memory()) live.insert(all_[part].number);
      }
    };
    for (const parameter& output : result_.outputs) note({output.contents.value});
    for (std::int64_t number = std::ssize(all_.tensors) - 1; number >= 0; --number) {
      const tensor& each = all_.tensors[number];
      if ((live.contains(number) || !each.assertions.empty()) && each.role == buffer_role::temporary)
        note(graph::roots_of(each.value, each.reduced));
    }
    return live;
  }

  /// Returns the function's terminator.
  mlir::Operation* walk(mlir::func::FuncOp function) {
    for (mlir::Operation& op : function.front()) {
      values_.locate(op.getLoc());
      if (mlir::isa<mlir::func::ReturnOp>(op)) return &op;
      values_.attempt(op.getResults(), [&] { translate(&op); });
    }
    refuse_at(all_.where, "a function must be one block that ends in a return");
  }

  void translate(mlir::Operation* op) {
    const place where = all_.where;
    if (auto call = mlir::dyn_cast<mlir::func::CallOp>(op)) {
      mlir::func::FuncOp callee = callee_of(call);
      for (const auto [inner, outer] : llvm::zip(callee.getArguments(), call.getOperands()))
        values_.set_copy(inner, outer);
      for (const auto [outer, inner] : llvm::zip(call.getResults(), walk(callee)->getOperands()))
        values_.set_copy(outer, inner);
    } else if (touches_no_element(op)) {
      auto loops = mlir::dyn_cast<mlir::linalg::LinalgOp>(op);
      for (const mlir::OpResult result : op->getResults()) {
        if (is_empty(result)) values_.set_empty(result);
        if (!is_empty(result)) values_.set_copy(result, loops.getDpsInits()[result.getResultNumber()]);
      }
    } else if (auto loops = mlir::dyn_cast<mlir::linalg::LinalgOp>(op)) {
      structured_result(values_, loops, 0).check_effects();
      std::vector<std::pair<mlir::Value, view>> stores;
      for (const auto [slot, destination] : llvm::enumerate(loops.getDpsInits())) {
        const auto make = [&, slot = slot] { return structured_result(values_, loops, slot).translate(); };
        all_.where = where;
        if (slot < op->getNumResults()) values_.define(op->getResult(slot), make);
        if (slot >= op->getNumResults()) stores.emplace_back(destination, make());
      }
      for (const auto& [destination, contents] : stores) values_.store(destination, contents);
    } else if (is_assertion(op)) {
      assertion_prover assertions(values_);
      assertions.require(op, values_[op->getOperand(0)].value);
      assertions.finish();
    } else if (is_extension(op)) {
      for (const mlir::OpResult result : op->getResults())
        values_.define(result, [&] { return extension_reader(values_, op).translate(result.getResultNumber()); });
    } else if (!on_memory(op)) {
      const auto is_memory = llvm::IsaPred<mlir::BaseMemRefType>;
      const bool only_reads = mlir::isa<mlir::memref::DimOp, mlir::memref::LoadOp>(op) ||
                              op->getName().getStringRef() == "bufferization.to_tensor";
      if (op->getNumResults() == 0 || llvm::any_of(op->getResultTypes(), is_memory) ||
          (!only_reads && (llvm::any_of(op->getOperandTypes(), is_memory) || has_effects_inside(op))))
        refuse_operation(where, op);
      for (const mlir::Value result : op->getResults()) values_.define(result, [&] { return tensors_.translate(op); });
    }
  }

  static bool has_effects_inside(mlir::Operation* op) {
    return op->getNumRegions() > 0 && !mlir::isMemoryEffectFree(op);
  }

  /// Whether it loops over an empty tensor, copies one, or only makes some. Such loops leave their outputs as they
  /// were.
  static bool touches_no_element(mlir::Operation* op) {
    namespace memref = mlir::memref;
    if (mlir::isa<mlir::linalg::LinalgOp, memref::CopyOp>(op)) return llvm::any_of(op->getOperands(), is_empty);
    return op->getNumResults() > 0 && llvm::all_of(op->getResults(), is_empty) && mlir::wouldOpBeTriviallyDead(op);
  }

  /// Returns whether `op` makes a memref or stores to one.
  bool on_memory(mlir::Operation* op) {
    namespace memref = mlir::memref;
    const llvm::StringRef name = op->getName().getStringRef();
    const bool stores = mlir::isa<memref::CopyOp, mlir::linalg::SoftmaxOp>(op) || name.ends_with("_in_destination");
    if (stores && op->isRegistered() && op->getNumResults() == 0) {
      auto softmax = mlir::dyn_cast<mlir::linalg::SoftmaxOp>(op);
      values_.store(op->getOperand(1), softmax ? tensors_.normalised(softmax) : values_[op->getOperand(0)]);
    } else if (auto store = mlir::dyn_cast<memref::StoreOp>(op)) {
      values_.store(store.getMemRef(), tensors_.with_element(store.getValue(), store.getMemRef(), store.getIndices()));
    } else if (mlir::isa<memref::AllocOp, memref::AllocaOp>(op)) {
      const mlir::Value made = op->getResult(0);
      values_.set(made, value_table::allocation(values_.undefined(made.getType(), op->getOperands())));
    } else if (name == "bufferization.to_buffer" || name == "bufferization.clone") {
      values_.set(op->getResult(0), value_table::allocation(values_[op->getOperand(0)]));
    } else if (name == "bufferization.alloc_tensor" && op->getNumOperands() == 0) {
      values_.set(op->getResult(0), values_.undefined(op->getResult(0).getType(), {}));
    } else if (auto use = mlir::dyn_cast<memref::GetGlobalOp>(op)) {
      auto global = symbols_.lookupNearestSymbolFrom<memref::GlobalOp>(op, use.getNameAttr());
      if (global.isExternal() || global.isUninitialized())
        refuse_at(all_.where, "this global has no value in the file");
      const memory held = value_table::allocation(tensors_.constant_of(global.getInitialValueAttr(), use.getType()));
      values_.set(use, memory{held.get, [this](const view& /*next*/) {
                                refuse_at(all_.where, "a global cannot be written to");
                              }});
    } else if (mlir::isa<memref::CastOp, memref::AssumeAlignmentOp, memref::MemorySpaceCastOp>(op)) {
      values_.set(op->getResult(0), values_.memory_of(op->getOperand(0)));
    } else if (mlir::isa<memref::CollapseShapeOp, memref::ExpandShapeOp, memref::SubViewOp>(op)) {
      values_.set(op->getResult(0), alias(op, values_.memory_of(op->getOperand(0))));
    } else {
      return mlir::isa<memref::DeallocOp>(op);
    }
    return true;
  }

  memory alias(mlir::Operation* op, const memory& whole) {
    if (auto slice = mlir::dyn_cast<mlir::memref::SubViewOp>(op)) {
      const window part = tensors_.window_of(slice);
      return {[=, this, dropped = slice.getDroppedDims()] {
                return tensor_reader::without(sliced(all_, whole.get(), part), dropped);
              },
              [=, this](const view& next) { whole.set(inserted(all_, next, whole.get(), part)); }, whole.depth + 1};
    }
    return {[=, this, shape = tensors_.new_shape(op)] { return reshaped(all_, whole.get(), shape); },
            [=, this, shape = all_.shape_of(whole.get().axes)](const view& next) {
              whole.set(reshaped(all_, next, shape));
            },
            whole.depth + 1};
  }

  function_graph& result_;
  graph& all_;
  value_table values_;
  tensor_reader tensors_;
  const extents& fixed_;
  mlir::SymbolTableCollection symbols_;
  llvm::DenseMap<mlir::Operation*, std::int64_t> sizes_;
  std::set<std::size_t> written_;
};

}  // namespace pantile::detail::importer
