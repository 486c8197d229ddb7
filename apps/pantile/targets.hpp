// What the commands know of targets. Each file in targets/ registers one family of them.
#pragma once

#include <pantile/core/layout.hpp>
#include <pantile/driver/compile.hpp>
#include <pantile/runtime/launch.hpp>

#include "commands.hpp"

namespace apps {

struct known_target {
  pantile::target machine;
  std::string_view hardware;
  std::vector<std::string_view> stages;  ///< What --emit takes.
  pantile::element usual_type = pantile::element::f16;
  std::string_view lane_pass;  ///< The pass whose IR shows the hardware's steps best.
  /// The instruction that multiplies matrices of a type. It refuses if the target cannot.
  std::function<pantile::detail::matrix_instruction(pantile::element)> instruction;
  /// The one for f32 under the schedule tf32=1, where the target has that.
  std::optional<pantile::detail::matrix_instruction> tf32_instruction{};
  bool keeps_candidates = false;  ///< Whether --candidates does anything.
  /// Refuses IR, in the file that `kernel` names, that breaks a rule of the hardware.
  void (*verify)(const command_options&) = nullptr;
  /// For a stage that is more than one file. Returns false to have the code written as usual.
  bool (*save)(const pantile::detail::program&, const command_options&) = nullptr;
  /// What the vendor's compiler makes of finished code. It warns of a spill, and adds its figures to the trace.
  std::string (*report_resources)(const pantile::detail::program&, const command_options&) = nullptr;
};

struct found_device {
  std::string kind;
  std::string description;
};

struct target_family {
  std::vector<known_target> targets;
  std::vector<found_device> (*find_devices)() = nullptr;
};

/// Define one at namespace scope.
struct family_registration {
  explicit family_registration(target_family (*describe)()) noexcept;
};

/// Runs a package, and returns on what, as "NVIDIA H100 (hardware)".
using package_runner =
    std::function<std::string(const pantile::package&, const pantile::inputs&, const pantile::outputs&)>;

/// Refuses a --device that does not run the target. Drivers start threads, so none is touched until the runner is
/// called, when the compiler's child process has come and gone.
package_runner open_device(const command_options& options);

const std::vector<known_target>& known_targets();
std::vector<found_device> found_devices();

}  // namespace apps
