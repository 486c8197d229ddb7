// Which of a program's kernels the Kernel, Plan and Profile tabs are about. It follows the selection in the IR.
#pragma once

#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

class kernel_choice {
 public:
  kernel_choice(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  std::string name;

  /// Returns its position among `names`, which must not be empty. If there are several, it draws a list to choose from.
  std::size_t choose(const std::vector<std::string>& names) {
    follow_selection(names);
    if (std::ranges::count(names, name) == 0) name = names.front();
    const auto item = [&](int number) { return names[number]; };
    if (names.size() > 1) {
      if (const auto chosen = kit_.choice("kernel", name, names.size(), item, ImGui::GetContentRegionAvail().x))
        name = names[*chosen];
    }
    return std::ranges::find(names, name) - names.begin();
  }

 private:
  /// Only a move within one pass counts, so that stepping or compiling again leaves the choice alone.
  void follow_selection(const std::vector<std::string>& names) {
    const shared_step& view = open_.view();
    const int selected = open_.selected().line;
    const bool is_first = std::exchange(is_new_, false);
    const bool is_same_step = std::exchange(view_, view).lock() == view;
    if (std::exchange(line_, selected) == selected || !(is_same_step || is_first)) return;
    for (int line = selected; line >= 0; --line) {
      const std::string_view text = trimmed(view->code->line(line).substr(0, 256));
      const auto opens = [&](std::string_view start) { return text.starts_with(start); };
      if (std::ranges::none_of(
              std::array{"pantile.kernel ", "gpu.func ", "llvm.func ", "func.func ", "define ", ".visible .entry "},
              opens))
        continue;
      const std::string_view head = text.substr(0, text.find('('));
      std::string_view symbol = head.substr(head.find_last_of("@ ") + 1);
      if (constexpr std::string_view on_cpu = "pantile_kernel_"; symbol.starts_with(on_cpu))
        symbol.remove_prefix(on_cpu.size());
      if (std::ranges::count(names, symbol) > 0) name = symbol;
      return;
    }
  }

  session& open_;
  toolkit& kit_;
  std::weak_ptr<const step_view> view_;
  int line_ = none;
  bool is_new_ = true;
};

}  // namespace inspector
