// The whole window: its panes, the bars between them, and its keys.
#pragma once

#include <options.hpp>

#include "array_pane.hpp"
#include "code_pane.hpp"
#include "compile_pane.hpp"
#include "dma_pane.hpp"
#include "follow_pane.hpp"
#include "key_map.hpp"
#include "layout_pane.hpp"
#include "origin_pane.hpp"
#include "passes_pane.hpp"
#include "timeline_pane.hpp"

namespace inspector {

class workbench {
 public:
  workbench(session& open, toolkit& kit, const options& wanted) : open_(open), kit_(kit), tab_(wanted.tab) {
    bind_keys();
    code_.shows_diff = wanted.shows_diff;
    if (wanted.shows_hardware) layout_.switch_view();
    if (wanted.shows_values) layout_.show_values();
    if (wanted.element) layout_.pick_element((*wanted.element)[0], (*wanted.element)[1]);
  }

  [[nodiscard]] bool wants_to_quit() const { return wants_to_quit_; }
  [[nodiscard]] bool is_animating() const { return dma_.is_playing(); }
  std::string svg() { return layout_.svg(); }

  void open(const std::string& path) {
    open_.open(path);
    shows_start_ = false;
  }

  void draw(const std::string& key) {
    using namespace std::chrono_literals;
    if (open_.view()) place_.refresh();
    const bool is_typing = ImGui::GetIO().WantTextInput || ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopup);
    if (!key.empty() && !is_typing) keys_.press(key, open_.view() && !shows_start_);
    // A small step is there in time for this frame.
    if (!key.empty()) open_.poll(5ms);
    ImGui::SetNextWindowPos({0, 0});
    ImGui::SetNextWindowSize(ImGui::GetIO().DisplaySize);
    ImGui::Begin("inspector", nullptr,
                 ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoScrollWithMouse);
    draw_bar();
    if (shows_keys_) {
      centred("keys", [&] { keys_.draw(kit_); });
    } else if (shows_start_ || !open_.view()) {
      centred("start", [&] { shows_start_ = !start_.draw() && shows_start_; });
    } else {
      draw_panes();
    }
    if ((shows_keys_ || shows_start_ || tab_ != "dma") && dma_.is_playing()) dma_.play_or_pause();
    ImGui::End();
  }

 private:
  void draw_bar() {
    const theme& colours = kit_.colours();
    ImGui::AlignTextToFramePadding();
    kit_.text("pantile", colours.accent);
    const auto add = [&](std::string_view words, colour paint) {
      ImGui::SameLine(0, toolkit::letters(2));
      kit_.text(toolkit::shortened(words, 64), paint);
    };
    if (open_.view()) {
      const auto& recorded = open_.view()->whole->trace();
      add(open_.title(), colours.text);
      if (!recorded.target.empty())
        add(fmt::format("{}for {} {}", recorded.program == open_.title() ? "" : recorded.program + " ", recorded.target,
                        recorded.shape),
            colours.faint);
      if (open_.view()->whole->is_truncated())
        add("The file is cut short; this is all that there is of it.", colours.failure);
    }
    if (open_.is_busy()) add(open_.is_compiling() ? "compiling…" : "reading…", colours.found);
    ImGui::SameLine(ImGui::GetWindowWidth() - toolkit::button_width("Open") - toolkit::button_width("Theme") -
                    toolkit::button_width("Keys") - (2 * ImGui::GetStyle().ItemSpacing.x) -
                    ImGui::GetStyle().WindowPadding.x);
    if (kit_.button("Open", shows_start_)) keys_.press("Ctrl+O", false);
    ImGui::SameLine();
    if (kit_.button("Theme")) keys_.press("t", false);
    ImGui::SameLine();
    if (kit_.button("Keys", shows_keys_)) keys_.press("?", false);
    if (!open_.problem().empty()) kit_.wrapped(toolkit::shortened(open_.problem(), 600), colours.failure);
  }

