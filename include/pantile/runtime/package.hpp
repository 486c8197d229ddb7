// A package is a compiled program: its buffers, its kernels in launch order, and their code. Sizes are recorded by
// dimension, so one package serves every value of its dynamic extents.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/extents.hpp>
#include <pantile/core/shared_bytes.hpp>

#include <memory>
#include <string>
#include <vector>

namespace pantile {
namespace detail {

/// A number that goes with an extent: a factor of it, or a limit on it.
struct extent_term {
  int extent = 0;  ///< A position in `program::extents`.
  std::int64_t number = 1;
};

struct extent_info {
  std::string name;
  std::int64_t size = dynamic;
  std::int64_t limit = largest_extent;  ///< The largest dynamic size that the code can address.
  /// A dynamic size may follow from earlier extents, as (base * scale + others + offset) / divisor, rounded down.
  int base = -1;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  std::int64_t divisor = 1;
  std::vector<extent_term> others{};
  bool is_stride = false;  ///< It is nothing but a stride, and so may be 0.
};

struct stride_info {
  int extent = -1;        ///< That gives it, if it is dynamic.
  std::int64_t size = 0;  ///< Otherwise, in elements.
};

struct buffer_info {
  std::string name;
  buffer_role role = buffer_role::input;
  element type = element::f32;
  std::vector<int> dimensions;  ///< Positions in `program::extents`.
  /// What the code assumes of the base address and of each row's length, in bytes. The runtime copies a caller's
  /// tensor that falls short into one that does not, with zeros as padding.
  int base_alignment = 1;
  int row_alignment = 1;
  bool needs_clearing = false;  ///< A temporary that may be loaded where it was not stored.
  shared_bytes contents;        ///< Of a constant.
  bool is_updated = false;      ///< An output that is also read.
  bool is_scalar = false;       ///< An input of one element, which lies on the host and is read at launch.
  bool is_by_value = false;     ///< Kernels take the scalar's bits, in the place of a pointer.

  std::vector<stride_info> strides{};  ///< Of an argument that is not dense. It is never copied.
  int least_pitch = 0;                 ///< In bytes. Shorter rows are padded to it.
  /// A temporary of one i32 that has these tells which of them failed, counting back from 1 for the last; or 0.
  std::vector<std::string> assertions{};

  [[nodiscard]] bool is_read_only() const { return role == buffer_role::input || role == buffer_role::constant; }
  [[nodiscard]] bool is_argument() const { return role == buffer_role::input || role == buffer_role::output; }
};

/// A descriptor for Hopper's tensor memory accelerator.
struct tensor_map_info {
  int buffer = 0;
  std::vector<int> box;  ///< Outermost dimension first.
  int swizzle_bytes = 0;
  bool operator==(const tensor_map_info&) const = default;
};

struct grid_axis {
  int extent = 0;
  int tile = 1;
  /// On the CPU a launch may use smaller tiles, in multiples of `grain`. Each then costs as if it were `overhead`
  /// longer.
  int grain = 1;
  int overhead = 0;
};

/// One launch of a kernel; runtime/signature.hpp gives its parameters. Several launches may have the same `name`, and
/// so the same code, with other `buffers` and `tensor_maps`.
struct kernel_info {
  std::string name;
  std::string schedule;
  std::vector<int> buffers;
  std::vector<tensor_map_info> tensor_maps;
  std::vector<grid_axis> grid;  ///< One cluster of workgroups per tile, numbered along x.
  int cluster = 1;
  bool persistent = false;  ///< Launch no more clusters than fit at once; each loops over tiles.
  int threads = 1;
  int shared_bytes = 0;  ///< On the CPU, the scratch memory of each thread.
  int registers = 0;     ///< Xe's register file mode.
  /// Launches in a row may be variants of one kernel. The first whose guard holds runs, and the last has no guard.
  bool is_alternative = false;       ///< It is a further variant of the launch before it.
  std::vector<extent_term> up_to{};  ///< Guards the sizes.
  /// Guards the strided buffers whose last stride is 1: their addresses and other strides must be multiples of this
  /// many bytes, and those strides no less than a row.
  int strided_alignment = 0;
};

/// What a tuner measured of one program.
struct tuning_info {
  std::string device;  ///< Empty if it has not been timed.
  std::string shape;
  double microseconds = 0;
};

struct program {
  std::string name;
  std::string target;
  std::string instruction_set;  ///< What CPU code needs of its host.
  std::vector<extent_info> extents;
  std::vector<buffer_info> buffers;  ///< The arguments come first, in order.
  std::vector<kernel_info> kernels;
  std::string code;   ///< SPIR-V, PTX or an ELF object.
  std::string model;  ///< For the Xe emulator: the LLVM bitcode that `code` was made from.
  tuning_info tuning;
  std::vector<program> candidates;  ///< The same program under other schedules. They have no candidates of their own.
  /// It came from a linalg file, whose integers are signless and whose dimensions have no names of the user's.
  bool is_imported = false;
};

/// The distance between rows, in elements.
constexpr std::int64_t pitch_of(const buffer_info& buffer, std::int64_t row_length) {
  return std::max<std::int64_t>(round_up(row_length * bytes_of(buffer.type), buffer.row_alignment),
                                buffer.least_pitch) /
         bytes_of(buffer.type);
}

}  // namespace detail

/// A schedule as text, such as "tile=M:128,N:128". A target's own `schedule` converts to it.
struct schedule_text {
  std::string text;

