// The whole window: its panes, the bars between them, and its keys.
#pragma once

#include <options.hpp>

#include "access_pane.hpp"
#include "array_pane.hpp"
#include "code_pane.hpp"
#include "compile_pane.hpp"
#include "dma_pane.hpp"
#include "edit_pane.hpp"
#include "follow_pane.hpp"
#include "kernel_pane.hpp"
#include "key_map.hpp"
#include "layout_pane.hpp"
#include "origin_pane.hpp"
#include "passes_pane.hpp"
#include "plan_pane.hpp"
#include "profile_pane.hpp"
#include "start_screen.hpp"
#include "timeline_pane.hpp"
#include "times_pane.hpp"

namespace inspector {

class workbench {
 public:
  workbench(session& open, toolkit& kit, preferences& kept, const options& wanted)
      : open_(open), kit_(kit), kept_(kept), tab_(wanted.tab) {
    bind_keys();
    code_.on_edit = [this] { editor_.start(); };
    code_.shows_diff = wanted.shows_diff;
    if (!wanted.compare.empty() && !wanted.line && !wanted.element) place_.refresh(), place_.seek_change();
    if (wanted.shows_hardware) layout_.switch_view();
    if (wanted.shows_values) layout_.show_values();
    if (wanted.element) layout_.pick_element((*wanted.element)[0], (*wanted.element)[1]);
  }

  [[nodiscard]] bool wants_to_quit() const { return wants_to_quit_; }
  [[nodiscard]] bool is_animating() const { return dma_.is_playing(); }
  [[nodiscard]] bool is_busy() const { return kernel_.is_busy(); }
  /// Returns whether a pane has anything new to show.
  bool poll() { return std::ranges::max({kernel_.poll(), origin_.poll()}); }
  std::string svg() { return layout_.svg(); }

  void open(const std::string& path) {
    open_.open(path);
    shows_start_ = false;
  }

  void draw(const std::string& key) {
    using namespace std::chrono_literals;
    if (open_.view()) place_.refresh();
    // A field has no use for these.
    const bool is_command = key == "Ctrl+O" || key == "Ctrl+Q" || key == "Ctrl+F" || key == "Ctrl+P" || key == "F5" ||
                            (key == "Esc" && shows_start_);
    const bool is_typing =
        (ImGui::GetIO().WantTextInput && !is_command) || ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopup);
    if (!key.empty() && !is_typing) keys_.press(key, open_.view() && !shows_start_);
    // A small step is there in time for this frame.
    if (!key.empty()) open_.poll(5ms);
    ImGui::SetNextWindowPos({0, 0});
    ImGui::SetNextWindowSize(ImGui::GetIO().DisplaySize);
    ImGui::Begin("inspector", nullptr,
                 ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoScrollWithMouse);
    draw_bar();
    if (shows_keys_) {
      centred("keys", 156, [&] { keys_.draw(kit_); });
    } else if (shows_start_ || !open_.view()) {
      centred("start", 168, [&] { shows_start_ = !start_.draw() && shows_start_; });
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
    draw_switches();
    if (open_.view() && open_.view()->against && !shows_start_ && !shows_keys_) draw_comparison(*open_.view()->against);
    if (!open_.problem().empty()) kit_.wrapped(toolkit::shortened(open_.problem(), 600), colours.failure);
  }

