// The selected fragment's grid, or a product's three.
#pragma once

#include <model/layout_choice.hpp>
#include <model/session.hpp>

#include "sheet_view.hpp"

namespace inspector {

class layout_pane {
 public:
  layout_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  sheet_view cells;

  /// Does what a click on a cell does: in a product it pins the cell, and otherwise it picks the cell's lane.
  void pick(const std::optional<sheet_place>& where) {
    board* shown = current();
    const auto found = shown != nullptr && where && where != pinned_ ? shown->cell_at(*where) : std::nullopt;
    pinned_ = found ? where : std::nullopt;
    if (found && shown->is_product()) return;
    lane_ = subgroup_ = std::nullopt;
    if (!found) return;
    const fragment_grid& grid = shown->main_grid();
    if (grid.is_memory() || grid.lanes() > 1) lane_ = grid.is_memory() ? grid.bank_of(*found) : found->lane;
    if (grid.subgroups() > 1) subgroup_ = found->subgroup;
  }

  void pick_element(int row, int column) {
    const board* shown = current();
    const sheet_place where{shown != nullptr && shown->is_product() ? 2 : 0, row, column};
    if (shown == nullptr || !shown->cell_at(where))
      refuse("the selected line has no layout with an element at {},{}", row, column);
    pick(where);
  }

  void switch_view() {
    choice_.settings.view = choice_.settings.view == perspective::tensor ? perspective::hardware : perspective::tensor;
    choice_.rebuild();
    start_afresh();
  }

  void next_colouring() {
    if (const board* shown = current()) colour_by(static_cast<colouring>((static_cast<int>(shown->colours()) + 1) % 3));
  }

  void switch_values() {
    if (const board* shown = current()) choice_.settings.shows_values = !shown->shows_values();
    choice_.rebuild();
  }

  void show_values() {
    choice_.settings.shows_values = true;
    choice_.rebuild();
  }

  void follow_element(bool is_on) {
    if (std::exchange(choice_.follows, is_on) != is_on) choice_.rebuild();
  }

  void next_subject() {
    choice_.choose(choice_.number() + 1);
    start_afresh();
  }

  void ask_to_export() { wants_export_ = true; }

  std::string svg() {
    light_up(current(), std::nullopt);
    return choice_.svg();
  }

  void draw() {
    if (current() == nullptr && choice_.subjects().empty()) {
      wants_export_ = false;
      kit_.wrapped(
          "Nothing on the selected line has a layout. Lines marked ▦ have one, and m goes to the next matrix product.",
          kit_.colours().faint);
      return;
    }
    for (int number = 0; number < std::ssize(choice_.subjects()); ++number) {
      const std::string name = toolkit::shortened(choice_.subjects()[number].name, 24);
      if (!(number == 0 ? kit_.button(name, choice_.number() == 0)
                        : kit_.button_beside(name, number == choice_.number())))
        continue;
      choice_.choose(number);
      start_afresh();
    }
    if (current() == nullptr) {
      kit_.wrapped(choice_.problem(), kit_.colours().failure);
      return;
    }
    draw_controls();
    draw_export();
    board* shown = current();
    if (shown == nullptr) return;
    draw_remarks(*shown);
    cells.draw(kit_, shown->sheets(), [&](const sheet_view::pointer& mouse) {
      if (mouse.is_clicked) pick(mouse.hovered);
      if (mouse.hovered) kit_.tooltip(shown->describe(*mouse.hovered));
      light_up(shown, mouse.hovered);
      return mouse.hovered ? mouse.hovered : pinned_;
    });
  }

 private:
  board* current() {
    if (choice_.follow(open_.view(), open_.selected())) start_afresh();
    return choice_.shown();
  }

  void start_afresh() {
    pinned_.reset();
    cells.fit();
  }

  void colour_by(colouring mode) {
    choice_.settings.colours = mode;
    choice_.rebuild();
  }

  /// A picked lane carries over to other values, where they have such a lane.
  void light_up(board* shown, const std::optional<sheet_place>& hovered) {
    if (shown == nullptr) return;
    shown->focus_on(pinned_ ? pinned_ : lane_ || subgroup_ ? std::nullopt : hovered);
    shown->picked_lane = lane_ < lanes_in(*shown) && lanes_in(*shown) > 1 ? lane_ : std::nullopt;
    shown->picked_subgroup = subgroup_ < shown->subgroups() && shown->subgroups() > 1 ? subgroup_ : std::nullopt;
  }

  [[nodiscard]] int lanes_in(const board& shown) const {
    return shown.main_grid().is_memory() ? choice_.settings.banks : shown.main_grid().lanes();
  }

