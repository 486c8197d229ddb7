// Runs nv-sm90 packages through the CUDA driver, on the caller's own pointers and stream:
//
//   const cuda::module linear(load_package("linear.pantile"));
//   linear.launch({x, w, bias, y}, extents{M{rows}}, stream);
#pragma once

#include <pantile/runtime/cuda_driver.hpp>
#include <pantile/runtime/launch.hpp>

#include <map>
#include <memory>

namespace pantile {
namespace detail::cuda {

/// A package's code and constants on one device.
class loaded_program {
 public:
  explicit loaded_program(package compiled) : compiled_(std::move(compiled)) {
    if (compiled_.target() != "nv-sm90")
      refuse("{} was compiled for {}, not for CUDA", compiled_.name(), compiled_.target());
    context_ = usable_context();
    const context_scope scope(context_);
    int device = 0;
    api().check(api().context_device(&device), "find the device");
    device_name_ = api().name_of(device);
    if (!is_hopper(device)) refuse("nv-sm90 needs an H100 or H200, and the device is {}", device_name_);
    load_code();
    for (const kernel_info& kernel : contents().kernels) prepare(kernel, device);
    upload_constants();
    create_pool(device);
  }

  [[nodiscard]] const package& compiled() const { return compiled_; }
  [[nodiscard]] const program& contents() const { return compiled_.detail_contents(); }
  [[nodiscard]] const std::string& device_name() const { return device_name_; }
  [[nodiscard]] opaque context() const { return context_; }
  [[nodiscard]] opaque pool() const { return pool_.get(); }
  [[nodiscard]] address constant(std::size_t buffer) const {
    return std::bit_cast<address>(constants_.at(buffer).get());
  }

  void launch(std::size_t index, const sized_program& sizes, std::span<const address> buffers, opaque stream) const {
    const kernel_info& kernel = contents().kernels[index];
    std::vector<address> pointers;
    pointers.reserve(kernel.buffers.size());
    for (const int buffer : kernel.buffers) pointers.push_back(buffers[buffer]);
    std::vector<std::int32_t> dynamic_sizes = sizes.dynamic_sizes;
    std::vector<tensor_map> maps;
    maps.reserve(kernel.tensor_maps.size());
    for (const tensor_map_info& map : kernel.tensor_maps) maps.push_back(encode(map, sizes, buffers[map.buffer]));
    std::vector<void*> parameters;
    parameters.reserve(pointers.size() + dynamic_sizes.size() + maps.size());
    for (address& pointer : pointers) parameters.push_back(&pointer);
    for (std::int32_t& size : dynamic_sizes) parameters.push_back(&size);
    for (tensor_map& map : maps) parameters.push_back(&map);

    const std::int64_t clusters = std::min<std::int64_t>(sizes.tiles[index], functions_[index].most_clusters);
    const attribute_list attributes = attributes_of(kernel);
    launch_configuration configuration = configure(kernel, clusters, attributes);
    configuration.stream = stream;
    api().check(api().launch(&configuration, functions_[index].handle, parameters.data(), nullptr), "launch a kernel");
  }

 private:
  using owned = std::unique_ptr<void, std::function<void(opaque)>>;
  using attribute_list = std::array<launch_attribute, 2>;

  struct function {
    opaque handle = nullptr;
    int most_clusters = std::numeric_limits<int>::max();
  };

  /// Every kernel waits for its predecessor before it touches memory, so its set-up may overlap that one's end.
  static attribute_list attributes_of(const kernel_info& kernel) {
    return {{{.id = launch_overlaps_predecessor, .value = {1}},
             {.id = launch_cluster_size, .value = {static_cast<unsigned>(kernel.cluster), 1, 1}}}};
  }

  static launch_configuration configure(const kernel_info& kernel, std::int64_t clusters,
                                        const attribute_list& attributes) {
    return {.grid = {static_cast<unsigned>(clusters * kernel.cluster), 1, 1},
            .block = {static_cast<unsigned>(kernel.threads), 1, 1},
            .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
            .attributes = attributes.data(),
            .attribute_count = kernel.cluster > 1 ? 2U : 1U};
  }

