// Runs an AIE package on an NPU, through XRT. The tensors stay in the host's memory: for each start of a kernel they
// are packed into its buffers, and its results are unpacked.
#pragma once

#include <pantile/runtime/launch.hpp>
#include <pantile/runtime/xrt/aiecc.hpp>
#include <pantile/runtime/xrt/library.hpp>
#include <pantile/runtime/xrt/packing.hpp>

#include <list>

namespace pantile::detail::xrt {

/// One xclbin in a hardware context, with its instructions and its buffers.
class loaded_kernel {
 public:
  loaded_kernel(device& npu, const std::filesystem::path& folder, std::string name, const aie::host_layout& layout)
      : name_(std::move(name)) {
    // The driver keeps instructions in a heap on the device.
    constexpr std::size_t most_instruction_bytes = std::size_t{64} << 20U;
    constexpr std::uint64_t run_instructions = 3;
    const std::string instructions = read_file(folder / (name_ + ".bin"));
    if (instructions.empty() || instructions.size() > most_instruction_bytes)
      refuse("{} has {} bytes of instructions, and the driver takes from 1 to {}", name_, instructions.size(),
             most_instruction_bytes);
    attempt("load " + name_, [&] {
      object xclbin;
      uuid identity{};
      api().read_xclbin(&xclbin, folder / (name_ + ".xclbin"));
      api().register_xclbin(&identity, &npu.handle, xclbin);
      api().open_context(&context_, npu.handle, identity, shared_access);
      api().open_kernel(&kernel_, context_, "MLIR_AIE");
      api().new_run(&run_, kernel_);
    });
    attempt(fmt::format("allocate the buffers of {} (is `ulimit -l` high enough?)", name_), [&] {
      const auto words = static_cast<std::uint32_t>(instructions.size() / sizeof(std::uint32_t));
      api().set_value(&run_, 0, &run_instructions, sizeof run_instructions);
      instructions_ = bind_buffer(npu, 1, instructions.size(), cacheable);
      std::memcpy(instructions_.data, instructions.data(), instructions.size());
      instructions_.sync(to_device);
      api().set_value(&run_, 2, &words, sizeof words);
      for (const std::int64_t bytes : layout.buffer_bytes)
        buffers_.push_back(bind_buffer(npu, 3 + static_cast<int>(buffers_.size()), bytes, host_only));
    });
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Returns the seconds from the start until the NPU has finished.
  double start(const aie::host_layout& layout, const std::vector<host_tensor>& tensors, const start_point& point) {
    // The driver's own watchdog comes first, after 2 s. This is for a driver that has it turned off.
    constexpr std::chrono::milliseconds patience{60'000};
    if (!std::ranges::equal(layout.buffer_bytes, buffers_, std::equal_to(), {},
                            [](const buffer& each) { return std::int64_t(each.bytes); }))
      refuse("the package's host layout is damaged: the launches of {} differ in their buffers", name_);
    const auto copy_views = [&](bool are_outputs) {
      for (const aie::host_view& view : layout.views) {
        if (view.is_output == are_outputs)
          view_copier(view, tensors[view.tensor], point).copy(buffers_[view.buffer].data);
      }
    };
    return attempt("run " + name_, [&] {
      copy_views(false);
      // Outputs too, or a dirty line of the host's cache could land on a result later.
      for (buffer& each : buffers_) each.sync(to_device);
      const auto began = std::chrono::steady_clock::now();
      api().start(&run_);
      const int state = api().wait(&run_, patience);
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
      if (state == timed_out)
        fail("{} did not finish: the design hangs, or one start outlasts the driver's watchdog of 2 s", name_);
      if (state != completed) fail("{} ended in XRT's command state {}", name_, state);
      for (std::size_t number = 0; number < buffers_.size(); ++number) {
        const auto is_written = [&](const aie::host_view& view) {
          return view.is_output && std::cmp_equal(view.buffer, number);
        };
        if (std::ranges::any_of(layout.views, is_written)) buffers_[number].sync(from_device);
      }
      copy_views(true);
      return took.count();
    });
  }

 private:
  struct buffer {
    object handle;
    std::byte* data = nullptr;
    std::size_t bytes = 0;

    void sync(int direction) { api().sync(&handle, direction, bytes, 0); }
  };

  buffer bind_buffer(device& npu, int argument, std::size_t bytes, std::uint32_t flags) {
    buffer made{.bytes = bytes};
    api().new_buffer(&made.handle, npu.handle, bytes, flags, api().group_of(&kernel_, argument));
    made.data = static_cast<std::byte*>(api().map(&made.handle));
    api().set_buffer(&run_, argument, made.handle);
    return made;
  }

  std::string name_;
  object context_;
  object kernel_;
  buffer instructions_;
  std::vector<buffer> buffers_;
  object run_;
};

/// Whether this machine can build and run designs for a target.
inline bool can_run(std::string_view target) {
  try {
    return !find_aiecc().empty() && device().target() == target;
  } catch (const error&) {
    return false;
  }
}

class module {
 public:
  explicit module(package compiled)
      : compiled_(std::move(compiled)),
        layouts_(aie::layouts_of(compiled_.detail_contents())),
        design_(checked_contents()) {}

  [[nodiscard]] std::string device_name() const { return npu_.name; }

  /// `arguments` are dense, in the host's memory, and in the order of the kernel function's parameters. Returns the
  /// seconds that the NPU took.
  double launch(const std::vector<const void*>& arguments, const extents& sizes) const {
    const program& contents = compiled_.detail_contents();
    if (is_empty_launch(contents, sizes)) return 0;
    const sized_program sized(contents, sizes);
    check_arguments(contents, sized, addresses_of(arguments));
    std::vector<host_tensor> tensors;
    std::list<std::vector<std::byte>> temporaries;
    for (const buffer_info& buffer : contents.buffers) {
      const buffer_geometry& geometry = sized.buffers[tensors.size()];
      const void* data = buffer.is_argument()                   ? arguments[tensors.size()]
                         : buffer.role == buffer_role::constant ? buffer.contents.bytes().data()
                                                                : temporaries.emplace_back(geometry.span_bytes).data();
      // No view writes a tensor that is read-only.
      tensors.push_back({static_cast<std::byte*>(const_cast<void*>(data)),
                         geometry.shape.empty() ? std::vector<std::int64_t>{1} : geometry.shape,
                         bytes_of(buffer.type)});
    }
    const std::scoped_lock turn(in_use_);
    double seconds = 0;
    for (std::size_t launch = 0; launch < layouts_.size(); ++launch) {
      const aie::host_layout& layout = layouts_[launch];
      start_point point{std::vector<std::int64_t>(layout.loops.size()), aie::host_extents(layout, contents, sized)};
      for (bool has_more = true; has_more; has_more = advance(point, layout))
        seconds += kernel_for(launch).start(layout, tensors, point);
    }
    return seconds;
  }

  double run(const inputs& sources, const outputs& results) const {
    extents sizes;
    std::vector<const void*> arguments;
    for (const array* each : match_arguments(compiled_, sources, results, sizes))
      arguments.push_back(each->bytes().data());
    return launch(arguments, sizes);
  }

 private:
  /// Refuses a package for another NPU before aiecc spends minutes on it.
  const program& checked_contents() const {
    if (npu_.target() != compiled_.target())
      refuse("the package is for {}, and this machine's {} {}", compiled_.target(), npu_.name,
             npu_.target().empty() ? "is no NPU" : fmt::format("takes {}", npu_.target()));
    return compiled_.detail_contents();
  }

  /// Returns false after the last start.
  static bool advance(start_point& point, const aie::host_layout& layout) {
    for (std::size_t loop = layout.loops.size(); loop-- > 0;) {
      point.positions[loop] += std::min(layout.loops[loop].step, point.extents[loop]);
      if (point.positions[loop] < point.extents[loop]) return true;
      point.positions[loop] = 0;
    }
    return false;
  }

  /// npu1 has 6 contexts for all programs on the machine, so a module holds at most 4, and closes its least recent.
  loaded_kernel& kernel_for(std::size_t launch) const {
    constexpr std::size_t most_contexts = 4;
    const std::string& name = compiled_.detail_contents().kernels[launch].name;
    if (const auto found = std::ranges::find(loaded_, name, &loaded_kernel::name); found != loaded_.end()) {
      loaded_.splice(loaded_.begin(), loaded_, found);
      return loaded_.front();
    }
    if (loaded_.size() == most_contexts) loaded_.pop_back();
    return loaded_.emplace_front(npu_, design_.folder(), name, layouts_[launch]);
  }

  package compiled_;
  std::vector<aie::host_layout> layouts_;
  mutable device npu_;
  built_design design_;
  mutable std::mutex in_use_;
  mutable std::list<loaded_kernel> loaded_;
};

}  // namespace pantile::detail::xrt
