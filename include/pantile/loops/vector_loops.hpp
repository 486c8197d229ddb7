// Loop nests that cover a tile a register at a time, and the code that computes one register of an expression there.
//
//   write (%x + broadcast %bias) : 8x32        for %m = 0 to 8 { for %n = 0 to 32 step 16 {
//                                         ->     store (load %x[%m, %n] + load %bias[%n]) : vector<16xf32> } }
//
// An element is found by one coordinate for each axis, whatever the order of a tile's dimensions. So transposes and
// broadcasts need no code at all.
#pragma once

#include <pantile/loops/expression.hpp>

namespace pantile::detail::loops {

using registers = llvm::SmallVector<mlir::Value>;

/// A register's worth of a tile: coordinates within the tile, and lanes that go on from there along one axis.
struct position {
  llvm::SmallDenseMap<axis_id, mlir::Value, 8> coordinates{};
  axis_id along = no_axis;
  int lanes = 1;
  mlir::Value mask;  ///< The lanes that count. Null if all do.

  [[nodiscard]] position at(axis_id which, mlir::Value coordinate) const {
    position result = *this;
    result.coordinates[which] = coordinate;
    return result;
  }

  [[nodiscard]] position across(axis_id which, int count, mlir::Value live = nullptr) const {
    return {coordinates, which, count, live};
  }
};

using position_visitor = llvm::function_ref<void(const position&)>;

/// Emits a loop that threads registers through `body(index, registers)`, and returns the last. A loop that is known to
/// run once or never leaves no loop.
inline registers emit_loop(op_builder& ops, scalar begin, scalar end, std::int64_t step, const registers& start,
                           llvm::function_ref<registers(scalar, const registers&)> body) {
  const auto first = mlir::getConstantIntValue(begin.value());
  const auto last = mlir::getConstantIntValue(end.value());
  if (first && last && *last - *first <= step) return *last > *first ? body(begin, start) : start;
  auto loop = mlir::scf::ForOp::create(ops, begin, end, integer_constant(ops, begin.value().getType(), step), start);
  const mlir::OpBuilder::InsertionGuard guard(ops);
  loop.getBody()->clear();
  ops.setInsertionPointToEnd(loop.getBody());
  mlir::scf::YieldOp::create(ops, body(scalar(ops, loop.getInductionVar()), registers(loop.getRegionIterArgs())));
  return loop.getResults();
}

/// One loop of a nest. It counts from 0.
struct axis_range {
  axis_id along = no_axis;
  mlir::Value end;
  std::int64_t step = 1;
};

/// Emits a nest of loops, outermost first, around `visit`. That is given `from` with a coordinate from each loop.
inline void emit_nest(op_builder& ops, llvm::ArrayRef<axis_range> ranges, const position& from,
                      position_visitor visit) {
  if (ranges.empty()) return visit(from);
  const axis_range& outer = ranges.front();
  emit_loop(ops, {ops, outer.end.getType(), 0}, {ops, outer.end}, outer.step, {},
            [&](scalar index, const registers& none) {
              emit_nest(ops, ranges.drop_front(), from.at(outer.along, index), visit);
              return none;
            });
}

/// Emits a loop that reduces along one axis, each lane for itself. `term` gives the register at each position.
inline mlir::Value emit_reduction(op_builder& ops, mlir::vector::CombiningKind kind, const axis_range& range,
                                  const position& from, mlir::Value start,
                                  llvm::function_ref<mlir::Value(const position&)> term) {
  const auto step = [&](scalar index, const registers& totals) {
    const mlir::Value next = term(from.at(range.along, index));
    return registers{mlir::vector::makeArithReduction(ops, ops.getLoc(), kind, totals[0], next)};
  };
  return emit_loop(ops, {ops, range.end.getType(), 0}, {ops, range.end}, range.step, {start}, step)[0];
}

/// Computes the register of any tile at one position, and each only once. This class knows views, constants and
/// elementwise ops; a target derives from it to say how memory is read.
class evaluator {
 public:
  evaluator(const evaluator&) = default;
  evaluator& operator=(const evaluator&) = delete;
  virtual ~evaluator() = default;