  schedule_text() = default;
  schedule_text(std::convertible_to<std::string> auto written) : text(std::move(written)) {}
  template <class Schedule>
    requires requires(const Schedule& choice) { choice.tile; }
  schedule_text(const Schedule& choice) : text(to_string(choice)) {}
};

/// The schedule of one of a program's kernels, or of one variant of it.
struct kernel_schedule {
  std::optional<int> kernel{};  ///< Its position among the program's `parallel`s, from 0. With none, every kernel.
  extents up_to{};              ///< It serves only launches whose extents are no larger than these.
  schedule_text schedule{};
};

class package {
 public:
  struct argument {
    std::string name;
    element type = element::f32;
    bool is_output = false;
    std::vector<std::string> dimensions;
    std::vector<std::int64_t> shape;  ///< `dynamic` where the size is given at launch.
    bool is_updated = false;          ///< An `inout` tensor. It counts as an output.
    bool is_scalar = false;           ///< A launch takes a pointer to it on the host, whatever the device.
    /// For each dimension a number of elements, or the name of an extent. Empty if it is dense and row-major.
    std::vector<std::string> strides{};
  };

  explicit package(detail::program contents)
      : contents_(std::make_shared<const detail::program>(std::move(contents))) {}

  [[nodiscard]] const std::string& name() const { return contents_->name; }
  [[nodiscard]] const std::string& target() const { return contents_->target; }
  /// SPIR-V for Xe, PTX for Hopper, an ELF object for the CPU.
  [[nodiscard]] const std::string& code() const { return contents_->code; }

  /// In the order of the kernel function's parameters.
  [[nodiscard]] std::vector<argument> arguments() const {
    std::vector<argument> result;
    for (const auto& buffer : contents_->buffers) {
      if (!buffer.is_argument()) continue;
      argument& next = result.emplace_back();
      next.name = buffer.name;
      next.type = buffer.type;
      next.is_output = buffer.role == detail::buffer_role::output;
      next.is_updated = buffer.is_updated;
      next.is_scalar = buffer.is_scalar;
      for (const auto& [extent, size] : buffer.strides)
        next.strides.push_back(extent < 0 ? std::to_string(size) : contents_->extents[extent].name);
      for (const int dimension : buffer.dimensions) {
        next.dimensions.push_back(contents_->extents[dimension].name);
        next.shape.push_back(contents_->extents[dimension].size);
      }
    }
    return result;
  }

  /// What was chosen for each kernel and each of its variants. As `options::schedules`, they give the same code again.
  [[nodiscard]] std::vector<kernel_schedule> schedules() const {
    std::vector<kernel_schedule> result;
    for (int number = -1; const detail::kernel_info& launch : contents_->kernels) {
      // What follows a variant with no limits is the one for tensors that are not aligned.
      if (launch.is_alternative && result.back().up_to.count == 0) continue;
      kernel_schedule& next =
          result.emplace_back(kernel_schedule{number += launch.is_alternative ? 0 : 1, {}, launch.schedule});
      for (const auto& [extent, most] : launch.up_to) next.up_to.set(contents_->extents[extent].name, most);
    }
    return result;
  }

  /// For pantile's own use; its form may change.
  [[nodiscard]] const detail::program& detail_contents() const { return *contents_; }

 private:
  std::shared_ptr<const detail::program> contents_;
};

}  // namespace pantile
