// Runs nv-sm90 packages through the CUDA driver, on the caller's own pointers and stream:
//
//   const cuda::module linear(load_package("linear.pantile"));
//   linear.launch({x, w, bias, y}, extents{M{rows}}, stream);
#pragma once

#include <pantile/runtime/cuda/program.hpp>

namespace pantile::cuda {

/// The names of the GPUs that can run nv-sm90 packages. Empty if there is no driver.
inline std::vector<std::string> devices() {
  using namespace detail::cuda;
  try {
    std::vector<std::string> names;
    for (int device = 0; device < api().count_devices(); ++device) {
      if (is_hopper(device)) names.push_back(api().name_of(device));
    }
    return names;
  } catch (const error&) {
    return {};
  }
}

/// A package loaded on one GPU. Several threads may launch it at once. To use several GPUs, load it on each.
class module {
 public:
  /// Loads into the calling thread's CUDA context, or if it has none, into the primary one of the first Hopper GPU.
  /// Throws `error` if the package is for another target, or if there is no driver or no such GPU.
  explicit module(const package& compiled)
      : loaded_(std::make_shared<const detail::cuda::loaded_program>(compiled, std::nullopt)) {}

  /// Loads into the primary context of `device`, numbered as cudaSetDevice numbers it.
  module(const package& compiled,
         int device) :loaded_(std::make_shared<const detail::cuda::loaded_program>(compiled, device)) {}

  [[nodiscard]] const std::string& device_name() const { return loaded_->device_name(); }

  /// Queues the program on `stream` (a cudaStream_t) and returns. `tensors` are device pointers, dense unless compiled
  /// with strides, in the order of the kernel function's parameters; `sizes` gives the dynamic extents. Throws `error`,
  /// before it queues anything, for a pointer or a stream of another GPU, a null pointer, an output that overlaps
  /// another tensor, or a size that is missing or out of range. A scalar is a pointer on the host.
  void launch(const std::vector<const void*>& tensors, const extents& sizes = {}, void* stream = nullptr) const {
    const std::vector<detail::device_address> addresses = detail::addresses_of(tensors);
    const detail::program& contents = loaded_->contents();
    if (detail::is_empty_launch(contents, sizes)) return;
    detail::cuda::stream_queue queue(*loaded_, stream);
    loaded_->check_same_device(addresses, stream);
    detail::enqueue(contents, loaded_->arena(), detail::sized_program(contents, sizes), addresses, queue);
  }

  /// Copies host arrays to the device, runs, and copies the outputs back. Throws `error` if they do not fit the
  /// package.
  void run(const inputs& sources, const outputs& results) const {
    detail::cuda::stream_queue queue(*loaded_, nullptr);
    detail::run_on(queue, loaded_->compiled(), sources, results);
    queue.finish();
  }

 private:
  std::shared_ptr<const detail::cuda::loaded_program> loaded_;
};

}  // namespace pantile::cuda