  /// Says that a tile's register is at hand.
  void bind(mlir::Value tile, mlir::Value value) { known_[tile] = value; }

  mlir::Value operator()(mlir::Value tile) {
    if (const mlir::Value value = known_.lookup(tile)) return value;
    mlir::Value value = read_kept(tile);
    if (!value) value = compute(tile.getDefiningOp());
    return known_[tile] = value;
  }

  /// An op's result from its operands, even if that is a kept tile.
  mlir::Value compute(mlir::Operation* op) {
    const mlir::Location outer = ops_.getLoc();
    ops_.setLoc(op->getLoc());
    const mlir::Value value = dispatch(op);
    ops_.setLoc(outer);
    return value;
  }

 protected:
  evaluator(op_builder& ops, position where) : ops_(ops), where_(std::move(where)) {}

  /// The register of a tile that lies in a buffer, and null for any other.
  virtual mlir::Value read_kept(mlir::Value tile) = 0;
  /// The result of an op that is the target's business, such as a load; null for any other.
  virtual mlir::Value compute_special(mlir::Operation* op) = 0;
  /// What a scalar of the tile IR has become.
  virtual mlir::Value scalar_of(mlir::Value value) { return value; }
  /// The type of a register with such elements. It may be a scalar if there is one lane.
  [[nodiscard]] virtual mlir::Type register_of(mlir::Type element) const {
    return mlir::VectorType::get(where_.lanes, element);
  }
  /// The element type in which such elements are held between ops. It has the same width.
  [[nodiscard]] virtual mlir::Type held_as(mlir::Type element) const { return element; }

  /// A scalar in every lane.
  mlir::Value splat(mlir::Value value) {
    const auto type = mlir::dyn_cast<mlir::VectorType>(register_of(value.getType()));
    return type ? ops_.createOrFold<mlir::vector::BroadcastOp>(type, value) : value;
  }

  op_builder& ops_;
  position where_;

 private:
  mlir::Value dispatch(mlir::Operation* op) {
    if (const mlir::Value value = compute_special(op)) return value;
    if (is_view(op)) return (*this)(op->getOperand(0));
    if (mlir::isa<broadcast_op>(op)) return splat(scalar_of(op->getOperand(0)));
    if (mlir::SplatElementsAttr values; mlir::matchPattern(op, mlir::m_Constant(&values))) {
      const mlir::Value one = mlir::arith::ConstantOp::create(ops_, values.getSplatValue<mlir::TypedAttr>());
      return bits_as(splat(one), held_as(one.getType()));
    }
    if (!op->hasTrait<mlir::OpTrait::Elementwise>())
      fail("{} is not part of tile IR", op->getName().getStringRef().str());
    return elementwise(op);
  }

  mlir::Value bits_as(mlir::Value value, mlir::Type element) {
    if (mlir::getElementTypeOrSelf(value) == element) return value;
    return ops_.createOrFold<mlir::vector::BitCastOp>(register_of(element), value);
  }

  mlir::Value elementwise(mlir::Operation* op) {
    // A select only moves bits, so it can take them as they are held.
    const auto seen_as = [&](mlir::Value tile) {
      const mlir::Type type = mlir::getElementTypeOrSelf(tile);
      return mlir::isa<mlir::arith::SelectOp>(op) ? held_as(type) : type;
    };
    registers operands;
    for (const mlir::Value operand : op->getOperands())
      operands.push_back(bits_as(is_tile(operand) ? (*this)(operand) : splat(scalar_of(operand)), seen_as(operand)));
    mlir::Operation* copy = ops_.clone(*op);
    copy->setDiscardableAttrs(ops_.getDictionaryAttr({}));
    copy->setOperands(operands);
    copy->getResult(0).setType(register_of(seen_as(op->getResult(0))));
    return bits_as(copy->getResult(0), held_as(seen_as(op->getResult(0))));
  }

  llvm::DenseMap<mlir::Value, mlir::Value> known_;
};

}  // namespace pantile::detail::loops
