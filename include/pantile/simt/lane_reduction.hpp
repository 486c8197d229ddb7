// Shuffles, and reductions across a subgroup's lanes and registers.
#pragma once

#include <pantile/simt/lane_program.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

#include <map>

namespace pantile::detail {

/// Another lane's `value`. The hardware moves 32 bits.
inline mlir::Value shuffle(lane_program& code, mlir::Value value, int lane, mlir::gpu::ShuffleMode mode) {
  op_builder& ops = code.ops;
  const mlir::Type type = value.getType();
  const unsigned bits = type.getIntOrFloatBitWidth();
  if (bits == 32)
    return mlir::gpu::ShuffleOp::create(ops, value, lane, code.kernel.machine.lanes, mode).getShuffleResult();
  const scalar whole(ops, ops.createOrFold<mlir::arith::BitcastOp>(ops.getIntegerType(bits), value));
  const auto moved = [&](scalar part) {
    return scalar(ops, shuffle(code, part.as_i32(), lane, mode)).as(whole.value().getType());
  };
  const scalar low = moved(whole);
  return ops.createOrFold<mlir::arith::BitcastOp>(type, bits < 32 ? low : low | (moved(whole >> 32) << 32));
}

/// What the lane whose number differs in the bits of `distance` has for `value`.
inline mlir::Value exchange(lane_program& code, mlir::Value value, int distance) {
  return shuffle(code, value, distance, mlir::gpu::ShuffleMode::XOR);
}

/// Within each lane, and then across lanes, one bit of their numbers at a time. Where the result's layout has copies
/// along that bit, both lanes combine everything. Where it deals the results out, each lane keeps half and sends half:
///
///   lane 0 has a0 b0, lane 1 has a1 b1     =>     lane 0 has a0 + a1, lane 1 has b1 + b0
class lane_reduction {
 public:
  using kind_type = mlir::vector::CombiningKind;

  lane_reduction(lane_program& code, mlir::Operation* op, kind_type kind, int dimension)
      : code_(code),
        ops_(code.ops),
        source_(code.of(op->getOperand(0))),
        result_(code.define(op->getResult(0))),
        kind_(kind),
        dimension_(dimension) {}

  void run(mlir::Value start) {
    std::map<coordinates, llvm::SmallVector<mlir::Value>> terms;
    for (int slot = 0; slot < source_.size(); ++slot) {
      coordinates offset = source_.offset_of(slot);
      offset.at(dimension_) = 0;
      if (result_.arrangement().rank() < source_.arrangement().rank())
        std::shift_left(offset.begin() + dimension_, offset.end(), 1), offset.back() = 0;
      terms[offset].push_back(source_.element(slot));
    }
    const mlir::Value is_nan = set_nans_aside(terms);
    for (const auto& [offset, own] : terms) sums_[offset] = within_lane(own, static_cast<int>(terms.size()));
    for (const int distance : distances()) across_lanes(distance);
    const kind_type given = is_nan ? (kind_ == kind_type::MAXNUMF ? kind_type::MAXIMUMF : kind_type::MINIMUMF) : kind_;
    for (int slot = 0; slot < result_.size(); ++slot) {
      mlir::Value sum = sums_.at(result_.offset_of(slot));
      if (is_nan)
        sum = scalar(ops_, is_nan).choose(mlir::arith::ConstantOp::create(ops_, ops_.getF32FloatAttr(NAN)), sum);
      result_.set_piece(
          slot, start ? mlir::vector::makeArithReduction(ops_, ops_.getLoc(), given, sum, code_.of(start).element(slot))
                      : sum);
    }
  }

 private:
  mlir::Value combine(mlir::Value sum, mlir::Value next) {
    // `arith-expand` would spell out arith's form of these.
    if (drops_nans_ && kind_ == kind_type::MAXNUMF) return mlir::LLVM::MaxNumOp::create(ops_, sum, next);
    if (drops_nans_) return mlir::LLVM::MinNumOp::create(ops_, sum, next);
    return mlir::vector::makeArithReduction(ops_, ops_.getLoc(), kind_, sum, next);
  }

