// A matmul's left operand is read where it lies if it is rows of words already. Otherwise a strip of it, one register
// tile's rows, is packed just before it is used.
//
// A convolution's rows are contiguous only in *runs*, one for each tap of the filter. Each run's address is worked out
// once, and a run in the padding has that of some zeros.
#pragma once

#include <pantile/targets/cpu/panel.hpp>

namespace pantile::detail::cpu {

class left_panel : panel {
 public:
  /// It lies in the frame's workspace, after the first `taken` words.
  left_panel(kernel_frame& frame, mma_op matmul, const matmul_plan& plan, std::int64_t taken)
      : panel(frame, plan, matmul.getLhs()),
        run_(is_rows_of_words() ? 0 : longest_run()),
        stays_(is_rows_of_words() || (run_ > 0 && plan.unit.group == 1)) {
    const std::int64_t words = stays_ ? 0 : std::max(lanes_, plan.shape.rows) * pitch();
    start_ = at(frame.workspace(4 * (taken + words + run_)), frame.number(taken));
    empty_run_ = at(start_, frame.number(words));
  }

  /// The length of the left operand's runs, if they are read where they lie; otherwise 0.
  [[nodiscard]] std::int64_t run_in_place() const { return stays_ ? run_ : 0; }

  void clear_empty_run() {
    if (run_ == 0) return;
    frame_.repeat(frame_.number(0), frame_.number(run_ / plan_.unit.group), lanes_,
                  [&](scalar word) { store(at(empty_run_, word), frame_.zeros(words_.type(), lanes_)); });
  }

  void pack(scalar first_row) {
    if (stays_) return;
    const scalar zero = frame_.number(0);
    const scalar rows = (frame_.live(plan_.rows) - first_row).at_most(plan_.shape.rows);
    if (!runs_along_k_) {
      frame_.repeat(zero, plan_.unit.is_amx ? rows : frame_.number(1), lanes_, [&](scalar row) {
        const mlir::Value mask = frame_.first_lanes(rows - row, lanes_);
        pack_across_rows(position().at(plan_.rows, first_row + row).across(plan_.rows, lanes_, mask),
                         tile_at(row, zero));
      });
      return;
    }
    // AMX is no slower on whatever the other rows hold.
    frame_.repeat(zero, plan_.unit.is_amx ? rows : frame_.number(plan_.shape.rows), 1, [&](scalar row) {
      const position start = position().at(plan_.rows, frame_.clamped(plan_.rows, first_row + row));
      const mlir::Value first = plan_.unit.is_amx ? at(tile_at(row - row % amx_rows, zero), row % amx_rows * lanes_)
                                                  : at(start_, row * pitch());
      const auto put = [&](scalar word, mlir::Value words) {
        store(at(first, word * (plan_.unit.is_amx ? amx_rows : 1)), words_.as_left(words));
      };
      if (run_ == 0)
        return for_each_k(start,
                          [&](const position& where, scalar word) { put(word, words_.along_k(operand_, where)); });
      const auto copy = [&](scalar k) {
        const mlir::Value source = run_at(start.at(plan_.k, k));
        frame_.repeat(zero, frame_.number(run_ / plan_.unit.group), lanes_, [&](scalar word) {
          put(k / plan_.unit.group + word, frame_.load({at(source, word), words_.type(), frame_.number(1)}, lanes_));
        });
      };
      // Written out, the runs do not work out their taps again for each row.
      constexpr int most_runs = 16;
      const std::int64_t length = mlir::getConstantIntValue(frame_.live(plan_.k).value()).value_or(largest_extent);
      if (length > most_runs * run_) return frame_.repeat(zero, frame_.live(plan_.k), run_, copy);
      for (std::int64_t k = 0; k < length; k += run_) copy(frame_.number(k));
    });
  }

  /// For AMX, where the tile that starts at a row and a word of the strip lies. Its rows follow each other.
  mlir::Value tile_at(scalar row, scalar word) { return at(start_, row * pitch() + word * amx_rows); }

  /// Where a row of the strip that was packed last starts; or if it is read in runs, the one that starts at `word`.
  mlir::Value row_at(scalar first_row, int row, scalar word) {
    if (run_in_place() > 0)
      return run_at(position().at(plan_.rows, frame_.clamped(plan_.rows, first_row + row)).at(plan_.k, word));
    if (!stays_) return at(start_, frame_.number(row * (runs_along_k_ ? pitch() : 1)));
    return in_place(frame_.clamped(plan_.rows, first_row + row));
  }

