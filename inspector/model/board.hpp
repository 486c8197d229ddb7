// A subject's grids, with what the user has picked in them and what that lights up.
#pragma once

#include <common/palette.hpp>

#include "held_values.hpp"
#include "painting.hpp"

#include <deque>

namespace inspector {

/// A memory has no lanes or registers, so there these stand for its row, its bank and its 16-byte column.
enum class colouring : std::uint8_t { subgroup, lane, slot };

struct board_settings {
  perspective view = perspective::tensor;
  std::optional<colouring> colours;  ///< Nothing leaves it to the layout.
  bool shows_whole_tile = false;
  std::optional<bool> shows_values;  ///< Nothing shows them where some are wrong, or the value has no layout.
  int banks = 32;
};

class board {
 public:
  /// `values` has what `check` saw in the parts, or null, and must outlive the board.
  board(const std::vector<fragment>& parts, const board_settings& settings,
        std::span<const values_record::value* const> values = {})
      : settings_(settings) {
    for (fragment part : parts) {
      const int number = static_cast<int>(sheets_.size());
      own_.push_back({part.first, part.count});
      auto& numbers = numbers_.emplace_back(held_values::of(values.empty() ? nullptr : values[number], part));
      if (settings.shows_whole_tile && parts.size() == 1)
        std::tie(part.first, part.count) = std::pair(0, part.arrangement.size(axis::slot));
      if (numbers) numbers->first_shown = part.first;
      sheets_.emplace_back(*this, number, fragment_grid(std::move(part), settings.view, settings.banks));
    }
    const fragment_grid& last = sheets_.back().grid;
    colours_ = settings.colours.value_or(last.lanes() > 1 || last.is_memory() ? colouring::lane
                                         : last.subgroups() > 1               ? colouring::subgroup
                                                                              : colouring::slot);
    const auto is_wrong = [](const auto& each) { return each && each->wrong_count() > 0; };
    const auto wrong = std::ranges::find_if(numbers_, is_wrong);
    usual_subgroup_ = wrong == numbers_.end() ? 0 : (*wrong)->first_wrong_subgroup();
    shows_values_ =
        has_values() && settings.shows_values.value_or(wrong != numbers_.end() || last.lanes() * last.subgroups() == 1);
  }
  board(const board&) = delete;
  board& operator=(const board&) = delete;
  ~board() = default;

  [[nodiscard]] bool is_product() const { return sheets_.size() == 3; }
  [[nodiscard]] bool has_values() const {
    return std::ranges::any_of(numbers_, &std::optional<held_values>::has_value);
  }
  [[nodiscard]] bool shows_values() const { return shows_values_; }
  /// How many there are to choose from: those of the layout, or else those whose values are known.
  [[nodiscard]] int subgroups() const {
    return shows_values_ && numbers_.back() && numbers_.back()->needs_subgroup() ? numbers_.back()->record().subgroups
                                                                                 : main_grid().subgroups();
  }
  [[nodiscard]] colouring colours() const { return colours_; }
  [[nodiscard]] const fragment_grid& grid(int number) const { return sheets_[number].grid; }
  [[nodiscard]] const fragment_grid& main_grid() const { return sheets_.back().grid; }
  [[nodiscard]] std::vector<const sheet*> sheets() const {
    std::vector<const sheet*> all;
    all.reserve(sheets_.size());
    for (const fragment_sheet& each : sheets_) all.push_back(&each);
    return all;
  }

  [[nodiscard]] std::optional<cell> cell_at(const sheet_place& where) const {
    const fragment_grid& own = grid(where.sheet);
    const bool is_inside =
        where.row >= 0 && where.row < own.rows() && where.column >= 0 && where.column < own.columns();
    return is_inside ? own.at(where.row, where.column) : std::nullopt;
  }

