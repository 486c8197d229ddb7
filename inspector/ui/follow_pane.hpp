// Picks an input element, and lists each step of its way through the pass on show.
#pragma once

#include <common/palette.hpp>
#include <model/session.hpp>

#include "sheet_view.hpp"

namespace inspector {

class follow_pane {
 public:
  follow_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  /// Returns whether the selection is a step that ends in a register, so that its layout is worth drawing below.
  bool draw() {
    const shared_step view = open_.view();
    const inputs_record* known = view->whole->inputs.at(view->number);
    if (known == nullptr || known->inputs.empty()) return false;
    if (std::exchange(shown_element_, view->whole->followed_element()) != view->whole->followed_element()) {
      element_ = shown_element_;
      is_picking_ = false;
      if (!shown_element_.empty() && view->journey == nullptr) open_.go_to(nearest_with_journey(*view));
    }
    if (open_.can_compile()) draw_controls(*known);
    if (open_.can_compile() && (is_picking_ || shown_element_.empty())) {
      draw_picker(known->inputs[std::min(input_, known->inputs.size() - 1)]);
      return false;
    }
    if (view->journey == nullptr || view->journey->hops.empty()) {
      kit_.wrapped(shown_element_.empty() ? "To follow an element here, make the trace with 'pantile check --follow', "
                                            "or with check_options::follow."
                   : view->journey == nullptr
                       ? "The interpreter did not run this pass, so the element's way is not known."
                       : "Nothing reads this element.",
                   kit_.colours().faint);
      return false;
    }
    draw_hops(*view);
    return view->hop_on(open_.selected().line) != nullptr;
  }

 private:
  /// A tensor as a matrix: its last dimension across, all others down.
  class input_sheet final : public sheet {
   public:
    explicit input_sheet(const inputs_record::input& input) : input_(input) {
      constexpr std::int64_t longest_side = 1 << 18;
      const std::int64_t columns = input.shape.empty() ? 1 : input.shape.back();
      const std::int64_t rows =
          std::accumulate(input.shape.begin(), input.shape.end(), std::int64_t{1}, std::multiplies()) / columns;
      size_ = {static_cast<int>(std::min(rows, longest_side)), static_cast<int>(std::min(columns, longest_side))};
    }

    [[nodiscard]] std::string title() const override {
      return fmt::format("{} {}", input_.name, pantile::detail::format_shape(input_.shape));
    }
    [[nodiscard]] std::array<int, 2> size() const override { return size_; }
    [[nodiscard]] cell_look look(int row, int column) const override {
      constexpr int square = 8;
      return {true, true, apps::colour_of(((row / square) + (column / square)) % 2 * 8)};
    }
    [[nodiscard]] std::string label(int /*row*/, int /*column*/) const override { return ""; }
    [[nodiscard]] int longest_label() const override { return 1; }
    [[nodiscard]] int tick(int /*side*/, int position) const override { return position; }

    [[nodiscard]] std::string element_at(const sheet_place& where) const {
      std::vector<std::int64_t> indices = input_.shape;
      std::int64_t rest = where.row;
      for (std::size_t axis = indices.size(); axis-- > 0;)
        indices[axis] =
            axis + 1 == indices.size() ? where.column : std::exchange(rest, rest / indices[axis]) % indices[axis];
      return fmt::format("{}[{}]", input_.name, pantile::detail::join(indices, ","));
    }

   private:
    const inputs_record::input& input_;
    std::array<int, 2> size_{};
  };

  static int nearest_with_journey(const step_view& view) {
    const auto& known = view.whole->journeys.by_step;
    const auto after = known.upper_bound(view.number);
    return (after == known.begin() ? after : std::prev(after))->first;
  }

  void follow(std::string element) {
    open_.request.follow = element_ = std::move(element);
    open_.request.checks = true;
    is_picking_ = false;
    open_.compile();
  }

  void draw_controls(const inputs_record& known) {
    if (kit_.field("an element, as x[3,5]", element_, toolkit::letters(24))) follow(element_);
    const bool shows_picker = is_picking_ || shown_element_.empty();
    for (std::size_t number = 0; number < known.inputs.size(); ++number) {
      const bool is_shown = shows_picker && number == input_;
      if (!kit_.button_beside("pick in " + toolkit::shortened(known.inputs[number].name, 16), is_shown)) continue;
      is_picking_ = !is_shown;
      input_ = number;
      cells_.fit();
    }
  }

  void draw_picker(const inputs_record::input& input) {
    const input_sheet grid(input);
    kit_.faint("Click an element to follow it.");
    cells_.draw(kit_, {&grid}, [&](const sheet_view::pointer& mouse) {
      if (mouse.hovered) kit_.tooltip({grid.element_at(*mouse.hovered)});
      if (mouse.hovered && mouse.is_clicked) follow(grid.element_at(*mouse.hovered));
      return mouse.hovered;
    });
  }

  void draw_hops(const step_view& view) {
    constexpr std::size_t most = 64;
    const auto& hops = view.journey->hops;
    kit_.text("the way of " + toolkit::shortened(view.journey->element, 48), kit_.colours().accent);
    for (std::size_t number = 0; number < std::min(hops.size(), most); ++number) {
      const int line = hops[number].line - 1;
      const bool has_line = line >= 0 && line < view.code->size();
      ImGui::PushID(static_cast<int>(number));
      if (has_line && kit_.button(fmt::format("line {:<4}", line + 1), line == open_.selected().line))
        open_.select({line, view.mention_of(hops[number].value, line)});
      if (!has_line) kit_.faint("DMA");
      ImGui::PopID();
      ImGui::SameLine(toolkit::letters(13));
      kit_.wrapped(view.without_folders(hops[number].text), kit_.colours().text);
    }
  }

  session& open_;
  toolkit& kit_;
  sheet_view cells_;
  std::string element_;
  std::string shown_element_;
  std::size_t input_ = 0;
  bool is_picking_ = false;
};

}  // namespace inspector
