// A package built for one Level Zero device, and the commands of a launch.
#pragma once

#include <pantile/runtime/launch.hpp>
#include <pantile/runtime/level_zero/loader.hpp>
#include <pantile/runtime/opencl/loader.hpp>
#include <pantile/runtime/spirv_build.hpp>

#include <map>
#include <mutex>

namespace pantile::detail::level_zero {

class built_program {
 public:
  built_program(package compiled, opaque context, opaque device)
      : compiled_(std::move(compiled)), arena_(contents()), context_(context), device_(device) {
    require_xe(compiled_, "Level Zero");
    if (!std::ranges::all_of(arena_.checked, &std::vector<int>::empty))
      refuse("{} checks assertions as it runs, and a command list cannot be waited for; launch it through OpenCL",
             compiled_.name());
    if (context == nullptr || device == nullptr) refuse("Level Zero needs a context and a device");
    kernels_ = load_each_symbol(contents(), [&](const kernel_info& kernel) {
      if (!modules_.contains(kernel.registers)) modules_.emplace(kernel.registers, build(kernel.registers));
      const kernel_description wanted{.name = kernel.name.c_str()};
      opaque made = symbols_
                        .emplace_back(create("find a kernel", api().destroy_kernel, api().create_kernel,
                                             modules_.at(kernel.registers).get(), &wanted))
                        .get();
      check(api().set_group_size(made, kernel.threads, 1, 1), "size a workgroup");
      return made;
    });
    owned uploads;
    for (std::size_t index = 0; index < contents().buffers.size(); ++index) {
      const std::string_view values = contents().buffers[index].contents.view();
      if (values.empty()) continue;
      const queue_description synchronous;
      if (!uploads)
        uploads = create("make a command list", api().destroy_list, api().create_list, context, device, &synchronous);
      constants_[index] = allocate(values.size());
      check(api().copy(uploads.get(), constants_[index], values.data(), values.size(), nullptr, 0, nullptr),
            "upload a constant");
    }
  }

  void launch(const std::vector<const void*>& tensors, const extents& sizes, opaque list) {
    if (list == nullptr) refuse("Level Zero needs a command list to launch on");
    if (is_empty_launch(contents(), sizes)) return;
    const sized_program sized(contents(), sizes);
    const std::vector<device_address> addresses = addresses_of(tensors);
    check_arguments(contents(), sized, addresses);
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      if (!contents().buffers[index].is_scalar)
        require_room(contents().buffers[index], bytes_from(tensors[index]), sized.buffers[index].span_bytes);
    }
    const std::scoped_lock turn(in_use_);
    command_list commands(*this, list);
    commands.follow();
    enqueue(contents(), arena_, sized, addresses, commands);
  }

 private:
  struct temporary {
    void* start = nullptr;
    std::size_t bytes = 0;
  };

  /// A list's commands may run in any order, so a barrier stands before the first and after each.
  class command_list final : public device_queue {
   public:
    command_list(built_program& built, opaque list)
        : built_(built), list_(list), temporaries_(built.temporaries_[list]) {}

    void follow() const { check(api().barrier(list_, nullptr, 0, nullptr), "order the commands"); }

    /// Commands may still use what a temporary outgrows, so that stays. Doubling bounds the waste.
    device_address allocate(std::size_t bytes) override {
      if (allocated_ == temporaries_.size()) temporaries_.emplace_back();
      temporary& own = temporaries_[allocated_++];
      if (const std::size_t larger = std::max(bytes, 2 * own.bytes); own.bytes < bytes)
        own = {built_.allocate(larger), larger};
      return reinterpret_cast<device_address>(own.start);
    }

    void clear(device_address start, std::size_t bytes) override {
      const char zero = 0;
      append("clear memory", api().fill, at(start), &zero, std::size_t{1}, bytes);
    }

    void upload(device_address /*to*/, std::span<const std::byte> /*from*/) override {
      fail("a launch uploads nothing");
    }
    void download(std::span<std::byte> /*to*/, device_address /*from*/) override { fail("a launch downloads nothing"); }

