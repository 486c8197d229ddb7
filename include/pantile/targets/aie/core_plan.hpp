// What `plan` decides for a kernel, and where passes find it and the device in the IR.
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/aie/loop_nest.hpp>

namespace pantile::detail::aie {

struct core_plan {
  numbers tile;  ///< By dimension of the kernel's `loop_nest`.
  int row_loop = none;
  int column_loop = none;
  int rows = 1;
  int columns = 1;
  bool broadcasts_rows = false;
  /// Parallel loops of static extent that the host walks, as it does every dynamic one.
  std::vector<std::int64_t> host_loops{};
};

/// On a planned kernel, beside its `tile`: the schedule's field of this name.
inline constexpr llvm::StringLiteral cores_attribute = "cores";
inline constexpr llvm::StringLiteral host_loops_attribute = "host_loops";

/// For the fields that all kernels agree on.
inline pantile::aie::schedule shared_schedule(program_op program) {
  return parse_schedule(schedule_for(program.kernels().front()));
}

inline machine machine_for(program_op program) {
  const machine device{program.target() == llvm::StringRef(pantile::aie::npu2.name), shared_schedule(program).bfp16};
  if (device.uses_bfp16 && !device.is_npu2) refuse("only aie-npu2 has bfp16; leave it out of the schedule");
  return device;
}

/// The parallel loops that may spread over cores. Cores past a loop's extent store padding, which must have somewhere
/// to go.
inline llvm::SmallVector<int> spreadable_loops(const loop_nest& nest) {
  return llvm::filter_to_vector(llvm::seq(nest.parallel_loops), [&](int loop) {
    return llvm::all_of(nest.accesses,
                        [&](const access_info& each) { return !each.is_store || each.depends_on(loop); });
  });
}

/// Rows and columns for cores along one dimension. Each column brings DMA channels, so wide is better than tall.
inline std::pair<int, int> fold_cores(const machine& device, std::int64_t count) {
  int columns = device.columns();
  while (count % columns != 0) --columns;
  return {count / columns, columns};
}

/// The rectangle that a schedule's `cores` stands for, with no tile yet. Empty unless it names one or two of the
/// spreadable loops. It may be larger than the array.
inline std::optional<core_plan> grid_for(const loop_nest& nest, const machine& device, const extents& cores,
                                         bool has_matmul) {
  const auto is_spreadable = [&, loops = spreadable_loops(nest)](const named_size& entry) {
    return llvm::is_contained(loops, nest.dimension_named(entry.name()));
  };
  if (cores.count == 0 || cores.count > 2 || !all_between(cores, 1, largest_tile) ||
      !llvm::all_of(cores, is_spreadable))
    return std::nullopt;
  const named_size& down = *cores.begin();
  const named_size& across = *std::prev(cores.end());
  const auto [rows, columns] =
      cores.count == 1 ? fold_cores(device, down.size) : std::pair<int, int>(down.size, across.size);
  return core_plan{{},      nest.dimension_named(down.name()), nest.dimension_named(across.name()), rows,
                   columns, has_matmul && cores.count == 2};
}

inline bool fits_array(const core_plan& plan, const machine& device) {
  return plan.rows <= core_rows && plan.columns <= device.columns();
}

/// Refuses attributes that are no plan for the kernel.
inline core_plan read_plan(kernel_op kernel, const loop_nest& nest, const machine& device) {
  const auto cores = read_record<extents>(kernel, cores_attribute);
  auto plan = cores.count == 0 ? core_plan() : grid_for(nest, device, cores, !ops_in<mma_op>(kernel).empty());
  if (!plan || !fits_array(*plan, device)) {
    refuse_op(kernel,
              "its cores must be a rectangle of at most {} by {}, along parallel dimensions that each store has",
              core_rows, device.columns());
  }
  const extents tile = kernel.tile();
  if (!all_between(tile, 1, largest_tile)) refuse_op(kernel, "each tile size must be from 1 to {}", largest_tile);
  for (const llvm::StringRef axis : nest.dimensions) plan->tile.push_back(tile.find(axis).value_or(1));
  plan->host_loops = read_record<std::vector<std::int64_t>>(kernel, host_loops_attribute);
  if (llvm::any_of(plan->host_loops, [&](std::int64_t loop) { return loop < 0 || loop >= nest.parallel_loops; }))
    refuse_op(kernel, "its host_loops must be positions among its parallel dimensions");
  return *plan;
}

/// The bytes that a plan may use on each core. aie-pack lowers them each time that it rejects one.
inline std::int64_t room_for(kernel_op kernel) {
  std::int64_t room = core_limits.memory_bytes;
  for (const std::int64_t less : read_record<std::vector<std::int64_t>>(kernel, "rejected"))
    room = std::clamp(less, -largest_tensor_bytes, room);
  return room;
}

/// Refuses what a core or a DMA engine has no means for.
inline void check_supported(program_op program) {
  for (mlir::Operation* op : ops_in(program)) {
    auto loop = mlir::dyn_cast<for_op>(op);
    const auto is_wide = [](mlir::Type type) { return mlir::getElementTypeOrSelf(type).isInteger(64); };
    const char* cause =
        is_atomic_add(op)             ? "has no atomic addition, since its results leave by DMA; fold over the terms"
        : mlir::isa<scan_op>(op)      ? "has no cumsum; use fold_each, and store at each position"
        : loop && loop.is_condition() ? "moves its tiles in a fixed order, so it has no when; use select"
        : loop && loop.extent() == dynamic
            ? "fixes the trips of a fold or a sequential loop in its design; only a parallel dimension may be dynamic"
        : llvm::any_of(op->getResultTypes(), is_wide) ? "has no arithmetic on i64; use i32"
        : mlir::isa<detail::buffer_op>(op) && !strides_of(op->getResult(0)).empty()
            ? "takes only dense tensors; leave out the strides"
            : nullptr;
    if (cause != nullptr) refuse_at(place_in(op->getLoc()), "the AIE {}", cause);
  }
}

}  // namespace pantile::detail::aie
