// What launching a program means on any device: place temporaries, pad what needs padding, run the kernels in order.
#pragma once

#include <pantile/runtime/arena.hpp>
#include <pantile/runtime/signature.hpp>

#include <functional>

namespace pantile {

using inputs = std::vector<std::reference_wrapper<const array>>;
using outputs = std::vector<std::reference_wrapper<array>>;

namespace detail {

struct pitched_address {
  device_address base = 0;
  std::size_t pitch_bytes = 0;
  bool operator==(const pitched_address&) const = default;
};

/// `failed` is what the kernels left in a temporary that has assertions.
inline void require_assertions(const buffer_info& buffer, std::uint32_t failed) {
  if (failed != 0)
    refuse("{}", *(buffer.assertions.end() - std::min<std::ptrdiff_t>(failed, std::ssize(buffer.assertions))));
}

/// For a profiler. While it is set, it hears of each kernel that this thread queues, just before and just after.
inline thread_local const std::function<void(std::size_t kernel, bool is_queued)>* launch_listener = nullptr;

/// An in-order queue of work on a device. Memory from `allocate` is aligned to 256 bytes and is freed, in order,
/// when the queue is destroyed.
class device_queue {
 public:
  device_queue() = default;
  device_queue(const device_queue&) = delete;
  device_queue& operator=(const device_queue&) = delete;
  virtual ~device_queue() = default;

  virtual device_address allocate(std::size_t bytes) = 0;
  /// Hears that an allocation now holds a new tensor of `bytes`, so that a model can forget the one before.
  virtual void reuse(device_address /*start*/, std::size_t /*bytes*/) {}
  virtual void clear(device_address start, std::size_t bytes) = 0;
  virtual void upload(device_address to, std::span<const std::byte> from) = 0;
  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> to, device_address from) = 0;
  virtual void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) = 0;
  /// The dense contents of the constant at a position in `program::buffers`.
  virtual device_address constant(std::size_t buffer) = 0;
  /// `buffers` has an address for each of the program's buffers.
  virtual void launch(std::size_t kernel, const sized_program& sizes, std::span<const device_address> buffers) = 0;

  /// Throws if an assertion of that buffer has failed. By default it waits for the device.
  virtual void check_assertions(const program& contents, std::size_t buffer, device_address address) {
    std::uint32_t failed = 0;
    download(std::as_writable_bytes(std::span(&failed, 1)), address);
    require_assertions(contents.buffers[buffer], failed);
  }
};

/// A queue whose device has the host's memory, and does each command at once.
class immediate_queue : public device_queue {
 public:
  void clear(device_address start, std::size_t bytes) override { std::memset(at(start), 0, bytes); }
  void upload(device_address to, std::span<const std::byte> from) override { std::ranges::copy(from, at(to)); }
  void download(std::span<std::byte> to, device_address from) override { std::copy_n(at(from), to.size(), to.begin()); }

  void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) override {
    for (std::size_t row = 0; row < rows; ++row)
      std::copy_n(at(from.base + (row * from.pitch_bytes)), row_bytes, at(to.base + (row * to.pitch_bytes)));
  }

 private:
  static std::byte* at(device_address address) { return std::bit_cast<std::byte*>(address); }
};

/// Kernels may reorder their loads and stores, so an output can share no memory with another argument.
inline void check_arguments(const program& contents, const sized_program& sizes,
                            std::span<const device_address> arguments) {
  const auto count = std::ranges::count_if(contents.buffers, &buffer_info::is_argument);
  if (std::ssize(arguments) != count) refuse("{} takes {} tensors, not {}", contents.name, count, arguments.size());
  const auto placed = [&](std::size_t index) {
    const buffer_geometry& geometry = sizes.buffers[index];
    return placed_tensor{arguments[index], geometry.span_bytes, bytes_of(contents.buffers[index].type), geometry.shape,
                         geometry.strides};
  };
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const buffer_info& buffer = contents.buffers[index];
    const placed_tensor own = placed(index);
    if (own.start == 0) refuse("the pointer for {} is null", buffer.name);
    if (!own.strides.empty() && own.start % own.element_bytes != 0)
      refuse("{} has strides, so its address must be a multiple of its elements' {} bytes", buffer.name,
             own.element_bytes);
    if (buffer.role != buffer_role::output) continue;
    if (!own.strides.empty() && !has_distinct_elements(own.shape, own.strides))
      refuse("the output {} is {}, so with the strides {} its elements would overlap", buffer.name,
             format_shape(own.shape), join(own.strides, ", "));
    for (std::size_t other = 0; other < arguments.size(); ++other) {
      if (other != index && !contents.buffers[other].is_scalar && may_overlap(own, placed(other)))
        refuse("the output {} overlaps {}; give it memory of its own", buffer.name, contents.buffers[other].name);
    }
  }
}

