// A GLFW window with Dear ImGui in it.
#pragma once

#include <GLFW/glfw3.h>
#include <backends/imgui_impl_glfw.h>
#include <backends/imgui_impl_opengl3.h>
#include <imgui.h>
#include <stb_image_write.h>
#include <pantile/core/error.hpp>

#include "input_queue.hpp"

#include <chrono>
#include <vector>

namespace inspector {

class window {
 public:
  /// ImGui sizes panes from the frame before.
  static constexpr int frames_to_settle = 3;

  /// A `scale` of 0 takes the monitor's. With `fits_screen`, the window is no larger than there is room for.
  window(std::array<int, 2> size, float scale, bool fits_screen) {
    if (glfwInit() == GLFW_FALSE) give_up();
    // Version 3.2 lets one draw list hold more than 65,536 vertices.
    glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
    glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, 2);
    glfwWindowHint(GLFW_OPENGL_PROFILE, GLFW_OPENGL_CORE_PROFILE);
    glfwWindowHint(GLFW_SCALE_TO_MONITOR, scale == 0 ? GLFW_TRUE : GLFW_FALSE);
    handle_ = glfwCreateWindow(size[0], size[1], title_.c_str(), nullptr, nullptr);
    if (handle_ == nullptr) give_up();
    if (fits_screen) shrink_to_screen();
    glfwMakeContextCurrent(handle_);
    glfwSwapInterval(1);
    ImGui::CreateContext();
    ImGui::GetIO().IniFilename = nullptr;
    ImGui::GetIO().ConfigInputTextCursorBlink = false;
    // Only the system repeats keys. ImGui goes by its clock, so when frames are slow it would repeat a key whose
    // release is still in the queue.
    ImGui::GetIO().KeyRepeatDelay = FLT_MAX;
    listen();
    ImGui_ImplGlfw_InitForOpenGL(handle_, true);
    ImGui_ImplOpenGL3_Init("#version 150");
    queue_input();
  }
  window(const window&) = delete;
  window& operator=(const window&) = delete;

  ~window() {
    ImGui_ImplOpenGL3_Shutdown();
    ImGui_ImplGlfw_Shutdown();
    ImGui::DestroyContext();
    glfwTerminate();
  }

  [[nodiscard]] float monitor_scale() const {
    float scale = 1;
    glfwGetWindowContentScale(handle_, &scale, nullptr);
    return scale;
  }

  [[nodiscard]] bool is_closing() const { return glfwWindowShouldClose(handle_) == GLFW_TRUE; }
  [[nodiscard]] bool is_due() const { return frames_due_ > 0 || !input_.is_empty(); }
  void invalidate() { frames_due_ = frames_to_settle; }
  std::vector<std::string> take_dropped() { return std::exchange(dropped_, {}); }

  void wait(std::chrono::duration<double> longest) const {
    constexpr double between_frames = 0.002;
    glfwWaitEventsTimeout(is_due() ? between_frames : longest.count());
  }

  /// Gives ImGui the next event, and returns its name if it is a key that was pressed.
  std::string take_input() {
    if (input_.is_empty()) return {};
    invalidate();
    return input_.take(handle_);
  }

  void forget_fonts() const {
    if (has_drawn_) ImGui_ImplOpenGL3_DestroyDeviceObjects();
  }

  void begin_frame() {
    ImGui_ImplOpenGL3_NewFrame();
    ImGui_ImplGlfw_NewFrame();
    input_.place_mouse();
    has_drawn_ = true;
    frames_due_ = std::max(frames_due_ - 1, 0);
  }

  void end_frame() const {
    glViewport(0, 0, size()[0], size()[1]);
    glClear(GL_COLOR_BUFFER_BIT);
    ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
  }

  void present(const std::string& title) {
    if (std::exchange(title_, title) != title) glfwSetWindowTitle(handle_, title_.c_str());
    glfwSwapBuffers(handle_);
  }

