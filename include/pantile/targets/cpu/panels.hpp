// Packs a matmul's operands in the order in which the register tile reads them.
//
// The right operand is packed whole, as strips of one register tile's columns. The left is read where it lies if it is
// rows of words already; otherwise one register tile's rows of it are packed just before they are used.
#pragma once

#include <pantile/targets/cpu/words.hpp>

namespace pantile::detail::cpu {

class panels {
 public:
  panels(kernel_frame& frame, mma_op matmul, const matmul_plan& plan)
      : frame_(frame),
        plan_(plan),
        words_(frame, plan),
        left_(matmul.getLhs()),
        right_(matmul.getRhs()),
        lanes_(frame.isa.lanes),
        width_(plan.shape.vectors * lanes_),
        strip_words_(round_up(divide_up(frame.storage.size_of(plan.k), plan.unit.group), lanes_) + 1),
        left_runs_along_k_(frame.storage.fastest_axis(left_) == plan.k),
        left_stays_(is_rows_of_words(left_)) {
    const std::int64_t right_words = strip_words_ * round_up(frame.storage.size_of(plan.columns), width_);
    const std::int64_t left_words = left_stays_ ? 0 : lanes_ * left_pitch();
    right_panel_ = frame.workspace(4 * (right_words + left_words));
    left_panel_ = at(right_panel_, frame.number(right_words));
  }

  void pack_right() {
    const scalar zero = frame_.number(0);
    const scalar columns = frame_.live(plan_.columns);
    if (frame_.storage.fastest_axis(right_) == plan_.k) {
      frame_.repeat(zero, columns, lanes_, [&](scalar column) { transpose_right(column); });
    } else {
      frame_.repeat(zero, words_.live_words(), 1, [&](scalar word) {
        for_each_vector(frame_, position().across(plan_.columns, lanes_), zero, columns, [&](const position& where) {
          const scalar column = frame_.number(where.coordinates.at(plan_.columns));
          store(right_at(right_strip(column), word, 0), words_.across_k(right_, where, word));
        });
      });
    }
    if (plan_.unit.flips_left) frame_.repeat(zero, columns, lanes_, [&](scalar column) { total_offset(column); });
  }

  void pack_left(scalar first_row) {
    if (left_stays_) return;
    const scalar zero = frame_.number(0);
    if (!left_runs_along_k_) {
      const scalar rows = (frame_.live(plan_.rows) - first_row).at_most(plan_.shape.rows);
      const position where =
          position().at(plan_.rows, first_row).across(plan_.rows, lanes_, frame_.first_lanes(rows, lanes_));
      frame_.repeat(zero, words_.live_words(), 1, [&](scalar word) {
        store(at(left_panel_, word * lanes_), words_.as_left(across_rows(where, word)));
      });
      return;
    }
    frame_.repeat(zero, frame_.number(plan_.shape.rows), 1, [&](scalar row) {
      const position start = position().at(plan_.rows, frame_.clamped(plan_.rows, first_row + row));
      for_each_k(start, [&](const position& where, scalar word) {
        store(at(left_panel_, row * left_pitch() + word), words_.as_left(words_.along_k(left_, where)));
      });
    });
  }

  /// The first word of a row of the strip that was packed last.
  mlir::Value left_row(scalar first_row, int row) {
    if (!left_stays_) return at(left_panel_, frame_.number(row * (left_runs_along_k_ ? left_pitch() : 1)));
    return left_in_place(frame_.clamped(plan_.rows, first_row + row));
  }

  /// In every lane.
  mlir::Value left_word(mlir::Value row, scalar word) {
    return frame_.load({at(row, word * (left_runs_along_k_ ? 1 : lanes_)), words_.type(), frame_.number(0)}, lanes_);
  }

  mlir::Value right_strip(scalar column) {
    return at(right_panel_, column / width_ * (width_ * strip_words_) + column % width_);
  }
  mlir::Value right_at(mlir::Value strip, scalar word, int vector) {
    return at(at(strip, word * width_), frame_.number(vector * lanes_));
  }

  mlir::Value right_words(mlir::Value strip, scalar word, int vector) {
    return frame_.load({right_at(strip, word, vector), words_.type(), frame_.number(1)}, lanes_);
  }

  /// What flipping the left operand adds to each sum. It lies in the strip's spare last row.
  mlir::Value offset_total(mlir::Value strip, int vector) {
    return right_words(strip, frame_.number(strip_words_ - 1), vector);
  }

