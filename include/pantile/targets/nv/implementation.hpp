// The Hopper pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/driver/parallel_codegen.hpp>
#include <pantile/simt/passes/shared_passes.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/nv/join_ptx.hpp>
#include <pantile/targets/nv/passes/allocate_shared.hpp>
#include <pantile/targets/nv/passes/assign_roles.hpp>
#include <pantile/targets/nv/passes/defer_stores.hpp>
#include <pantile/targets/nv/passes/distribute_lanes.hpp>
#include <pantile/targets/nv/passes/fold_scales.hpp>
#include <pantile/targets/nv/passes/hoist_loads.hpp>
#include <pantile/targets/nv/passes/insert_barriers.hpp>
#include <pantile/targets/nv/passes/join_blocks.hpp>
#include <pantile/targets/nv/passes/keep_model.hpp>
#include <pantile/targets/nv/passes/overlap_wgmma.hpp>
#include <pantile/targets/nv/passes/pipeline.hpp>
#include <pantile/targets/nv/passes/rotate_wgmma.hpp>
#include <pantile/targets/nv/passes/select_wgmma.hpp>
#include <pantile/targets/nv/passes/split_k.hpp>
#include <pantile/targets/nv/passes/stage_loads.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>
#include <pantile/targets/nv/passes/take_turns.hpp>
#include <pantile/targets/nv/passes/to_nvvm.hpp>
#include <pantile/targets/nv/passes/widen_wgmma.hpp>
#include <pantile/transforms/expand_math.hpp>

#include <mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

namespace pantile::detail::nv {

inline bool has_aligned_rows(std::span<const std::int64_t> shape) { return shape.back() % copy_alignment == 0; }

inline pantile::nv::schedule schedule_of(kernel_op kernel) { return parse_schedule(schedule_for(kernel)); }

inline simt_machine machine_for(kernel_op kernel) {
  simt_machine device = machine;
  if (schedule_of(kernel).tf32) device.instruction = instruction_with_tf32;
  device.multiplies_float8 = schedule_of(kernel).fp8;
  return device;
}

/// A block of a kernel with matmuls loops over tiles, so that it can fetch for one while it finishes another.
inline void choose_persistence(const kernel_context& kernel) {
  kernel.info.persistent = !ops_in<mma_op>(kernel.function).empty() && kernel.plan.cluster.depth == 1;
}

/// The number of stages is the last thing to be chosen, so the launch can then say what its whole schedule is.
inline void allocate_and_describe(const kernel_context& kernel) {
  const pantile::nv::schedule given = schedule_of(kernel.op);
  const kernel_plan& plan = kernel.plan;
  pantile::nv::schedule chosen{.tile = kernel_op(kernel.op).tile(),
                               .warpgroups = plan.split,
                               .stages = allocate_shared(kernel, given.stages),
                               .tf32 = given.tf32,
                               .fp8 = given.fp8};
  if (!plan.rows.empty()) chosen.cluster.set(plan.rows, plan.cluster.rows);
  if (plan.cluster.columns > 1) chosen.cluster.set(plan.columns, plan.cluster.columns);
  if (plan.cluster.depth > 1) chosen.cluster.set(plan.depth, plan.cluster.depth);
  if (plan.contiguous > 0 && plan.split.count == 0) chosen.warps = plan.subgroups / plan.workgroups;
  const auto* folded = llvm::find_if(plan.tile, [&](const named_size& each) {
    return !llvm::is_contained(kernel_op(kernel.op).parallel(), llvm::StringRef(each.name()));
  });
  if (plan.workgroups > 1 && folded != plan.tile.end()) chosen.cluster.set(folded->name(), plan.workgroups);
  kernel.info.schedule = to_string(chosen);
}

inline llvm_machine ptx_machine(program_op /*program*/) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  return {"nvptx64-nvidia-cuda", "sm_90a", "+ptx84", LLVMCodeGenLevelDefault};
}

inline void emit_ptx(compilation_unit& unit) {
  unit.code = join_ptx(emit_in_parts(unit, ptx_machine, LLVMAssemblyFile));
  unit.model = kept_model(unit.program());
}

