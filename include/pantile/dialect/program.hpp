// Between the IR of a program and `program`, the description of it that a package holds.
#pragma once

#include <pantile/dialect/kernel_ops.hpp>
#include <pantile/dialect/packed_values.hpp>
#include <pantile/runtime/package.hpp>

#include <mlir/IR/AsmState.h>
#include <mlir/IR/DialectResourceBlobManager.h>

namespace pantile::detail {

/// On a dynamic dimension: its size is (base * scale + others + offset) / divisor, rounded down.
struct derivation {
  struct term {
    std::string dimension;
    std::int64_t factor = 1;
  };

  std::string base;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  std::int64_t divisor = 1;
  std::vector<term> others{};
};

/// On a kernel that is one of several variants: when it runs. `kernel_info` explains the fields.
struct variant_guard {
  bool is_alternative = false;
  extents up_to{};
  int strided_alignment = 0;
  bool is_unaligned = false;  ///< It is the one for strided tensors that the others' alignment rules out.
};

/// On a buffer: what the code counts on. `buffer_info` explains the fields.
struct placement {
  int base_alignment = 0;  ///< 0 stands for the size of an element.
  int row_alignment = 1;
  bool needs_clearing = false;
  bool is_by_value = false;
  int least_pitch = 0;
};

void visit_fields(derivation& rule, auto& field) {
  field("base", rule.base), field("scale", rule.scale), field("offset", rule.offset), field("divisor", rule.divisor);
  field("others", rule.others);
}

void visit_fields(derivation::term& term, auto& field) {
  field("dimension", term.dimension), field("factor", term.factor);
}

void visit_fields(variant_guard& guard, auto& field) {
  field("alternative", guard.is_alternative), field("up_to", guard.up_to);
  field("strided_alignment", guard.strided_alignment), field("unaligned", guard.is_unaligned);
}

void visit_fields(placement& needs, auto& field) {
  field("base_alignment", needs.base_alignment), field("row_alignment", needs.row_alignment);
  field("least_pitch", needs.least_pitch);
  field("needs_clearing", needs.needs_clearing), field("by_value", needs.is_by_value);
}

void visit_fields(tensor_map_info& map, auto& field) {
  field("parameter", map.buffer), field("box", map.box), field("swizzle_bytes", map.swizzle_bytes);
}

void visit_fields(grid_axis& along, auto& field) {
  field("tile", along.tile), field("grain", along.grain), field("overhead", along.overhead);
}

void visit_fields(kernel_info& launch, auto& field) {
  field("schedule", launch.schedule), field("grid", launch.grid), field("cluster", launch.cluster);
  field("persistent", launch.persistent), field("threads", launch.threads), field("shared_bytes", launch.shared_bytes);
  field("registers", launch.registers), field("tensor_maps", launch.tensor_maps);
}

inline variant_guard guard_of(kernel_op kernel) { return read_record<variant_guard>(kernel, "guard"); }

/// Whether a kernel may move boxes of a tensor. Otherwise it takes one element at a time, and counts on no alignment.
inline bool may_move_boxes(kernel_op kernel, mlir::Value tensor) {
  return strides_of(tensor).empty() || (has_contiguous_rows(tensor) && !guard_of(kernel).is_unaligned);
}

/// The dimension that a dynamic one is merely a second name for, or else itself.
inline llvm::StringRef first_name_of(program_op program, llvm::StringRef dimension) {
  const auto rule = read_record<derivation>(program.find_dimension(dimension), "derived");
  dimension_op base = rule.scale == 1 && rule.offset == 0 && rule.divisor == 1 && rule.others.empty()
                          ? program.find_dimension(rule.base)
                          : nullptr;
  return base ? base.name() : dimension;
}

/// Whether one dimension is certain to be no longer than another.
inline bool is_no_longer(program_op program, llvm::StringRef one, llvm::StringRef other) {
  const std::int64_t size = program.find_dimension(one).size();
  if (size == dynamic) return first_name_of(program, one) == first_name_of(program, other);
  return size <= program.find_dimension(other).size();
}

inline int position_of(std::span<const extent_info> table, llvm::StringRef dimension) {
  return static_cast<int>(std::ranges::find(table, dimension.str(), &extent_info::name) - table.begin());
}

inline std::vector<extent_info> describe_extents(program_op program) {
  std::vector<extent_info> table;
  for (dimension_op dimension : program.all<dimension_op>()) {
    const auto [base, scale, offset, divisor, others] = read_record<derivation>(dimension, "derived");
    const int earlier = base.empty() ? -1 : position_of(table, base);
    std::vector<extent_term> terms;
    terms.reserve(others.size());
    for (const auto& [other, factor] : others) terms.push_back({position_of(table, other), factor});
    if (earlier == std::ssize(table) || std::ranges::count(terms, std::ssize(table), &extent_term::extent) > 0 ||
        divisor < 1 || (earlier >= 0 && dimension.size() != dynamic))
      refuse_at(place_in(dimension.getLoc()), "only a dynamic dimension is derived, and from an earlier one");
    const auto limit = read_record<std::int64_t>(dimension, "limit");
    table.push_back({dimension.name().str(), dimension.size(), limit == 0 ? largest_extent : limit, earlier, scale,
                     offset, divisor, terms, dimension->hasAttr("stride")});
  }
  return table;
}

/// Notes that the code cannot address more than `limit` elements along a dimension.
inline void limit_extent(program_op program, llvm::StringRef dimension, std::int64_t limit) {
  const dimension_op op = program.find_dimension(dimension);
  const auto known = read_record<std::int64_t>(op, "limit");
  write_record(op, "limit", known == 0 ? limit : std::min(known, limit));
}

/// The IR refers to the bytes, and does not copy them.
inline mlir::Attribute constant_values(mlir::MemRefType type, llvm::StringRef name, const shared_bytes& bytes) {
  const auto keep = [bytes](void* /*data*/, std::size_t /*size*/, std::size_t /*alignment*/) {};
  return mlir::DenseResourceElementsAttr::get(
      mlir::RankedTensorType::get(type.getShape(), type.getElementType()), name,
      mlir::UnmanagedAsmResourceBlob::allocateWithAlign({bytes.data(), bytes.size()}, 1, keep));
}

/// A constant's `contents` last only as long as the MLIR context, until `adopt_constants`.
inline buffer_info describe_buffer(buffer_op buffer, std::span<const extent_info> table) {
  const auto needs = read_record<placement>(buffer, "placement");
  buffer_info info{.name = buffer.name().str(),
                   .role = buffer.role(),
                   .type = buffer.element_type(),
                   .base_alignment = std::max(needs.base_alignment, bytes_of(buffer.element_type())),
                   .row_alignment = needs.row_alignment,
                   .needs_clearing = needs.needs_clearing,
                   .is_updated = buffer.is_updated(),
                   .is_scalar = buffer.is_scalar(),
                   .is_by_value = needs.is_by_value,
                   .least_pitch = needs.least_pitch,
                   .assertions = read_record<std::vector<std::string>>(buffer, "assertions")};
  for (const llvm::StringRef axis : without_name(axes_of(buffer.getType()), unit_axis))
    info.dimensions.push_back(position_of(table, axis));
  for (const auto& [size, dimension] : strides_of(buffer))
    info.strides.push_back(size == dynamic ? stride_info{position_of(table, dimension)} : stride_info{.size = size});
  if (const mlir::AsmResourceBlob* blob = buffer.values() ? buffer.values().getRawHandle().getBlob() : nullptr)
    info.contents = shared_bytes({blob->getData().data(), blob->getData().size()}, nullptr);
  return info;
}

/// How a kernel is launched. Its `buffers` are left empty, and its tensor maps name its own parameters by position.
/// Until a pass says otherwise, its grid is that of its tiles.
inline kernel_info read_launch(kernel_op kernel, std::span<const extent_info> table) {
  auto launch = read_record<kernel_info>(kernel, "launch");
  launch.name = kernel.name();
  const names parallel = kernel.parallel();
  if (launch.grid.empty()) {
    const extents tile = kernel.tile();
    for (const llvm::StringRef axis : parallel)
      launch.grid.push_back({.tile = static_cast<int>(tile.find(axis).value_or(1))});
  }
  const auto is_parameter = [&](const tensor_map_info& map) {
    return std::cmp_less(unsigned(map.buffer), kernel.parameters().size());
  };
  const auto is_positive = [](const grid_axis& each) { return each.tile > 0 && each.grain > 0; };
  if (launch.grid.size() != parallel.size() || !llvm::all_of(launch.tensor_maps, is_parameter) ||
      !llvm::all_of(launch.grid, is_positive) || launch.cluster < 1 || launch.threads < 1)
    refuse_at(kernel.where(), "its attribute 'launch' does not fit its parallel dimensions and its parameters");
  for (auto [along, axis] : llvm::zip(launch.grid, parallel)) along.extent = position_of(table, axis);
  const variant_guard guard = guard_of(kernel);
  std::tie(launch.is_alternative, launch.strided_alignment) = std::pair(guard.is_alternative, guard.strided_alignment);
  for (const named_size& limit : guard.up_to) {
    if (launch.up_to.emplace_back(extent_term{position_of(table, limit.name()), limit.size}).extent ==
        std::ssize(table))
      refuse_at(kernel.where(), "its attribute 'guard' names {}, which is no dimension of the program", limit.name());
  }
  return launch;
}

inline void write_launch(kernel_op kernel, const kernel_info& launch) { write_record(kernel, "launch", launch); }

/// All of a package but its code. It has an entry in `kernels` for each launch.
inline program describe(program_op op) {
  program contents{.name = op.name().str(), .target = op.target().str()};
  contents.instruction_set = op.text("instruction_set");
  contents.is_imported = op->hasAttr("imported");
  contents.extents = describe_extents(op);
  llvm::DenseMap<mlir::Value, int> numbers;
  for (buffer_op buffer : op.all<buffer_op>()) {
    numbers[buffer] = static_cast<int>(contents.buffers.size());
    contents.buffers.push_back(describe_buffer(buffer, contents.extents));
  }
  llvm::StringMap<kernel_info> kernels;
  for (kernel_op kernel : op.kernels()) kernels[kernel.name()] = read_launch(kernel, contents.extents);
  for (launch_op launch : op.all<launch_op>()) {
    kernel_info& info = contents.kernels.emplace_back(kernels.at(launch.kernel()));
    for (const mlir::Value buffer : launch.getOperands()) info.buffers.push_back(numbers.at(buffer));
    for (tensor_map_info& map : info.tensor_maps) map.buffer = info.buffers[map.buffer];
  }
  return contents;
}

/// The values of a constant as `contents` has them, which may be those of a later pass than the buffer's.
inline mlir::DenseResourceElementsAttr values_for(buffer_op buffer, const program& contents, std::size_t number) {
  if (blob_of(buffer) == nullptr)
    refuse_at(place_in(buffer.getLoc()), "the file does not hold one value for each element of this constant");
  const names axes = axes_of(buffer.getType());
  if (axes.size() < 2) return buffer.values();
  const auto& packed = contents.buffers.at(number).dimensions;
  const extent_info& last = contents.extents.at(packed.back());
  if (last.name == axes.back()) return buffer.values();
  // Packing moves one axis to the end and keeps the others in order, so that axis is the first that differs.
  std::size_t inner = 0;
  while (inner + 1 < axes.size() && contents.extents.at(packed.at(inner)).name == axes[inner]) ++inner;
  return packed_values(buffer, inner, last.size);
}

/// Takes the constants' bytes out of the MLIR context, so that `contents` and its candidates may outlive it.
inline void adopt_constants(program_op op, program& contents) {
  const llvm::SmallVector<buffer_op> buffers = op.all<buffer_op>();
  std::vector<mlir::AsmResourceBlob*> blobs;
  for (auto [number, each] : llvm::enumerate(buffers)) {
    buffer_op buffer = each;
    blobs.push_back(buffer.values() ? values_for(buffer, contents, number).getRawHandle().getBlob() : nullptr);
  }
  llvm::DenseMap<const void*, shared_bytes> adopted;
  for (auto [number, blob] : llvm::enumerate(blobs)) {
    if (blob == nullptr) continue;
    const auto [entry, is_new] = adopted.try_emplace(blob);
    if (is_new) {
      const auto owner = std::make_shared<const mlir::AsmResourceBlob>(std::move(*blob));
      entry->second = shared_bytes({owner->getData().data(), owner->getData().size()}, owner);
    }
    const auto fill = [&](program& each) {
      each.buffers.at(number).role = buffer_role::constant;
      each.buffers.at(number).contents = entry->second;
    };
    fill(contents);
    std::ranges::for_each(contents.candidates, fill);
  }
}

}  // namespace pantile::detail
