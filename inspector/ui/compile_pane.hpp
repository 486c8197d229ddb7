// The panel that compiles again with other choices.
#pragma once

#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

/// A log cannot be compiled again, but its dumps can be run.
inline bool draw_log_choices(compile_request& request, toolkit& kit, const std::function<void(const char*)>& label) {
  label("grid");
  bool is_entered = kit.field("as 4,4,1", request.grid);
  label("block");
  is_entered = kit.field("as 256,1,1", request.block) || is_entered;
  const bool is_switched = kit.button("Check", request.checks);
  request.checks = is_entered || request.checks != is_switched;
  return is_entered || is_switched;
}

inline void draw_compile_panel(session& open, toolkit& kit) {
  compile_request& request = open.request;
  const catalogue& offers = open.offers();
  bool is_changed = false;
  const auto label = [&](const char* words) {
    kit.caption(words);
    ImGui::SetCursorPosX(ImGui::GetStyle().WindowPadding.x + toolkit::letters(9));
  };
  const auto rest = [] { return ImGui::GetContentRegionAvail().x; };

  label("kernel");
  const std::string kernel = !open.can_compile() ? "choose one" : request.is_file() ? open.title() : request.kernel;
  if (const auto chosen = kit.choice(
          "kernel", kernel, offers.kernels.size(), [&](int number) { return offers.kernels[number].name; }, rest())) {
    request = {.kernel = offers.kernels[*chosen].name,
               .target = request.target,
               .simulates = request.simulates,
               .checks = request.checks && !request.is_log};
    is_changed = true;
  }
  if (!open.can_compile()) {
    if (!open.catalogue_problem().empty()) kit.wrapped(open.catalogue_problem(), kit.colours().faint);
    return;
  }
  if (request.is_log) {
    if (draw_log_choices(request, kit, label)) open.compile();
    kit.wrapped(open.compiler_output(), kit.colours().faint);
    return;
  }
  const catalogue::entry* stock = offers.kernel(request.kernel);
  label("target");
  const float type_width = stock != nullptr ? toolkit::letters(13) : 0;
  if (const auto chosen = kit.choice(
          "target", request.target, offers.targets.size(), [&](int number) { return offers.targets[number].name; },
          rest() - type_width)) {
    // Each family of targets has schedule fields of its own.
    if (between(request.target, "", "-") != between(offers.targets[*chosen].name, "", "-")) request.schedule.clear();
    request.target = offers.targets[*chosen].name;
    request.simulates = request.simulates && request.target.starts_with("aie");
    is_changed = true;
  }
  if (stock != nullptr) {
    ImGui::SameLine();
    const auto type = [&](int number) { return number == 0 ? "default" : stock->types[number - 1]; };
    if (const auto chosen =
            kit.choice("type", request.type.empty() ? type(0) : request.type, stock->types.size() + 1, type, rest())) {
      request.type = *chosen == 0 ? "" : type(*chosen);
      is_changed = true;
    }
    label("shape");
    is_changed = kit.field("as M=512,N=512,K=512", request.shape) || is_changed;
  }
  label("schedule");
  is_changed = kit.field("as tile=M:128,N:128", request.schedule) || is_changed;
  is_changed = kit.button("Compile") || is_changed;
  if (request.target.starts_with("aie") && kit.button_beside("Simulate", request.simulates)) {
    request.simulates = !request.simulates;
    request.checks = false;
    is_changed = true;
  }
  if (kit.button_beside("Check", request.checks)) {
    request.checks = !request.checks;
    request.simulates = false;
    is_changed = true;
  }
  if (is_changed) open.compile();
  kit.wrapped(open.compiler_output(), kit.colours().faint);
}

}  // namespace inspector
