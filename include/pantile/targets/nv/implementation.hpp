// The Hopper pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/driver/llvm_backend.hpp>
#include <pantile/simt/passes/align_buffers.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/nv/distribute_lanes.hpp>
#include <pantile/targets/nv/to_nvvm.hpp>
#include <pantile/transforms/expand_math.hpp>

#include <mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

namespace pantile::detail::nv {

inline bool has_aligned_rows(std::span<const std::int64_t> shape) { return shape.back() % copy_alignment == 0; }

inline pantile::nv::schedule schedule_of(const kernel_plan& plan, int stages, bool tf32) {
  pantile::nv::schedule chosen{.tile = plan.tile, .warpgroups = plan.split, .stages = stages, .tf32 = tf32};
  if (plan.rows.empty()) return chosen;
  chosen.cluster.set(plan.rows, plan.cluster.rows);
  if (plan.cluster.columns > 1) chosen.cluster.set(plan.columns, plan.cluster.columns);
  if (plan.cluster.depth > 1) chosen.cluster.set(plan.depth, plan.cluster.depth);
  return chosen;
}

inline void lower_to_threads(simt_pipeline& flow, const pantile::nv::schedule& choice) {
  flow.run_on_kernels("select-instructions", select_instructions);
  flow.run(mlir::createCSEPass());
  flow.run("outline-kernels", [&] {
    for (const kernel_context& kernel : flow.kernels()) {
      kernel.info.persistent = !matrix_products(kernel.function).empty() && kernel.plan.cluster.depth == 1;
    }
    align_buffers(flow, {.base_bytes = copy_alignment, .padded_row_bytes = copy_alignment, .suits = has_aligned_rows});
    outline_kernels(flow);
  });
  flow.run_on_kernels("assign-layouts", assign_layouts);
  flow.run_on_kernels("materialise", materialise);
  flow.run_on_kernels("nv-hoist-loads", hoist_loads);
  flow.run_on_kernels("nv-specialise", [&](const kernel_context& kernel) {
    const int stages = specialiser(kernel, choice.stages).run();
    kernel.info.schedule = to_string(schedule_of(kernel.plan, stages, choice.tf32));
  });
  flow.run_on_kernels("nv-distribute-lanes", [](const kernel_context& kernel) { lane_distributor(kernel).run(); });
  flow.run(mlir::createCSEPass());
}

inline program lower_to_ptx(simt_pipeline& flow) {
  flow.run("expand-math", [&] { expand_math(flow.module()); });
  flow.run_on_kernels("nv-convert-to-nvvm", convert_to_nvvm);
  convert_to_llvm_dialect(flow);
  flow.run(mlir::createConvertNVVMToLLVMPass());
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  llvm_backend backend(flow, "nvptx64-nvidia-cuda", "sm_90a", "+ptx84", LLVMCodeGenLevelDefault);
  backend.optimize(
      "function(sroa,scalarizer,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
      "adce)");
  if (flow.stops_at("llvm")) return flow.finish_with(backend.text());
  std::string code;
  flow.run_outside("emit-ptx", "ptx", [&] { code = backend.emit(LLVMAssemblyFile); }, [&] { return code; });
  return flow.finish_with(std::move(code));
}

program lower(const request& job) {
  const pantile::nv::schedule choice = parse_schedule(job.schedule);
  mlir::DialectRegistry dialects = llvm_translations();
  mlir::registerNVVMDialectTranslation(dialects);
  dialects.insert<hopper_dialect>();
  simt_machine device = machine;
  if (choice.tf32) device.instruction = instruction_with_tf32;
  return compile_planned(job, device, {choice.tile, choice.warpgroups, choice.cluster}, dialects,
                         [&](simt_pipeline& flow) {
                           lower_to_threads(flow, choice);
                           return lower_to_ptx(flow);
                         });
}

}  // namespace pantile::detail::nv
