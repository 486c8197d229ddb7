// A matmul's register tile on AMX: up to two by two tiles of sums in tmm0 to tmm3, two of the left operand in tmm4 and
// tmm5, and two of the right in tmm6 and tmm7. Every tile has 16 rows of 64 bytes, so one configuration serves all.
//
// Sums reach the vector registers only through memory, so the epilogue reads them from their buffer.
#pragma once

#include <pantile/targets/cpu/left_panel.hpp>
#include <pantile/targets/cpu/right_panel.hpp>

namespace pantile::detail::cpu {

inline mlir::Operation* call_amx(kernel_frame& frame, std::string_view name, llvm::ArrayRef<int> tiles,
                                 mlir::ValueRange others = {}) {
  registers operands =
      llvm::map_to_vector(tiles, [&](int tile) { return integer_constant(frame.ops, frame.ops.getI8Type(), tile); });
  llvm::append_range(operands, others);
  return mlir::LLVM::CallIntrinsicOp::create(frame.ops, frame.ops.getStringAttr(fmt::format("llvm.x86.{}", name)),
                                             operands);
}

/// Emits `body` with the tiles configured, if a matmul needs them. They are released afterwards, as a thread that holds
/// them is slower to switch and keeps its core from sleeping deeply.
inline void with_amx(kernel_frame& frame, llvm::function_ref<void()> body) {
  if (llvm::none_of(frame.storage.matmuls, [](const auto& entry) { return entry.second.unit.is_amx; })) return body();
  // The palette; from byte 16 each tile's bytes in a row, in 16 bits; and from byte 48 each tile's rows.
  std::array<std::int8_t, 64> bytes{1};
  for (int tile = 0; tile < 8; ++tile) bytes.at(16 + (2 * tile)) = 64, bytes.at(48 + tile) = amx_rows;
  const mlir::VectorType type = mlir::VectorType::get(std::ssize(bytes), frame.ops.getI8Type());
  const mlir::Value place = frame.workspace(std::ssize(bytes));
  frame.store({place, type.getElementType(), frame.number(1)},
              mlir::arith::ConstantOp::create(frame.ops, mlir::DenseElementsAttr::get(type, llvm::ArrayRef(bytes))));
  call_amx(frame, "ldtilecfg", {}, place);
  body();
  call_amx(frame, "tilerelease", {});
}

class amx_tile {
 public:
  amx_tile(kernel_frame& frame, const matmul_plan& plan, const tile_buffer& sums, scalar row, scalar column,
           register_tile shape)
      : frame_(frame),
        plan_(plan),
        sums_(sums),
        row_(row),
        column_(column),
        down_(shape.rows / amx_rows),
        across_(shape.vectors),
        layouts_(instruction(frame.isa, plan.unit, shape)) {}

  void clear() {
    for (int tile = 0; tile < down_ * across_; ++tile) note_sums(call_amx(frame_, "tilezero", tile), tile);
  }
  void load() { move_sums("tileloadd64"); }
  void store() { move_sums("tilestored64"); }

  /// Adds the products of 16 words. The right operand passes through the L1 cache with a hint that it is not needed
  /// again, which leaves that cache to the left one.
  void multiply(left_panel& rows, right_panel& columns, mlir::Value strip, scalar word) {
    constexpr int first_left = 4;
    constexpr int first_right = 6;
    const scalar right_pitch = frame_.number(plan_.shape.vectors * cache_line_bytes);
    for (int down = 0; down < down_; ++down) {
      const registers left{rows.tile_at(frame_.number(down * amx_rows), word), frame_.number(cache_line_bytes)};
      note_operand(call_amx(frame_, "tileloadd64", first_left + down, left), layouts_.a, down);
      for (int across = 0; across < across_; ++across) {
        if (down == 0) {
          const registers right{columns.place_of(strip, word, across), right_pitch};
          note_operand(call_amx(frame_, "tileloaddt164", first_right + across, right), layouts_.b, across);
        }
        const int tile = (down * across_) + across;
        note_sums(call_amx(frame_, plan_.unit.name, {tile, first_left + down, first_right + across}), tile);
      }
    }
  }

 private:
  void move_sums(std::string_view name) {
    for (int tile = 0; tile < down_ * across_; ++tile) {
      const position where = position()
                                 .at(plan_.rows, row_ + (tile / across_ * amx_rows))
                                 .at(plan_.columns, column_ + (tile % across_ * frame_.isa.lanes));
      const registers place{frame_.locate(sums_, where).pointer, frame_.number(4 * sums_.strides.front())};
      note_sums(call_amx(frame_, name, tile, place), tile);
    }
  }

  void note_sums(mlir::Operation* op, int tile) { note(op, layouts_.c, sums_.type, amx_rows, tile); }

  void note_operand(mlir::Operation* op, const layout& arrangement, int tile) {
    const mlir::Type type = plan_.unit.is_floating ? mlir::Type(frame_.ops.getBF16Type()) : frame_.ops.getI8Type();
    note(op, arrangement, type, amx_rows * plan_.unit.group, tile);
  }

  /// A tile is no value in the IR, so the op that works on it takes the location that such a value would have.
  void note(mlir::Operation* op, const layout& arrangement, mlir::Type type, int slots, int tile) {
    const int lanes = frame_.isa.lanes;
    op->setLoc(as_fragment(frame_.zeros(type, slots * lanes), arrangement, tile * slots, lanes).getLoc());
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  const tile_buffer& sums_;
  scalar row_;
  scalar column_;
  int down_;
  int across_;
  matrix_instruction layouts_;
};

}  // namespace pantile::detail::cpu
