// A package's kernels, ready to call, with the constants that they multiply by packed into panels.
//
// Packing at load lets a package hold each constant once, as it was written, for any number of instruction sets.
#pragma once

#include <pantile/core/mapped_file.hpp>
#include <pantile/runtime/host/memory.hpp>
#include <pantile/runtime/host/object.hpp>
#include <pantile/runtime/host/tiling.hpp>
#include <pantile/runtime/launch.hpp>

namespace pantile::detail::cpu {

class loaded_code {
 public:
  /// The host must have the program's instruction set.
  explicit loaded_code(const program& contents)
      : object_(contents.code),
        kernels_(load_each_symbol(
            contents, [&](const kernel_info& kernel) { return object_.function<kernel_function>(symbol_of(kernel)); })),
        panels_(kernels_.size()) {
    pack_constants(contents);
  }

  [[nodiscard]] kernel_function* kernel(std::size_t launch) const { return kernels_[launch]; }
  /// Null if the launch has none.
  [[nodiscard]] const std::byte* panels(std::size_t launch) const { return panels_[launch]; }

 private:
  void pack_constants(const program& contents) {
    // Launches of one kernel on the same constants share their panels.
    std::map<std::pair<std::string, std::vector<const void*>>, std::vector<std::size_t>> groups;
    std::int64_t total = 0;
    for (std::size_t launch = 0; launch < kernels_.size(); ++launch) {
      const kernel_info& kernel = contents.kernels[launch];
      if (!object_.has(packer_symbol(kernel))) continue;
      std::vector<const void*> constants;
      constants.reserve(kernel.buffers.size());
      for (const int buffer : kernel.buffers) constants.push_back(contents.buffers[buffer].contents.data());
      std::vector<std::size_t>& group = groups[{kernel.name, constants}];
      if (group.empty()) total += bytes_of_panels(kernel);
      group.push_back(launch);
    }
    std::byte* next = groups.empty() ? nullptr : memory_.require(total);
    for (const auto& [key, launches] : groups) {
      const kernel_info& kernel = contents.kernels[launches.front()];
      pack(contents, kernel, key.second, next);
      for (const std::size_t launch : launches) panels_[launch] = next;
      next += bytes_of_panels(kernel);
    }
  }

  /// The pages of a mapped package are given back after each part, so that a large constant is never in memory twice.
  void pack(const program& contents, const kernel_info& kernel, std::vector<const void*> table,
            std::byte* panels) const {
    constexpr std::int64_t part_bytes = 32 << 20;
    table.push_back(panels);
    for (std::array<std::int64_t, 2> part{0, divide_up(bytes_of_panels(kernel), part_bytes)}; part[0] < part[1];
         ++part[0]) {
      object_.function<kernel_function>(packer_symbol(kernel))(table.data(), nullptr, nullptr, part.data());
      for (const int buffer : kernel.buffers) {
        if (const shared_bytes& values = contents.buffers[buffer].contents; values.is_mapped())
          release_pages(values.view());
      }
    }
  }

  [[nodiscard]] std::int64_t bytes_of_panels(const kernel_info& kernel) const {
    return round_up(object_.function<std::int64_t()>(panel_bytes_symbol(kernel))(), 64);
  }

  loaded_object object_;
  std::vector<kernel_function*> kernels_;
  std::vector<const std::byte*> panels_;
  reusable_block memory_;
};

}  // namespace pantile::detail::cpu
