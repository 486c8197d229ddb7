// The inspector's few widgets. Text is only ever drawn: it never becomes a format string or an ImGui label, in which
// "%" and "##" mean something.
#pragma once

#include <imgui_stdlib.h>
#include <model/tokens.hpp>

#include "theme.hpp"

#include <functional>

namespace inspector {

class toolkit final : public canvas {
 public:
  bool is_dark = true;
  float scale = 1;
  /// The text that this frame drew in sight, if someone asked for it.
  std::optional<std::vector<std::pair<std::string, box>>> transcript;

  /// Call between frames. Returns whether the fonts are new.
  bool prepare() {
    if (transcript) transcript->clear();
    frames_to_focus_ = std::max(frames_to_focus_ - 1, 0);
    apply_style(colours(), scale);
    if (std::exchange(font_scale_, scale) == scale) return false;
    load_fonts(scale);
    return true;
  }

  /// Gives the keyboard to the field that is drawn next, or with an `offset` of -1 to the last one.
  void focus_next(int offset = 0) {
    ImGui::SetKeyboardFocusHere(offset);
    frames_to_focus_ = 3;
  }
  /// ImGui takes a few frames to move the focus, and what is typed meanwhile must wait for it.
  [[nodiscard]] bool is_focusing() const { return frames_to_focus_ > 0; }

  [[nodiscard]] const theme& colours() const { return is_dark ? dark_theme : light_theme; }
  [[nodiscard]] paint_style painting() const {
    return {colours().pane, colours().text, colours().faint, ImGui::GetFontSize() / line_per_em};
  }
  [[nodiscard]] static float letter() { return ImGui::GetFont()->GetCharAdvance('0'); }
  [[nodiscard]] static float letters(auto count) { return letter() * static_cast<float>(count); }
  [[nodiscard]] float row_height() const { return std::floor(ImGui::GetFontSize() + (3.5F * scale)); }
  [[nodiscard]] static float width_of(std::string_view words) {
    return words.empty() ? 0 : ImGui::CalcTextSize(words.data(), words.data() + words.size()).x;
  }

  /// At most `length` bytes, with an ellipsis if there were more.
  static std::string shortened(std::string_view words, std::size_t length) {
    return words.size() <= length ? std::string(words)
                                  : std::string(words.substr(0, std::max<std::size_t>(length, 1) - 1)) + "…";
  }

  void fill(const box& area, colour paint) override {
    ImDrawList& list = *ImGui::GetWindowDrawList();
    list.PrimReserve(6, 4);
    list.PrimRect({area.left, area.top}, {area.right, area.bottom}, packed(paint));
  }

  void write(float x, float y, float size, colour paint, std::string_view words) override {
    const auto& fonts = ImGui::GetIO().Fonts->Fonts;
    const auto* fitting = std::find_if(fonts.begin(), fonts.end() - 1, [&](const ImFont* each) {
      return each->FontSize <= (size * line_per_em) + 0.3F;
    });
    const float width =
        (*fitting)->CalcTextSizeA((*fitting)->FontSize, FLT_MAX, 0, words.data(), words.data() + words.size()).x;
    // A label keeps its centre in a font that is a little smaller than it asked for.
    const ImVec2 corner{x + (fitting == fonts.begin()
                                 ? 0
                                 : ((paint_style::letter_width * size * static_cast<float>(words.size())) - width) / 2),
                        y + ((size - (*fitting)->FontSize) / 2)};
    ImGui::GetWindowDrawList()->AddText(*fitting, (*fitting)->FontSize, corner, packed(paint), words.data(),
                                        words.data() + words.size());
    if (fitting == fonts.begin()) note(words, {corner.x, corner.y, corner.x + width, corner.y + size});
  }

  static void tint(const box& area, colour paint, unsigned alpha, float rounding = 0) {
    ImGui::GetWindowDrawList()->AddRectFilled({area.left, area.top}, {area.right, area.bottom}, packed(paint, alpha),
                                              rounding);
  }

  void outline(const box& area, colour paint, float rounding = 0) const {
    ImGui::GetWindowDrawList()->AddRect({area.left, area.top}, {area.right, area.bottom}, packed(paint), rounding, 0,
                                        1.5F * scale);
  }

  /// At a place on the screen, taking no room.
  void put(ImVec2 corner, std::string_view words, colour paint) {
    if (words.empty()) return;
    ImGui::GetWindowDrawList()->AddText(corner, packed(paint), words.data(), words.data() + words.size());
    if (transcript) note(words, {corner.x, corner.y, corner.x + width_of(words), corner.y + ImGui::GetFontSize()});
  }