 private:
  mlir::Value at(mlir::Value start, scalar word) { return frame_.advance(start, words_.type(), word); }
  void store(mlir::Value pointer, mlir::Value words) {
    frame_.store({pointer, words_.type(), frame_.number(1)}, words);
  }
  [[nodiscard]] std::int64_t left_pitch() const { return round_up(strip_words_, lanes_); }

  bool is_rows_of_words(mlir::Value operand) {
    const mlir::Value source = loops::through_transposes(operand);
    if (!left_runs_along_k_ || plan_.unit.group != 1 || mlir::getElementTypeOrSelf(source) != words_.type())
      return false;
    if (frame_.storage.fusion.is_leaf(source)) return frame_.storage.buffer_of(source).innermost() == plan_.k;
    auto read = source.getDefiningOp<read_op>();
    return read && contiguous_axis(read) == plan_.k && frame_.is_inside(read.transfer(), 0) &&
           frame_.is_inside(read.transfer(), 1);
  }

  mlir::Value left_in_place(scalar row) {
    const mlir::Value source = loops::through_transposes(left_);
    const position where = position().at(plan_.rows, row).at(plan_.k, frame_.number(0));
    if (frame_.storage.fusion.is_leaf(source)) return frame_.locate(frame_.storage.buffer_of(source), where).pointer;
    return frame_.locate(source.getDefiningOp<read_op>().transfer(), where).pointer;
  }

  /// A strip starts in the middle of a vector, so a buffer's padding does not cover the lanes past its end; they are
  /// cleared, since what lies there could be slow to multiply.
  mlir::Value across_rows(const position& where, scalar word) {
    return mlir::arith::SelectOp::create(frame_.ops, where.mask, words_.across_k(left_, where, word),
                                         frame_.zeros(words_.type(), lanes_));
  }

  void for_each_k(const position& start, llvm::function_ref<void(const position&, scalar)> visit) {
    for_each_vector(
        frame_, start.across(plan_.k, words_.reach()), frame_.number(0), frame_.live(plan_.k),
        [&](const position& where) { visit(where, frame_.number(where.coordinates.at(plan_.k)) / plan_.unit.group); });
  }

  /// Reads a square of words along K, and writes it along the columns.
  void transpose_right(scalar first_column) {
    const mlir::Value strip = right_strip(first_column);
    const bool is_whole = frame_.leftover(plan_.columns, lanes_) == 0;
    registers columns;
    for (int lane = 0; lane < lanes_; ++lane)
      columns.push_back(is_whole ? first_column + lane : frame_.clamped(plan_.columns, first_column + lane));
    for_each_k(position(), [&](const position& where, scalar word) {
      // Loads can put parts of a register in place at no cost to the one port that shuffles.
      const int piece = where.mask || element_bytes(right_) < 4 || plan_.unit.group > 1 ? lanes_ : lanes_ / 2;
      std::vector<registers> pieces(lanes_);
      for (int column = 0; column < lanes_; ++column) {
        for (int part = 0; part < lanes_; part += piece) {
          const position there = where.at(plan_.columns, columns[column]).at(plan_.k, (word + part) * plan_.unit.group);
          pieces[part + (column % piece)].push_back(
              words_.along_k(right_, there.across(plan_.k, piece * plan_.unit.group, where.mask)));
        }
      }
      registers square;
      for (const registers& parts : pieces) square.push_back(frame_.joined(parts));
      frame_.transpose_blocks(square, piece);
      const mlir::Value first = right_at(strip, word, 0);
      for (int row = 0; row < lanes_; ++row) store(at(first, frame_.number(row * width_)), square[row]);
    });
  }

  void total_offset(scalar column) {
    const mlir::Value strip = right_strip(column);
    const registers total =
        frame_.fold(frame_.number(0), words_.live_words(), 1, {frame_.zeros(words_.type(), lanes_)},
                    [&](scalar word, const registers& sums) {
                      return registers{words_.multiply_add(sums[0], words_.left_zero(), right_words(strip, word, 0))};
                    });
    store(right_at(strip, frame_.number(strip_words_ - 1), 0), total[0]);
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  word_code words_;
  mlir::Value left_;
  mlir::Value right_;
  int lanes_;
  int width_;
  std::int64_t strip_words_;  ///< Rows of words in a strip.
  bool left_runs_along_k_;
  bool left_stays_;
  mlir::Value right_panel_;
  mlir::Value left_panel_;
};

}  // namespace pantile::detail::cpu
