// What one access costs, drawn over its lanes.
//
// Shared memory serves as many lanes at a time as fill its banks once: 32 lanes of 4 bytes, or 8 lanes of 16. Among
// those, each further word in one bank takes another wavefront, and lanes that want the same word share it. The sheet
// has a row for each wavefront and a column for each bank.
//
// Global memory moves whole sectors. The sheet has a row for each cache line that is touched.
#pragma once

#include <common/palette.hpp>

#include "access.hpp"
#include "painting.hpp"

namespace inspector {

class access_sheet final : public sheet {
 public:
  explicit access_sheet(memory_access given) : access_(std::move(given)) {
    access_.is_shared ? lay_out_banks() : lay_out_sectors();
    if (rows_.empty()) refuse("No lane takes part in it.");
  }

  [[nodiscard]] const memory_access& access() const { return access_; }
  /// Wavefronts or sectors.
  [[nodiscard]] int cost() const { return cost_; }
  /// What the same bytes would take at best.
  [[nodiscard]] int least_cost() const { return least_cost_; }

  [[nodiscard]] std::string verdict() const {
    const auto counted = [&](std::string_view unit) {
      return fmt::format("{} {}{}", cost_, unit, cost_ == 1 ? "" : "s");
    };
    if (access_.is_shared && cost_ == least_cost_) return "No bank conflict: " + counted("wavefront");
    if (access_.is_shared)
      return fmt::format("{}-way bank conflict: {} where {} would do", worst_, counted("wavefront"), least_cost_);
    const std::string sectors = fmt::format("{} of {} bytes", counted("sector"), access_.rules.sector_bytes);
    return cost_ == least_cost_ ? "Coalesced: " + sectors
                                : fmt::format("Not coalesced: {} where {} would do", sectors, least_cost_);
  }

  /// Lines for a tooltip.
  [[nodiscard]] std::vector<std::string> describe(int row, int column) const {
    const piece& own = rows_[row][column];
    if (own.lanes.empty())
      return own.is_moved ? std::vector<std::string>{"moved, and not used"} : std::vector<std::string>();
    return {fmt::format("lane{} {}", own.lanes.size() > 1 ? "s" : "", pantile::detail::join(own.lanes, ", ")),
            access_.is_shared ? fmt::format("byte {}, bank {}, wavefront {}", own.byte, column, row)
                              : fmt::format("byte {}", own.byte)};
  }

  [[nodiscard]] std::string title() const override {
    return access_.is_shared ? "banks across, wavefronts down" : "bytes across, cache lines down";
  }
  [[nodiscard]] std::array<int, 2> size() const override {
    return {static_cast<int>(rows_.size()), static_cast<int>(rows_[0].size())};
  }
  [[nodiscard]] cell_look look(int row, int column) const override {
    constexpr colour of_waste = 0xff7a45;
    const piece& own = rows_[row][column];
    const int block = access_.is_shared ? own.phase : column * unit_ / access_.rules.sector_bytes;
    if (own.lanes.empty()) return {own.is_moved, false, of_waste, -1, block};
    // Blues and greens, so that only what costs extra is orange.
    const colour usual = apps::colour_of(std::array{0, 4, 5, 6}.at(own.lanes[0] % 4));
    return {true, true, own.waits ? of_waste : usual, own.lanes[0], block};
  }
  [[nodiscard]] std::string label(int row, int column) const override {
    const piece& own = rows_[row][column];
    return own.lanes.empty() ? "" : std::to_string(own.lanes[0]);
  }
  [[nodiscard]] int longest_label() const override { return 2; }
  [[nodiscard]] int tick(int side, int position) const override {
    return side == 0 || access_.is_shared ? position : position * unit_;
  }

 private:
  struct piece {
    std::vector<int> lanes;
    std::uint64_t byte = 0;
    int phase = 0;
    bool waits = false;     ///< Another word of its bank came first.
    bool is_moved = false;  ///< Its sector is.
  };

  /// The lanes from `first` to `end` that touch each piece of `unit_` bytes.
  [[nodiscard]] std::map<std::uint64_t, std::vector<int>> touched_by(int first, int end) const {
    std::map<std::uint64_t, std::vector<int>> touched;
    for (int lane = first; lane < std::min(end, access_.rules.lanes); ++lane) {
      for (int byte = 0; access_.addresses[lane] && byte < access_.bytes; ++byte) {
        std::vector<int>& lanes = touched[(static_cast<std::uint64_t>(*access_.addresses[lane]) + byte) / unit_];
        if (lanes.empty() || lanes.back() != lane) lanes.push_back(lane);
      }
    }
    return touched;
  }

  /// Whether each lane wants what its neighbour does, or each what the next but one does. A wide load then has half as
  /// much to deliver, and serves twice as many lanes at a time.
  [[nodiscard]] bool has_paired_lanes() const {
    const auto pairs_at = [&](int distance) {
      for (int lane = 0; lane < access_.rules.lanes; ++lane) {
        const auto& other = access_.addresses[lane ^ distance];
        if (access_.addresses[lane] && other && access_.addresses[lane] != other) return false;
      }
      return true;
    };
    return access_.may_pair_lanes && (pairs_at(1) || pairs_at(2));
  }

  void lay_out_banks() {
    const int banks = access_.rules.banks;
    const int at_a_time = (has_paired_lanes() ? 2 : 1) * banks * unit_ /
                          std::max(static_cast<int>(std::bit_ceil<unsigned>(access_.bytes)), unit_);
    for (int first = 0; first < access_.rules.lanes; first += at_a_time) {
      const std::size_t start = rows_.size();
      std::vector<int> words(banks);
      for (auto& [word, lanes] : touched_by(first, first + at_a_time)) {
        const int turn = words[word % banks]++;
        if (start + turn == rows_.size()) rows_.emplace_back(banks);
        rows_[start + turn][word % banks] = {std::move(lanes), word * unit_, first, turn > 0};
        worst_ = std::max(worst_, turn + 1);
      }
      least_cost_ += rows_.size() > start ? 1 : 0;
    }
    cost_ = static_cast<int>(rows_.size());
  }

  void lay_out_sectors() {
    unit_ = static_cast<int>(std::bit_floor<unsigned>(std::min(access_.bytes, 4)));
    const int in_line = access_.rules.line_bytes / unit_;
    const int in_sector = access_.rules.sector_bytes / unit_;
    auto touched = touched_by(0, access_.rules.lanes);
    least_cost_ = static_cast<int>((touched.size() + in_sector - 1) / in_sector);
    for (std::optional<std::uint64_t> line; auto& [number, lanes] : touched) {
      if (std::exchange(line, number / in_line) != number / in_line) rows_.emplace_back(in_line);
      piece& own = rows_.back()[number % in_line];
      std::tie(own.lanes, own.byte) = std::pair(std::move(lanes), number * unit_);
      cost_ += own.is_moved ? 0 : 1;
      for (piece& each : std::span(rows_.back()).subspan(number % in_line / in_sector * in_sector, in_sector))
        each.is_moved = true;
    }
  }

  memory_access access_;
  int unit_ = 4;  ///< Bytes in a cell.
  std::vector<std::vector<piece>> rows_;
  int cost_ = 0;
  int least_cost_ = 0;
  int worst_ = 1;
};

}  // namespace inspector
