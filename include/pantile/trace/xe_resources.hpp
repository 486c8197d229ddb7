// What Intel's compiler made of each Xe kernel, as an attachment of a trace's last pass.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

struct xe_kernel_resources {
  std::string name;
  int registers = 0;
  int spill_bytes = 0;  ///< For each subgroup.
  int local_bytes = 0;  ///< For each workgroup.
  int instructions = 0;
  /// How often each opcode stands in the innermost loop with the most dpas, or if none has any, in the longest.
  std::map<std::string, int> main_loop;
};

struct xe_resources {
  static constexpr std::string_view kind = "xe-resources";
  std::string compiler;  ///< Its version.
  std::vector<xe_kernel_resources> kernels;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(xe_kernel_resources, name, registers, spill_bytes, local_bytes, instructions,
                                   main_loop)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(xe_resources, compiler, kernels)

/// Readers only print its numbers.
inline void check_picture(const xe_resources& /*resources*/) {}

inline std::string to_string(const xe_kernel_resources& kernel) {
  std::string text =
      fmt::format("{}: {} registers, {} bytes spilled, {} bytes of local memory, {} instructions\n", kernel.name,
                  kernel.registers, kernel.spill_bytes, kernel.local_bytes, kernel.instructions);
  if (kernel.main_loop.empty()) return text;
  std::vector<std::pair<std::string, int>> mix(kernel.main_loop.begin(), kernel.main_loop.end());
  std::ranges::sort(mix, {}, [](const auto& each) { return std::pair(-each.second, each.first); });
  double total = 0;
  std::vector<std::string> parts;
  for (const auto& [opcode, count] : mix) {
    total += count;
    parts.push_back(fmt::format("{} {}", count, opcode));
  }
  const auto dpas = kernel.main_loop.find("dpas");
  const std::string ratio =
      dpas == kernel.main_loop.end() ? "" : fmt::format(", {:.1f} for each 32 dpas", 32 * total / dpas->second);
  return text + fmt::format("  main loop: {} instructions{}: {}\n", total, ratio, join(parts, ", "));
}

}  // namespace pantile::detail
