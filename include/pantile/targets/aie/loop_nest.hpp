// A kernel's loops, and its loads and stores as affine functions of them.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/lang/tile_ir.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>

namespace pantile::detail::aie {

using numbers = llvm::SmallVector<std::int64_t, 8>;
inline constexpr int none = -1;

/// Equal keys stay in rising order.
inline void sort_by(llvm::MutableArrayRef<int> items, llvm::function_ref<std::int64_t(int)> key) {
  std::ranges::sort(items, {}, [&](int item) { return std::pair(key(item), item); });
}

/// On an `scf.for` that takes tiles: its dimension, as a position in the kernel's summary.
inline constexpr llvm::StringLiteral dimension_attribute = "pantile.dimension";

struct loop_info {
  int dimension = none;  ///< None if it takes one element at a time.
  std::int64_t extent = 1;
  int parent = none;
  mlir::Value counter;
  mlir::scf::ForOp op;  ///< Null if it is parallel.
};

struct index_form {
  std::int64_t constant = 0;
  numbers factors;  ///< One for each loop of the kernel.
};

struct access_info {
  mlir::Operation* op = nullptr;
  int tensor = 0;
  bool is_store = false;
  mlir::MemRefType type;
  int loop = none;  ///< The innermost around it.
  llvm::SmallVector<index_form, 4> indices;
  llvm::SmallVector<int> axes;  ///< The loop that each axis of its vector runs along.

  [[nodiscard]] mlir::Value tile() const {
    return !is_store                                ? op->getResult(0)
           : mlir::isa<mlir::vector::ScatterOp>(op) ? op->getOperands().back()
                                                    : op->getOperand(0);
  }
  [[nodiscard]] bool depends_on(int other) const {
    return other != none && llvm::any_of(indices, [&](const index_form& index) { return index.factors[other] != 0; });
  }
};

inline bool is_load(mlir::Operation* op) {
  return mlir::isa_and_present<mlir::vector::TransferReadOp, mlir::vector::GatherOp>(op);
}
inline bool is_store(mlir::Operation* op) {
  return mlir::isa<mlir::vector::TransferWriteOp, mlir::vector::ScatterOp>(op);
}

/// The parallel loops come first, and count as nested in their order.
class loop_nest {
 public:
  loop_nest(mlir::func::FuncOp function, const kernel_info& info) : parallel_loops(static_cast<int>(info.grid.size())) {
    auto grid = *function.getOps<mlir::scf::ForallOp>().begin();
    body = grid.getBody();
    for (int number = 0; number < parallel_loops; ++number)
      loops.push_back({number, grid.getStaticUpperBound()[number], number - 1, grid.getInductionVar(number)});
    for (auto loop : ops_in<mlir::scf::ForOp>(function)) {
      const auto dimension = loop->getAttrOfType<mlir::IntegerAttr>(dimension_attribute);
      loops.push_back({dimension ? static_cast<int>(dimension.getInt()) : none,
                       mlir::getConstantIntValue(loop.getUpperBound()).value_or(0), loop_around(loop),
                       loop.getInductionVar(), loop});
    }
    for (mlir::Operation* op : ops_in(function)) {
      if (is_load(op) || is_store(op)) add_access(op, info);
    }
  }

  int parallel_loops;
  mlir::Block* body;  ///< What each tile of the parallel loops runs.
  std::vector<loop_info> loops;
  std::vector<access_info> accesses;

  [[nodiscard]] int number_of(mlir::Operation* loop) const {
    const auto found = llvm::find_if(loops, [&](const loop_info& each) { return each.op == loop; });
    return found == loops.end() ? parallel_loops - 1 : static_cast<int>(found - loops.begin());
  }
  [[nodiscard]] int loop_around(mlir::Operation* op) const { return number_of(op->getParentOp()); }

  [[nodiscard]] mlir::Block* body_of(int loop) const {
    return loop < parallel_loops ? body : &loops[loop].op->getRegion(0).front();
  }

  [[nodiscard]] int access_of(mlir::Operation* op) const { return access_numbers_.lookup_or(op, none); }

