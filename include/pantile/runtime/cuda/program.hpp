// A package loaded on one NVIDIA GPU, and the launches on one of its streams.
#pragma once

#include <pantile/runtime/cuda/assertions.hpp>

#include <map>
#include <memory>

namespace pantile::detail::cuda {

/// A module's pool keeps this much between launches, so that a usual launch allocates nothing from the system.
inline constexpr std::uint64_t pool_keeps_bytes = 256 << 20;

/// A package's code and constants on one device.
class loaded_program {
 public:
  /// With no `device`, it goes into `usable_context()`.
  loaded_program(package compiled, std::optional<int> device) : compiled_(std::move(compiled)), arena_(contents()) {
    if (compiled_.target() != "nv-sm90")
      refuse("{} was compiled for {}, not for CUDA", compiled_.name(), compiled_.target());
    context_ = device ? primary_context(*device) : usable_context();
    const context_scope scope(context_);
    device_ = api().current_device();
    device_name_ = api().name_of(device_);
    is_only_device_ = api().count_devices() == 1;
    if (!is_hopper(device_)) refuse("nv-sm90 needs an H100 or H200, and the device is {}", device_name_);
    load_code();
    functions_ = load_each_symbol(contents(), [&](const kernel_info& kernel) { return prepare(kernel); });
    upload_constants();
    create_pool();
  }

  [[nodiscard]] const package& compiled() const { return compiled_; }
  [[nodiscard]] const program& contents() const { return compiled_.detail_contents(); }
  [[nodiscard]] const arena_plan& arena() const { return arena_; }
  [[nodiscard]] const std::string& device_name() const { return device_name_; }
  [[nodiscard]] opaque context() const { return context_; }
  [[nodiscard]] opaque pool() const { return pool_.get(); }
  [[nodiscard]] address constant(std::size_t buffer) const {
    return std::bit_cast<address>(constants_.at(buffer).get());
  }

  /// A kernel that touched another GPU's memory would fault and take its context with it. Call it in `context()`.
  void check_same_device(std::span<const address> tensors, opaque stream) const {
    if (is_only_device_) return;
    const auto require_ours = [&](std::string_view what, std::optional<int> owner) {
      if (owner.value_or(device_) == device_) return;
      refuse("{} belongs to GPU {}, but {} is loaded on GPU {}; load the package on each GPU that runs it", what,
             *owner, compiled_.name(), device_);
    };
    require_ours("the stream", device_of_stream(stream));
    for (std::size_t index = 0; index < std::min(tensors.size(), contents().buffers.size()); ++index) {
      const buffer_info& buffer = contents().buffers[index];
      if (!buffer.is_scalar) require_ours(buffer.name, device_holding(tensors[index]));
    }
  }

  void launch(std::size_t index, const sized_program& sizes, std::span<const address> buffers, opaque stream) const {
    with_arguments(index, sizes, buffers, [&](launch_configuration configuration, void** parameters) {
      configuration.stream = stream;
      api().check(api().launch(&configuration, functions_[index].handle, parameters, nullptr), "launch a kernel");
    });
  }

  /// Gives new arguments to a `node` that was captured from the same launch, in an `instance` of its graph.
  void update(std::size_t index, const sized_program& sizes, std::span<const address> buffers, opaque instance,
              opaque node) const {
    with_arguments(index, sizes, buffers, [&](const launch_configuration& configuration, void** parameters) {
      const kernel_node given{functions_[index].handle, configuration.grid, configuration.block,
                              configuration.shared_bytes, parameters};
      api().check(api().update_kernel(instance, node, &given), "update a graph");
    });
  }

 private:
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

  void with_arguments(std::size_t index, const sized_program& sizes, std::span<const address> buffers,
                      const auto& use) const {
    const kernel_info& kernel = contents().kernels[index];
    packed_arguments arguments;
    arguments.pack(kernel, sizes.dynamic_sizes, buffers);
    std::vector<tensor_map> maps;
    maps.reserve(kernel.tensor_maps.size());
    for (const tensor_map_info& map : kernel.tensor_maps) maps.push_back(encode(map, sizes, buffers[map.buffer]));
    std::vector<void*> parameters = arguments.addresses_with(maps);
    const std::int64_t clusters = std::min<std::int64_t>(sizes.tiles[index], functions_[index].most_clusters);
    const attribute_list attributes = attributes_of(kernel);
    use(configure(kernel, clusters, attributes), parameters.data());
  }

