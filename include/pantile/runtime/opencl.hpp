// Runs Xe packages through OpenCL, on the caller's own queue and buffers:
//
//   const opencl::module linear(load_package("linear.pantile"), queue);
//   linear.launch({x, w, bias, y}, extents{M{rows}});
#pragma once

#include <pantile/runtime/opencl/queue.hpp>

namespace pantile::opencl {

/// Every OpenCL device, each with whether it can run Xe packages or what it lacks. Empty if there is no loader.
inline std::vector<std::string> devices() {
  std::vector<std::string> descriptions;
  for (const auto& each : detail::opencl::all_devices()) descriptions.push_back(each.description());
  return descriptions;
}

/// A package built for one queue. On an Intel GPU it uses the driver's builtins, and on a CPU a model of them.
/// Several threads may launch it at once. It keeps its temporaries from one launch to the next.
class module {
 public:
  /// With a queue of its own, on a GPU if there is one.
  explicit module(const package& compiled)
      : module(compiled, detail::opencl::own_queue(detail::opencl::best_device()).get()) {}

  /// `queue` is an in-order cl_command_queue.
  module(const package& compiled,
         void* queue) :built_(std::make_shared<const detail::opencl::built_program>(compiled, queue)) {}

  /// With whether it is hardware or a model.
  [[nodiscard]] std::string device_name() const { return built_->host().description(); }

  /// Queues the program and returns. `buffers` are cl_mem objects whose tensors are dense unless compiled with strides,
  /// in the order of the kernel function's parameters; `sizes` gives the dynamic extents. A scalar is a pointer on the
  /// host.
  void launch(const std::vector<void*>& buffers, const extents& sizes = {}) const { enqueue(buffers, sizes, nullptr); }

  /// As `launch`, on pointers to unified shared memory of the queue's context.
  void launch_pointers(const std::vector<const void*>& tensors, const extents& sizes = {}) const {
    const detail::program& contents = built_->contents();
    if (detail::is_empty_launch(contents, sizes)) return;
    const detail::sized_program sized(contents, sizes);
    const std::vector<detail::device_address> addresses = detail::addresses_of(tensors);
    detail::check_arguments(contents, sized, addresses);
    detail::opencl::command_queue queue(*built_);
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      if (contents.buffers[index].is_scalar) continue;
      require_room(contents.buffers[index], queue.pointers().bytes_from(built_->context(), tensors[index]),
                   sized.buffers[index].span_bytes);
    }
    queue.keep_allocations();
    detail::enqueue(contents, built_->arena(), sized, addresses, queue);
  }

  /// Launches, waits, and returns the seconds from the start of the first command to the end of the last, by the
  /// device's clock. The queue must have profiling enabled.
  [[nodiscard]] double time(const std::vector<void*>& buffers, const extents& sizes = {}) const {
    using namespace detail::opencl;
    if ((value_of<std::uint64_t>(api().of_queue, built_->queue(), queue_properties) & queue_profiling) == 0) {
      detail::refuse("timing needs a queue made with CL_QUEUE_PROFILING_ENABLE");
    }
    std::vector<owned> events;
    enqueue(buffers, sizes, &events);
    if (events.empty()) return 0;
    await_queue(built_->queue());
    const auto start = value_of<std::uint64_t>(api().of_timing, events.front().get(), command_start);
    return 1e-9 *
           static_cast<double>(value_of<std::uint64_t>(api().of_timing, events.back().get(), command_end) - start);
  }

  /// Copies host arrays to the device, runs, and copies the outputs back.
  void run(const inputs& sources, const outputs& results) const {
    detail::opencl::command_queue queue(*built_);
    detail::run_on(queue, built_->compiled(), sources, results);
  }

 private:
  void enqueue(const std::vector<void*>& buffers, const extents& sizes,
               std::vector<detail::opencl::owned>* events) const {
    const detail::program& contents = built_->contents();
    if (detail::is_empty_launch(contents, sizes)) return;
    const detail::sized_program sized(contents, sizes);
    detail::opencl::command_queue queue(*built_, events);
    std::vector<detail::device_address> addresses;
    for (void* buffer : buffers) {
      const std::size_t index = addresses.size();
      const bool is_memory = buffer != nullptr && (index >= sized.buffers.size() || !contents.buffers[index].is_scalar);
      addresses.push_back(is_memory ? queue.adopt(buffer) : reinterpret_cast<detail::device_address>(buffer));
      if (!is_memory || index >= sized.buffers.size()) continue;
      require_room(contents.buffers[index], detail::opencl::command_queue::size_of(buffer),
                   sized.buffers[index].span_bytes);
    }
    queue.keep_allocations();
    detail::enqueue(contents, built_->arena(), sized, addresses, queue);
  }

  std::shared_ptr<const detail::opencl::built_program> built_;
};

}  // namespace pantile::opencl