 private:
  void add_terms(index_form& index, mlir::Value value, std::int64_t factor) const {
    if (const auto constant = mlir::getConstantIntValue(value)) {
      index.constant += factor * *constant;
      return;
    }
    if (const auto loop = std::ranges::find(loops, value, &loop_info::counter); loop != loops.end()) {
      index.factors[loop - loops.begin()] += factor;
      return;
    }
    mlir::Operation* op = value.getDefiningOp();
    if (mlir::isa_and_present<mlir::arith::AddIOp>(op)) {
      for (const mlir::Value term : op->getOperands()) add_terms(index, term, factor);
      return;
    }
    const auto scale =
        mlir::isa_and_present<mlir::arith::MulIOp>(op) ? mlir::getConstantIntValue(op->getOperand(1)) : std::nullopt;
    if (!scale) fail("an index is not an affine function of the loops");
    add_terms(index, op->getOperand(0), factor * *scale);
  }

  void read_transfer(access_info& access, mlir::VectorTransferOpInterface transfer) const {
    for (const auto& [index, value] : llvm::zip(access.indices, transfer.getIndices())) add_terms(index, value, 1);
    // Of the loops in an index, only the vector's own takes more than one element at a time.
    for (const unsigned dimension : tensor_dimensions(transfer)) {
      for (int loop = access.loop; loop != none; loop = loops[loop].parent) {
        if (access.indices[dimension].factors[loop] != 0 && step_of(loop) > 1) access.axes.push_back(loop);
      }
    }
  }

  void read_scattered(access_info& access) const {
    const auto indices = access.op->getAttrOfType<mlir::AffineMapAttr>(indices_attribute);
    if (!indices) fail("a gather or scatter has lost its affine form");
    llvm::SmallVector<int> open;
    for (int loop = access.loop; loop != none; loop = loops[loop].parent) open.insert(open.begin(), loop);
    for (const auto& [index, expression] : llvm::zip(access.indices, indices.getValue().getResults())) {
      const auto at_unit = [&, &expression = expression](std::size_t position) {
        llvm::SmallVector<mlir::AffineExpr> point;
        for (std::size_t each = 0; each < open.size(); ++each)
          point.push_back(mlir::getAffineConstantExpr(each == position ? 1 : 0, access.op->getContext()));
        return mlir::cast<mlir::AffineConstantExpr>(expression.replaceDims(point)).getValue();
      };
      index.constant = at_unit(open.size());
      for (const auto& [position, loop] : llvm::enumerate(open))
        index.factors[loop] = at_unit(position) - index.constant;
    }
    for (const int position : access.op->getAttrOfType<mlir::DenseI32ArrayAttr>(axes_attribute).asArrayRef())
      access.axes.push_back(open[position]);
  }

  [[nodiscard]] std::int64_t step_of(int loop) const {
    if (loop < parallel_loops) return mlir::cast<mlir::scf::ForallOp>(body->getParentOp()).getStaticStep()[loop];
    return mlir::getConstantIntValue(mlir::scf::ForOp(loops[loop].op).getStep()).value_or(1);
  }

  void add_access(mlir::Operation* op, const kernel_info& info) {
    auto transfer = mlir::dyn_cast<mlir::VectorTransferOpInterface>(op);
    mlir::Value memory = transfer ? transfer.getBase() : op->getOperand(0);
    if (auto flat = memory.getDefiningOp<mlir::memref::CollapseShapeOp>()) memory = flat.getSrc();
    access_info access{op, info.buffers.at(mlir::cast<mlir::BlockArgument>(memory).getArgNumber()), is_store(op),
                       mlir::cast<mlir::MemRefType>(memory.getType()), loop_around(op)};
    access.indices.assign(access.type.getRank(), {0, numbers(loops.size())});
    if (transfer) read_transfer(access, transfer);
    if (!transfer) read_scattered(access);
    access_numbers_[op] = static_cast<int>(accesses.size());
    accesses.push_back(std::move(access));
  }

  llvm::DenseMap<mlir::Operation*, int> access_numbers_;
};

}  // namespace pantile::detail::aie