  /// A line of code, coloured by its tokens. `corner` is where its first column would be, in sight or not.
  void put_code(ImVec2 corner, std::string_view line, syntax rules) {
    ImDrawList& list = *ImGui::GetWindowDrawList();
    const auto columns_to = [&](float x) {
      return static_cast<std::size_t>(std::max((x - corner.x) / letter(), 0.0F));
    };
    const std::size_t first = columns_to(list.GetClipRectMin().x);
    const char* op = op_on(line, rules).data();
    line = line.substr(0, columns_to(list.GetClipRectMax().x) + 2);
    tokenizer words(line, rules);
    int depth = 0;
    for (token each; words.next(each);) {
      depth += each.text == "<" ? 1 : each.text == ">" && depth > 0 ? -1 : 0;
      if (each.column + each.text.size() <= first) continue;
      const bool is_op = each.text.data() == op || (each.kind == token_kind::string && each.text.data() + 1 == op);
      list.AddText({corner.x + letters(each.column), corner.y},
                   packed(is_op ? colours().op : colour_of(each, depth > 0, rules)), each.text.data(),
                   each.text.data() + each.text.size());
    }
    if (transcript && first < line.size())
      note(line.substr(first),
           {corner.x + letters(first), corner.y, corner.x + letters(line.size()), corner.y + ImGui::GetFontSize()});
  }

  void text(std::string_view words) { text(words, colours().text); }
  void faint(std::string_view words) { text(words, colours().faint); }
  void text(std::string_view words, colour paint) {
    constexpr std::size_t longest = 4096;
    const std::string shown = shortened(words, longest);
    ImGui::PushStyleColor(ImGuiCol_Text, packed(paint));
    ImGui::TextUnformatted(shown.c_str(), shown.c_str() + shown.size());
    ImGui::PopStyleColor();
    note(shown, last_item());
  }

  void wrapped(std::string_view words, colour paint) {
    ImGui::PushTextWrapPos();
    text(words, paint);
    ImGui::PopTextWrapPos();
  }

  /// Faint text that lines up with the controls after it.
  void caption(std::string_view words) {
    ImGui::AlignTextToFramePadding();
    faint(words);
    ImGui::SameLine();
  }

  /// Goes on in the same row, if `width` still fits there.
  static void beside(float width, float gap = -1) {
    ImGui::SameLine(0, gap);
    if (ImGui::GetContentRegionAvail().x < width) ImGui::NewLine();
  }
  [[nodiscard]] static float button_width(std::string_view words) {
    return width_of(words) + (2 * ImGui::GetStyle().FramePadding.x);
  }

  bool button(std::string_view words, bool is_on = false) {
    ImGui::PushID(words.data(), words.data() + words.size());
    ImGui::PushStyleColor(ImGuiCol_Button, packed(is_on ? colours().selected : colours().control));
    const bool is_clicked = ImGui::Button("##button", {button_width(words), 0});
    ImGui::PopStyleColor();
    ImGui::PopID();
    const box area = last_item();
    put({area.left + ImGui::GetStyle().FramePadding.x, area.top + ImGui::GetStyle().FramePadding.y}, words,
        is_on ? colours().accent : colours().text);
    return is_clicked;
  }

  bool button_beside(std::string_view words, bool is_on = false, float gap = -1) {
    beside(button_width(words), gap);
    return button(words, is_on);
  }

  /// A row across the pane that can be clicked. `corner` is where its text should go.
  bool row(int number, bool is_selected, ImVec2& corner) {
    corner = ImGui::GetCursorScreenPos();
    corner.y += std::floor((row_height() - ImGui::GetFontSize()) / 2);
    ImGui::PushID(number);
    ImGui::PushStyleVar(ImGuiStyleVar_ItemSpacing, {ImGui::GetStyle().ItemSpacing.x, 0});
    ImGui::PushStyleColor(ImGuiCol_HeaderHovered, packed(is_selected ? colours().selected : colours().control));
    const bool is_clicked = ImGui::Selectable("##row", is_selected, 0, {0, row_height()});
    ImGui::PopStyleColor();
    ImGui::PopStyleVar();
    ImGui::PopID();
    return is_clicked;
  }