  template <class Handle>
  owned own(Handle handle, status (*destroy)(Handle)) const {
    return {reinterpret_cast<opaque>(handle), [context = context_, destroy](opaque held) {
              if (api().push_context(context) != 0) return;  // The driver has shut down and freed everything.
              destroy(reinterpret_cast<Handle>(held));
              opaque left = nullptr;
              api().pop_context(&left);
            }};
  }

  void load_code() {
    std::array<char, 4096> log{};
    const std::array options{jit_error_log, jit_error_log_bytes};
    std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size() - 1)};
    opaque handle = nullptr;
    const status result = api().load_module(&handle, compiled_.code().c_str(), 2, options.data(), values.data());
    api().check(result, fmt::format("load {} ({})", compiled_.name(), log.data()));
    code_ = own(handle, api().unload_module);
  }

  void prepare(const kernel_info& kernel, int device) {
    function& next = functions_.emplace_back();
    api().check(api().module_function(&next.handle, code_.get(), kernel.name.c_str()), "find a kernel");
    api().check(api().set_function_attribute(next.handle, function_dynamic_shared_bytes, kernel.shared_bytes),
                "reserve shared memory");
    if (!kernel.persistent) return;
    int resident = 0;
    if (kernel.cluster > 1) {
      const attribute_list attributes = attributes_of(kernel);
      const launch_configuration configuration = configure(kernel, 1, attributes);
      api().check(api().resident_clusters(&resident, next.handle, &configuration), "size the grid");
    } else {
      api().check(api().resident_blocks(&resident, next.handle, kernel.threads, kernel.shared_bytes), "size the grid");
      resident *= api().attribute(device_multiprocessors, device);
    }
    next.most_clusters = std::max(resident, 1);
  }

  void upload_constants() {
    for (std::size_t index = 0; index < contents().buffers.size(); ++index) {
      const std::string_view values = contents().buffers[index].contents.view();
      if (values.empty()) continue;
      address memory = 0;
      api().check(api().allocate(&memory, values.size()), "allocate a constant");
      constants_.emplace(index, own(memory, api().release));
      api().check(api().upload(memory, values.data(), values.size(), nullptr), "upload a constant");
      api().wait(nullptr);
    }
  }

  /// The default pool hands memory back at every synchronisation, which would make each launch allocate afresh.
  void create_pool(int device) {
    const pool_properties properties{.device = device};
    opaque pool = nullptr;
    api().check(api().create_pool(&pool, &properties), "create a memory pool");
    pool_ = own(pool, api().destroy_pool);
    std::uint64_t keep_all = std::numeric_limits<std::uint64_t>::max();
    api().check(api().set_pool_attribute(pool, pool_release_threshold, &keep_all), "configure a memory pool");
  }

  [[nodiscard]] tensor_map encode(const tensor_map_info& map, const sized_program& sizes, address base) const {
    const buffer_geometry& geometry = sizes.buffers[map.buffer];
    const std::vector<std::uint64_t> shape(geometry.shape.rbegin(), geometry.shape.rend());
    const std::vector<unsigned> box(map.box.rbegin(), map.box.rend());
    const std::vector<unsigned> steps(box.size(), 1);
    std::vector<std::uint64_t> strides{geometry.pitch_bytes};
    for (std::size_t dimension = 1; dimension + 1 < shape.size(); ++dimension) {
      strides.push_back(strides.back() * shape[dimension]);
    }
    // Copies see only bits: types 0, 1 and 2 are unsigned integers of 1, 2 and 4 bytes.
    const int type = bytes_of(contents().buffers[map.buffer].type) / 2;
    const int swizzle = std::bit_width(static_cast<unsigned>(map.swizzle_bytes) / 32);
    // Fetching 256 bytes at a time costs up to 15% where rows straddle cache lines, and gains nothing elsewhere.
    constexpr int promote_to_128_bytes = 2;
    tensor_map result;
    api().check(api().encode_tensor_map(&result, type, static_cast<unsigned>(shape.size()), base, shape.data(),
                                        strides.data(), box.data(), steps.data(), 0, swizzle, promote_to_128_bytes, 0),
                "describe a tensor");
    return result;
  }

  package compiled_;
  std::string device_name_;
  opaque context_ = nullptr;
  owned code_;
  owned pool_;
  std::map<std::size_t, owned> constants_;
  std::vector<function> functions_;
};