    void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) override {
      if (to.pitch_bytes == from.pitch_bytes)
        return append("repack a tensor", api().copy, at(to.base), at(from.base), rows * row_bytes);
      // A region's offsets have 32 bits. Padded rows are at most 2^24 bytes long.
      const std::size_t at_once =
          std::numeric_limits<std::uint32_t>::max() / std::max(to.pitch_bytes, from.pitch_bytes);
      const auto narrow = [](std::size_t number) { return static_cast<std::uint32_t>(number); };
      if (at_once == 0) refuse("Level Zero cannot repack rows of {} bytes", row_bytes);
      for (std::size_t row = 0; row < rows; row += at_once) {
        const std::array<std::uint32_t, 6> region{0, 0, 0, narrow(row_bytes), narrow(std::min(at_once, rows - row)), 0};
        append("repack a tensor", api().copy_region, at(to.base + (row * to.pitch_bytes)), region.data(),
               narrow(to.pitch_bytes), 0U, at(from.base + (row * from.pitch_bytes)), region.data(),
               narrow(from.pitch_bytes), 0U);
      }
    }

    device_address constant(std::size_t buffer) override {
      return reinterpret_cast<device_address>(built_.constants_.at(buffer));
    }

    void launch(std::size_t number, const sized_program& sizes, std::span<const device_address> buffers) override {
      packed_arguments arguments;
      arguments.pack(built_.contents().kernels[number], sizes.dynamic_sizes, buffers);
      for (std::uint32_t each = 0; each < arguments.values().size(); ++each)
        check(api().set_argument(built_.kernels_[number], each, arguments.bytes_at(each), &arguments.values()[each]),
              "pass an argument");
      const std::array<std::uint32_t, 3> groups{static_cast<std::uint32_t>(sizes.tiles[number]), 1, 1};
      append("launch a kernel", api().launch, built_.kernels_[number], groups.data());
    }

   private:
    static void* at(device_address address) { return std::bit_cast<void*>(address); }

    void append(std::string_view action, auto* command, auto... arguments) const {
      check(command(list_, arguments..., nullptr, 0, nullptr), action);
      follow();
    }

    built_program& built_;
    opaque list_;
    std::vector<temporary>& temporaries_;
    std::size_t allocated_ = 0;
  };

  [[nodiscard]] const program& contents() const { return compiled_.detail_contents(); }

  [[nodiscard]] owned build(int registers) const {
    const std::string options = spirv_build_options(registers);
    const module_description source{
        .bytes = compiled_.code().size(), .code = compiled_.code().data(), .options = options.c_str()};
    opaque made = nullptr;
    opaque handle = nullptr;
    const status result = api().create_module(context_, device_, &source, &made, &handle);
    const owned log(handle, api().destroy_log);
    if (result == 0) return {made, api().destroy_module};
    std::size_t length = 0;
    std::string text(log && api().read_log(handle, &length, nullptr) == 0 ? length : 0, '\0');
    if (!text.empty()) api().read_log(handle, &length, text.data());
    refuse("Level Zero could not build {} (error {:#x}); it needs Intel's compute runtime {} or later\n{}",
           compiled_.name(), result, opencl::least_driver, text.c_str());
  }

  /// It lasts as long as this object.
  void* allocate(std::size_t bytes) {
    constexpr std::size_t alignment = 256;
    const memory_description plain;
    return memory_
        .emplace_back(create(
            "allocate memory", [context = context_](void* start) { api().free(context, start); }, api().allocate,
            context_, &plain, bytes, alignment, device_))
        .get();
  }

  /// To the end of its allocation; 0 if it is in none.
  [[nodiscard]] std::size_t bytes_from(const void* pointer) const {
    void* start = nullptr;
    std::size_t bytes = 0;
    if (api().range_of(context_, pointer, &start, &bytes) != 0) return 0;
    return bytes - (static_cast<const std::byte*>(pointer) - static_cast<const std::byte*>(start));
  }

  package compiled_;
  arena_plan arena_;
  opaque context_;
  opaque device_;
  std::map<int, owned> modules_;  ///< By the register file's mode.
  std::vector<owned> symbols_;
  std::vector<opaque> kernels_;  ///< For each launch.
  std::vector<owned> memory_;
  std::map<std::size_t, void*> constants_;
  std::map<opaque, std::vector<temporary>> temporaries_;  ///< For each list, since two may run at once.
  std::mutex in_use_;
};

}  // namespace pantile::detail::level_zero