  /// In a product, lights up what feeds a result, or what an operand feeds.
  void focus_on(const std::optional<sheet_place>& where) {
    const auto found = where && is_product() ? cell_at(*where) : std::nullopt;
    focus_.reset();
    if (found)
      focus_ = {where->sheet, found->row - grid(where->sheet).top(), found->column - grid(where->sheet).left()};
  }

  /// Lights up only the element that a lane has in one register of a value. Returns whether that is on the board.
  bool follow(std::string_view value, int subgroup, int lane, int slot) {
    const auto found =
        std::ranges::find(sheets_, value, [](const fragment_sheet& each) { return each.grid.part().name; });
    if (found == sheets_.end()) return false;
    const int number = static_cast<int>(found - sheets_.begin());
    const fragment_grid& own = found->grid;
    const auto& numbers = numbers_[number];
    const bool is_by_lane = !numbers || numbers->record().lanes > 1;
    const int shown_slot = slot + own_[number][0] - own.part().first;
    if (is_by_lane && lane < own.lanes() && shown_slot < own.part().count) {
      const cell place = own.held_by(subgroup % own.subgroups(), lane, shown_slot);
      followed_ = {number, place.row, place.column};
    } else if (!is_by_lane && numbers->record().shape == shape_of(own.part().arrangement)) {
      followed_ = {number, slot / own.width(), slot % own.width()};
    } else if (!is_by_lane && slot < own.lanes() && own.part().count == 1) {
      followed_ = {number, own.held_by(0, slot, 0).row, own.held_by(0, slot, 0).column};
    }
    if (followed_) usual_subgroup_ = subgroup;
    return followed_.has_value();
  }

  /// Lights up all that a lane holds, or a subgroup, or one subgroup's lane. In a memory, the lane is a bank.
  std::optional<int> picked_lane;
  std::optional<int> picked_subgroup;

  [[nodiscard]] std::string_view name_of(colouring mode) const {
    constexpr std::array<std::string_view, 6> names{"subgroup", "lane", "register", "row", "bank", "16 bytes"};
    return names.at(static_cast<std::size_t>(mode) + (main_grid().is_memory() ? 3 : 0));
  }

  /// Lines for a tooltip.
  [[nodiscard]] std::vector<std::string> describe(const sheet_place& where) const {
    const fragment_grid& own = grid(where.sheet);
    const auto found = cell_at(where);
    if (!found) return {};
    const coordinates element = own.element(found->row, found->column);
    std::vector<std::string> lines{
        fmt::format("{}[{}]", own.part().name,
                    pantile::detail::join(std::span(element).first(own.part().arrangement.rank()), ", "))};
    if (const auto& numbers = numbers_[where.sheet])
      lines.push_back(numbers->describe(position_of(where.sheet, *found)));
    if (own.is_memory()) lines.push_back(fmt::format("byte {}, bank {}", own.byte_of(*found), own.bank_of(*found)));
    if (own.subgroups() > 1) lines.push_back(holders(own, axis::subgroup, found->subgroup));
    if (own.lanes() > 1) lines.push_back(holders(own, axis::lane, found->lane));
    const auto [first, count] = own_[where.sheet];
    const int slot = found->slot + own.part().first - first;
    if (!own.is_memory())
      lines.push_back(slot >= 0 && slot < count ? fmt::format("register {}", slot) : "in another value of this tile");
    if (own.part().group > 1)
      lines.push_back(fmt::format("{} {}", own.part().grouping, found->slot / own.part().group));
    if (is_product() && where.sheet == 2)
      lines.push_back(
          fmt::format("from row {} of A and column {} of B", found->row - own.top(), found->column - own.left()));
    return lines;
  }