  void draw_picker(const char* name, std::optional<int>& picked, int count) {
    if (count < 2) return;
    const auto item = [&](int number) {
      return number == 0 ? fmt::format("any {}", name) : fmt::format("{} {}", name, number - 1);
    };
    const float width = toolkit::letters(item(0).size() + 4);
    toolkit::beside(width);
    const auto chosen = kit_.choice(name, item(picked && *picked < count ? *picked + 1 : 0), count + 1, item, width);
    if (!chosen) return;
    picked = *chosen == 0 ? std::nullopt : std::optional(*chosen - 1);
    pinned_.reset();
  }

  /// A click may make a new board, so none is held across one.
  void draw_controls() {
    const bool is_tensor = choice_.settings.view == perspective::tensor;
    const bool to_tensor = kit_.button("Tensor", is_tensor);
    const bool to_hardware = kit_.button_beside("Hardware", !is_tensor, kit_.scale);
    ImGui::SameLine(0, toolkit::letters(1.5));
    kit_.faint("colour by");
    const board& shown = *current();
    std::optional<colouring> colours;
    for (const colouring mode : {colouring::subgroup, colouring::lane, colouring::slot}) {
      if (kit_.button_beside(shown.name_of(mode), shown.colours() == mode,
                             mode == colouring::subgroup ? -1 : kit_.scale))
        colours = mode;
    }
    wants_export_ = kit_.button("Export SVG") || wants_export_;
    const bool switches_values = shown.has_values() && kit_.button_beside("Values", shown.shows_values());
    draw_picker("subgroup", subgroup_, shown.subgroups());
    draw_picker(shown.main_grid().is_memory() ? "bank" : "lane", lane_, lanes_in(shown));
    const fragment& part = choice_.subjects()[choice_.number()].parts.back();
    const bool is_partial = !shown.is_product() && part.count != part.arrangement.size(axis::slot);
    if (is_partial && kit_.button_beside("Whole tile", choice_.settings.shows_whole_tile)) {
      choice_.settings.shows_whole_tile = !choice_.settings.shows_whole_tile;
      choice_.rebuild();
      start_afresh();
    }
    if (colours) colour_by(*colours);
    if (switches_values) switch_values();
    if (is_tensor ? to_hardware : to_tensor) switch_view();
  }

  void draw_remarks(const board& shown) {
    const theme& colours = kit_.colours();
    if (!shown.is_product()) kit_.wrapped(to_string(shown.main_grid().part().arrangement), colours.attribute);
    for (int number = 0; number < (shown.is_product() ? 3 : 1); ++number) {
      const std::string remarks = shown.remarks(number);
      if (!remarks.empty())
        kit_.wrapped(shown.is_product() ? fmt::format("{}: {}", "ABC"[number], remarks) : remarks, colours.faint);
    }
    if (choice_.settings.view == perspective::tensor || shown.shows_values()) return;
    kit_.wrapped(shown.main_grid().is_memory() ? "Addresses in order, a cycle of banks to a row; cells give row,column."
                                               : "Lanes across, registers down; cells give row,column.",
                 colours.faint);
  }

  void draw_export() {
    if (wants_export_) {
      ImGui::OpenPopup("export");
      ImGui::SetNextWindowPos(ImGui::GetCursorScreenPos());
      export_note_ = "Enter saves it.";
      replaceable_.clear();
    }
    const bool is_new = std::exchange(wants_export_, false);
    if (!ImGui::BeginPopup("export")) return;
    if (is_new) kit_.focus_next();
    if (kit_.field("file to save", export_path_, toolkit::letters(48))) {
      save();
      kit_.focus_next(-1);
    }
    kit_.wrapped(export_note_, kit_.colours().faint);
    if (ImGui::IsKeyPressed(ImGui::GetKeyIndex(ImGuiKey_Escape))) ImGui::CloseCurrentPopup();
    ImGui::EndPopup();
  }

  void save() {
    std::error_code unknown;
    const std::string path = with_home(export_path_);
    if (std::filesystem::exists(path, unknown) && std::exchange(replaceable_, export_path_) != export_path_) {
      export_note_ = "That file exists; Enter again replaces it.";
      return;
    }
    try {
      pantile::detail::write_file(path, svg());
      export_note_ = fmt::format("Saved {}. Esc closes this.", export_path_);
    } catch (const pantile::error& problem) {
      export_note_ = problem.what();
    }
  }

  session& open_;
  toolkit& kit_;
  layout_choice choice_;
  std::optional<sheet_place> pinned_;
  std::optional<int> lane_;
  std::optional<int> subgroup_;
  bool wants_export_ = false;
  std::string export_path_ = "layout.svg";
  std::string export_note_;
  std::string replaceable_;
};

}  // namespace inspector