  /// Calls `draw` for the rows that are in sight.
  void rows(std::size_t count, const std::function<void(int)>& draw) const {
    ImGuiListClipper visible;
    visible.Begin(static_cast<int>(count), row_height());
    while (visible.Step()) {
      for (int number = visible.DisplayStart; number < visible.DisplayEnd; ++number) draw(number);
    }
  }

  /// A drop-down list. Returns the item that was chosen.
  std::optional<int> choice(const char* name, std::string_view current, std::size_t count,
                            const std::function<std::string(int)>& item, float width) {
    ImGui::PushID(name);
    if (ImGui::Button("##choice", {width, 0})) ImGui::OpenPopup("items");
    const box area = last_item();
    const ImVec2 padding = ImGui::GetStyle().FramePadding;
    put({area.left + padding.x, area.top + padding.y},
        shortened(current, static_cast<std::size_t>(std::max(((area.right - area.left) / letter()) - 3.5F, 1.0F))),
        colours().text);
    put({area.right - padding.x - letter(), area.top + padding.y}, "▾", colours().faint);
    std::optional<int> chosen;
    ImGui::SetNextWindowSize({std::max(area.right - area.left, letters(12)),
                              (row_height() * static_cast<float>(std::min<std::size_t>(count, 20))) +
                                  (2 * ImGui::GetStyle().WindowPadding.y) + 1});
    if (ImGui::BeginPopup("items")) {
      rows(count, [&](int number) {
        ImVec2 corner;
        const std::string words = item(number);
        if (row(number, words == current, corner)) chosen = number;
        put(corner, words, colours().text);
      });
      ImGui::EndPopup();
    }
    ImGui::PopID();
    return chosen;
  }

  /// Returns whether Enter was pressed in it. `hint` is the program's own text.
  bool field(const char* hint, std::string& words, float width = -FLT_MIN) {
    ImGui::PushID(hint);
    ImGui::SetNextItemWidth(width);
    const bool is_entered = ImGui::InputTextWithHint(
        "##field", hint, &words, ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_AutoSelectAll);
    ImGui::PopID();
    note(words.empty() ? std::string_view(hint) : words, last_item());
    return is_entered;
  }

  void tooltip(const std::vector<std::string>& lines) {
    if (lines.empty()) return;
    ImGui::BeginTooltip();
    for (const std::string& line : lines) text(line, &line == lines.data() ? colours().accent : colours().text);
    ImGui::EndTooltip();
  }

  void pane(const char* name, ImVec2 size, const std::function<void()>& draw, ImGuiWindowFlags flags = 0) {
    if (ImGui::BeginChild(name, size, false, flags | ImGuiWindowFlags_AlwaysUseWindowPadding)) draw();
    ImGui::EndChild();
  }

  /// The rest of a pane, scrolling by itself.
  static void region(const char* name, const std::function<void()>& draw, ImGuiWindowFlags flags = 0,
                     float height = 0) {
    if (ImGui::BeginChild(name, {0, height}, false, flags)) draw();
    ImGui::EndChild();
  }

  static box last_item() {
    return {ImGui::GetItemRectMin().x, ImGui::GetItemRectMin().y, ImGui::GetItemRectMax().x, ImGui::GetItemRectMax().y};
  }

 private:
  [[nodiscard]] colour colour_of(const token& each, bool is_bracketed, syntax rules) const {
    const theme& all = colours();
    switch (each.kind) {
      case token_kind::value: return all.value;
      case token_kind::attribute: return all.attribute;
      case token_kind::type: return all.type;
      case token_kind::symbol: return all.symbol;
      case token_kind::string: return all.literal;
      case token_kind::number:
        return is_bracketed && rules != syntax::plain && contains(each.text, "x") ? all.type : all.literal;
      case token_kind::word: return is_type(each.text) && rules != syntax::plain ? all.type : all.text;
      default: return all.faint;
    }
  }

  static bool is_type(std::string_view word) {
    const std::size_t digits = word.find_first_of("0123456789");
    const std::string_view stem = word.substr(0, digits);
    const auto is_among = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::count(names, stem) > 0;
    };
    if (digits != std::string_view::npos) return is_among({"i", "si", "ui", "f", "bf", "tf"});
    return is_among({"vector", "memref", "tensor", "index", "ptr", "half", "float", "void"});
  }

  void note(std::string_view words, box area) {
    if (transcript && ImGui::IsRectVisible({area.left, area.top}, {area.right, area.bottom}))
      transcript->emplace_back(words, area);
  }

  float font_scale_ = 0;
  int frames_to_focus_ = 0;
};

}  // namespace inspector
