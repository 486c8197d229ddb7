// Keys and the mouse, in the order in which they came, and one to a frame. ImGui looks at its input once a frame, so it
// would miss a key that is pressed and let go between two, and let a click overtake the text that was typed before it.
#pragma once

#include <GLFW/glfw3.h>
#include <backends/imgui_impl_glfw.h>
#include <fmt/core.h>
#include <imgui.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <string>
#include <utility>

namespace inspector {

class input_queue {
 public:
  [[nodiscard]] bool is_empty() const { return events_.empty(); }

  void add_character(unsigned character) { events_.push_back({kind::character, static_cast<int>(character)}); }
  void add_button(int button, int action) { events_.push_back({kind::button, button, action}); }
  void add_move(ImVec2 place) { last_of(kind::move).amount = place; }
  void add_leave() { events_.push_back({kind::leave}); }

  void add_wheel(ImVec2 turn) {
    ImVec2& sum = last_of(kind::wheel).amount;
    sum = {sum.x + turn.x, sum.y + turn.y};
  }

  void add_key(int key, int scancode, int action, int modifiers) {
    // A key that types arrives as its character too, and then costs one frame instead of three.
    const bool types = key < GLFW_KEY_ESCAPE && (modifiers & GLFW_MOD_CONTROL) == 0;
    const bool is_pending = action == GLFW_RELEASE && key >= 0 && std::exchange(is_down_.at(key), false);
    if (key < 0 || (types && !is_pending)) return;
    is_down_.at(key) = action != GLFW_RELEASE;
    if (action == GLFW_REPEAT) {
      // A held key must not pile up events that outlast it, nor a held Enter confirm the question that it raised.
      if (!events_.empty() || key == GLFW_KEY_ENTER || key == GLFW_KEY_KP_ENTER) return;
      events_.push_back({kind::key, key, GLFW_RELEASE, scancode, modifiers});
      action = GLFW_PRESS;
    }
    events_.push_back({kind::key, key, action, scancode, modifiers});
  }

  /// Gives ImGui the next event, and returns its name if it is a key that was pressed: "d", "Down", "Ctrl+C".
  std::string take(GLFWwindow* window) {
    const event next = events_.front();
    events_.pop_front();
    switch (next.what) {
      case kind::character:
        ImGui::GetIO().AddInputCharacter(next.code);
        return next.code < 128 ? std::string(1, static_cast<char>(next.code)) : "";
      case kind::key:
        ImGui_ImplGlfw_KeyCallback(window, next.code, next.scancode, next.action, next.modifiers);
        return next.action == GLFW_RELEASE ? "" : name_of(next);
      case kind::button:
        if (next.code < std::ssize(buttons_)) buttons_.at(next.code) = next.action == GLFW_PRESS;
        break;
      case kind::move: pointer_ = next.amount; break;
      case kind::leave:
        if (std::ranges::count(buttons_, true) == 0) pointer_ = nowhere;
        break;
      case kind::wheel: wheel_ = next.amount; break;
    }
    return {};
  }

  /// ImGui's back end asks where the mouse is now. This puts it back where the events so far have left it.
  void place_mouse() {
    ImGuiIO& input = ImGui::GetIO();
    input.MousePos = pointer_;
    std::ranges::copy(buttons_, input.MouseDown);
    input.MouseWheelH = std::exchange(wheel_.x, 0);
    input.MouseWheel = std::exchange(wheel_.y, 0);
  }

 private:
  enum class kind : std::uint8_t { character, key, button, move, leave, wheel };

  struct event {
    kind what = kind::move;
    int code = 0;
    int action = 0;
    int scancode = 0;
    int modifiers = 0;
    ImVec2 amount{};
  };

  static inline const ImVec2 nowhere{-FLT_MAX, -FLT_MAX};

  /// Moves and turns of the wheel come faster than frames, so a run of them is one event.
  event& last_of(kind what) {
    return !events_.empty() && events_.back().what == what ? events_.back() : events_.emplace_back(event{what});
  }

  static std::string name_of(const event& key) {
    static const std::map<int, std::string> names{
        {GLFW_KEY_UP, "Up"},      {GLFW_KEY_DOWN, "Down"},      {GLFW_KEY_HOME, "Home"},
        {GLFW_KEY_END, "End"},    {GLFW_KEY_PAGE_UP, "PageUp"}, {GLFW_KEY_PAGE_DOWN, "PageDown"},
        {GLFW_KEY_ESCAPE, "Esc"}, {GLFW_KEY_F1, "F1"},          {GLFW_KEY_F5, "F5"}};
    if (const auto found = names.find(key.code); found != names.end()) return found->second;
    const char* letter = (key.modifiers & GLFW_MOD_CONTROL) != 0 ? glfwGetKeyName(key.code, key.scancode) : nullptr;
    return letter == nullptr
               ? ""
               : fmt::format("Ctrl+{}", static_cast<char>(std::toupper(static_cast<unsigned char>(*letter))));
  }

  std::deque<event> events_;
  std::array<bool, GLFW_KEY_LAST + 1> is_down_{};
  std::array<bool, 3> buttons_{};
  ImVec2 pointer_ = nowhere;
  ImVec2 wheel_;
};

}  // namespace inspector
