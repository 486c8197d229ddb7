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
};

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
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const buffer_info& buffer = contents.buffers[index];
    if (arguments[index] == 0) refuse("the pointer for {} is null", buffer.name);
    for (std::size_t other = 0; other < arguments.size() && buffer.role == buffer_role::output; ++other) {
      if (other != index && !contents.buffers[other].is_scalar &&
          arguments[index] < arguments[other] + sizes.buffers[other].dense_bytes() &&
          arguments[other] < arguments[index] + sizes.buffers[index].dense_bytes()) {
        refuse("the output {} overlaps {}; give it memory of its own", buffer.name, contents.buffers[other].name);
      }
    }
  }
}

/// Where the code finds a dense tensor: in place, or in a copy that has the alignment and padding that it assumes.
/// Outputs are copied in too, since a kernel may store only part of one.
inline device_address stage_in(const buffer_info& buffer, const buffer_geometry& geometry, device_address dense,
                               device_queue& queue) {
  if (!geometry.is_padded() && (dense & (buffer.base_alignment - 1U)) == 0) return dense;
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

/// `arguments` are dense row-major tensors on the device and scalars on the host, in the order of the kernel function's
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
  for (std::size_t kernel = 0; kernel < contents.kernels.size(); ++kernel) {
    for (const int buffer : arena.starting[kernel]) {
      const buffer_geometry& geometry = sizes.buffers[buffer];
      queue.reuse(placed[buffer], geometry.padded_bytes());
      if (geometry.is_padded() || contents.buffers[buffer].needs_clearing)
        queue.clear(placed[buffer], geometry.padded_bytes());
    }
    queue.launch(kernel, sizes, placed);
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
  return ordered;
}

/// Copies host arrays to the device, runs the program, and copies the outputs back.
inline void run_on(device_queue& queue, const package& compiled, const inputs& sources, const outputs& results) {
  const program& contents = compiled.detail_contents();
  extents sizes;
  std::vector<device_address> addresses;
  for (const array* given : match_arguments(compiled, sources, results, sizes)) {
    if (contents.buffers[addresses.size()].is_scalar) {
      addresses.push_back(reinterpret_cast<device_address>(given->bytes().data()));
      continue;
    }
    addresses.push_back(queue.allocate(given->bytes().size()));
    queue.upload(addresses.back(), given->bytes());
  }
  enqueue(contents, arena_plan(contents), sized_program(contents, sizes), addresses, queue);
  auto result = results.begin();
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    if (contents.buffers[index].role == buffer_role::output)
      queue.download((result++)->get().bytes(), addresses[index]);
  }
}

}  // namespace detail
}  // namespace pantile
