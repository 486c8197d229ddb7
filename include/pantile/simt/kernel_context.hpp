// What a pass for a GPU knows of the kernel that it works on. All of it is read from the IR before the pass, and what
// the pass changes of the launch is written back after it.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/driver/pass.hpp>
#include <pantile/simt/machine.hpp>

#include <mlir/Dialect/GPU/IR/GPUDialect.h>

namespace pantile::detail {

void visit_fields(cluster_shape& cluster, auto& field) {
  field("rows", cluster.rows), field("columns", cluster.columns), field("depth", cluster.depth);
}

void visit_fields(kernel_plan& plan, auto& field) {
  field("tile", plan.tile), field("split", plan.split), field("subgroups", plan.subgroups);
  field("vector_width", plan.vector_width), field("register_bytes", plan.register_bytes);
  field("rows", plan.rows), field("columns", plan.columns), field("depth", plan.depth), field("cluster", plan.cluster);
  field("contiguous", plan.contiguous), field("workgroups", plan.workgroups);
  field("overlaps_last_tile", plan.overlaps_last_tile);
}

inline void write_plan(kernel_op kernel, kernel_plan plan) {
  names stacked;
  for (const named_size& entry : plan.stack) plan.tile.set(stacked.emplace_back(entry.name()), entry.size);
  if (!stacked.empty()) kernel->setAttr("stacked", axes_attribute::of(kernel.getContext(), stacked));
  write_record(kernel, "tile", std::exchange(plan.tile, {}));
  write_record(kernel, "plan", plan);
}

inline kernel_plan read_plan(kernel_op kernel) {
  constexpr int most_subgroups = 256;
  auto plan = read_record<kernel_plan>(kernel, "plan");
  plan.tile = kernel.tile();
  for (const llvm::StringRef axis : kernel.stacked()) {
    plan.stack.set(axis, plan.tile.find(axis).value_or(1));
    plan.tile.set(axis, axis == kernel.stacked().back() ? product_of(plan.stack) : 1);
  }
  const auto is_parallel = [&](const std::string& name) { return llvm::is_contained(kernel.parallel(), name); };
  const std::array counts{plan.subgroups,       plan.vector_width,  plan.cluster.rows,
                          plan.cluster.columns, plan.cluster.depth, plan.workgroups};
  if (!kernel->hasAttr("plan") || std::ranges::min(counts) < 1 || std::ranges::max(counts) > most_subgroups ||
      plan.subgroups % plan.workgroups != 0 ||
      ((!plan.rows.empty() || plan.cluster.size() > 1) && !is_parallel(plan.rows)) ||
      ((!plan.columns.empty() || plan.cluster.size() > plan.cluster.rows) && !is_parallel(plan.columns)))
    refuse_at(kernel.where(), "its attribute 'plan' is missing, or does not fit the kernel");
  return plan;
}

/// On a barrier that must order accesses to tensors. Any other orders only shared memory.
inline constexpr llvm::StringLiteral orders_tensors_mark = "pantile.orders_tensors";

struct kernel_context {
  kernel_op op;
  /// What holds the code: `op` until outline-kernels, and then a function in the GPU module.
  mlir::Operation* function;
  const simt_machine& machine;
  const kernel_plan& plan;
  /// Its `buffers` are those of the kernel's first launch, and its tensor maps name parameters by position.
  kernel_info& info;
  const program& contents;

  /// Every launch gives a buffer of the same shape and alignment there.
  [[nodiscard]] const buffer_info& buffer_of(tensor_op tensor) const {
    return contents.buffers[info.buffers.at(tensor.parameter())];
  }
  /// A dimension's size, or `dynamic`.
  [[nodiscard]] std::int64_t extent(llvm::StringRef dimension) const { return extent_of(op, dimension); }
  /// The most that it can be when this variant runs, or `dynamic`.
  [[nodiscard]] std::int64_t bound(llvm::StringRef dimension) const {
    return guard_of(op).up_to.find(dimension).value_or(extent(dimension));
  }
};

/// Why a plan was rejected, which tells what other plans would be too. One that would only `spill` still works.
enum class shortage : std::uint8_t { shared_memory, registers, split_k, spill };
inline constexpr std::array<std::string_view, 4> shortage_names{"shared memory", "registers", "split K", "spill"};

/// On a kernel that has no plan left but such as spill.
inline constexpr llvm::StringLiteral may_spill_attribute = "may_spill";

/// An entry of a kernel's attribute `rejected`.
struct rejection {
  kernel_plan plan;
  std::string cause;
  std::string reason;

  [[nodiscard]] shortage kind() const {
    return static_cast<shortage>(llvm::find(shortage_names, cause) - shortage_names.begin());
  }

  [[nodiscard]] bool rules_out(const kernel_plan& other) const {
    switch (kind()) {
      case shortage::shared_memory:
        return product_of(other.tile) >= product_of(plan.tile) && other.cluster.depth >= plan.cluster.depth;
      case shortage::registers:
      case shortage::spill:
        return product_of(other.tile) / other.subgroups >= product_of(plan.tile) / std::max(plan.subgroups, 1);
      default: return other.cluster.depth > 1;
    }
  }
};

void visit_fields(rejection& note, auto& field) {
  field("plan", note.plan), field("cause", note.cause), field("reason", note.reason);
}

/// `reason` is what the user is told if no plan is left.
[[noreturn]] inline void reject_plan(const kernel_context& kernel, shortage cause, const std::string& reason) {
  const rejection note{kernel.plan, std::string(shortage_names.at(static_cast<std::size_t>(cause))), reason};
  throw rejected_plan(kernel.op, reason, encode_record(kernel.function->getContext(), note));
}

[[noreturn]] inline void out_of_room(const kernel_context& kernel, std::int64_t bytes) {
  reject_plan(kernel, shortage::shared_memory,
              fmt::format("a tile of {} needs {} bytes of shared memory, and there are {}; use a smaller one",
                          format_extents(kernel.plan.tile), bytes, kernel.machine.shared_bytes));
}

/// The GPU that a kernel is for, with what its schedule changes of it.
using machine_finder = simt_machine (*)(kernel_op);

inline void for_each_kernel(program_op program, machine_finder machine_for,
                            llvm::function_ref<void(const kernel_context&)> action) {
  const detail::program contents = describe(program);
  llvm::StringMap<const kernel_info*> first_launches;
  for (const kernel_info& launch : contents.kernels) first_launches.try_emplace(launch.name, &launch);
  llvm::StringMap<mlir::Operation*> functions;
  for (auto device : program->getBlock()->getOps<mlir::gpu::GPUModuleOp>()) {
    for (auto function : device.getOps<mlir::FunctionOpInterface>()) functions[function.getName()] = function;
  }
  for_each_kernel(program, [&](kernel_op kernel) {
    mlir::Operation* function = kernel.has_code() ? kernel : functions.lookup(kernel.name());
    if (function == nullptr) refuse_at(kernel.where(), "the code of {} is gone", kernel.name().str());
    const kernel_plan plan = read_plan(kernel);
    kernel_info info = read_launch(kernel, contents.extents);
    info.buffers = first_launches.at(kernel.name())->buffers;
    action({kernel, function, machine_for(kernel), plan, info, contents});
    write_launch(kernel, info);
  });
}

inline pass simt_pass(std::string name, std::string summary, machine_finder machine_for,
                      std::function<void(const kernel_context&)> action) {
  return program_pass(
      std::move(name), std::move(summary),
      [machine_for, action = std::move(action)](program_op program) { for_each_kernel(program, machine_for, action); });
}

}  // namespace pantile::detail
