// A tile of a matmul's right operand is packed whole, as strips of one register tile's columns.
//
// A constant is packed once, by a function of its own: for each block of K in turn, the strips of all its columns.
#pragma once

#include <pantile/targets/cpu/panel.hpp>

namespace pantile::detail::cpu {

class right_panel : panel {
 public:
  right_panel(kernel_frame& frame, mma_op matmul, const matmul_plan& plan)
      : panel(frame, plan, matmul.getRhs()),
        width_(plan.shape.vectors * lanes_),
        start_(frame.workspace(4 * workspace_words())) {
    if (plan.is_prepacked) find_prepacked(matmul);
  }

  /// How much it takes of the start of the frame's workspace.
  [[nodiscard]] std::int64_t workspace_words() const {
    return plan_.is_prepacked ? 0 : strip_words_ * round_up(frame_.storage.size_of(plan_.columns), width_);
  }

  void pack() {
    const scalar zero = frame_.number(0);
    const scalar columns = frame_.live(plan_.columns);
    constexpr int rows_ahead = 8;
    if (runs_along_k_) {
      frame_.repeat(zero, columns, lanes_, [&](scalar column) { transpose(column); });
    } else {
      frame_.repeat(zero, words_.live_words(), 1, [&](scalar word) {
        for_each_vector(frame_, position().across(plan_.columns, lanes_), zero, columns, [&](const position& where) {
          const scalar column = frame_.number(where.coordinates.at(plan_.columns));
          store(place_of(strip_at(column), word, 0), words_.across_k(operand_, where, word));
          for (int part = 0; part < plan_.unit.group && !where.mask; ++part)
            prefetch_tile(frame_, operand_, plan_.columns,
                          where.at(plan_.k, word * plan_.unit.group + (part + rows_ahead)));
        });
      });
      if (plan_.unit.is_amx) {
        frame_.repeat(zero, columns, lanes_, [&](scalar column) {
          clear_last_words([&](scalar word) { return place_of(strip_at(column), word, 0); });
        });
      }
    }
    if (plan_.unit.flips_left) frame_.repeat(zero, columns, lanes_, [&](scalar column) { total_offset(column); });
  }

  mlir::Value strip_at(scalar column) {
    return at(start_, column / width_ * (width_ * strip_words_) + column % width_);
  }

  mlir::Value place_of(mlir::Value strip, scalar word, int vector) {
    return at(at(strip, word * width_), frame_.number(vector * lanes_));
  }

  mlir::Value words_at(mlir::Value strip, scalar word, int vector) {
    return frame_.load({place_of(strip, word, vector), words_.type(), frame_.number(1)}, lanes_);
  }

  /// A packed constant's next panel is that of the next block of K, or else of the next columns. Each strip of rows
  /// asks for its share of it, at the pace at which it goes through this one: `count` words from `word` are used next.
  void prefetch_next_panel(mlir::Value strip, scalar row, scalar word, int count) {
    const std::int64_t strips = divide_up(frame_.storage.size_of(plan_.rows), plan_.shape.rows);
    const std::int64_t share = divide_up(width_, strips);
    const mlir::Value start =
        at(at(strip, frame_.number(to_next_panel_)), row / plan_.shape.rows * (share * strip_words_));
    for (std::int64_t ahead = 0; ahead < count * share; ahead += cache_line_bytes / 4)
      frame_.prefetch(at(at(start, word * share), frame_.number(ahead)));
  }

  /// What flipping the left operand adds to each sum. It lies in the strip's spare last row.
  mlir::Value offset_total(mlir::Value strip, int vector) {
    return words_at(strip, frame_.number(strip_words_ - 1), vector);
  }

 private:
  void find_prepacked(mma_op matmul) {
    const auto origin = [&](axis_id along) { return frame_.number(frame_.scalar_of(loop_along(matmul, along).index)); };
    const std::int64_t step = frame_.storage.size_of(plan_.k);
    const std::int64_t blocks = divide_up(extent_of(matmul, plan_.k), step);
    const std::int64_t block_words = strip_words_ * round_up(extent_of(matmul, plan_.columns), width_);
    const scalar block = origin(plan_.k) / step;
    start_ = at(frame_.prepacked(4 * blocks * block_words), block * block_words + origin(plan_.columns) * strip_words_);
    const scalar to_next_columns = frame_.live(plan_.columns) * strip_words_ - (blocks - 1) * block_words;
    to_next_panel_ = block.equals(blocks - 1).choose(to_next_columns, frame_.number(block_words));
  }

  /// Reads a square of words along K, and writes it along the columns.
  void transpose(scalar first_column) {
    const mlir::Value strip = strip_at(first_column);
    const bool is_whole = frame_.leftover(plan_.columns, lanes_) == 0;
    registers columns;
    for (int lane = 0; lane < lanes_; ++lane)
      columns.push_back(is_whole ? first_column + lane : frame_.clamped(plan_.columns, first_column + lane));
    for_each_k(position(), [&](const position& where, scalar word) {
      // Loads can put parts of a register in place at no cost to the one port that shuffles.
      const int piece = where.mask || load_of_words() == nullptr ? lanes_ : lanes_ / 2;
      const scalar k = frame_.number(where.coordinates.at(plan_.k));
      std::vector<registers> pieces(lanes_);
      for (int column = 0; column < lanes_; ++column) {
        if (plan_.unit.is_amx)
          prefetch_tile(frame_, operand_, plan_.k,
                        position().at(plan_.columns, first_column + (lanes_ + column)).at(plan_.k, k));
        for (int part = 0; part < lanes_; part += piece) {
          const position there = where.at(plan_.columns, columns[column]).at(plan_.k, k + (part * plan_.unit.group));
          pieces[part + (column % piece)].push_back(
              words_.along_k(operand_, there.across(plan_.k, piece * plan_.unit.group, where.mask)));
        }
      }
      registers square;
      for (const registers& parts : pieces) square.push_back(frame_.joined(parts));
      frame_.transpose_blocks(square, piece);
      const mlir::Value first = place_of(strip, word, 0);
      for (int row = 0; row < lanes_; ++row) store(at(first, frame_.number(row * width_)), square[row]);
    });
  }

  void total_offset(scalar column) {
    const mlir::Value strip = strip_at(column);
    const registers total =
        frame_.fold(frame_.number(0), words_.live_words(), 1, {frame_.zeros(words_.type(), lanes_)},
                    [&](scalar word, const registers& sums) {
                      return registers{words_.multiply_add(sums[0], words_.left_zero(), words_at(strip, word, 0))};
                    });
    store(place_of(strip, frame_.number(strip_words_ - 1), 0), total[0]);
  }

  int width_;
  mlir::Value start_;
  mlir::Value to_next_panel_;  ///< In words, within a packed constant.
};

}  // namespace pantile::detail::cpu