/// Whether a variant's guard holds. With no `addresses`, every buffer starts aligned.
inline bool suits(const kernel_info& variant, const program& contents, const sized_program& sizes,
                  std::span<const device_address> addresses) {
  const auto is_within = [&](const extent_term& limit) { return sizes.values[limit.extent] <= limit.number; };
  const auto is_aligned = [&](int buffer) {
    const buffer_info& info = contents.buffers[buffer];
    const buffer_geometry& geometry = sizes.buffers[buffer];
    if (info.strides.empty() || info.strides.back().size != 1) return true;
    for (std::size_t axis = 0; axis + 1 < info.strides.size(); ++axis) {
      const bool is_even = info.strides[axis].extent < 0 ||
                           geometry.strides[axis] * bytes_of(info.type) % variant.strided_alignment == 0;
      if (!is_even || geometry.strides[axis] < geometry.shape.back()) return false;
    }
    return addresses.empty() || addresses[buffer] % variant.strided_alignment == 0;
  };
  return std::ranges::all_of(variant.up_to, is_within) &&
         (variant.strided_alignment == 0 || std::ranges::all_of(variant.buffers, is_aligned));
}

/// The positions in `program::kernels` of the launches that run: one variant of each kernel.
inline std::vector<std::size_t> chosen_launches(const program& contents, const sized_program& sizes,
                                                std::span<const device_address> addresses = {}) {
  std::vector<std::size_t> chosen;
  chosen.reserve(contents.kernels.size());
  bool is_settled = false;
  for (std::size_t launch = 0; launch < contents.kernels.size(); ++launch) {
    if (is_settled && contents.kernels[launch].is_alternative) continue;
    is_settled = suits(contents.kernels[launch], contents, sizes, addresses);
    if (is_settled) chosen.push_back(launch);
  }
  return chosen;
}

/// Where the code finds a dense tensor: in place, or in a copy that has the alignment and padding that it assumes.
/// Outputs are copied in too, since a kernel may store only part of one.
inline device_address stage_in(const buffer_info& buffer, const buffer_geometry& geometry, device_address dense,
                               device_queue& queue) {
  if (!geometry.strides.empty() || (!geometry.is_padded() && (dense & (buffer.base_alignment - 1U)) == 0)) return dense;
  const device_address copy = queue.allocate(geometry.padded_bytes());
  if (geometry.is_padded()) queue.clear(copy, geometry.padded_bytes());
  queue.copy_rows({copy, geometry.pitch_bytes}, {dense, geometry.row_bytes}, geometry.row_bytes, geometry.rows);
  return copy;
}

/// What kernels get for a scalar that lies at `host`. `copy` keeps its value from a kernel that stores over it.
inline device_address pass_scalar(const buffer_info& buffer, device_address host, std::uint64_t& copy) {
  std::memcpy(&copy, std::bit_cast<const void*>(host), bytes_of(buffer.type));
  return buffer.is_by_value ? copy : reinterpret_cast<device_address>(&copy);
}

/// `arguments` are tensors on the device and scalars on the host, in the order of the kernel function's
/// parameters.
inline void enqueue(const program& contents, const arena_plan& arena, const sized_program& sizes,
                    std::span<const device_address> arguments, device_queue& queue) {
  check_arguments(contents, sizes, arguments);
  std::vector<device_address> placed(contents.buffers.size());
  std::vector<std::uint64_t> scalars;
  for (std::size_t index = 0; index < placed.size(); ++index) {
    const buffer_info& buffer = contents.buffers[index];
    if (buffer.is_scalar) {
      scalars.resize(placed.size());
      placed[index] = pass_scalar(buffer, arguments[index], scalars[index]);
    }
    if (buffer.role == buffer_role::temporary || buffer.is_scalar) continue;
    placed[index] =
        stage_in(buffer, sizes.buffers[index], buffer.is_argument() ? arguments[index] : queue.constant(index), queue);
  }
  for (const std::vector<int>& slot : arena.slots) {
    std::size_t bytes = 0;
    for (const int buffer : slot) bytes = std::max(bytes, sizes.buffers[buffer].padded_bytes());
    const device_address start = queue.allocate(bytes);
    for (const int buffer : slot) placed[buffer] = start;
  }
  for (const std::size_t kernel : chosen_launches(contents, sizes, placed)) {
    std::size_t first_variant = kernel;
    while (contents.kernels[first_variant].is_alternative) --first_variant;
    for (const int buffer : arena.starting[first_variant]) {
      const buffer_geometry& geometry = sizes.buffers[buffer];
      queue.reuse(placed[buffer], geometry.padded_bytes());
      if (geometry.is_padded() || contents.buffers[buffer].needs_clearing)
        queue.clear(placed[buffer], geometry.padded_bytes());
    }
    if (launch_listener != nullptr) (*launch_listener)(kernel, false);
    queue.launch(kernel, sizes, placed);
    if (launch_listener != nullptr) (*launch_listener)(kernel, true);
    for (const int buffer : arena.checked[first_variant]) queue.check_assertions(contents, buffer, placed[buffer]);
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (contents.buffers[index].role != buffer_role::output || placed[index] == arguments[index]) continue;
    const buffer_geometry& geometry = sizes.buffers[index];
    queue.copy_rows({arguments[index], geometry.row_bytes}, {placed[index], geometry.pitch_bytes}, geometry.row_bytes,
                    geometry.rows);
  }
}

