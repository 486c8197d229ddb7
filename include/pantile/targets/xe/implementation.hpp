// The Xe pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/driver/llvm_backend.hpp>
#include <pantile/simt/passes/align_buffers.hpp>
#include <pantile/simt/passes/form_branches.hpp>
#include <pantile/simt/passes/materialise.hpp>
#include <pantile/targets/xe.hpp>
#include <pantile/targets/xe/passes/distribute_lanes.hpp>
#include <pantile/targets/xe/passes/distribute_subgroups.hpp>
#include <pantile/targets/xe/passes/workarounds.hpp>
#include <pantile/targets/xe/spirv.hpp>
#include <pantile/targets/xe/verify_file.hpp>
#include <pantile/transforms/expand_math.hpp>

#include <llvm/Bitcode/BitcodeWriter.h>
#include <mlir/Conversion/GPUToLLVMSPV/GPUToLLVMSPVPass.h>
#include <mlir/Conversion/XeGPUToXeVM/XeGPUToXeVM.h>
#include <mlir/Conversion/XeVMToLLVM/XeVMToLLVM.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>

namespace pantile::detail::xe {

inline bool is_legal_surface(std::span<const std::int64_t> shape) {
  const std::int64_t row = shape.back();
  const std::int64_t rows = shape[shape.size() - 2];
  const bool slices_align = shape.size() == 2 || (rows == dynamic ? row : rows * row) % surface_alignment == 0;
  return row >= narrowest_surface && row % pitch_alignment == 0 && slices_align;
}

inline void describe_launch(const kernel_context& kernel, pantile::xe::schedule choice) {
  constexpr int fits_small_file = 192;
  const bool is_large = kernel.plan.register_bytes > fits_small_file && kernel.plan.subgroups <= 32;
  choice.registers = choice.registers != 0 ? choice.registers : is_large ? 256 : 128;
  choice.tile = kernel.plan.tile;
  choice.subgroups = kernel.plan.split;
  kernel.info.registers = choice.registers;
  kernel.info.schedule = to_string(choice);
  mlir::Builder make(kernel.function->getContext());
  kernel.function->setAttr("intel_reqd_sub_group_size", make.getI32IntegerAttr(lanes));
  kernel.function->setAttr("known_block_size", make.getDenseI32ArrayAttr({kernel.info.threads, 1, 1}));
}

inline bool is_no_smaller(const kernel_plan& other, const kernel_plan& failed) {
  return product_of(other.tile) / other.subgroups >= product_of(failed.tile) / failed.subgroups;
}

/// An operand that no block message fits takes an address, a mask and a register for each element, and Intel's compiler
/// issues them all at once. Too many spill, so the planner's next smaller tile is asked for.
inline void limit_lane_loads(const kernel_context& kernel) {
  constexpr int most_elements = 64;
  for (auto dpas : ops_in<mlir::xegpu::DpasOp>(kernel.function)) {
    for (const mlir::Value operand : {dpas.getLhs(), dpas.getRhs()}) {
      if (!trace_to_load(operand).read || layout_of(operand).size(axis::slot) <= most_elements) continue;
      throw unfit_plan(kernel, "no tile leaves registers for an operand that lanes load; give one in the schedule",
                       is_no_smaller);
    }
  }
}

/// A schedule can ask for too many registers, and a smaller tile is then tried. Any other fault is ours.
inline void verify_kernel(const kernel_context& kernel) {
  for (const auto loop : ops_in<mlir::scf::ForOp>(kernel.function)) {
    if (carried_registers(loop) <= kernel.info.registers) continue;
    throw unfit_plan(
        kernel,
        fmt::format(
            "a tile of {} makes a loop carry {} registers, and a thread has {}; use a smaller tile or more subgroups",
            format_extents(kernel.plan.tile), carried_registers(loop), kernel.info.registers),
        is_no_smaller);
  }
  const std::vector<std::string> faults = verifier(kernel.info.registers).faults_in(kernel.function);
  if (!faults.empty()) fail("{}", join(faults, "\n"));
}

inline void lower_to_lanes(simt_pipeline& flow, const pantile::xe::schedule& choice) {
  flow.run_on_kernels("select-instructions", select_instructions);
  flow.run(mlir::createCSEPass());
  flow.run_on_kernels("form-branches", form_branches);
  flow.run("outline-kernels", [&] {
    align_buffers(flow,
                  {.base_bytes = surface_alignment, .padded_row_bytes = surface_alignment, .suits = is_legal_surface});
    outline_kernels(flow);
    for (const kernel_context& kernel : flow.kernels()) describe_launch(kernel, choice);
  });
  flow.run_on_kernels("assign-layouts", assign_layouts);
  flow.run_on_kernels("materialise", materialise);
  flow.run_on_kernels("xe-workgroup", [&](const kernel_context& kernel) {
    block_io_selector(kernel, choice.prefetch).run();
    if (choice.tile.count == 0) limit_lane_loads(kernel);
  });
  flow.run_on_kernels("xe-distribute-subgroups",
                      [](const kernel_context& kernel) { subgroup_distributor(kernel).run(); });
  flow.run_on_kernels("xe-distribute-lanes", [](const kernel_context& kernel) { lane_distributor(kernel).run(); });
  flow.run(mlir::createCSEPass());
  flow.run_on_kernels("xe-verify", verify_kernel);
}

inline void lower_to_builtins(simt_pipeline& flow) {
  flow.run("expand-math", [&] { expand_math(flow.module()); });
  // This also spells out minimum and maximum, which the back end would map to OpenCL's, that drop NaNs.
  flow.run(mlir::arith::createArithExpandOpsPass({.includeBf16 = true}));
  flow.run("xe-lower-typed-dpas", [&] { lower_typed_dpas(flow.module()); });
  flow.run(mlir::createConvertXeGPUToXeVMPass());
  flow.run(mlir::createCanonicalizerPass());
  flow.run(mlir::createConvertGpuOpsToLLVMSPVOps({.use64bitIndex = true}), flow.device_module());
  flow.run(mlir::createConvertXeVMToLLVMPass());
  flow.run("xe-repair-builtins", [&] {
    rename_integer_builtins(flow.device_module());
    tidy_private_memory(flow.device_module());
  });
  convert_to_llvm_dialect(flow);
  flow.run("xe-erase-bf16", [&] { erase_bf16(flow.device_module()); });
}

inline program lower_to_spirv(simt_pipeline& flow) {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
  llvm_backend backend(flow, "spirv64v1.4-unknown-unknown", "", "", LLVMCodeGenLevelNone);
  backend.optimize("function(instsimplify,early-cse,simplifycfg,adce)");
  if (flow.stops_at("llvm")) return flow.finish_with(backend.text());
  llvm::raw_string_ostream bitcode(flow.contents().model);
  llvm::WriteBitcodeToFile(backend.module(), bitcode);
  std::string code;
  flow.run_outside(
      "emit-spirv", "spirv",
      [&] {
        // LLVM 22's SPIR-V back end keeps state from one module to the next, and then now and again defines an id
        // twice. In a child process it always starts fresh.
        code = run_isolated([&](const stage_reporter& report) {
          report("the SPIR-V back end");
          return backend.emit(LLVMObjectFile);
        });
        spirv_module(code).validate();
      },
      [&] { return spirv_module(code).text(); });
  return flow.finish_with(std::move(code));
}

program lower(const request& job) {
  const pantile::xe::schedule choice = parse_schedule(job.schedule);
  mlir::DialectRegistry dialects = llvm_translations();
  dialects.insert<mlir::xegpu::XeGPUDialect, mlir::xevm::XeVMDialect>();
  simt_machine device = machine(job.target == pantile::xe::pvc.name);
  if (choice.registers == 128)
    device.register_room = [](int /*subgroups*/) { return register_room(most_subgroups(128)); };
  if (choice.tf32) device.instruction = instruction_with_tf32;
  return compile_planned(job, device, {choice.tile, choice.subgroups}, dialects, [&](simt_pipeline& flow) {
    lower_to_lanes(flow, choice);
    if (flow.stops_at("xegpu")) return flow.finish_with_ir();
    lower_to_builtins(flow);
    return lower_to_spirv(flow);
  });
}

void verify_file(const std::string& path, std::string_view schedule) {
  verify_isolated(path, parse_schedule(schedule).registers);
}

}  // namespace pantile::detail::xe