  /// In every lane.
  mlir::Value word_at(mlir::Value row, scalar word) {
    return frame_.load({at(row, word * (runs_along_k_ ? 1 : lanes_)), words_.type(), frame_.number(0)}, lanes_);
  }

 private:
  [[nodiscard]] std::int64_t pitch() const { return round_up(strip_words_, lanes_); }

  bool is_rows_of_words() {
    const mlir::Value source = frame_.storage.source_of(operand_);
    if (!runs_along_k_ || plan_.unit.group != 1 || mlir::getElementTypeOrSelf(source) != words_.type()) return false;
    if (frame_.storage.fusion.is_leaf(source)) return frame_.storage.buffer_of(source).innermost() == plan_.k;
    if (auto gather = source.getDefiningOp<gather_op>())
      return slope_of(gather.offsets(), plan_.k) == 1 && frame_.storage.ranges.is_always(gather.mask(), 1);
    auto read = source.getDefiningOp<read_op>();
    return read && contiguous_axis(read) == plan_.k && frame_.is_inside(read.transfer(), 0) &&
           frame_.is_inside(read.transfer(), 1);
  }

  [[nodiscard]] bool is_same_throughout(mlir::Value mask, std::int64_t run) const {
    mlir::Operation* op = mask.getDefiningOp();
    if (is_view(op) || mlir::isa_and_present<mlir::arith::AndIOp>(op))
      return llvm::all_of(op->getOperands(), [&](mlir::Value part) { return is_same_throughout(part, run); });
    return frame_.storage.ranges.is_always(mask, 1) || slope_of(mask, plan_.k, run) == 0;
  }

  /// In elements; 0 unless the operand is gathered in runs of whole registers.
  std::int64_t longest_run() {
    auto gather = mlir::dyn_cast_if_present<gather_op>(load_of_words());
    const std::int64_t size = frame_.storage.size_of(plan_.k);
    for (auto run = static_cast<int>(size - (size % words_.reach())); gather && runs_along_k_ && run > 0;
         run -= words_.reach()) {
      if (size % run == 0 && frame_.leftover(plan_.k, run) == 0 && slope_of(gather.offsets(), plan_.k, run) == 1 &&
          is_same_throughout(gather.mask(), run))
        return run;
    }
    return 0;
  }

  mlir::Value run_at(const position& start) {
    const access run =
        evaluator(frame_, start.across(plan_.k, static_cast<int>(run_))).locate(mlir::cast<gather_op>(load_of_words()));
    if (!run.stride || run.mask) fail("a run of a matmul's left operand is not contiguous");
    return run.guard ? mlir::LLVM::SelectOp::create(frame_.ops, run.guard, run.pointer, empty_run_) : run.pointer;
  }

  mlir::Value in_place(scalar row) {
    const mlir::Value source = frame_.storage.source_of(operand_);
    const position where = position().at(plan_.rows, row).at(plan_.k, frame_.number(0));
    if (frame_.storage.fusion.is_leaf(source)) return frame_.locate(frame_.storage.buffer_of(source), where).pointer;
    return evaluator(frame_, where).address_of(source.getDefiningOp());
  }

  /// A register for each word, with a row in each lane. For AMX each square of those is then turned over.
  void pack_across_rows(const position& where, mlir::Value first) {
    const scalar zero = frame_.number(0);
    const auto place = [&](scalar word) { return at(first, word * lanes_); };
    frame_.repeat(zero, words_.live_words(), 1,
                  [&](scalar word) { store(place(word), words_.as_left(across_rows(where, word))); });
    if (!plan_.unit.is_amx) return;
    clear_last_words(place);
    frame_.repeat(zero, words_.live_words(), lanes_, [&](scalar word) {
      registers square;
      for (int row = 0; row < lanes_; ++row)
        square.push_back(frame_.load({place(word + row), words_.type(), frame_.number(1)}, lanes_));
      frame_.transpose_blocks(square, lanes_);
      for (int row = 0; row < lanes_; ++row) store(place(word + row), square[row]);
    });
  }

  /// A strip starts in the middle of a vector, so a buffer's padding does not cover the lanes past its end; they are
  /// cleared, since what lies there could be slow to multiply.
  mlir::Value across_rows(const position& where, scalar word) {
    return mlir::arith::SelectOp::create(frame_.ops, where.mask, words_.across_k(operand_, where, word),
                                         frame_.zeros(words_.type(), lanes_));
  }

  std::int64_t run_;  ///< 0 if the operand is not in runs.
  bool stays_;
  mlir::Value start_;
  mlir::Value empty_run_;
};

}  // namespace pantile::detail::cpu
