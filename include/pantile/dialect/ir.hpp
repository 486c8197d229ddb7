// Small tools that passes share: scalar arithmetic that reads as arithmetic, and questions about values.
#pragma once

#include <pantile/dialect/layouts.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

#include <numeric>

namespace pantile::detail {

inline op_builder builder_before(mlir::Operation* op) { return {op->getLoc(), op}; }

inline op_builder builder_after(mlir::Value value) {
  op_builder ops(value.getLoc(), value.getContext());
  ops.setInsertionPointAfterValue(value);
  return ops;
}

inline mlir::Value integer_constant(op_builder& ops, mlir::Type type, std::int64_t value) {
  return mlir::arith::ConstantOp::create(ops, ops.getIntegerAttr(type, value));
}

/// A non-negative integer or index in the IR. Operations on it are emitted, and folded where they can be.
class scalar {
 public:
  scalar(op_builder& ops, mlir::Value value) : ops_(&ops), value_(value) {}
  scalar(op_builder& ops, mlir::Type type, std::int64_t value) : scalar(ops, integer_constant(ops, type, value)) {}

  operator mlir::Value() const { return value_; }
  [[nodiscard]] mlir::Value value() const { return value_; }

  scalar operator+(auto other) const { return combine<mlir::arith::AddIOp>(other); }
  scalar operator-(auto other) const { return combine<mlir::arith::SubIOp>(other); }
  scalar operator*(auto other) const { return combine<mlir::arith::MulIOp>(other); }
  scalar operator/(auto other) const { return combine<mlir::arith::DivUIOp>(other); }
  scalar operator%(auto other) const { return combine<mlir::arith::RemUIOp>(other); }
  scalar operator&(auto other) const { return combine<mlir::arith::AndIOp>(other); }
  scalar operator|(auto other) const { return combine<mlir::arith::OrIOp>(other); }
  scalar operator^(auto other) const { return combine<mlir::arith::XOrIOp>(other); }
  scalar operator<<(auto other) const { return combine<mlir::arith::ShLIOp>(other); }
  scalar operator>>(auto other) const { return combine<mlir::arith::ShRUIOp>(other); }
  [[nodiscard]] scalar at_most(auto other) const { return combine<mlir::arith::MinUIOp>(other); }
  [[nodiscard]] scalar divided_up(std::int64_t divisor) const { return (*this + (divisor - 1)) / divisor; }
  [[nodiscard]] scalar below(auto other) const { return compare(mlir::arith::CmpIPredicate::ult, other); }
  [[nodiscard]] scalar equals(auto other) const { return compare(mlir::arith::CmpIPredicate::eq, other); }

  /// For a condition.
  [[nodiscard]] scalar choose(mlir::Value chosen, mlir::Value otherwise) const {
    return {*ops_, ops_->createOrFold<mlir::arith::SelectOp>(value_, chosen, otherwise)};
  }

  [[nodiscard]] scalar as(mlir::Type type) const {
    const mlir::Type own = value_.getType();
    if (own == type) return *this;
    if (own.isIndex() || type.isIndex()) return {*ops_, ops_->createOrFold<mlir::arith::IndexCastOp>(type, value_)};
    if (own.getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth()) {
      return {*ops_, ops_->createOrFold<mlir::arith::TruncIOp>(type, value_)};
    }
    return {*ops_, ops_->createOrFold<mlir::arith::ExtUIOp>(type, value_)};
  }
  [[nodiscard]] scalar as_i32() const { return as(ops_->getI32Type()); }
  [[nodiscard]] scalar as_i64() const { return as(ops_->getI64Type()); }
  [[nodiscard]] scalar as_index() const { return as(ops_->getIndexType()); }

 private:
  [[nodiscard]] static mlir::Value operand(mlir::Value other) { return other; }
  [[nodiscard]] mlir::Value operand(std::integral auto other) const {
    return integer_constant(*ops_, value_.getType(), static_cast<std::int64_t>(other));
  }

  template <class Op>
  [[nodiscard]] scalar combine(auto other) const {
    return {*ops_, ops_->createOrFold<Op>(value_, operand(other))};
  }

  [[nodiscard]] scalar compare(mlir::arith::CmpIPredicate predicate, auto other) const {
    return {*ops_, ops_->createOrFold<mlir::arith::CmpIOp>(predicate, value_, operand(other))};
  }