  /// What there is to say of a grid beyond its picture.
  [[nodiscard]] std::string remarks(int number) const {
    const fragment_grid& own = grid(number);
    const fragment& part = own.part();
    const auto [first, count] = own_[number];
    std::vector<std::string> said;
    if (count != part.arrangement.size(axis::slot) && !is_product())
      said.push_back(fmt::format(
          "{} of a {} tile",
          count == 1 ? fmt::format("register {}", first) : fmt::format("registers {} to {}", first, first + count - 1),
          pantile::detail::format_shape(shape_of(part.arrangement))));
    if (own.copies() > 1) said.push_back(fmt::format("each element is held {} times", own.copies()));
    if (part.group > 1) said.push_back(fmt::format("{} joined cells are one {}", part.group, part.grouping));
    if (own.is_memory())
      said.push_back(fmt::format("{}in memory, {} banks of 4 bytes",
                                 part.arrangement.mixing().bits > 0 ? "swizzled " : "", settings_.banks));
    if (!part.origin.empty() && (number == 2 || !is_product())) said.push_back(part.origin);
    if (const auto& numbers = numbers_[number]; numbers && shows_values_) {
      const std::string& place = numbers->record().place;
      said.push_back(fmt::format(
          "as first computed{}{}{}", place.empty() ? "" : " in ", place,
          numbers->needs_subgroup() ? fmt::format(", subgroup {}", picked_subgroup.value_or(usual_subgroup_)) : ""));
      if (const std::int64_t count = numbers->wrong_count_in(picked_subgroup.value_or(usual_subgroup_)); count > 0)
        said.push_back(fmt::format("{} wrong {} lit", count, count == 1 ? "element is" : "elements are"));
    }
    if (followed_ && followed_->sheet == number) said.emplace_back("the followed element is lit");
    return pantile::detail::join(said, "; ");
  }

 private:
  class fragment_sheet final : public sheet {
   public:
    fragment_sheet(const board& owner, int number, fragment_grid cells)
        : grid(std::move(cells)), owner_(owner), number_(number) {}

    [[nodiscard]] std::string title() const override {
      const std::string_view role = !owner_.is_product() ? "" : std::array{"A ", "B ", "C "}[number_];
      return fmt::format("{}{} {}×{} {}", role, grid.part().name, grid.height(), grid.width(), grid.part().element);
    }
    [[nodiscard]] std::array<int, 2> size() const override { return {grid.rows(), grid.columns()}; }

    [[nodiscard]] cell_look look(int row, int column) const override {
      const auto found = grid.at(row, column);
      if (!found) return {};
      const int group = grid.part().group;
      const bool is_by_register = owner_.colours_ == colouring::slot && !grid.is_memory();
      const int number = number_of(*found);
      const std::int64_t owner = (std::int64_t{found->subgroup} * grid.lanes()) + found->lane;
      constexpr colour of_wrong = 0xff7a45;
      const held_values* numbers = shown_values();
      const bool has_wrong = numbers != nullptr && numbers->wrong_count() > 0;
      const bool is_wrong = has_wrong && numbers->is_wrong(owner_.position_of(number_, *found));
      return {true, owner_.is_lit(number_, grid, *found) && (!has_wrong || is_wrong || owner_.followed_),
              is_wrong ? of_wrong : apps::colour_of(is_by_register ? number / group : number),
              group > 1 ? (owner * grid.part().count) + (found->slot / group) : -1, found->subgroup};
    }

    [[nodiscard]] std::string label(int row, int column) const override {
      const cell found = *grid.at(row, column);
      if (const held_values* numbers = shown_values()) return numbers->label(owner_.position_of(number_, found));
      return grid.view() == perspective::tensor ? std::to_string(number_of(found))
                                                : fmt::format("{},{}", found.row, found.column);
    }

    [[nodiscard]] int longest_label() const override {
      if (shown_values() != nullptr) return held_values::longest_label;
      const bool is_large = owner_.colours_ != colouring::lane &&
                            std::max(grid.part().count, grid.is_memory() ? grid.height() : grid.subgroups()) > 100;
      if (grid.view() == perspective::tensor) return is_large ? 3 : 2;
      return static_cast<int>(
          fmt::format("{},{}", grid.top() + grid.height() - 1, grid.left() + grid.width() - 1).size());
    }