inline std::vector<pass> passes_to_nvvm() {
  const simt_passes shared{machine_for};
  return {
      shared.form_boxes(),
      shared.select_instructions(),
      cse_pass(),
      shared.align_buffers({.base_bytes = copy_alignment,
                            .padded_row_bytes = copy_alignment,
                            .suits = has_aligned_rows,
                            .copies_all_operands = true}),
      shared.outline_kernels(choose_persistence, nullptr),
      shared.unroll_loops(),
      shared.defer_reductions(),
      shared.assign_layouts(),
      shared.materialise(),
      shared.on_kernels("nv-hoist-loads", "Move an epilogue's small loads ahead of the main loop", hoist_loads)
          .optional(),
      shared
          .on_kernels("nv-select-wgmma", "Put matmuls on wgmma, and bring their operands to shared memory",
                      select_wgmma)
          .rejecting(),
      shared.on_kernels("nv-split-k", "Give each block of a cluster a part of K, and add the parts", split_k)
          .rejecting(),
      shared
          .on_kernels("nv-stage-loads", "Have TMA bring what the lanes read in a loop of matmuls",
                      [](const kernel_context& kernel) {
                        stage_loads(kernel, std::max(schedule_of(kernel.op).stages, ring_op::fewest_stages));
                      })
          .optional(),
      shared.on_kernels("nv-stage-stores", "Store results through shared memory and TMA", stage_stores).optional(),
      shared.on_kernels("nv-pipeline", "Pass fetched operands through a ring of stages", pipeline_fetches),
      shared
          .on_kernels("nv-allocate-shared", "Divide shared memory between stages and store buffers",
                      allocate_and_describe)
          .rejecting(),
      shared.on_kernels("nv-overlap-wgmma", "Keep one step's wgmma in flight during the next", overlap_wgmma)
          .optional(),
      shared.on_kernels("nv-widen-wgmma", "Make one wgmma of two that share their left operand", widen_wgmma)
          .optional(),
      shared.on_kernels("nv-defer-stores", "Store part of a tile while the next is computed", defer_stores).optional(),
      shared.on_kernels("nv-rotate-wgmma", "Run a loop's second matmul under the next step's arithmetic", rotate_wgmma)
          .optional(),
      // A loop whose steps overlap has no masks, and counts on taking a step.
      shared.peel_masks([](mlir::scf::ForOp loop) { return !loop.getOps<await_op>().empty(); }),
      shared.on_kernels("nv-fold-scales", "Fold the scale of a softmax into its exponential", fold_scales).optional(),
      shared.on_kernels("nv-take-turns", "Have the warpgroups start their matmuls in turn", take_turns).optional(),
      shared.on_kernels("nv-assign-roles", "Leave the filling of rings to a producer warp", assign_roles),
      shared.on_kernels("nv-insert-barriers", "Lower rings to mbarriers and TMA copies", insert_barriers)
          .also_named("nv-specialise"),
      shared.on_kernels("nv-distribute-lanes", "Write the code of one thread, with an op for each instruction",
                        [](const kernel_context& kernel) { lane_distributor(kernel).run(); }),
      shared.on_kernels("nv-join-blocks", "Run a workgroup that holds a long row on a cluster of blocks", join_blocks),
      cse_pass(),
      module_pass("expand-math", "Spell out functions in operations that the target has",
                  [](mlir::ModuleOp module) { expand_math(module, hopper_math); }),
      shared.on_kernels("nv-convert-to-nvvm", "Replace the gpu dialect by NVVM", convert_to_nvvm),
  };
}

const backend& pipeline() {
  static const backend all{
      .load_dialects =
          [](mlir::MLIRContext& context) {
            load_llvm_dialects(context);
            mlir::registerGPUDialectTranslation(context);
            mlir::registerNVVMDialectTranslation(context);
            context.loadDialect<mlir::gpu::GPUDialect, nvvm::NVVMDialect, hopper_dialect>();
          },
      .plan =
          [](program_op program) {
            plan_kernels(program, machine_for, [](std::string_view text) {
              const pantile::nv::schedule choice = parse_schedule(text);
              return tiling_choice{choice.tile, choice.warpgroups, choice.cluster, choice.warps};
            });
          },
      .passes = in_order({
          passes_to_nvvm(),
          llvm_dialect_passes(),
          {program_pass("nv-keep-model", "Keep the code for the interpreter, which stands in for a GPU", keep_model)
               .optional(),
           upstream_pass([] { return mlir::createConvertNVVMToLLVMPass(); })},
          llvm_ir_passes(
              ptx_machine,
              "function(sroa,scalarizer<min-bits=32>,early-cse,instcombine<no-verify-fixpoint>,early-cse,simplifycfg,"
              "loop-mssa(loop-rotate,licm),adce)"),
          {pass{"emit-ptx", "Generate PTX", emit_ptx}.emitting("ptx")},
      }),
      .ranks_plans = true,
      .variants = {.strided_alignment = copy_alignment, .proposes_sizes = true},
      .before_plan = {split_folds_pass([](program_op /*program*/) { return machine; })}};
  return all;
}

}  // namespace pantile::detail::nv
