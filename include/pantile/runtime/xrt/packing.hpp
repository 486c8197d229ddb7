// Copies between a tensor and its view in one of a design's host buffers, a row at a time.
#pragma once

#include <pantile/runtime/xrt/host_layout.hpp>

#include <cstring>

namespace pantile::detail::xrt {

/// A dense tensor in the host's memory.
struct host_tensor {
  std::byte* data = nullptr;
  std::vector<std::int64_t> shape;  ///< {1} if it has no dimension.
  std::int64_t element_bytes = 1;
};

/// Where the host loops stand for one start, and their extents.
struct start_point {
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> extents;
};

class view_copier {
 public:
  view_copier(const aie::host_view& view, const host_tensor& tensor, const start_point& start)
      : view_(view), tensor_(tensor), start_(start) {}

  /// Fills an input's view, with zeros as its padding, or takes what is used of an output's.
  void copy(std::byte* buffer) const {
    std::vector<std::int64_t> first = view_.origin;
    for (std::size_t each = 0; each < view_.host_steps.size(); ++each)
      first[each % first.size()] += view_.host_steps[each] * start_.positions[each / first.size()];
    std::int64_t bytes = tensor_.element_bytes;
    for (const aie::view_axis& axis : view_.axes) bytes *= axis.size;
    if (!view_.is_output) std::memset(buffer + view_.offset, 0, bytes);
    copy_axis(0, first, buffer + view_.offset, bytes);
  }

 private:
  [[nodiscard]] std::int64_t used_of(const aie::view_axis& axis) const {
    return axis.host_loop < 0 ? axis.used
                              : std::min(axis.used, start_.extents[axis.host_loop] - start_.positions[axis.host_loop]);
  }

  /// `part` has so many `bytes`, and its first element is the tensor's at `indices`.
  void copy_axis(std::size_t number, std::vector<std::int64_t> indices, std::byte* part, std::int64_t bytes) const {
    const aie::view_axis& axis = view_.axes[number];
    if (number + 1 == view_.axes.size()) return copy_row(axis, indices, part);
    for (std::int64_t position = 0; position < used_of(axis); ++position) {
      copy_axis(number + 1, indices, part + (position * (bytes / axis.size)), bytes / axis.size);
      std::ranges::transform(indices, axis.steps, indices.begin(), std::plus());
    }
  }

  /// The part of a row that lies inside the tensor is one stretch, since each index moves steadily.
  void copy_row(const aie::view_axis& axis, const std::vector<std::int64_t>& indices, std::byte* row) const {
    std::int64_t begin = 0;
    std::int64_t end = used_of(axis);
    const auto is_inside = [&](std::int64_t position) {
      for (std::size_t each = 0; each < indices.size(); ++each) {
        const std::int64_t index = indices[each] + (position * axis.steps[each]);
        if (index < 0 || index >= tensor_.shape[each]) return false;
      }
      return true;
    };
    while (begin < end && !is_inside(begin)) ++begin;
    while (begin < end && !is_inside(end - 1)) --end;
    if (begin >= end) return;
    std::int64_t offset = 0;
    std::int64_t stride = 0;
    for (std::size_t each = 0; each < indices.size(); ++each) {
      offset = (offset * tensor_.shape[each]) + indices[each] + (begin * axis.steps[each]);
      stride = (stride * tensor_.shape[each]) + axis.steps[each];
    }
    const std::int64_t run = stride == 1 ? end - begin : 1;
    for (std::int64_t position = begin; position < end; position += run, offset += stride) {
      std::byte* in_view = row + (position * tensor_.element_bytes);
      std::byte* in_tensor = tensor_.data + (offset * tensor_.element_bytes);
      std::memcpy(view_.is_output ? in_tensor : in_view, view_.is_output ? in_view : in_tensor,
                  run * tensor_.element_bytes);
    }
  }

  const aie::host_view& view_;
  const host_tensor& tensor_;
  const start_point& start_;
};

}  // namespace pantile::detail::xrt