  [[nodiscard]] std::string as_png() const {
    const auto [width, height] = size();
    std::vector<unsigned char> pixels(std::size_t{3} * width * height);
    glPixelStorei(GL_PACK_ALIGNMENT, 1);
    glReadPixels(0, 0, width, height, GL_RGB, GL_UNSIGNED_BYTE, pixels.data());
    std::string file;
    const auto append = [](void* target, void* bytes, int count) {
      static_cast<std::string*>(target)->append(static_cast<char*>(bytes), count);
    };
    stbi_flip_vertically_on_write(1);
    if (stbi_write_png_to_func(append, &file, width, height, 3, pixels.data(), 0) == 0)
      pantile::detail::fail("cannot encode the screenshot");
    return file;
  }

 private:
  [[noreturn]] static void give_up() {
    const char* cause = nullptr;
    glfwGetError(&cause);
    pantile::detail::refuse("cannot open a window ({}); with no display, run under xvfb-run",
                            cause == nullptr ? "no cause given" : cause);
  }

  static window& of(GLFWwindow* handle) { return *static_cast<window*>(glfwGetWindowUserPointer(handle)); }

  /// ImGui's own callbacks, which come next, call these in turn.
  void listen() {
    glfwSetWindowUserPointer(handle_, this);
    const auto wake = [](GLFWwindow* handle, auto... /*details*/) { of(handle).invalidate(); };
    glfwSetWindowFocusCallback(handle_, wake);
    glfwSetWindowRefreshCallback(handle_, wake);
    glfwSetFramebufferSizeCallback(handle_, wake);
    glfwSetDropCallback(handle_, [](GLFWwindow* handle, int count, const char** paths) {
      if (count > 0) of(handle).dropped_.emplace_back(paths[0]);
    });
  }

  /// These take the place of ImGui's own callbacks.
  void queue_input() {
    glfwSetCharCallback(handle_, [](GLFWwindow* handle, unsigned code) { of(handle).input_.add_character(code); });
    glfwSetKeyCallback(handle_, [](GLFWwindow* handle, int key, int scancode, int action, int modifiers) {
      of(handle).input_.add_key(key, scancode, action, modifiers);
    });
    glfwSetMouseButtonCallback(handle_, [](GLFWwindow* handle, int button, int action, int /*modifiers*/) {
      of(handle).input_.add_button(button, action);
    });
    glfwSetCursorPosCallback(handle_, [](GLFWwindow* handle, double x, double y) {
      of(handle).input_.add_move({static_cast<float>(x), static_cast<float>(y)});
    });
    glfwSetCursorEnterCallback(handle_, [](GLFWwindow* handle, int is_inside) {
      if (is_inside == GLFW_FALSE) of(handle).input_.add_leave();
    });
    glfwSetScrollCallback(handle_, [](GLFWwindow* handle, double x, double y) {
      of(handle).input_.add_wheel({static_cast<float>(x), static_cast<float>(y)});
    });
  }

  void shrink_to_screen() {
    std::array<int, 2> room{};
    std::array<int, 2> own{};
    if (GLFWmonitor* screen = glfwGetPrimaryMonitor())
      glfwGetMonitorWorkarea(screen, nullptr, nullptr, room.data(), &room[1]);
    glfwGetWindowSize(handle_, own.data(), &own[1]);
    if (room[0] > 0 && room[1] > 0 && (own[0] > room[0] || own[1] > room[1]))
      glfwSetWindowSize(handle_, std::min(own[0], room[0]), std::min(own[1], room[1]));
  }

  [[nodiscard]] std::array<int, 2> size() const {
    std::array<int, 2> pixels{};
    glfwGetFramebufferSize(handle_, pixels.data(), &pixels[1]);
    return pixels;
  }

  GLFWwindow* handle_ = nullptr;
  std::string title_ = "pantile inspector";
  int frames_due_ = frames_to_settle;
  bool has_drawn_ = false;
  input_queue input_;
  std::vector<std::string> dropped_;
};

}  // namespace inspector