  /// The bits of a lane's number that run along the reduced dimension.
  [[nodiscard]] llvm::SmallVector<int> distances() const {
    llvm::SmallVector<int> found;
    for (int distance = 1; distance < code_.kernel.machine.lanes; distance *= 2) {
      if (source_.arrangement().offset(axis::lane, distance).at(dimension_) != 0) found.push_back(distance);
    }
    return found;
  }

  /// Where lanes have one result each, a maximum that keeps NaNs is made of the one instruction that drops them. A bit
  /// for each result says whether it met any. Returns the lane's own bit, or null where this is not done.
  mlir::Value set_nans_aside(const std::map<coordinates, llvm::SmallVector<mlir::Value>>& terms) {
    const llvm::SmallVector<mlir::Value>& first = terms.begin()->second;
    if ((kind_ != kind_type::MAXIMUMF && kind_ != kind_type::MINIMUMF) || !first.front().getType().isF32() ||
        result_.size() != 1 || terms.size() == 1)
      return nullptr;
    scalar bits = code_.number(0);
    for (const auto& [offset, own] : terms) {
      const scalar bit = code_.number(std::int64_t{1} << result_.arrangement().position(axis::lane, offset));
      // A sum of squares is NaN only if a term is, and takes half the instructions that comparing each would.
      mlir::Value squares = mlir::arith::MulFOp::create(ops_, own.front(), own.front());
      for (const mlir::Value term : llvm::drop_begin(own))
        squares = mlir::math::FmaOp::create(ops_, term, term, squares);
      const scalar has_nan(ops_, mlir::arith::CmpFOp::create(ops_, mlir::arith::CmpFPredicate::UNE, squares, squares));
      bits = bits | has_nan.choose(bit, code_.number(0));
    }
    for (const int distance : distances()) bits = bits | exchange(code_, bits, distance);
    drops_nans_ = true;
    kind_ = kind_ == kind_type::MAXIMUMF ? kind_type::MAXNUMF : kind_type::MINNUMF;
    return ((bits >> (code_.lane % std::ssize(terms))) & 1).equals(1);
  }

  /// In several chains, since each step of one long chain would wait for the step before.
  mlir::Value within_lane(llvm::ArrayRef<mlir::Value> terms, int results) {
    constexpr int enough_chains = 8;
    const std::size_t chains = std::clamp(std::min(enough_chains / results, static_cast<int>(terms.size()) / 4), 1, 4);
    llvm::SmallVector<mlir::Value, 8> sums(terms.take_front(chains));
    for (std::size_t next = chains; next < terms.size(); ++next)
      sums[next % chains] = combine(sums[next % chains], terms[next]);
    for (std::size_t next = 0; next + 1 < sums.size(); next += 2) sums.push_back(combine(sums[next], sums[next + 1]));
    return sums.back();
  }

  void across_lanes(int distance) {
    const coordinates apart = result_.arrangement().offset(axis::lane, distance);
    const bool is_dealt = apart != coordinates{} && result_.arrangement().rank() < source_.arrangement().rank();
    for (auto& [offset, sum] : sums_) {
      if (!is_dealt) {
        sum = combine(sum, exchange(code_, sum, distance));
        continue;
      }
      coordinates further = offset;
      for (auto [place, step] : llvm::zip(further, apart)) place += step;
      const mlir::Value other = sums_.at(further);
      sums_.erase(further);
      const scalar is_upper = (code_.lane & distance).equals(distance);
      const mlir::Value received = exchange(code_, is_upper.choose(sum, other), distance);
      sum = combine(is_upper.choose(other, sum), received);
    }
  }

  lane_program& code_;
  op_builder& ops_;
  fragment& source_;
  fragment& result_;
  kind_type kind_;
  int dimension_;
  bool drops_nans_ = false;
  std::map<coordinates, mlir::Value> sums_;  ///< By their offsets in the result.
};

}  // namespace pantile::detail
