// A package built for one OpenCL queue, and the launches on that queue.
#pragma once

#include <pantile/runtime/launch.hpp>
#include <pantile/runtime/opencl/builtin_model.hpp>
#include <pantile/runtime/opencl/loader.hpp>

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
    if (!compiled_.target().starts_with("xe-"))
      refuse("{} was compiled for {}, not for OpenCL", compiled_.name(), compiled_.target());
    if (!device_.lack.empty()) refuse_devices({device_});
    if ((value_of<std::uint64_t>(api().of_queue, queue, queue_properties) & queue_out_of_order) != 0)
      refuse("the OpenCL queue must be in order");
    check(api().retain_queue(queue), "keep the queue");
    queue_.reset(queue);
    check(api().retain_context(context_), "keep the context");
    context_owner_.reset(context_);
    // The register file's mode is an option of the whole build.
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

  void launch(std::size_t index, const sized_program& sizes, const packed_arguments<>& arguments, opaque* event) const {
    // A kernel object holds its arguments until it is queued.
    const std::scoped_lock turn(arguments_in_use_);
    opaque kernel = kernels_[index];
    for (unsigned number = 0; number < arguments.values().size(); ++number) {
      check(api().set_argument(kernel, number, arguments.bytes_at(number), &arguments.values()[number]),
            "pass an argument");
    }
    const std::size_t group = contents().kernels[index].threads;
    const std::size_t all = group * sizes.tiles[index];
    check(api().launch(queue(), kernel, 1, nullptr, &all, &group, 0, nullptr, event), "launch a kernel");
  }

 private:
  void check_build(status result, opaque built) const {
    if (result == 0) return;
    const std::string log =
        text_of([&](auto... rest) { return api().of_build(built, device_.handle, build_log, rest...); });
    refuse("{} could not build {} (error {}):\n{}", device_.name, compiled_.name(), result, log);
  }

  [[nodiscard]] owned load() const {
    return create("read the SPIR-V", api().release_program, api().program_from_spirv, context_, compiled_.code().data(),
                  compiled_.code().size());
  }

  [[nodiscard]] owned build(int registers) const {
    owned code = load();
    // By default OpenCL lets a division be off by 2.5 ulp and a square root by 3.
    const std::string options =
        fmt::format("-cl-intel-{}-GRF-per-thread -cl-fp32-correctly-rounded-divide-sqrt", registers);
    check_build(api().build(code.get(), 1, &device_.handle, options.c_str(), nullptr, nullptr), code.get());
    return code;
  }

  [[nodiscard]] owned link_with_model() const {
    const std::string source = builtin_model(compiled_.code());
    const char* text = source.c_str();
    const owned code = load();
    const owned model = create("read the builtins' model", api().release_program, api().program_from_source, context_,
                               1U, &text, nullptr);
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
  mutable std::mutex arguments_in_use_;
};

/// OpenCL hides addresses, so each buffer gets a made-up one with the same alignment and the same overlaps.
class command_queue final : public device_queue {
 public:
  /// With `events`, each command on the device adds its own.
  explicit command_queue(const built_program& built, std::vector<owned>* events = nullptr)
      : built_(built), events_(events) {}

  device_address adopt(opaque buffer) {
    auto* parent = value_of<opaque>(api().of_memory, buffer, memory_parent);
    opaque whole = parent != nullptr ? parent : buffer;
    const auto host = value_of<std::uintptr_t>(api().of_memory, whole, memory_host_pointer);
    const device_address start =
        starts_.try_emplace(whole, (starts_.size() + 1) * 2 * largest_tensor_bytes).first->second;
    const device_address address = start + (host % 256) + value_of<std::size_t>(api().of_memory, buffer, memory_offset);
    opaque& known = buffers_[address];
    if (known == nullptr || size_of(known) < size_of(buffer)) known = buffer;
    return address;
  }

  static std::size_t size_of(opaque buffer) { return value_of<std::size_t>(api().of_memory, buffer, memory_size); }

  /// OpenCL keeps a released buffer until the commands that use it have finished.
  device_address allocate(std::size_t bytes) override {
    return adopt(allocations_.emplace_back(new_buffer(built_.queue(), bytes)).get());
  }

  void clear(device_address start, std::size_t bytes) override {
    const char zero = 0;
    record([&](opaque* event) {
      check(api().fill(built_.queue(), buffers_.at(start), &zero, 1, 0, bytes, 0, nullptr, event), "clear memory");
    });
  }

  void upload(device_address to, std::span<const std::byte> from) override {
    check(api().write(built_.queue(), buffers_.at(to), 1, 0, from.size(), from.data(), 0, nullptr, nullptr),
          "copy to the device");
  }

  void download(std::span<std::byte> to, device_address from) override {
    await_queue(built_.queue());
    check(api().read(built_.queue(), buffers_.at(from), 1, 0, to.size(), to.data(), 0, nullptr, nullptr),
          "copy from the device");
  }

  void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) override {
    const std::array<std::size_t, 3> origin{};
    const std::array<std::size_t, 3> region{row_bytes, rows, 1};
    record([&](opaque* event) {
      check(api().copy_rows(built_.queue(), buffers_.at(from.base), buffers_.at(to.base), origin.data(), origin.data(),
                            region.data(), from.pitch_bytes, 0, to.pitch_bytes, 0, 0, nullptr, event),
            "repack a tensor");
    });
  }

  device_address constant(std::size_t buffer) override { return adopt(built_.constant(buffer)); }

  void launch(std::size_t kernel, const sized_program& sizes, std::span<const device_address> buffers) override {
    const kernel_info& info = built_.contents().kernels[kernel];
    packed_arguments arguments;
    arguments.pack_positions(info, sizes.dynamic_sizes, [&](std::size_t position) {
      const int buffer = info.buffers[position];
      if (built_.contents().buffers[buffer].is_by_value) return buffers[buffer];
      return reinterpret_cast<device_address>(buffers_.at(buffers[buffer]));
    });
    record([&](opaque* event) { built_.launch(kernel, sizes, arguments, event); });
  }

 private:
  void record(const auto& command) {
    opaque event = nullptr;
    command(events_ != nullptr ? &event : nullptr);
    if (events_ != nullptr) events_->emplace_back(event, api().release_event);
  }

  const built_program& built_;
  std::vector<owned>* events_;
  std::map<opaque, device_address> starts_;
  std::map<device_address, opaque> buffers_;
  std::vector<owned> allocations_;
};

}  // namespace pantile::detail::opencl
