// What it takes to run one kernel as it stands after some pass.
#pragma once

#include <pantile/runtime/signature.hpp>
#include <pantile/sim/tiles.hpp>

namespace pantile::detail::interpreter {

/// A row-major array whose rows may be padded.
struct tensor {
  std::string name;
  number_type type;
  bool is_unsigned = false;
  std::vector<std::int64_t> shape;
  std::int64_t pitch = 0;  ///< In elements.
  memory contents;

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
    return ((position / row_length() * pitch) + (position % row_length())) * type.bytes();
  }

  /// A copy with another pitch, padded with zeros.
  [[nodiscard]] tensor with_pitch(std::int64_t elements) const {
    tensor copy(name, type, {});
    std::tie(copy.is_unsigned, copy.shape, copy.pitch) = std::tuple(is_unsigned, shape, elements);
    if (elements == pitch) {
      std::tie(copy.contents.bytes, copy.contents.states) = std::tie(contents.bytes, contents.states);
      return copy;
    }
    copy.contents = memory(name, copy.byte_of(size()));
    copy.contents.clear(0, copy.byte_of(size()));
    for (std::int64_t row = 0; row < size(); row += row_length())
      copy.contents.copy(copy.byte_of(row), contents, byte_of(row), row_length() * type.bytes());
    copy.contents.writers.clear();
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
      return static_cast<lane>(run.handlers.addresses->address_of(storage));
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
    runner.bind(parameter, given.contents, given.shape);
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
