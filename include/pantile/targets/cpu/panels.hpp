// Packs a matmul's operands in the order in which the register tile reads them.
//
// The right operand is packed whole, as strips of one register tile's columns. The left is read where it lies if it is
// rows of words already; otherwise one register tile's rows of it are packed just before they are used.
//
// A convolution's rows are contiguous only in *runs*, one for each tap of the filter. Each run's address is worked out
// once, and a run in the padding has that of some zeros.
//
// A constant right operand is packed once, by a function of its own: for each block of K in turn, the strips of all its
// columns.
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
        left_run_(is_rows_of_words(left_) ? 0 : longest_run(left_)),
        left_stays_(is_rows_of_words(left_) || (left_run_ > 0 && plan.unit.group == 1)) {
    const std::int64_t right_words =
        plan.is_prepacked ? 0 : strip_words_ * round_up(frame.storage.size_of(plan.columns), width_);
    const std::int64_t left_words = left_stays_ ? 0 : std::max(lanes_, plan.shape.rows) * left_pitch();
    right_panel_ = frame.workspace(4 * (right_words + left_words + left_run_));
    left_panel_ = at(right_panel_, frame.number(right_words));
    empty_run_ = at(left_panel_, frame.number(left_words));
    if (plan.is_prepacked) find_prepacked(matmul);
  }

  void pack_right() {
    const scalar zero = frame_.number(0);
    const scalar columns = frame_.live(plan_.columns);
    constexpr int rows_ahead = 8;
    if (frame_.storage.fastest_axis(right_) == plan_.k) {
      frame_.repeat(zero, columns, lanes_, [&](scalar column) { transpose_right(column); });
    } else {
      frame_.repeat(zero, words_.live_words(), 1, [&](scalar word) {
        for_each_vector(frame_, position().across(plan_.columns, lanes_), zero, columns, [&](const position& where) {
          const scalar column = frame_.number(where.coordinates.at(plan_.columns));
          store(right_at(right_strip(column), word, 0), words_.across_k(right_, where, word));
          for (int part = 0; part < plan_.unit.group && !where.mask; ++part)
            prefetch_tile(frame_, right_, plan_.columns,
                          where.at(plan_.k, word * plan_.unit.group + (part + rows_ahead)));
        });
      });
      if (plan_.unit.is_amx) {
        frame_.repeat(zero, columns, lanes_, [&](scalar column) {
          clear_last_words([&](scalar word) { return right_at(right_strip(column), word, 0); });
        });
      }
    }
    if (plan_.unit.flips_left) frame_.repeat(zero, columns, lanes_, [&](scalar column) { total_offset(column); });
  }

  /// The length of the left operand's runs, if they are read where they lie; otherwise 0.
  [[nodiscard]] std::int64_t run_in_place() const { return left_stays_ ? left_run_ : 0; }

  void clear_empty_run() {
    if (left_run_ == 0) return;
    frame_.repeat(frame_.number(0), frame_.number(left_run_ / plan_.unit.group), lanes_,
                  [&](scalar word) { store(at(empty_run_, word), frame_.zeros(words_.type(), lanes_)); });
  }

  void pack_left(scalar first_row) {
    if (left_stays_) return;
    const scalar zero = frame_.number(0);
    const scalar rows = (frame_.live(plan_.rows) - first_row).at_most(plan_.shape.rows);
    if (!left_runs_along_k_) {
      frame_.repeat(zero, plan_.unit.is_amx ? rows : frame_.number(1), lanes_, [&](scalar row) {
        const mlir::Value mask = frame_.first_lanes(rows - row, lanes_);
        pack_across_rows(position().at(plan_.rows, first_row + row).across(plan_.rows, lanes_, mask),
                         left_tile(row, zero));
      });
      return;
    }
    // AMX is no slower on whatever the other rows hold.
    frame_.repeat(zero, plan_.unit.is_amx ? rows : frame_.number(plan_.shape.rows), 1, [&](scalar row) {
      const position start = position().at(plan_.rows, frame_.clamped(plan_.rows, first_row + row));
      const mlir::Value first = plan_.unit.is_amx ? at(left_tile(row - row % amx_rows, zero), row % amx_rows * lanes_)
                                                  : at(left_panel_, row * left_pitch());
      const auto put = [&](scalar word, mlir::Value words) {
        store(at(first, word * (plan_.unit.is_amx ? amx_rows : 1)), words_.as_left(words));
      };
      if (left_run_ == 0)
        return for_each_k(start, [&](const position& where, scalar word) { put(word, words_.along_k(left_, where)); });
      const auto copy = [&](scalar k) {
        const mlir::Value source = run_at(start.at(plan_.k, k));
        frame_.repeat(zero, frame_.number(left_run_ / plan_.unit.group), lanes_, [&](scalar word) {
          put(k / plan_.unit.group + word, frame_.load({at(source, word), words_.type(), frame_.number(1)}, lanes_));
        });
      };
      // Written out, the runs do not work out their taps again for each row.
      constexpr int most_runs = 16;
      const std::int64_t length = mlir::getConstantIntValue(frame_.live(plan_.k).value()).value_or(largest_extent);
      if (length > most_runs * left_run_) return frame_.repeat(zero, frame_.live(plan_.k), left_run_, copy);
      for (std::int64_t k = 0; k < length; k += left_run_) copy(frame_.number(k));
    });
  }

  /// For AMX, where the tile that starts at a row and a word of the strip lies. Its rows follow each other.
  mlir::Value left_tile(scalar row, scalar word) { return at(left_panel_, row * left_pitch() + word * amx_rows); }

  /// Where a row of the strip that was packed last starts; or if it is read in runs, the one that starts at `word`.
  mlir::Value left_row(scalar first_row, int row, scalar word) {
    if (run_in_place() > 0)
      return run_at(position().at(plan_.rows, frame_.clamped(plan_.rows, first_row + row)).at(plan_.k, word));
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

  /// Asks for one row strip's share of what takes a packed constant's strip's place in the next panel. That is the one
  /// for the next block of K, or else for the next columns. `count` words from `word` are about to be used.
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
    return right_words(strip, frame_.number(strip_words_ - 1), vector);
  }

 private:
  mlir::Value at(mlir::Value start, scalar word) { return frame_.advance(start, words_.type(), word); }
  void store(mlir::Value pointer, mlir::Value words) {
    frame_.store({pointer, words_.type(), frame_.number(1)}, words);
  }
  [[nodiscard]] std::int64_t left_pitch() const { return round_up(strip_words_, lanes_); }

  void find_prepacked(mma_op matmul) {
    const auto origin = [&](axis_id along) { return frame_.number(frame_.scalar_of(loop_along(matmul, along).index)); };
    const std::int64_t step = frame_.storage.size_of(plan_.k);
    const std::int64_t blocks = divide_up(extent_of(matmul, plan_.k), step);
    const std::int64_t block_words = strip_words_ * round_up(extent_of(matmul, plan_.columns), width_);
    const scalar block = origin(plan_.k) / step;
    right_panel_ =
        at(frame_.prepacked(4 * blocks * block_words), block * block_words + origin(plan_.columns) * strip_words_);
    const scalar to_next_columns = frame_.live(plan_.columns) * strip_words_ - (blocks - 1) * block_words;
    to_next_panel_ = block.equals(blocks - 1).choose(to_next_columns, frame_.number(block_words));
  }

  bool is_rows_of_words(mlir::Value operand) {
    const mlir::Value source = frame_.storage.source_of(operand);
    if (!left_runs_along_k_ || plan_.unit.group != 1 || mlir::getElementTypeOrSelf(source) != words_.type())
      return false;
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
  std::int64_t longest_run(mlir::Value operand) {
    auto gather = mlir::dyn_cast_if_present<gather_op>(load_of_words(operand));
    const std::int64_t size = frame_.storage.size_of(plan_.k);
    for (auto run = static_cast<int>(size - (size % words_.reach())); gather && left_runs_along_k_ && run > 0;
         run -= words_.reach()) {
      if (size % run == 0 && frame_.leftover(plan_.k, run) == 0 && slope_of(gather.offsets(), plan_.k, run) == 1 &&
          is_same_throughout(gather.mask(), run))
        return run;
    }
    return 0;
  }

  mlir::Value run_at(const position& start) {
    const access run = evaluator(frame_, start.across(plan_.k, static_cast<int>(left_run_)))
                           .locate(mlir::cast<gather_op>(load_of_words(left_)));
    if (!run.stride || run.mask) fail("a run of a matmul's left operand is not contiguous");
    return run.guard ? mlir::LLVM::SelectOp::create(frame_.ops, run.guard, run.pointer, empty_run_) : run.pointer;
  }

  mlir::Value left_in_place(scalar row) {
    const mlir::Value source = frame_.storage.source_of(left_);
    const position where = position().at(plan_.rows, row).at(plan_.k, frame_.number(0));
    if (frame_.storage.fusion.is_leaf(source)) return frame_.locate(frame_.storage.buffer_of(source), where).pointer;
    return evaluator(frame_, where).address_of(source.getDefiningOp());
  }

  /// AMX takes whole tiles, so the words from the end of K to the end of its tile are zeros.
  void clear_last_words(llvm::function_ref<mlir::Value(scalar)> place) {
    if (frame_.leftover(plan_.k, words_.reach()) == 0) return;
    frame_.repeat(words_.live_words(), words_.live_words().divided_up(lanes_) * lanes_, 1,
                  [&](scalar word) { store(place(word), frame_.zeros(words_.type(), lanes_)); });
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
    return mlir::arith::SelectOp::create(frame_.ops, where.mask, words_.across_k(left_, where, word),
                                         frame_.zeros(words_.type(), lanes_));
  }

  void for_each_k(const position& start, llvm::function_ref<void(const position&, scalar)> visit) {
    for_each_vector(
        frame_, start.across(plan_.k, words_.reach()), frame_.number(0), frame_.live(plan_.k),
        [&](const position& where) { visit(where, frame_.number(where.coordinates.at(plan_.k)) / plan_.unit.group); });
  }

  /// The load whose bytes are an operand's words as they are; null if there is none.
  [[nodiscard]] mlir::Operation* load_of_words(mlir::Value operand) const {
    const storage_plan& storage = frame_.storage;
    mlir::Value source = storage.source_of(operand);
    if (mlir::isa_and_present<mlir::arith::ExtSIOp, mlir::arith::ExtUIOp>(source.getDefiningOp()))
      source = storage.source_of(source.getDefiningOp()->getOperand(0));
    const bool is_words = element_bytes(source) * plan_.unit.group == 4 && !storage.fusion.is_leaf(source);
    return is_words && loops::is_load(source.getDefiningOp()) ? source.getDefiningOp() : nullptr;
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
      const int piece = where.mask || load_of_words(right_) == nullptr ? lanes_ : lanes_ / 2;
      const scalar k = frame_.number(where.coordinates.at(plan_.k));
      std::vector<registers> pieces(lanes_);
      for (int column = 0; column < lanes_; ++column) {
        if (plan_.unit.is_amx)
          prefetch_tile(frame_, right_, plan_.k,
                        position().at(plan_.columns, first_column + (lanes_ + column)).at(plan_.k, k));
        for (int part = 0; part < lanes_; part += piece) {
          const position there = where.at(plan_.columns, columns[column]).at(plan_.k, k + (part * plan_.unit.group));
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
  std::int64_t left_run_;  ///< 0 if the left operand is not in runs.
  bool left_stays_;
  mlir::Value right_panel_;
  mlir::Value left_panel_;
  mlir::Value empty_run_;
  mlir::Value to_next_panel_;  ///< In words, within a packed constant.
};

}  // namespace pantile::detail::cpu
