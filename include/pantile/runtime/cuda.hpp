// Runs nv-sm90 packages through the CUDA driver, on the caller's own pointers and stream:
//
//   const cuda::module linear(load_package("linear.pantile"));
//   linear.launch({x, w, bias, y}, extents{M{rows}}, stream);
#pragma once

#include <pantile/runtime/cuda/graph.hpp>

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
      : launcher_(std::make_shared<const detail::cuda::graph_launcher>(compiled, std::nullopt)) {}

  /// Loads into the primary context of `device`, numbered as cudaSetDevice numbers it.
  module(const package& compiled,
         int device) :launcher_(std::make_shared<const detail::cuda::graph_launcher>(compiled, device)) {}

  [[nodiscard]] const std::string& device_name() const { return launcher_->loaded.device_name(); }

  /// Queues the program on `stream` (a cudaStream_t) and returns. `tensors` are device pointers, dense unless compiled
  /// with strides, in the order of the kernel function's parameters; `sizes` gives the dynamic extents. Throws `error`,
  /// before it queues anything, for a pointer or a stream of another GPU, a null pointer, an output that overlaps
  /// another tensor, or a size that is missing or out of range. A scalar is a pointer on the host.
  ///
  /// Four kernels or more are launched as one CUDA graph, unless `stream` is being captured. A program with assertions
  /// waits until they have been checked, and throws `error` if one has failed.
  void launch(const std::vector<const void*>& tensors, const extents& sizes = {}, void* stream = nullptr) const {
    if (!detail::is_empty_launch(launcher_->loaded.contents(), sizes))
      launcher_->launch(detail::addresses_of(tensors), sizes, stream);
  }

  /// For launches that were captured into a graph of your own, which cannot throw when it is replayed. Call this once a
  /// replay has finished. Throws `error` if an assertion failed in the last one.
  void check_assertions() const { launcher_->require_captured_assertions(); }

  /// Copies host arrays to the device, runs, and copies the outputs back. Throws `error` if they do not fit the
  /// package.
  void run(const inputs& sources, const outputs& results) const {
    detail::cuda::stream_queue queue(launcher_->loaded, nullptr);
    detail::run_on(queue, launcher_->loaded.compiled(), sources, results);
    queue.finish();
  }

 private:
  std::shared_ptr<const detail::cuda::graph_launcher> launcher_;
};

}  // namespace pantile::cuda