  void centred(const char* name, const std::function<void()>& draw) {
    const float width = std::min(ImGui::GetContentRegionAvail().x, toolkit::letters(100));
    ImGui::SetCursorPosX(std::floor((ImGui::GetWindowWidth() - width) / 2));
    ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {toolkit::letters(3), kit_.row_height() / 2});
    const bool is_visible = ImGui::BeginChild(name, {width, 0}, false, ImGuiWindowFlags_AlwaysUseWindowPadding);
    ImGui::PopStyleVar();
    if (is_visible) draw();
    ImGui::EndChild();
  }

  /// Two parts of `area`, side by side or one above the other, with a bar between them that can be dragged.
  std::array<box, 2> split(const char* name, const box& area, bool is_across, float& share) {
    const float bar = std::floor(6 * kit_.scale);
    const float start = is_across ? area.left : area.top;
    const float length = std::max((is_across ? area.right : area.bottom) - start, 1.0F);
    const float least = ImGui::GetFrameHeight() + (2 * ImGui::GetStyle().WindowPadding.y) + bar;
    const float cut = std::floor(start + std::min(share * length, std::max(length - least, 0.0F)));
    ImGui::SetCursorScreenPos(is_across ? ImVec2{cut, area.top} : ImVec2{area.left, cut});
    ImGui::InvisibleButton(name, is_across ? ImVec2{bar, std::max(area.bottom - area.top, 1.0F)}
                                           : ImVec2{std::max(area.right - area.left, 1.0F), bar});
    if (ImGui::IsItemHovered() || ImGui::IsItemActive()) {
      ImGui::SetMouseCursor(is_across ? ImGuiMouseCursor_ResizeEW : ImGuiMouseCursor_ResizeNS);
      toolkit::tint(toolkit::last_item(), kit_.colours().accent, 120, bar / 2);
    }
    const ImVec2 mouse = ImGui::GetMousePos();
    if (ImGui::IsItemActive() && ImGui::IsMousePosValid())
      share = std::clamp(((is_across ? mouse.x : mouse.y) - (bar / 2) - start) / length, 0.05F, 0.95F);
    if (is_across) return {{{area.left, area.top, cut, area.bottom}, {cut + bar, area.top, area.right, area.bottom}}};
    return {{{area.left, area.top, area.right, cut}, {area.left, cut + bar, area.right, area.bottom}}};
  }

  void pane(const char* name, const box& area, const std::function<void()>& draw) {
    ImGui::SetCursorScreenPos({area.left, area.top});
    kit_.pane(name, {std::max(area.right - area.left, 8.0F), std::max(area.bottom - area.top, 8.0F)}, draw);
  }

  void draw_panes() {
    place_.refresh();
    if (whole_.lock() != open_.view()->whole) {
      whole_ = open_.view()->whole;
      dma_.forget();
      timeline_.forget();
      if (tab_.empty()) tab_ = open_.view()->whole->arrays.by_step.empty() ? "layout" : "array";
    }
    const ImVec2 corner = ImGui::GetCursorScreenPos();
    const ImVec2 room = ImGui::GetContentRegionAvail();
    const auto [left, rest] =
        split("left bar", {corner.x, corner.y, corner.x + room.x, corner.y + room.y}, true, bars_.left);
    const auto [middle, right] = split("right bar", rest, true, bars_.right.at(code_.shows_diff ? 1 : 0));
    const auto [passes, choices] = split("passes bar", left, false, bars_.under_passes.at(open_.can_compile() ? 0 : 1));
    const bool has_sources = open_.view()->info().record != nullptr || !open_.view()->sources.is_empty();
    const auto [code, origin] = split("code bar", middle, false, bars_.under_code.at(has_sources ? 0 : 1));
    pane("passes", passes, [&] { passes_.draw(); });
    pane("choices", choices, [&] { draw_compile_panel(open_, kit_); });
    pane("code", code, [&] { code_.draw(); });
    pane("origin", origin, [&] { origin_.draw(); });
    pane("pictures", right, [&] { draw_pictures(); });
  }

  void draw_pictures() {
    const shared_step view = open_.view();
    const array_picture* array = view->whole->arrays.at(view->number);
    const dma_picture* transfers = view->whole->transfers.at(view->number);
    const timeline_picture* run = view->whole->timelines.at(view->number);
    const bool can_follow = !view->whole->inputs.by_step.empty();
    if ((tab_ == "array" && array == nullptr) || (tab_ == "dma" && transfers == nullptr) ||
        (tab_ == "timeline" && array == nullptr && run == nullptr) || (tab_ == "follow" && !can_follow))
      tab_ = "layout";
    if (kit_.button("Layout", tab_ == "layout")) tab_ = "layout";
    if (kit_.button_beside("Ops", tab_ == "ops")) tab_ = "ops";
    if (can_follow && kit_.button_beside("Follow", tab_ == "follow")) tab_ = "follow";
    if (array != nullptr && kit_.button_beside("Array", tab_ == "array")) tab_ = "array";
    if (transfers != nullptr && kit_.button_beside("DMA", tab_ == "dma")) tab_ = "dma";
    if ((array != nullptr || run != nullptr) && kit_.button_beside("Timeline", tab_ == "timeline")) tab_ = "timeline";
    ImGui::Separator();
    layout_.follow_element(tab_ == "follow");
    if (tab_ == "layout") {
      layout_.draw();
    } else if (tab_ == "follow") {
      if (follow_.draw()) ImGui::Separator(), layout_.draw();
    } else if (tab_ == "ops") {
      if (std::string op = draw_op_census(open_, kit_); !op.empty()) place_.seek(std::move(op));
    } else if (tab_ == "array" && array != nullptr) {
      array_.draw(*array);
    } else if (tab_ == "dma" && transfers != nullptr) {
      dma_.draw(*transfers);
    } else if (run != nullptr) {
      timeline_.draw(*run);
    } else {
      kit_.wrapped("This trace has no simulated run. Press Simulate, or make the trace with 'pantile run'.",
                   kit_.colours().faint);
    }
  }

  /// A factor of 0 fits the picture to its pane.
  void zoom(float factor) {
    const auto apply = [&](auto& picture) { factor == 0 ? picture.fit() : picture.zoom_by(factor); };
    tab_ == "timeline" ? apply(timeline_) : apply(tab_ == "dma" ? dma_.cells : layout_.cells);
  }

  void bind_keys() {
    const auto toggle = [](bool& flag) { return [&flag](int /*which*/) { flag = !flag; }; };
    const auto sign = [](int which) { return which == 0 ? 1 : -1; };
    keys_.section("Passes");
    keys_.bind({"Down", "Up"}, "next and previous pass", [=, this](int which) { open_.step(sign(which)); });
    keys_.bind({"Home", "End"}, "first and last pass", [this](int which) { open_.go_to(which == 0 ? 0 : INT_MAX); });
    keys_.bind({"h"}, "hide passes that change nothing", toggle(open_.hides_unchanged));
    keys_.bind({"f"}, "the pass that made the selected op",
               [this](int /*which*/) { open_.go_to(origin_.birth().value_or(open_.wanted_step())); });
    keys_.section("IR");
    keys_.bind({"d"}, "diff with the IR before the pass", toggle(code_.shows_diff));
    keys_.bind({"]", "["}, "next and previous change", [=, this](int which) { place_.next_change(sign(which)); });
    keys_.bind({"j", "k"}, "next and previous line", [=, this](int which) { place_.move_by(sign(which)); });
    keys_.bind({"PageDown", "PageUp"}, "scroll",
               [=, this](int which) { code_.scroll_by(static_cast<float>(sign(which))); });
    keys_.bind({"/", "Ctrl+F"}, "search; Enter leaves the field", [this](int /*which*/) { code_.focus_search(); });
    keys_.bind({"n", "N"}, "next and previous match", [=, this](int which) { place_.next_match(sign(which)); });
    keys_.bind({"g", "u"}, "the value's definition; its next use",
               [this](int which) { which == 0 ? place_.select_mention(place_.definition()) : place_.next_use(); });
    keys_.bind({"m"}, "next matrix product", [this](int /*which*/) { place_.next_product(); });
    keys_.bind({"Ctrl+C"}, "copy the selected lines; drag to select more",
               [this](int /*which*/) { ImGui::SetClipboardText(place_.selected_text().c_str()); });
    keys_.section("Pictures");
    keys_.bind({"o"}, "the line's next layout", [this](int /*which*/) { layout_.next_subject(); });
    keys_.bind({"v"}, "the tensor's view or the hardware's", [this](int /*which*/) { layout_.switch_view(); });
    keys_.bind({"c"}, "colour by subgroup, lane or register", [this](int /*which*/) { layout_.next_colouring(); });
    keys_.bind({"x"}, "show values, once the passes are checked", [this](int /*which*/) { layout_.switch_values(); });
    keys_.bind({"+", "-", "0"}, "zoom in, out, to fit; also the wheel",
               [this](int which) { zoom(std::array{1.5F, 1 / 1.5F, 0.0F}.at(which)); });
    keys_.bind({"e"}, "export the layout as SVG", [this](int /*which*/) {
      tab_ = "layout";
      layout_.ask_to_export();
    });
    keys_.bind({"p"}, "play or pause the DMA pattern", [this](int /*which*/) { dma_.play_or_pause(); });
    keys_.section("Window", true);
    keys_.bind({"Ctrl+O"}, "open something else",
               [this](int /*which*/) { shows_start_ = std::exchange(shows_keys_, false) || !shows_start_; });
    keys_.bind({"F5"}, "read or compile again", [this](int /*which*/) { open_.reload(); });
    keys_.bind({"t"}, "light or dark theme", toggle(kit_.is_dark));
    keys_.bind({"Ctrl+=", "Ctrl+-"}, "larger and smaller text", [=, this](int which) {
      kit_.scale = std::clamp(kit_.scale + (0.125F * static_cast<float>(sign(which))), 0.5F, 4.0F);
    });
    keys_.bind({"?", "F1"}, "these keys", toggle(shows_keys_));
    keys_.bind({"Esc"}, "close this, or let go of a picked cell", [this](int /*which*/) {
      if (!shows_keys_ && !shows_start_ && open_.view()) layout_.pick(std::nullopt);
      shows_keys_ = shows_start_ = false;
    });
    keys_.bind({"Ctrl+Q"}, "quit", toggle(wants_to_quit_));
  }

  session& open_;
  toolkit& kit_;
  reader place_{open_};
  passes_pane passes_{open_, kit_};
  code_pane code_{open_, place_, kit_};
  origin_pane origin_{open_, place_, kit_};
  layout_pane layout_{open_, kit_};
  follow_pane follow_{open_, kit_};
  array_pane array_{kit_};
  dma_pane dma_{kit_};
  timeline_pane timeline_{kit_};
  start_screen start_{open_, kit_};
  key_map keys_;
  std::weak_ptr<const document> whole_;
  std::string tab_;
  /// Where the bars stand. Second places give more room to a diff, and less to a pane that has little to show.
  struct {
    float left = 0.24F;
    std::array<float, 2> right{0.52F, 0.76F};
    std::array<float, 2> under_passes{0.76F, 1};
    std::array<float, 2> under_code{0.72F, 0.87F};
  } bars_;
  bool shows_start_ = false;
  bool shows_keys_ = false;
  bool wants_to_quit_ = false;
};

}  // namespace inspector
