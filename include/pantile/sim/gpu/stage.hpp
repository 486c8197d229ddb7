// Runs a GPU kernel at whichever level its IR has reached, on Xe or on Hopper.
#pragma once

#include <pantile/sim/nv/hopper.hpp>
#include <pantile/sim/stage.hpp>
#include <pantile/sim/xe/xegpu_ops.hpp>
#include <pantile/sim/xe/xevm_ops.hpp>

namespace pantile::detail::gpu_model {

inline bool has_op(mlir::Operation* root, llvm::function_ref<bool(mlir::Operation*)> test) {
  return root
      ->walk(
          [&](mlir::Operation* op) { return test(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance(); })
      .wasInterrupted();
}

inline bool is_laid_out(mlir::Operation* kernel) {
  return has_op(kernel, [](mlir::Operation* op) { return !layouts_of(op).empty(); });
}

/// The coarsest at which nothing tells one agent's threads apart.
inline level level_of(mlir::Operation* kernel) {
  namespace gpu = mlir::gpu;
  const auto needs_lanes = [](mlir::Operation* op) {
    const llvm::StringRef dialect = op->getName().getDialectNamespace();
    return dialect == "nvvm" || dialect == "xevm" || xe_model::is_lane_form(op) ||
           mlir::isa<gpu::LaneIdOp, gpu::ThreadIdOp, gpu::GlobalIdOp, gpu::ShuffleOp, gpu::SubgroupReduceOp,
                     mlir::CallOpInterface>(op);
  };
  if (is_laid_out(kernel) || has_op(kernel, needs_lanes)) return level::lane;
  return has_op(kernel, llvm::IsaPred<gpu::SubgroupIdOp>) ? level::subgroup : level::workgroup;
}

inline std::string name_of(const position& who) {
  return fmt::format("workgroup {}{}{}", who.group, who.subgroup < 0 ? "" : fmt::format(", subgroup {}", who.subgroup),
                     who.lane < 0 ? "" : fmt::format(", lane {}", who.lane));
}

/// `arguments` are the lanes of the kernel's arguments, one after another, up to those of its `maps`.
inline void run_launch(stage_run run, mlir::FunctionOpInterface kernel, launch shape, std::vector<lane> arguments,
                       std::vector<nv_model::tensor_map> maps = {}) {
  handler_table& handlers = run.handlers;
  handlers.watch->name_of = name_of;
  shape.only_group = run.only_group;
  device gpu(shape, level_of(kernel), *handlers.watch);
  add_gpu_ops(handlers, gpu);
  fragment_ops fragments(gpu);
  std::optional<nv_model::hopper> hopper;
  if (shape.subgroup_size == nv_model::warp_size) {
    hopper.emplace(gpu).add_to(handlers, kernel);
    fragments.require_instruction_layouts = nv_model::require_accumulator_layout;
    for (nv_model::tensor_map& map : maps)
      arguments.push_back(hopper->copies.add_map(*handlers.addresses, std::move(map)));
  } else {
    xe_model::add_xegpu_ops(handlers, gpu);
    xe_model::add_xevm_ops(handlers, gpu, kernel);
    fragments.require_instruction_layouts = xe_model::require_dpas_layouts;
  }
  if (is_laid_out(kernel)) fragments.add_to(handlers);

  const routine code(kernel.getFunctionBody(), handlers);
  std::vector<std::function<void(thread&)>> attributions;
  for (const mlir::Value extra : kernel.front().getArguments().drop_front(kernel.getNumArguments())) {
    if (!is_shared(extra.getType())) refuse("{}the interpreter does not model private attributions", place_of(kernel));
    attributions.push_back(declare_shared_memref(gpu, extra));
  }
  gpu.run(code, [&](thread& each) {
    std::span<const lane> rest = arguments;
    for (const mlir::Value argument : kernel.front().getArguments().take_front(kernel.getNumArguments())) {
      const std::span<lane> lanes = each.runner.lanes_of(argument);
      if (lanes.size() > rest.size()) refuse("{}the kernel's arguments have changed", place_of(kernel));
      std::ranges::copy(rest.first(lanes.size()), lanes.begin());
      rest = rest.subspan(lanes.size());
    }
    for (const auto& point : attributions) point(each);
  });
}

inline nv_model::tensor_map encode_map(const tensor_map_info& info, tensor& described) {
  nv_model::tensor_map map{&described.contents,
                           described.type,
                           {described.shape.rbegin(), described.shape.rend()},
                           {described.type.bytes()},
                           {info.box.rbegin(), info.box.rend()},
                           info.swizzle_bytes};
  for (std::size_t dimension = 1; dimension < map.sizes.size(); ++dimension)
    map.strides.push_back(map.strides.back() * (dimension == 1 ? described.pitch : map.sizes[dimension - 1]));
  for (const auto& [bytes, elements] : llvm::zip(map.strides, llvm::reverse(described.strides)))
    bytes = elements * described.type.bytes();
  return map;
}

/// Launches one of pantile's own kernels as the runtime would, except that a persistent one gets few enough workgroups
/// for each to take several tiles.
inline void run_stage(stage_run run, const stage_kernel& kernel, mlir::FunctionOpInterface function) {
  constexpr int tiles_each = 3;
  const kernel_info& info = kernel.info();
  const std::int64_t tiles = kernel.sizes.tiles[kernel.number];
  const launch shape{
      .grid = {divide_up(tiles, info.persistent ? tiles_each : 1) * info.cluster, 1, 1},
      .block = {info.threads, 1, 1},
      .subgroup_size = kernel.contents.target.starts_with("nv-") ? nv_model::warp_size : xe_model::lanes_in_subgroup,
      .cluster = info.cluster,
      .shared_bytes = info.shared_bytes};
  std::vector<lane> arguments = launch_arguments(run, kernel).values();
  std::vector<nv_model::tensor_map> maps;
  maps.reserve(info.tensor_maps.size());
  for (const tensor_map_info& map : info.tensor_maps)
    maps.push_back(encode_map(map, run.tensors[llvm::find(info.buffers, map.buffer) - info.buffers.begin()]));
  run_launch(std::move(run), function, shape, std::move(arguments), std::move(maps));
}

}  // namespace pantile::detail::gpu_model