class stream_queue final : public device_queue {
 public:
  stream_queue(const loaded_program& loaded, opaque stream)
      : loaded_(loaded), scope_(loaded.context()), stream_(stream) {}
  stream_queue(const stream_queue&) = delete;
  stream_queue& operator=(const stream_queue&) = delete;
  ~stream_queue() override {
    for (const address memory : allocations_) cuda_.release_in_order(memory, stream_);
  }

  address allocate(std::size_t bytes) override {
    address memory = 0;
    cuda_.check(cuda_.allocate_in_order(&memory, bytes, loaded_.pool(), stream_), "allocate device memory");
    return allocations_.emplace_back(memory);
  }

  void clear(address start, std::size_t bytes) override {
    cuda_.check(cuda_.fill(start, 0, bytes, stream_), "clear memory");
  }

  void upload(address to, std::span<const std::byte> from) override {
    cuda_.check(cuda_.upload(to, from.data(), from.size(), stream_), "copy to the device");
  }

  void download(std::span<std::byte> to, address from) override {
    cuda_.wait(stream_);
    cuda_.check(cuda_.download(to.data(), from, to.size(), stream_), "copy from the device");
    cuda_.wait(stream_);
  }

  void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) override {
    const rows_copy copy{.from = {.device = from.base, .pitch = from.pitch_bytes},
                         .to = {.device = to.base, .pitch = to.pitch_bytes},
                         .row_bytes = row_bytes,
                         .rows = rows};
    const bool dense = to.pitch_bytes == row_bytes && from.pitch_bytes == row_bytes;
    cuda_.check(dense ? cuda_.copy(to.base, from.base, rows * row_bytes, stream_) : cuda_.copy_rows(&copy, stream_),
                "repack a tensor");
  }

  address constant(std::size_t buffer) override { return loaded_.constant(buffer); }

  void launch(std::size_t kernel, const sized_program& sizes, std::span<const address> buffers) override {
    loaded_.launch(kernel, sizes, buffers, stream_);
  }

 private:
  const driver& cuda_ = api();
  const loaded_program& loaded_;
  context_scope scope_;
  opaque stream_;
  std::vector<address> allocations_;
};

}  // namespace detail::cuda

namespace cuda {

/// The names of the GPUs that can run nv-sm90 packages. Empty if there is no driver.
inline std::vector<std::string> devices() {
  using namespace detail::cuda;
  try {
    int count = 0;
    api().check(api().device_count(&count), "count devices");
    std::vector<std::string> names;
    for (int device = 0; device < count; ++device) {
      if (is_hopper(device)) names.push_back(api().name_of(device));
    }
    return names;
  } catch (const error&) {
    return {};
  }
}

/// A package loaded into the calling thread's CUDA context, or into the primary one if it has none.
/// Several threads may launch it at once.
class module {
 public:
  explicit module(const package& compiled) : loaded_(std::make_shared<const detail::cuda::loaded_program>(compiled)) {}

  [[nodiscard]] const std::string& device_name() const { return loaded_->device_name(); }

  /// Queues the program on `stream` (a cudaStream_t) and returns. `tensors` are dense row-major device pointers in
  /// the order of the kernel function's parameters; `sizes` gives the dynamic extents.
  void launch(const std::vector<const void*>& tensors, const extents& sizes = {}, void* stream = nullptr) const {
    std::vector<detail::device_address> addresses;
    addresses.reserve(tensors.size());
    for (const void* tensor : tensors) addresses.push_back(reinterpret_cast<detail::device_address>(tensor));
    detail::cuda::stream_queue queue(*loaded_, stream);
    detail::enqueue(loaded_->contents(), detail::sized_program(loaded_->contents(), sizes), addresses, queue);
  }

  /// Copies host arrays to the device, runs, and copies the outputs back.
  void run(const inputs& sources, const outputs& results) const {
    detail::cuda::stream_queue queue(*loaded_, nullptr);
    detail::run_on(queue, loaded_->compiled(), sources, results);
  }

 private:
  std::shared_ptr<const detail::cuda::loaded_program> loaded_;
};

}  // namespace cuda
}  // namespace pantile