inline std::vector<device_address> addresses_of(const std::vector<const void*>& tensors) {
  std::vector<device_address> addresses;
  addresses.reserve(tensors.size());
  for (const void* tensor : tensors) addresses.push_back(reinterpret_cast<device_address>(tensor));
  return addresses;
}

/// Adds to `sizes` what the array's shape tells.
inline void match_argument(const package::argument& argument, const array& given, extents& sizes,
                           bool is_imported = false) {
  concerning(argument.name, [&] {
    if (given.type() != argument.type)
      refuse("it is {}, but it must be {}", name_of(given.type()), name_of(argument.type));
    if (is_imported) return learn_imported_extents(sizes, argument, given.shape());
    learn_extents(sizes, argument.dimensions, given.shape());
  });
}

/// Checks host arrays against a package, and lists them in the order of its arguments.
inline std::vector<const array*> match_arguments(const package& compiled, const inputs& sources, const outputs& results,
                                                 extents& sizes) {
  const auto arguments = compiled.arguments();
  const auto output_count = std::ranges::count_if(arguments, &package::argument::is_output);
  if (std::ssize(results) != output_count || sources.size() + results.size() != arguments.size()) {
    refuse("{} takes {} inputs and {} outputs, not {} and {}", compiled.name(), std::ssize(arguments) - output_count,
           output_count, sources.size(), results.size());
  }
  sizes = extents_of(compiled.detail_contents());
  std::vector<const array*> ordered;
  auto source = sources.begin();
  auto result = results.begin();
  for (const package::argument& argument : arguments) {
    const array& given = argument.is_output ? (result++)->get() : (source++)->get();
    match_argument(argument, given, sizes, compiled.detail_contents().is_imported);
    ordered.push_back(&given);
  }
  choose_strides(compiled.detail_contents(), sizes);
  return ordered;
}

/// Copies host arrays to the device, runs the program, and copies the outputs back.
inline void run_on(device_queue& queue, const package& compiled, const inputs& sources, const outputs& results) {
  const program& contents = compiled.detail_contents();
  extents sizes;
  const std::vector<const array*> ordered = match_arguments(compiled, sources, results, sizes);
  const sized_program sized(contents, sizes);
  std::vector<device_address> addresses;
  std::vector<std::vector<std::byte>> strided(ordered.size());
  for (std::size_t index = 0; index < ordered.size(); ++index) {
    const buffer_geometry& geometry = sized.buffers[index];
    if (contents.buffers[index].is_scalar) {
      addresses.push_back(reinterpret_cast<device_address>(ordered[index]->bytes().data()));
      continue;
    }
    if (!geometry.strides.empty())
      strided[index] = concerning(contents.buffers[index].name,
                                  [&] { return unpack_strided(*ordered[index], geometry.shape, geometry.strides); });
    addresses.push_back(queue.allocate(geometry.span_bytes));
    queue.upload(addresses.back(), geometry.strides.empty() ? ordered[index]->bytes() : strided[index]);
  }
  enqueue(contents, arena_plan(contents), sized, addresses, queue);
  auto result = results.begin();
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    if (contents.buffers[index].role != buffer_role::output) continue;
    const buffer_geometry& geometry = sized.buffers[index];
    array& values = *result++;
    queue.download(geometry.strides.empty() ? values.bytes() : strided[index], addresses[index]);
    if (!geometry.strides.empty()) pack_strided(values, strided[index], geometry.shape, geometry.strides);
  }
}

}  // namespace detail
}  // namespace pantile