  /// Each does what its key does.
  void draw_switches() {
    std::vector<std::tuple<std::string_view, std::string_view, bool>> switches{
        {"Open", shows_start_ ? "Esc" : "Ctrl+O", shows_start_}, {"Theme", "t", false}, {"Keys", "?", shows_keys_}};
    const bool has_panes = open_.view() && !shows_start_ && !shows_keys_;
    if (has_panes) {
      switches.insert(switches.begin(), {{"Passes", "1", kept_.shows_passes},
                                         {"Origin", "2", kept_.shows_origin},
                                         {"Pictures", "3", kept_.shows_pictures},
                                         {"Compare", "b", !open_.baseline_title().empty()}});
    }
    float width = 0;
    for (const auto& [name, key, is_on] : switches)
      width += toolkit::button_width(name) + ImGui::GetStyle().ItemSpacing.x;
    toolkit::beside(width);
    ImGui::SetCursorPosX(
        std::max(ImGui::GetCursorPosX() + ImGui::GetContentRegionAvail().x - width + ImGui::GetStyle().ItemSpacing.x,
                 ImGui::GetCursorPosX()));
    for (const auto& [name, key, is_on] : switches) {
      if (kit_.button(name, is_on)) keys_.press(key, has_panes);
      ImGui::SameLine();
    }
    ImGui::NewLine();
  }

  void draw_comparison(const comparison& against) {
    kit_.caption("compared with " + toolkit::shortened(open_.baseline_title(), 72));
    if (const auto first = open_.changes().first_change()) {
      if (kit_.button(fmt::format("First difference: {} {}", *first,
                                  toolkit::shortened(against.whole->steps()[*first].name, 40))))
        go_to_first_difference();
    } else {
      kit_.text(against.whole == against.baseline ? "Now compile with other choices, or open another file."
                : open_.is_surveying()            ? "looking for a difference…"
                                                  : "Their common passes do not differ.",
                kit_.colours().accent);
    }
    if (against.missing() == 0) return;
    ImGui::SameLine();
    kit_.faint(fmt::format("{} of its passes did not run here", against.missing()));
  }

  void centred(const char* name, int columns, const std::function<void()>& draw) {
    const float width = std::min(ImGui::GetContentRegionAvail().x, toolkit::letters(columns));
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
      std::error_code unknown;
      if (!open_.is_edited() && std::filesystem::exists(open_.path(), unknown) &&
          !std::filesystem::is_fifo(open_.path(), unknown))
        kept_.add_recent(std::filesystem::path(open_.path()).lexically_normal());
      dma_.forget();
      timeline_.forget();
      if (tab_.empty()) tab_ = open_.view()->whole->arrays.by_step.empty() ? "layout" : "array";
    }
    if (const bool compares = open_.view()->against != nullptr; !std::exchange(was_comparing_, compares) && compares)
      code_.shows_diff = true;
    const ImVec2 corner = ImGui::GetCursorScreenPos();
    const ImVec2 room = ImGui::GetContentRegionAvail();
    box middle{corner.x, corner.y, corner.x + room.x, corner.y + room.y};
    if (kept_.shows_passes) {
      const auto [left, rest] = split("left bar", middle, true, kept_.left_bar);
      const auto [passes, choices] = split("passes bar", left, false, kept_.passes_bar.at(open_.can_compile() ? 0 : 1));
      pane("passes", passes, [&] { passes_.draw(); });
      pane("choices", choices, [&] { draw_compile_panel(open_, kit_); });
      middle = rest;
    }
    // A table of figures needs its width, even beside a diff.
    const bool is_wide =
        code_.shows_diff && !kept_.is_unified && tab_ != "kernel" && tab_ != "plan" && tab_ != "profile";
    const auto across = kept_.shows_pictures ? split("right bar", middle, true, kept_.right_bar.at(is_wide ? 1 : 0))
                                             : std::array{middle, box{}};
    const bool has_sources = open_.view()->info().record != nullptr || !open_.view()->sources.is_empty();
    const auto down = kept_.shows_origin ? split("code bar", across[0], false, kept_.code_bar.at(has_sources ? 0 : 1))
                                         : std::array{across[0], box{}};
    pane("code", down[0], [&] { editor_.is_open() ? editor_.draw() : code_.draw(); });
    if (kept_.shows_origin) pane("origin", down[1], [&] { origin_.draw(); });
    if (kept_.shows_pictures) pane("pictures", across[1], [&] { draw_pictures(); });
  }