    [[nodiscard]] int tick(int side, int position) const override {
      if (grid.view() == perspective::tensor) return position + (side == 0 ? grid.top() : grid.left());
      return grid.is_memory() ? position : position % (side == 0 ? grid.part().count : grid.lanes());
    }

    fragment_grid grid;

   private:
    [[nodiscard]] const held_values* shown_values() const {
      return owner_.shows_values_ && owner_.numbers_[number_] ? &*owner_.numbers_[number_] : nullptr;
    }

    [[nodiscard]] int number_of(const cell& place) const {
      const colouring mode = owner_.colours_;
      if (shown_values() != nullptr && grid.lanes() * grid.subgroups() == 1) return 0;
      if (!grid.is_memory())
        return mode == colouring::lane ? place.lane : mode == colouring::subgroup ? place.subgroup : place.slot;
      return mode == colouring::lane       ? grid.bank_of(place)
             : mode == colouring::subgroup ? place.row
                                           : place.column * grid.element_bytes() / 16;
    }

    const board& owner_;
    int number_;
  };

  [[nodiscard]] std::optional<std::int64_t> position_of(int number, const cell& place) const {
    return numbers_[number]->position_of(place, picked_subgroup.value_or(usual_subgroup_));
  }

  [[nodiscard]] bool is_lit(int number, const fragment_grid& own, const cell& place) const {
    if (followed_) return *followed_ == sheet_place{number, place.row, place.column};
    if (focus_) {
      const int row = place.row - own.top();
      const int column = place.column - own.left();
      if (number == focus_->sheet) return row == focus_->row && column == focus_->column;
      // A and C share rows, B and C share columns, and A's columns are B's rows.
      if (number + focus_->sheet == 2) return row == focus_->row;
      if (number + focus_->sheet == 3) return column == focus_->column;
      return number == 0 ? column == focus_->row : row == focus_->column;
    }
    if (own.is_memory()) return !picked_lane || is_product() || own.bank_of(place) == *picked_lane;
    const auto matches = [&](axis along, const std::optional<int>& picked, int holder) {
      return !picked ||
             (own.view() == perspective::hardware ? holder == *picked : own.are_copies(along, holder, *picked));
    };
    const int slot = place.slot + own.part().first - own_[number][0];
    return slot >= 0 && slot < own_[number][1] && matches(axis::lane, picked_lane, place.lane) &&
           (own.subgroups() == 1 || matches(axis::subgroup, picked_subgroup, place.subgroup));
  }

  /// "lane 3", or "lanes 3, 7, 11" where they hold copies.
  static std::string holders(const fragment_grid& own, axis along, int one) {
    constexpr std::size_t most_named = 8;
    std::vector<int> all;
    for (int other = 0; other < (along == axis::lane ? own.lanes() : own.subgroups()); ++other) {
      if (own.are_copies(along, one, other)) all.push_back(other);
    }
    return fmt::format("{}{} {}{}", along == axis::lane ? "lane" : "subgroup", all.size() > 1 ? "s" : "",
                       pantile::detail::join(std::span(all).first(std::min(all.size(), most_named)), ", "),
                       all.size() > most_named ? fmt::format(" and {} more", all.size() - most_named) : "");
  }

  board_settings settings_;
  colouring colours_ = colouring::lane;
  std::deque<fragment_sheet> sheets_;
  std::vector<std::optional<held_values>> numbers_;
  bool shows_values_ = false;
  int usual_subgroup_ = 0;
  std::optional<sheet_place> followed_;  ///< As an element of its tile.
  std::vector<std::array<int, 2>> own_;  ///< Each value's first register and count, also where its whole tile shows.
  std::optional<sheet_place> focus_;     ///< As an element of its operand, whichever the view.
};

}  // namespace inspector
