// The host's side of a run: it pads tensors into the buffers that a design takes, and crops the results out of them.
#pragma once

#include <pantile/runtime/xrt/host_layout.hpp>
#include <pantile/sim/stage.hpp>

namespace pantile::detail::aie_model {

using namespace interpreter;

/// Copies each element of a view that is not padding: into the buffer for an input, and out of it for an output.
inline void copy_view(const aie::host_view& view, memory& buffer, tensor& whole) {
  const std::vector<std::int64_t> shape = whole.shape.empty() ? std::vector<std::int64_t>{1} : whole.shape;
  const auto used = llvm::map_to_vector(view.axes, [](const aie::view_axis& axis) { return axis.used; });
  const std::int64_t element = whole.type.bytes();
  for_each_position(used, [&](llvm::ArrayRef<std::int64_t> position) {
    std::int64_t in_tensor = 0;
    for (std::size_t dimension = 0; dimension < shape.size(); ++dimension) {
      std::int64_t index = view.origin.at(dimension);
      for (std::size_t axis = 0; axis < position.size(); ++axis)
        index += position[axis] * view.axes[axis].steps.at(dimension);
      if (index < 0 || index >= shape[dimension]) return;
      in_tensor = (in_tensor * shape[dimension]) + index;
    }
    std::int64_t in_view = 0;
    for (std::size_t axis = 0; axis < position.size(); ++axis)
      in_view = (in_view * view.axes[axis].size) + position[axis];
    const std::int64_t byte = view.offset + (in_view * element);
    buffer.check_range(byte, element);
    if (!view.is_output) return buffer.copy(byte, whole.contents, in_tensor * element, element);
    if (buffer.states[byte] == never_written && whole.contents.watch == nullptr)
      fail("the sequence ended, and byte {} of {} holds nothing that a core wrote", byte, buffer.name);
    whole.contents.copy(in_tensor * element, buffer, byte, element);
  });
}

/// `tensor_of` finds the tensor that a view names.
inline std::vector<memory> pad_inputs(const aie::host_layout& layout, const std::function<tensor&(int)>& tensor_of) {
  std::vector<memory> buffers;
  buffers.reserve(layout.buffer_bytes.size());
  for (const std::int64_t bytes : layout.buffer_bytes)
    buffers.emplace_back(fmt::format("host buffer {}", buffers.size()), bytes);
  for (const aie::host_view& view : layout.views) {
    memory& buffer = buffers.at(view.buffer);
    buffer.check_range(view.offset, 0);
    // Views lie in order, so each settles everything from its start on.
    std::fill(buffer.states.begin() + view.offset, buffer.states.end(), view.is_output ? never_written : defined);
    if (!view.is_output) copy_view(view, buffer, tensor_of(view.tensor));
  }
  return buffers;
}

inline void crop_outputs(const aie::host_layout& layout, std::vector<memory>& buffers,
                         const std::function<tensor&(int)>& tensor_of) {
  for (const aie::host_view& view : layout.views) {
    if (view.is_output) copy_view(view, buffers.at(view.buffer), tensor_of(view.tensor));
  }
}

/// Calls `start` with the host's buffers for each point of a layout's loops, which have these extents.
inline void for_each_start(const aie::host_layout& layout, llvm::ArrayRef<std::int64_t> extents,
                           const std::function<tensor&(int)>& tensor_of,
                           llvm::function_ref<void(std::span<memory>)> start) {
  llvm::SmallVector<std::int64_t> counts;
  for (const auto& [loop, extent] : llvm::zip(layout.loops, extents)) counts.push_back(divide_up(extent, loop.step));
  for_each_position(counts, [&](llvm::ArrayRef<std::int64_t> trips) {
    aie::host_layout moved = layout;
    for (aie::host_view& view : moved.views) {
      for (const auto& [number, step] : llvm::enumerate(view.host_steps)) {
        const std::size_t loop = number / view.origin.size();
        view.origin[number % view.origin.size()] += step * trips[loop] * layout.loops[loop].step;
      }
      for (aie::view_axis& axis : view.axes) {
        const int loop = axis.host_loop;
        if (loop >= 0) axis.used = std::min(axis.used, extents[loop] - (trips[loop] * layout.loops[loop].step));
      }
    }
    std::vector<memory> buffers = pad_inputs(moved, tensor_of);
    start(buffers);
    crop_outputs(moved, buffers, tensor_of);
  });
}

}  // namespace pantile::detail::aie_model