  void load_code() {
    std::array<char, 4096> log{};
    const std::array options{jit_error_log, jit_error_log_bytes};
    std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size() - 1)};
    opaque handle = nullptr;
    const status result = api().load_module(&handle, compiled_.code().c_str(), 2, options.data(), values.data());
    api().check(result, fmt::format("load {} ({})", compiled_.name(), log.data()));
    code_ = own(context_, handle, api().unload_module);
  }

  [[nodiscard]] function prepare(const kernel_info& kernel) const {
    function next;
    api().check(api().module_function(&next.handle, code_.get(), kernel.name.c_str()), "find a kernel");
    api().check(api().set_function_attribute(next.handle, function_dynamic_shared_bytes, kernel.shared_bytes),
                "reserve shared memory");
    if (!kernel.persistent) return next;
    int resident = 0;
    if (kernel.cluster > 1) {
      const attribute_list attributes = attributes_of(kernel);
      const launch_configuration configuration = configure(kernel, 1, attributes);
      api().check(api().resident_clusters(&resident, next.handle, &configuration), "size the grid");
    } else {
      api().check(api().resident_blocks(&resident, next.handle, kernel.threads, kernel.shared_bytes), "size the grid");
      resident *= api().attribute(device_multiprocessors, device_);
    }
    next.most_clusters = std::max(resident, 1);
    return next;
  }

  void upload_constants() {
    for (std::size_t index = 0; index < contents().buffers.size(); ++index) {
      const shared_bytes& values = contents().buffers[index].contents;
      if (values.empty()) continue;
      address memory = 0;
      api().check(api().allocate(&memory, values.size()), "allocate a constant");
      constants_.emplace(index, own(context_, memory, api().release));
      api().check(api().upload(memory, values.data(), values.size(), nullptr), "upload a constant");
      api().wait(nullptr);
    }
  }

  /// The default pool hands all its memory back at every synchronisation, so that each launch would allocate afresh.
  void create_pool() {
    const pool_properties properties{.device = device_};
    opaque pool = nullptr;
    api().check(api().create_pool(&pool, &properties), "create a memory pool");
    pool_ = own(context_, pool, api().destroy_pool);
    std::uint64_t kept = pool_keeps_bytes;
    api().check(api().set_pool_attribute(pool, pool_release_threshold, &kept), "configure a memory pool");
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
    for (std::size_t outer = 1; outer < geometry.strides.size(); ++outer)
      strides[outer - 1] =
          geometry.strides.rbegin()[static_cast<std::ptrdiff_t>(outer)] * bytes_of(contents().buffers[map.buffer].type);
    const int type = info_of(contents().buffers[map.buffer].type).tensor_map_type;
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
  arena_plan arena_;
  int device_ = 0;
  bool is_only_device_ = true;
  std::string device_name_;
  opaque context_ = nullptr;
  owned code_;
  owned pool_;
  std::map<std::size_t, owned> constants_;
  std::vector<function> functions_;
};

class stream_queue : public device_queue {
 public:
  stream_queue(const loaded_program& loaded, opaque stream)
      : loaded_(loaded), scope_(loaded.context()), stream_(stream) {}
  stream_queue(const stream_queue&) = delete;
  stream_queue& operator=(const stream_queue&) = delete;
  ~stream_queue() override { release(); }

  /// Waits, and gives back what the pool need not keep. The driver does so by itself only in its own synchronisations.
  void finish() {
    release();
    cuda_.wait(stream_);
    cuda_.check(cuda_.trim_pool(loaded_.pool(), pool_keeps_bytes), "give memory back");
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
  void release() {
    for (const address memory : allocations_) cuda_.release_in_order(memory, stream_);
    allocations_.clear();
  }

  const driver& cuda_ = api();
  const loaded_program& loaded_;
  context_scope scope_;
  opaque stream_;
  std::vector<address> allocations_;
};

/// For a stream that is being captured, which cannot be waited for.
class capturing_queue final : public stream_queue {
 public:
  capturing_queue(const loaded_program& loaded, opaque stream, const assertion_results& results)
      : stream_queue(loaded, stream), stream_(stream), results_(results) {}

  void check_assertions(const program& /*contents*/, std::size_t buffer, address from) override {
    results_.queue_copy(buffer, from, stream_);
  }

 private:
  opaque stream_;
  const assertion_results& results_;
};

}  // namespace pantile::detail::cuda