  /// Those that have something to show. The first is for when the chosen one has not.
  void draw_tabs(const document& whole) {
    const bool has_array = !whole.arrays.by_step.empty();
    const std::string_view target = whole.trace().target;
    const bool is_gpu = target.starts_with("nv") || target.starts_with("xe");
    const bool is_ours = !target.empty() && !open_.request.is_log;
    const std::array<std::tuple<std::string_view, std::string_view, bool>, 11> tabs{{
        {"Layout", "layout", true},
        {"Access", "access", is_gpu || target.empty()},
        {"Kernel", "kernel", is_gpu && !open_.request.is_log},
        {"Plan", "plan", is_ours},
        {"Profile", "profile", is_ours},
        {"Ops", "ops", true},
        {"Times", "times", !whole.totals().empty()},
        {"Follow", "follow", !whole.inputs.by_step.empty()},
        {"Array", "array", has_array},
        {"DMA", "dma", !whole.transfers.by_step.empty()},
        {"Timeline", "timeline", has_array || !whole.timelines.by_step.empty()},
    }};
    if (std::ranges::none_of(tabs, [&](const auto& each) { return std::get<1>(each) == tab_ && std::get<2>(each); }))
      tab_ = "layout";
    for (const auto& [title, name, is_offered] : tabs) {
      if (is_offered && (name == "layout" ? kit_.button(title, tab_ == name) : kit_.button_beside(title, tab_ == name)))
        tab_ = name;
    }
    ImGui::Separator();
  }

  void draw_pictures() {
    const shared_step view = open_.view();
    draw_tabs(*view->whole);
    layout_.follow_element(tab_ == "follow");
    if (tab_ == "layout") {
      layout_.draw();
    } else if (tab_ == "access") {
      access_.draw();
    } else if (tab_ == "kernel") {
      kernel_.draw();
    } else if (tab_ == "plan") {
      plan_.draw();
    } else if (tab_ == "profile") {
      profile_.draw();
    } else if (tab_ == "times") {
      draw_pass_times(open_, kit_);
    } else if (tab_ == "follow") {
      if (follow_.draw()) ImGui::Separator(), layout_.draw();
    } else if (tab_ == "ops") {
      if (std::string op = draw_op_census(open_, kit_); !op.empty()) place_.seek(std::move(op));
    } else if (tab_ == "array") {
      array_.draw(*view->whole->arrays.at(view->number));
    } else if (tab_ == "dma") {
      dma_.draw(*view->whole->transfers.at(view->number));
    } else if (const timeline_picture* run = view->whole->timelines.at(view->number)) {
      timeline_.draw(*run);
    } else {
      kit_.wrapped("This trace has no simulated run. Press Simulate, or make the trace with 'pantile run'.",
                   kit_.colours().faint);
    }
  }

  void show_tab(const char* name) {
    tab_ = name;
    kept_.shows_pictures = true;
  }

  void go_to_first_difference() {
    const auto first = open_.view()->against ? open_.changes().first_change() : std::nullopt;
    if (!first) return;
    open_.go_to(*first);
    place_.seek_change();
    code_.shows_diff = true;
  }

