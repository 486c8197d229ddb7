// An operand of dot products that is a function of 4-bit weights, and otherwise of what stays the same over a run of K,
// such as a group's scale. It has only 16 values in each run. They are computed once, as the kernel wrote them, and
// each weight then picks its own with a permutation.
//
// A lane's word holds up to eight neighbours along K, and a shift brings each in turn to the bottom. So register `j` of
// a load has the weights j, j + 8, j + 16 and so on, and the other operand is packed in that order.
#pragma once

#include <pantile/targets/cpu/words.hpp>

namespace pantile::detail::cpu {

class nibble_table {
 public:
  /// Empty if the operand is not of that form, or if K does not end with a whole run.
  static std::optional<nibble_table> find(kernel_frame& frame, const matmul_plan& plan, mlir::Value operand) {
    const storage_plan& storage = frame.storage;
    const auto runs_along_k = [&](mlir::Value leaf) { return has_axis(leaf, plan.k); };
    if (!plan.unit.is_floating || plan.unit.group != 1 || llvm::any_of(storage.fusion.leaves_of(operand), runs_along_k))
      return std::nullopt;
    for (const mlir::Value tile : storage.fusion.expression(operand)) {
      gather_op bytes = bytes_behind(storage, tile, plan.k);
      for (int run = longest_run; bytes && run >= 2 * frame.isa.lanes; run /= 2) {
        if (frame.leftover(plan.k, run) == 0 && slope_of(storage.source_of(operand), plan.k, run, tile) == 0)
          return nibble_table(frame, storage.source_of(operand), tile, bytes, run);
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] int run() const { return run_; }
  /// How many weights a lane's word holds.
  [[nodiscard]] int parts() const { return std::min(run_ / frame_.isa.lanes, 8); }

  /// Comes before the loops, and uses 4 bytes of `spare` memory. LLVM would make an `and` of a constant mask, which is
  /// one more instruction each time, so the mask of the upper halves is hidden from it behind a volatile load.
  void prepare(mlir::Value spare) {
    const mlir::Value wide = frame_.storage.before_rounding(operand_);
    if (!wide || !frame_.isa.has_bf16 || !mlir::getElementTypeOrSelf(operand_).isBF16() || parts() != 8) return;
    op_builder& ops = frame_.ops;
    mlir::LLVM::StoreOp::create(ops, integer_constant(ops, ops.getI32Type(), static_cast<std::int32_t>(0xaaaaaaaaU)),
                                spare);
    const mlir::Value bits = mlir::LLVM::LoadOp::create(ops, ops.getI32Type(), spare, 4, true);
    upper_halves_ = frame_.bits_as(frame_.splat(bits, 1), ops.getI1Type());
  }

  /// Calls `use` with the number and the value of each register of the run that starts at `where`.
  void for_each_register(const position& where, llvm::function_ref<void(int, mlir::Value)> use) {
    const int lanes = frame_.isa.lanes;
    const mlir::Value start = evaluator(frame_, where).address_of(bytes_);
    const mlir::Type stored = frame_.ops.getIntegerType(4 * parts());
    const auto load = [&](int number) {
      const mlir::Value words =
          frame_.load({frame_.advance(start, stored, frame_.number(number * lanes)), stored, frame_.number(1)}, lanes);
      return parts() < 8 ? mlir::arith::ExtUIOp::create(frame_.ops, repeated(0).getType(), words) : words;
    };
    if (upper_halves_)
      return look_up_halves(values_from(frame_.storage.before_rounding(operand_), where, 0), load(0), use);
    registers table;
    for (int first = 0; first < 16; first += lanes) table.push_back(values_from(operand_, where, first));
    for (int number = 0; number < run_ / lanes / parts(); ++number) {
      const mlir::Value words = load(number);
      for (int part = 0; part < parts(); ++part) use((number * parts()) + part, look_up(table, words, part));
    }
  }

 private:
  static constexpr int longest_run = 128;

  nibble_table(kernel_frame& frame, mlir::Value operand, mlir::Value nibbles, gather_op bytes, int run)
      : frame_(frame), operand_(operand), nibbles_(nibbles), bytes_(bytes), run_(run) {}

  /// The left operand of a tile's op, if that is an `Op` whose right one is always `number`; otherwise null.
  template <class Op>
  static mlir::Value operand_of(const storage_plan& storage, mlir::Value tile, std::int64_t number) {
    Op op = tile ? without_views(tile).getDefiningOp<Op>() : nullptr;
    return op && storage.ranges.is_always(op.getRhs(), number) ? without_views(op.getLhs()) : nullptr;
  }

  /// The gather `b`, if a tile is `b[k / 2] >> (k % 2 * 4) & 15`; otherwise null.
  static gather_op bytes_behind(const storage_plan& storage, mlir::Value tile, axis_id k) {
    namespace arith = mlir::arith;
    const mlir::Value shifted = operand_of<arith::AndIOp>(storage, tile, 15);
    auto shift = shifted ? shifted.getDefiningOp<arith::ShRSIOp>() : nullptr;
    auto wide = shift ? without_views(shift.getLhs()).getDefiningOp<arith::ExtUIOp>() : nullptr;
    auto bytes = wide ? without_views(wide.getIn()).getDefiningOp<gather_op>() : nullptr;
    if (!bytes || element_bytes(bytes) != 1 || element_bytes(tile) != 4 || repeat_along(bytes, k) != 2 ||
        !storage.ranges.is_always(bytes.mask(), 1))
      return nullptr;
    const mlir::Value count = operand_of<arith::AndIOp>(storage, shift.getRhs(), 31);
    const mlir::Value place = operand_of<arith::AndIOp>(storage, operand_of<arith::ShLIOp>(storage, count, 2), 1);
    return place && position_in(place).axis == k && is_aligned_position(place, 2) ? bytes : nullptr;
  }

  mlir::Value repeated(int word) {
    return frame_.splat(integer_constant(frame_.ops, frame_.ops.getI32Type(), word), frame_.isa.lanes);
  }

  mlir::Value shifted(mlir::Value words, int part) {
    return frame_.ops.createOrFold<mlir::arith::ShRUIOp>(words, repeated(4 * part));
  }

  /// With 8 lanes the table takes two registers.
  mlir::Value look_up(const registers& table, mlir::Value words, int part) {
    op_builder& ops = frame_.ops;
    const mlir::Type type = table[0].getType();
    const mlir::Value index = shifted(words, part);
    if (table.size() == 1) return frame_.call("llvm.x86.avx512.permvar.sf.512", type, {table[0], index});
    const mlir::Value top_bit = mlir::arith::ShLIOp::create(ops, words, repeated(28 - (4 * part)));
    const mlir::Value is_high = mlir::arith::CmpIOp::create(ops, mlir::arith::CmpIPredicate::slt, top_bit, repeated(0));
    const mlir::Value low = frame_.call("llvm.x86.avx2.permps", type, {table[0], index});
    return mlir::arith::SelectOp::create(ops, is_high, frame_.call("llvm.x86.avx2.permps", type, {table[1], index}),
                                         low);
  }

  /// A bf16 is the upper half of an f32. So a permutation of 16-bit halves, which clears the lower ones, serves the
  /// weight in the middle of each word, and one shift does for two registers.
  void look_up_halves(mlir::Value unrounded, mlir::Value words, llvm::function_ref<void(int, mlir::Value)> use) {
    op_builder& ops = frame_.ops;
    const int count = 2 * frame_.isa.lanes;
    const mlir::Value twice = frame_.bits_as(frame_.to_bf16(unrounded, unrounded), ops.getI16Type());
    const mlir::Value none = frame_.zeros(ops.getI16Type(), count);
    const auto widened = [&](mlir::Value halves) {
      return frame_.bits_as(mlir::arith::SelectOp::create(ops, upper_halves_, halves, none), ops.getF32Type());
    };
    const mlir::Value table = widened(frame_.shuffle(twice, twice, count, [](int lane) { return lane / 2; }));
    for (int part = 0; part < 4; ++part) {
      const mlir::Value index = frame_.bits_as(shifted(words, part), ops.getI16Type());
      use(part, look_up({table}, words, part));
      use(part + 4, widened(frame_.call("llvm.x86.avx512.permvar.hi.512", twice.getType(), {twice, index})));
    }
  }

  /// A part of the operand in f32, for the weights from `first` on.
  mlir::Value values_from(mlir::Value tile, const position& where, int first) {
    op_builder& ops = frame_.ops;
    const int lanes = frame_.isa.lanes;
    evaluator value_of(frame_, where.across(no_axis, lanes));
    value_of.bind(nibbles_,
                  ops.createOrFold<mlir::arith::AddIOp>(frame_.counting(ops.getI32Type(), lanes), repeated(first)));
    // A scale is widened before it is broadcast, which spares the vector units.
    for (const mlir::Value part : frame_.storage.fusion.expression(tile)) {
      auto widening = part.getDefiningOp<mlir::arith::ExtFOp>();
      if (widening && loops::is_load(without_views(widening.getIn()).getDefiningOp()))
        value_of.bind(part, frame_.splat(frame_.first_lane(evaluator(frame_, where.across(no_axis, 1))(part)), lanes));
    }
    const mlir::Value value = frame_.bits_as(value_of(tile), mlir::getElementTypeOrSelf(tile));
    if (element_bytes(value) == 4) return value;
    return mlir::arith::ExtFOp::create(ops, mlir::VectorType::get(lanes, ops.getF32Type()), value);
  }

  kernel_frame& frame_;
  mlir::Value operand_;
  mlir::Value nibbles_;
  gather_op bytes_;
  int run_;
  mlir::Value upper_halves_;  ///< Null unless the table is one of bf16.
};

}  // namespace pantile::detail::cpu