  op_builder* ops_;
  mlir::Value value_;
};

/// Where a loop that has an early `end` may stop, if its dimension has `extent` elements. `range_of` gives the first
/// and the last position of an enclosing loop's tile, in the type of `extent`. The loop always runs once, since a
/// target may start its sums in the first step. `bound`, if it is not null, is an i32 that is added to the end.
inline scalar emit_loop_end(op_builder& ops, const affine_index& end, mlir::Value bound, scalar extent,
                            llvm::function_ref<std::pair<scalar, scalar>(const loop_index_info&)> range_of) {
  const mlir::Type type = extent.value().getType();
  scalar sum(ops, type, end.constant);
  for (const auto& [loop, factor] : end.terms) {
    const auto [first, last] = range_of(loop);
    sum = (factor > 0 ? last : first) * factor + sum;
  }
  if (bound) {
    // An end beyond every extent is as good as another, and this one cannot overflow.
    bound = ops.createOrFold<mlir::arith::MinSIOp>(bound, integer_constant(ops, bound.getType(), largest_extent));
    sum =
        sum + (type.isIndex() ? scalar(ops, bound).as_index().value() : mlir::arith::ExtSIOp::create(ops, type, bound));
  }
  return scalar(ops, ops.createOrFold<mlir::arith::MaxSIOp>(sum, integer_constant(ops, type, 1))).at_most(extent);
}

/// Emits `body` under a condition.
template <class Body>
void only_if(op_builder& ops, mlir::Value condition, const Body& body) {
  const mlir::OpBuilder::InsertionGuard guard(ops);
  if (!mlir::matchPattern(condition, mlir::m_One())) {
    ops.setInsertionPoint(mlir::scf::IfOp::create(ops, condition, false).thenBlock()->getTerminator());
  }
  body();
}

/// Of the positions of a hardware axis that hold the same elements, true at one.
inline scalar emit_is_first_copy(op_builder& ops, const layout& arrangement, axis along, scalar id) {
  scalar result(ops, ops.getI1Type(), -1);
  for (const digit& each : arrangement.digits()) {
    if (each.along != along) continue;
    if (each.dimension == replicated) result = (id % each.size).equals(0) & result;
    id = id / each.size;
  }
  return result;
}

/// What position `id` of a hardware axis adds to each coordinate: `layout::offset`, in the IR.
inline llvm::SmallVector<scalar> emit_offset(op_builder& ops, const layout& arrangement, axis along, scalar id) {
  llvm::SmallVector<scalar> result(arrangement.rank(), scalar(ops, id.value().getType(), 0));
  for (const digit& each : arrangement.digits()) {
    if (each.along != along) continue;
    if (each.dimension != replicated) result[each.dimension] = result[each.dimension] + id % each.size * each.stride;
    id = id / each.size;
  }
  return result;
}

/// A number that certainly divides an integer value; 0 if the value is 0.
inline std::int64_t known_divisor(mlir::Value value) {
  if (const auto constant = mlir::getConstantIntValue(value)) return std::abs(*constant);
  if (auto loop = mlir::scf::getForInductionVarOwner(value)) {
    return std::gcd(known_divisor(loop.getLowerBound()), known_divisor(loop.getStep()));
  }
  mlir::Operation* op = value.getDefiningOp();
  if (mlir::isa_and_present<mlir::arith::IndexCastOp, mlir::arith::ExtUIOp>(op))
    return known_divisor(op->getOperand(0));
  if (!mlir::isa_and_present<mlir::arith::AddIOp, mlir::arith::MulIOp>(op)) return 1;
  const std::int64_t left = known_divisor(op->getOperand(0));
  const std::int64_t right = known_divisor(op->getOperand(1));
  if (mlir::isa<mlir::arith::AddIOp>(op)) return std::gcd(left, right);
  // Only alignment is ever asked about, so keeping the low powers of two is enough and cannot overflow.
  constexpr std::int64_t plenty = 1 << 16;
  return std::gcd(left, plenty) * std::gcd(right, plenty);
}

inline bool is_multiple_of(mlir::Value value, std::int64_t divisor) { return known_divisor(value) % divisor == 0; }

/// The ops of one kind under `root`, in program order. Passes loop over these instead of walking, because they throw
/// and no exception may cross MLIR's own frames.
template <class Op = mlir::Operation*>
std::vector<Op> ops_in(mlir::Operation* root) {
  std::vector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) {
    if (op != root) found.push_back(op);
  });
  return found;
}

inline void erase_dead_ops(mlir::Operation* root) {
  const std::vector<mlir::Operation*> all = ops_in(root);
  for (mlir::Operation* op : llvm::reverse(all)) {
    if (mlir::isOpTriviallyDead(op)) op->erase();
  }
}

inline void replace(mlir::Operation* op, mlir::ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

/// Whether a value has several elements in registers: it is a tile, or in lower code a vector.
inline bool is_tile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType, mlir::VectorType>(value.getType()); }
inline mlir::ShapedType tile_type_of(mlir::Value tile) { return mlir::cast<mlir::ShapedType>(tile.getType()); }
inline mlir::VectorType vector_type_of(mlir::Value vector) { return mlir::cast<mlir::VectorType>(vector.getType()); }

/// An index takes what it does on a GPU.
inline int element_bytes(mlir::Value value) {
  if (mlir::getElementTypeOrSelf(value).isIndex()) return 4;
  return static_cast<int>(mlir::getElementTypeOrSelf(value).getIntOrFloatBitWidth() + 7) / 8;
}

/// Whether an op only changes which element of another tile is where.
inline bool is_view(mlir::Operation* op) {
  return mlir::isa_and_present<transpose_op, broadcast_op>(op) && is_tile(op->getOperand(0));
}

/// For a transpose, broadcast, conversion or cast: the source dimension that each result dimension reads, if any.
inline llvm::SmallVector<int> source_dimensions(mlir::Operation* view) {
  if (mlir::isa<cast_op>(view))
    return llvm::to_vector(llvm::seq<int>(static_cast<int>(tile_type_of(view->getResult(0)).getRank())));
  const names source = axes_of(view->getOperand(0));
  return llvm::map_to_vector(axes_of(view->getResult(0)), [&](llvm::StringRef name) {
    const auto* found = llvm::find(source, name);
    return found == source.end() ? replicated : static_cast<int>(found - source.begin());
  });
}

}  // namespace pantile::detail