  /// A factor of 0 fits the picture to its pane.
  void zoom(float factor) {
    const auto apply = [&](auto& picture) { factor == 0 ? picture.fit() : picture.zoom_by(factor); };
    tab_ == "timeline" ? apply(timeline_)
                       : apply(tab_ == "dma"      ? dma_.cells
                               : tab_ == "access" ? access_.cells
                                                  : layout_.cells);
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
    keys_.bind({"Ctrl+P"}, "filter passes by name", [this](int /*which*/) {
      kept_.shows_passes = true;
      passes_.focus_filter();
    });
    keys_.bind({"b"}, "make this the baseline, or stop comparing", [this](int /*which*/) { open_.switch_baseline(); });
    keys_.bind({"D"}, "the first difference from the baseline", [this](int /*which*/) { go_to_first_difference(); });
    keys_.section("IR");
    keys_.bind({"d"}, "diff with the IR before the pass", toggle(code_.shows_diff));
    keys_.bind({"U"}, "a unified diff, or one side by side", [this](int /*which*/) {
      kept_.is_unified = !std::exchange(code_.shows_diff, true) || !kept_.is_unified;
    });
    keys_.bind({"w"}, "wrap long lines", toggle(kept_.wraps));
    keys_.bind({"]", "["}, "next and previous change", [=, this](int which) { place_.next_change(sign(which)); });
    keys_.bind({"j", "k"}, "next and previous line", [=, this](int which) { place_.move_by(sign(which)); });
    keys_.bind({"PageDown", "PageUp"}, "scroll",
               [=, this](int which) { code_.scroll_by(static_cast<float>(sign(which))); });
    keys_.bind({"/", "Ctrl+F"}, "search; Enter leaves the field", [this](int /*which*/) { code_.focus_search(); });
    keys_.bind({"n", "N"}, "next and previous match", [=, this](int which) { place_.next_match(sign(which)); });
    keys_.bind({"A"}, "search in all passes, and list those that match", toggle(place_.searches_all));
    keys_.bind({"g", "u"}, "the value's definition; its next use",
               [this](int which) { which == 0 ? place_.select_mention(place_.definition()) : place_.next_use(); });
    keys_.bind({"m"}, "next matrix product", [this](int /*which*/) { place_.next_product(); });
    keys_.bind({"a"}, "next load or store, and what it costs", [this](int /*which*/) {
      show_tab("access");
      place_.next_access();
    });
    keys_.bind({"i"}, "edit this IR, and compile on from it", [this](int /*which*/) { editor_.start(); });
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
      show_tab("layout");
      layout_.ask_to_export();
    });
    keys_.bind({"p"}, "play or pause the DMA pattern", [this](int /*which*/) { dma_.play_or_pause(); });
    keys_.section("Window", true);
    keys_.bind({"Ctrl+O"}, "open something else", [this](int /*which*/) {
      std::tie(shows_start_, shows_keys_) = std::pair(open_.view() != nullptr, false);
      start_.enter();
    });
    keys_.bind({"1", "2", "3"}, "hide or show the passes, the origin, the pictures", [this](int which) {
      bool& is_shown = *std::array{&kept_.shows_passes, &kept_.shows_origin, &kept_.shows_pictures}.at(which);
      is_shown = !is_shown;
    });
    keys_.bind({"F5"}, "read or compile again", [this](int /*which*/) { open_.reload(); });
    keys_.bind({"t"}, "light or dark theme", [this](int /*which*/) { kept_.is_dark = kit_.is_dark = !kit_.is_dark; });
    keys_.bind({"Ctrl+=", "Ctrl+-"}, "larger and smaller text", [=, this](int which) {
      const float old =
          std::exchange(kit_.scale, std::clamp(kit_.scale + (0.125F * static_cast<float>(sign(which))), 0.5F, 4.0F));
      kept_.zoom *= kit_.scale / old;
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
  preferences& kept_;
  reader place_{open_};
  passes_pane passes_{open_, kit_};
  code_pane code_{open_, place_, kit_, kept_};
  edit_pane editor_{open_, kit_};
  origin_pane origin_{open_, place_, kit_};
  layout_pane layout_{open_, kit_};
  access_pane access_{open_, kit_};
  kernel_choice chosen_kernel_{open_, kit_};
  kernel_pane kernel_{open_, kit_, chosen_kernel_};
  plan_pane plan_{open_, kit_, chosen_kernel_};
  profile_pane profile_{open_, kit_, chosen_kernel_};
  follow_pane follow_{open_, kit_};
  array_pane array_{kit_};
  dma_pane dma_{kit_};
  timeline_pane timeline_{kit_};
  start_screen start_{open_, kit_, kept_};
  key_map keys_;
  std::weak_ptr<const document> whole_;
  std::string tab_;
  bool was_comparing_ = false;
  bool shows_start_ = false;
  bool shows_keys_ = false;
  bool wants_to_quit_ = false;
};

}  // namespace inspector
