// What it takes to run one kernel as it stands after some pass.
#pragma once

#include <pantile/runtime/signature.hpp>
#include <pantile/sim/tiles.hpp>

namespace pantile::detail::interpreter {

/// A row-major array whose rows may be padded, or one with strides of its own.
struct tensor {
  std::string name;
  number_type type;
  bool is_unsigned = false;
  std::vector<std::int64_t> shape;
  std::int64_t pitch = 0;  ///< In elements.
  memory contents;
  std::vector<std::int64_t> strides;  ///< If there are any, the pitch is not used.

  tensor(const std::string& label, number_type element_type, std::vector<std::int64_t> sizes)
      : name(label),
        type(element_type),
        shape(std::move(sizes)),
        pitch(row_length()),
        contents(label, bytes_for(shape, type.bytes())) {}

  [[nodiscard]] std::int64_t size() const { return mlir::computeProduct(shape); }
  [[nodiscard]] std::int64_t row_length() const { return shape.empty() ? 1 : shape.back(); }
  /// Of the element at a row-major position.
  [[nodiscard]] std::int64_t byte_of(std::int64_t position) const {
    if (!strides.empty()) return offset_of(position, shape, strides) * type.bytes();
    return ((position / row_length() * pitch) + (position % row_length())) * type.bytes();
  }

  /// How many elements in a row are certain to be neighbours in memory.
  [[nodiscard]] std::int64_t run_length() const { return strides.empty() || strides.back() == 1 ? row_length() : 1; }

  /// A copy with these strides. What lies between its elements has never been written.
  [[nodiscard]] tensor with_strides(std::vector<std::int64_t> distances) const {
    tensor copy(name, type, {});
    std::tie(copy.is_unsigned, copy.shape, copy.pitch, copy.strides) =
        std::tuple(is_unsigned, shape, row_length(), std::move(distances));
    copy.contents = memory(name, copy.byte_of(size() - 1) + type.bytes());
    copy.take_elements(*this);
    return copy;
  }

  void take_elements(const tensor& source) {
    const std::int64_t run = std::min(run_length(), source.run_length());
    for (std::int64_t first = 0; first < size(); first += run)
      contents.copy(byte_of(first), source.contents, source.byte_of(first), run * type.bytes());
    contents.writers.clear();
  }

  /// A copy with another pitch, padded with zeros.
  [[nodiscard]] tensor with_pitch(std::int64_t elements) const {
    tensor copy(name, type, {});
    std::tie(copy.is_unsigned, copy.shape, copy.pitch) = std::tuple(is_unsigned, shape, elements);
    if (elements == pitch && strides.empty()) {
      std::tie(copy.contents.bytes, copy.contents.states) = std::tie(contents.bytes, contents.states);
      return copy;
    }
    copy.contents = memory(name, copy.byte_of(size()));
    copy.contents.clear(0, copy.byte_of(size()));
    copy.take_elements(*this);
    return copy;
  }
};

struct stage_run {
  mlir::Operation* module = nullptr;
  std::span<tensor> tensors;  ///< In the order of the kernel's buffers.
  handler_table handlers;     ///< With a watcher.
  std::optional<std::int64_t> only_group;
};

/// The kernel of a program that a stage runs.
struct stage_kernel {
  program contents;
  std::size_t number = 0;
  sized_program sizes;

  [[nodiscard]] const kernel_info& info() const { return contents.kernels[number]; }
};

/// The pointers and extents that the runtime would pass, as addresses in the interpreter.
inline packed_arguments<lane> launch_arguments(const stage_run& run, const stage_kernel& kernel) {
  packed_arguments<lane> arguments;
  arguments.pack_positions(kernel.info(), kernel.sizes.dynamic_sizes, [&](std::size_t position) {
    memory& storage = run.tensors[position].contents;
    if (!kernel.contents.buffers[kernel.info().buffers[position]].is_by_value)
      return run.handlers.addresses->address_of(storage);
    lane bits = 0;
    std::memcpy(&bits, storage.bytes.data(), storage.bytes.size());
    return bits;
  });
  return arguments;
}

/// Runs an agent that has nobody to wait for. Returns whether it finished.
inline bool run_alone(agent& runner, watcher& watch) {
  constexpr std::int64_t turn = 1 << 8;
  while (true) {
    const agent::state state = runner.run(turn);
    if (state != agent::state::ready) return state == agent::state::finished;
    watch.on_pause();
  }
}

/// Runs a kernel in tile IR, one tile after another. Returns whether it finished.
inline bool run_tiles(stage_run run, const stage_kernel& kernel, kernel_op op) {
  extents sizes = extents_of(kernel.contents);
  auto next_size = kernel.sizes.dynamic_sizes.begin();
  for (const extent_info& extent : kernel.contents.extents)
    sizes.set(extent.name, extent.size == dynamic ? *next_size++ : extent.size);
  add_loop_ops(run.handlers,
               [&](mlir::Operation* /*user*/, llvm::StringRef dimension) { return *sizes.find(dimension); });
  if (op.parameters().size() != run.tensors.size()) fail("the kernel's arguments have changed");
  const routine code(op.getRegion(), run.handlers);
  agent runner(code);
  for (auto [parameter, given] : llvm::zip(op.parameters(), run.tensors))
    runner.bind(parameter, given.contents, given.shape, given.strides);
  const extents tile = op.tile();
  const auto steps =
      llvm::map_to_vector(op.parallel(), [&](llvm::StringRef axis) { return tile.find(axis).value_or(1); });
  llvm::SmallVector<std::int64_t> counts;
  for (const auto& [axis, step] : llvm::zip(op.parallel(), steps)) counts.push_back(divide_up(*sizes.find(axis), step));
  bool has_finished = true;
  for_each_position(counts, [&](llvm::ArrayRef<std::int64_t> position) {
    if (!has_finished) return;
    for (const auto& [origin, index, step] : llvm::zip(op.origins(), position, steps))
      std::ranges::fill(runner.lanes_of(origin), index * step);
    runner.jump(0);
    has_finished = run_alone(runner, *run.handlers.watch);
    run.handlers.watch->on_pause();
  });
  return has_finished;
}

}  // namespace pantile::detail::interpreter

namespace pantile::detail::aie_model {

/// Defined with the simulator.
void run_stage(interpreter::stage_run run, const interpreter::stage_kernel& kernel);

}  // namespace pantile::detail::aie_model
