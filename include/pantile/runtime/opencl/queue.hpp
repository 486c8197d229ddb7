// The commands of one launch on an OpenCL queue.
#pragma once

#include <pantile/runtime/opencl/program.hpp>

namespace pantile::detail::opencl {

/// OpenCL hides the addresses of buffers, so each gets a made-up one with the same alignment and the same overlaps.
/// Any other address is a pointer to unified shared memory.
class command_queue final : public device_queue {
 public:
  /// With `events`, each command on the device adds its own.
  explicit command_queue(const built_program& built, std::vector<owned>* events = nullptr)
      : built_(built), state_(built.state()), turn_(state_.in_use), events_(events) {}

  device_address adopt(opaque buffer) {
    // No pointer has this bit without the one above it.
    constexpr device_address made_up = device_address{1} << 62U;
    auto* parent = value_of<opaque>(api().of_memory, buffer, memory_parent);
    opaque whole = parent != nullptr ? parent : buffer;
    const auto host = value_of<std::uintptr_t>(api().of_memory, whole, memory_host_pointer);
    const device_address start =
        starts_.try_emplace(whole, made_up + (starts_.size() * 2 * largest_tensor_bytes)).first->second;
    const device_address address = start + (host % 256) + value_of<std::size_t>(api().of_memory, buffer, memory_offset);
    opaque& known = buffers_[address];
    if (known == nullptr || size_of(known) < size_of(buffer)) known = buffer;
    return address;
  }

  static std::size_t size_of(opaque buffer) { return value_of<std::size_t>(api().of_memory, buffer, memory_size); }

  const usm& pointers() { return state_.pointers ? *state_.pointers : state_.pointers.emplace(built_.host()); }

  /// From now on, what is allocated is the module's, and serves the next launch too.
  void keep_allocations() { allocations_ = &state_.temporaries; }

  /// OpenCL keeps a released buffer until the commands that use it have finished.
  device_address allocate(std::size_t bytes) override {
    if (allocated_ == allocations_->size()) allocations_->push_back(new_buffer(built_.queue(), bytes));
    owned& buffer = (*allocations_)[allocated_++];
    if (size_of(buffer.get()) < bytes) buffer = new_buffer(built_.queue(), bytes);
    return adopt(buffer.get());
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
    if (buffers_.contains(to.base) && buffers_.contains(from.base)) {
      return record([&](opaque* event) {
        check(api().copy_rows(built_.queue(), buffers_.at(from.base), buffers_.at(to.base), origin.data(),
                              origin.data(), region.data(), from.pitch_bytes, 0, to.pitch_bytes, 0, 0, nullptr, event),
              "repack a tensor");
      });
    }
    if (!state_.row_copy) state_.row_copy = built_.build_row_copy();
    opaque kernel = state_.row_copy.get();
    pass_memory(kernel, 0, to.base);
    pass_memory(kernel, 1, from.base);
    pass_value(kernel, 2, to.pitch_bytes);
    pass_value(kernel, 3, from.pitch_bytes);
    record([&](opaque* event) {
      check(api().launch(built_.queue(), kernel, 2, nullptr, region.data(), nullptr, 0, nullptr, event),
            "repack a tensor");
    });
  }

  device_address constant(std::size_t buffer) override { return adopt(built_.constant(buffer)); }

  void launch(std::size_t number, const sized_program& sizes, std::span<const device_address> buffers) override {
    const kernel_info& info = built_.contents().kernels[number];
    opaque kernel = built_.kernel(number);
    unsigned argument = 0;
    for (const int buffer : info.buffers) {
      built_.contents().buffers[buffer].is_by_value ? pass_value(kernel, argument++, buffers[buffer])
                                                    : pass_memory(kernel, argument++, buffers[buffer]);
    }
    for (const std::int32_t size : sizes.dynamic_sizes) pass_value(kernel, argument++, size);
    const std::size_t group = info.threads;
    const std::size_t all = group * sizes.tiles[number];
    record([&](opaque* event) {
      check(api().launch(built_.queue(), kernel, 1, nullptr, &all, &group, 0, nullptr, event), "launch a kernel");
    });
  }

 private:
  template <class Value>
  static void pass_value(opaque kernel, unsigned number, Value value) {
    check(api().set_argument(kernel, number, sizeof(Value), static_cast<const void*>(&value)), "pass an argument");
  }

  void pass_memory(opaque kernel, unsigned number, device_address address) {
    const auto buffer = buffers_.find(address);
    buffer != buffers_.end() ? pass_value(kernel, number, buffer->second)
                             : pointers().set_argument(kernel, number, std::bit_cast<const void*>(address));
  }

  void record(const auto& command) {
    opaque event = nullptr;
    command(events_ != nullptr ? &event : nullptr);
    if (events_ != nullptr) events_->emplace_back(event, api().release_event);
  }

  const built_program& built_;
  built_program::launch_state& state_;
  std::scoped_lock<std::mutex> turn_;
  std::vector<owned>* events_;
  std::map<opaque, device_address> starts_;
  std::map<device_address, opaque> buffers_;
  std::vector<owned> own_allocations_;
  std::vector<owned>* allocations_ = &own_allocations_;
  std::size_t allocated_ = 0;
};

}  // namespace pantile::detail::opencl
