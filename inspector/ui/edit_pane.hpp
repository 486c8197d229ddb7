// Changes the IR of one pass, and compiles on from there.
#pragma once

#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

class edit_pane {
 public:
  edit_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  [[nodiscard]] bool is_open() const { return edited_ != nullptr; }

  /// With the cursor at the start of the selected line.
  void start() {
    if (is_open() || !can_edit(*open_.view())) return;
    edited_ = open_.view();
    text_ = edited_->code->text();
    line_ = std::max(open_.selected().line, 0);
    wants_focus_ = true;
  }

  void draw() {
    ImGui::AlignTextToFramePadding();
    kit_.text(toolkit::shortened(fmt::format("editing after {} {}", edited_->number, edited_->info().name), 52),
              kit_.colours().accent);
    bool is_done = kit_.button_beside("Compile from here", false, toolkit::letter());
    const bool is_cancelled = kit_.button_beside("Cancel");
    toolkit::beside(toolkit::letters(20));
    kit_.faint("Ctrl+Enter compiles");
    if (std::exchange(wants_focus_, false)) kit_.focus_next();
    const auto on_frame = [](ImGuiInputTextCallbackData* field) {
      static_cast<edit_pane*>(field->UserData)->place_cursor(*field);
      return 0;
    };
    is_done = ImGui::InputTextMultiline("##text", &text_, {-FLT_MIN, -FLT_MIN},
                                        ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_CallbackAlways,
                                        on_frame, this) ||
              is_done;
    if (is_done) open_.compile_edited(*edited_, text_);
    if (is_done || is_cancelled) edited_.reset();
  }

 private:
  /// ImGui calls this from inside the field, so it is the field that scrolls.
  void place_cursor(ImGuiInputTextCallbackData& field) {
    if (line_ == none) return;
    const std::string_view text = edited_->code->line(line_);
    field.CursorPos = field.SelectionStart = field.SelectionEnd =
        static_cast<int>(text.data() - edited_->code->text().data() + indent_of(text));
    const float top = static_cast<float>(std::exchange(line_, none)) * ImGui::GetFontSize();
    ImGui::SetScrollY(std::max(top - (ImGui::GetWindowHeight() / 2), 0.0F));
  }

  session& open_;
  toolkit& kit_;
  shared_step edited_;
  std::string text_;
  int line_ = none;  ///< Where to put the cursor once the field has the keyboard.
  bool wants_focus_ = false;
};

}  // namespace inspector
