// Defines the Xe emulator and the Hopper model. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/sim/nv/implementation.hpp>
#include <pantile/sim/xe/host_code.hpp>
#include <pantile/sim/xe_emulator.hpp>

namespace pantile {
namespace detail::xe_model {

class emulated_queue final : public immediate_queue {
 public:
  explicit emulated_queue(const program& contents) : contents_(contents), code_(contents, memory_) {}

  device_address allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  void reuse(device_address start, std::size_t bytes) override { memory_.renew(start, bytes); }

  device_address constant(std::size_t buffer) override {
    const std::string_view values = contents_.buffers[buffer].contents.view();
    const device_address address = allocate(values.size());
    upload(address, std::as_bytes(std::span(values)));
    return address;
  }

  void launch(std::size_t number, const sized_program& sizes, std::span<const device_address> buffers) override {
    const kernel_info& kernel = contents_.kernels[number];
    concerning(fmt::format("the emulator stopped {}", kernel.name), [&] {
      check_limits(kernel, code_.kernel(number));
      packed_arguments arguments;
      arguments.pack(kernel, sizes.dynamic_sizes, buffers);
      workgroup_runner runner(code_.kernel(number), kernel.threads, code_.builtins(), memory_, arguments.values());
      for (std::int64_t workgroup = 0; workgroup < sizes.tiles[number]; ++workgroup) runner.run(workgroup);
    });
  }

 private:
  static void check_limits(const kernel_info& kernel, const kernel_image& image) {
    const int most_subgroups = kernel.registers == 256 ? 32 : 64;
    if (kernel.threads % subgroup_size != 0 || kernel.threads > most_subgroups * subgroup_size) {
      fail("a workgroup has {} lanes; with {} registers it takes up to {} whole subgroups", kernel.threads,
           kernel.registers, most_subgroups);
    }
    if (image.shared_bytes > std::size_t{128} * 1024)
      fail("it declares {} bytes of local memory, and there are 128 KiB", image.shared_bytes);
  }

  const program& contents_;
  device_memory memory_;
  host_code code_;
};

}  // namespace detail::xe_model

void xe::emulate(const package& compiled, const inputs& sources, const outputs& results) {
  if (!compiled.target().starts_with("xe-"))
    detail::refuse("the emulator runs Xe packages, and this one is for {}", compiled.target());
  detail::xe_model::emulated_queue queue(compiled.detail_contents());
  detail::run_on(queue, compiled, sources, results);
}

}  // namespace pantile
