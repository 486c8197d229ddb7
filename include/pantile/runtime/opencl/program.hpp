// A package built for one OpenCL queue.
#pragma once

#include <pantile/runtime/launch.hpp>
#include <pantile/runtime/opencl/builtin_model.hpp>
#include <pantile/runtime/opencl/usm.hpp>
#include <pantile/runtime/spirv_build.hpp>

#include <chrono>
#include <map>
#include <mutex>
#include <thread>

namespace pantile::detail::opencl {

/// In a context of its own, with profiling. Intel's CPU runtime forgets a context that only a queue refers to.
class own_queue {
 public:
  explicit own_queue(const device& chosen)
      : context_(create("create a context", api().release_context, api().create_context, nullptr, 1U, &chosen.handle,
                        nullptr, nullptr)),
        queue_(create("create a queue", api().release_queue, api().create_queue, context_.get(), chosen.handle,
                      properties.data())) {}

  [[nodiscard]] opaque get() const { return queue_.get(); }

 private:
  static constexpr std::array<std::uint64_t, 3> properties{queue_properties, queue_profiling, 0};

  owned context_;
  owned queue_;
};

inline owned new_buffer(opaque queue, std::size_t bytes) {
  return create("allocate memory", api().release_buffer, api().create_buffer,
                value_of<opaque>(api().of_queue, queue, queue_context), memory_read_write, bytes, nullptr);
}

/// Polls, since OpenCL's own wait has no time-out.
inline void await_queue(opaque queue, std::chrono::seconds patience = std::chrono::seconds(300)) {
  opaque handle = nullptr;
  check(api().mark(queue, 0, nullptr, &handle), "finish the work");
  const owned event(handle, api().release_event);
  check(api().flush(queue), "finish the work");
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (status state = 1; state > 0; state = value_of<status>(api().of_event, handle, event_status)) {
    if (std::chrono::steady_clock::now() > deadline) fail("the device did not finish within {} s", patience.count());
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  check(value_of<status>(api().of_event, handle, event_status), "finish the work");
}

class built_program {
 public:
  built_program(package compiled, opaque queue)
      : compiled_(std::move(compiled)),
        arena_(contents()),
        device_(value_of<opaque>(api().of_queue, queue, queue_device)),
        context_(value_of<opaque>(api().of_queue, queue, queue_context)) {
    require_xe(compiled_, "OpenCL");
    if (!device_.lack.empty()) refuse_devices({device_});
    if (device_.is_gpu && compiled_.code().find("tf32_matrix_mad") != std::string_view::npos &&
        !device_.has("cl_intel_subgroup_matrix_multiply_accumulate_tf32"))
      refuse("{} cannot multiply tf32; compile {} without tf32=1", device_.name, compiled_.name());
    if ((value_of<std::uint64_t>(api().of_queue, queue, queue_properties) & queue_out_of_order) != 0)
      refuse("the OpenCL queue must be in order");
    check(api().retain_queue(queue), "keep the queue");
    queue_.reset(queue);
    check(api().retain_context(context_), "keep the context");
    context_owner_.reset(context_);
    std::map<int, owned> builds;
    kernels_ = load_each_symbol(contents(), [&](const kernel_info& kernel) {
      const int mode = device_.is_gpu ? kernel.registers : 0;
      if (!builds.contains(mode)) builds.emplace(mode, device_.is_gpu ? build(mode) : link_with_model());
      symbols_.push_back(create("find a kernel", api().release_kernel, api().create_kernel, builds.at(mode).get(),
                                kernel.name.c_str()));
      return symbols_.back().get();
    });
    for (std::size_t index = 0; index < contents().buffers.size(); ++index) {
      const std::string_view values = contents().buffers[index].contents.view();
      if (values.empty()) continue;
      opaque buffer = constants_.emplace(index, new_buffer(queue, values.size())).first->second.get();
      check(api().write(queue, buffer, 1, 0, values.size(), values.data(), 0, nullptr, nullptr), "upload a constant");
    }
  }

  [[nodiscard]] const package& compiled() const { return compiled_; }
  [[nodiscard]] const program& contents() const { return compiled_.detail_contents(); }
  [[nodiscard]] const arena_plan& arena() const { return arena_; }
  [[nodiscard]] const device& host() const { return device_; }
  [[nodiscard]] opaque queue() const { return queue_.get(); }
  [[nodiscard]] opaque constant(std::size_t buffer) const { return constants_.at(buffer).get(); }

  [[nodiscard]] opaque context() const { return context_; }
  [[nodiscard]] opaque kernel(std::size_t launch) const { return kernels_[launch]; }

  /// What launches share, and so take turns at. A kernel object holds its arguments until it is queued.
  struct launch_state {
    std::mutex in_use;
    std::vector<owned> temporaries;  ///< In the order in which a launch asks for them. The queue is in order.
    std::optional<usm> pointers;
    owned row_copy{nullptr, api().release_kernel};
  };
  [[nodiscard]] launch_state& state() const { return state_; }

  [[nodiscard]] owned build_row_copy() const {
    const owned code = from_source(std::string(row_copy_source));
    check_build(api().build(code.get(), 1, &device_.handle, "", nullptr, nullptr), code.get());
    return create("find a kernel", api().release_kernel, api().create_kernel, code.get(), "copy_rows");
  }

 private:
  void check_build(status result, opaque built) const {
    if (result == 0) return;
    const std::string log =
        text_of([&](auto... rest) { return api().of_build(built, device_.handle, build_log, rest...); });
    refuse("{} could not build {} (error {}):\n{}", device_.name, compiled_.name(), result, log);
  }

  [[nodiscard]] owned load(std::string_view spirv) const {
    return create("read the SPIR-V", api().release_program, api().program_from_spirv, context_, spirv.data(),
                  spirv.size());
  }

  [[nodiscard]] owned from_source(const std::string& source) const {
    const char* text = source.c_str();
    return create("read OpenCL C", api().release_program, api().program_from_source, context_, 1U, &text, nullptr);
  }

  [[nodiscard]] owned build(int registers) const {
    owned code = load(compiled_.code());
    const std::string options = spirv_build_options(registers);
    check_build(api().build(code.get(), 1, &device_.handle, options.c_str(), nullptr, nullptr), code.get());
    return code;
  }

  [[nodiscard]] owned link_with_model() const {
    const owned code = load(without_split_barriers(compiled_.code()));
    const owned model = from_source(builtin_model(compiled_.code()));
    const std::array parts{code.get(), model.get()};
    for (opaque part : parts)
      check_build(api().compile(part, 1, &device_.handle, "", 0, nullptr, nullptr, nullptr, nullptr), part);
    status result = 0;
    owned linked(api().link(context_, 1, &device_.handle, "", parts.size(), parts.data(), nullptr, nullptr, &result),
                 api().release_program);
    check_build(result, linked.get());
    return linked;
  }

  package compiled_;
  arena_plan arena_;
  device device_;
  opaque context_;
  owned context_owner_{nullptr, api().release_context};
  owned queue_{nullptr, api().release_queue};
  std::vector<owned> symbols_;
  std::vector<opaque> kernels_;  ///< For each launch.
  std::map<std::size_t, owned> constants_;
  mutable launch_state state_;
};

}  // namespace pantile::detail::opencl
