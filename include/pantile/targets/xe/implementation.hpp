// The Xe pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/driver/llvm_backend.hpp>
#include <pantile/simt/passes/shared_passes.hpp>
#include <pantile/targets/xe.hpp>
#include <pantile/targets/xe/passes/distribute_lanes.hpp>
#include <pantile/targets/xe/passes/distribute_subgroups.hpp>
#include <pantile/targets/xe/passes/lower_barriers.hpp>
#include <pantile/targets/xe/passes/verify.hpp>
#include <pantile/targets/xe/passes/workarounds.hpp>
#include <pantile/targets/xe/spirv.hpp>
#include <pantile/targets/xe/verify_file.hpp>
#include <pantile/transforms/expand_math.hpp>
#include <pantile/transforms/pack_constants.hpp>

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Support/CommandLine.h>
#include <mlir/Conversion/GPUToLLVMSPV/GPUToLLVMSPVPass.h>
#include <mlir/Conversion/MathToXeVM/MathToXeVM.h>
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

inline pantile::xe::schedule schedule_of(kernel_op kernel) { return parse_schedule(schedule_for(kernel)); }

inline bool is_for_pvc(program_op program) { return program.target() == llvm::StringRef(pantile::xe::pvc.name); }

inline simt_machine machine_for(kernel_op kernel) {
  const pantile::xe::schedule choice = schedule_of(kernel);
  simt_machine device = machine(is_for_pvc(program_of(kernel)));
  if (choice.registers == 128)
    device.register_room = [](int /*subgroups*/) { return register_room(most_subgroups(128)); };
  if (choice.tf32) device.instruction = instruction_with_tf32;
  return device;
}

inline void describe_launch(const kernel_context& kernel) {
  pantile::xe::schedule choice = schedule_of(kernel.op);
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

/// A packed load takes a right operand in messages four times as large as a transposed one.
inline void pack_for_dpas(program_op program) {
  pack_constants(
      program,
      {.row_alignment = pitch_alignment, .least_row_bytes = narrowest_surface, .matrix_alignment = surface_alignment});
}

inline llvm_machine spirv_machine(program_op /*program*/) {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
  return {"spirv64v1.4-unknown-unknown", "", "", LLVMCodeGenLevelNone};
}

inline void emit_spirv(compilation_unit& unit) {
  mask_zero_extensions(*unit.llvm);
  llvm::raw_string_ostream bitcode(unit.model);
  llvm::WriteBitcodeToFile(*unit.llvm, bitcode);

  // LLVM 22's SPIR-V back end keeps state from one module to the next, and then now and again defines an id twice. In a
  // child process it always starts fresh.
  unit.code = run_isolated([&](const stage_reporter& report) {
    report("the SPIR-V back end");
    // This option is the back end's only way to be given extensions. Each is declared only where it is used.
    llvm::cl::getRegisteredOptions()
        .lookup("spirv-ext")
        ->addOccurrence(0, "spirv-ext", "+SPV_EXT_shader_atomic_float_add,+SPV_INTEL_split_barrier");
    return spirv_machine(unit.program()).emit(*unit.llvm, LLVMObjectFile);
  });
  spirv_module(unit.code).validate();
  if (unit.is_traced) unit.listing = spirv_module(unit.code).text();
}

inline std::vector<pass> passes_to_lanes() {
  const simt_passes shared{machine_for};
  return {
      shared.form_boxes(),
      shared.select_instructions(),
      cse_pass(),
      shared.form_branches(),
      shared.align_buffers({.base_bytes = surface_alignment,
                            .padded_row_bytes = pitch_alignment,
                            .suits = is_legal_surface,
                            .least_pitch = narrowest_surface}),
      shared.outline_kernels(nullptr, describe_launch),
      shared.defer_reductions(),
      shared.assign_layouts(),
      shared.materialise(),
      shared.peel_masks([](mlir::scf::ForOp loop) { return !matrix_products(loop).empty(); }),
      shared
          .on_kernels("xe-workgroup", "Use XeGPU's block messages and dpas, at workgroup level",
                      [](const kernel_context& kernel) {
                        const pantile::xe::schedule choice = schedule_of(kernel.op);
                        block_io_selector(kernel, choice.prefetch).run();
                        if (choice.tile.count == 0) limit_lane_loads(kernel);
                      })
          .rejecting(),
      shared
          .on_kernels("xe-distribute-subgroups", "Shrink each tile to one subgroup's part",
                      [](const kernel_context& kernel) { subgroup_distributor(kernel).run(); })
          .rejecting(),
      shared.on_kernels("xe-distribute-lanes",
                        "Write the code of one lane, with an op for each message and instruction",
                        [](const kernel_context& kernel) { lane_distributor(kernel).run(); }),
      cse_pass(),
      shared.on_kernels("xe-verify", "Hold the kernel to the hardware's rules", verify_kernel)
          .optional()
          .rejecting()
          .ending_stage("xegpu"),
  };
}

inline std::vector<pass> passes_to_builtins() {
  return {
      simt_pass("xe-lower-barriers", "Fence only the memory that needs it, and keep subgroups that prefetch together",
                machine_for, lower_barriers),
      module_pass("expand-math", "Spell out functions in operations that the target has",
                  [](mlir::ModuleOp module) { expand_math(module, {.has_approximations = true}); }),
      // The driver is told to round divisions correctly, so an approximate one must be a builtin.
      upstream_pass([] { return mlir::createConvertMathToXeVM(); }),
      // This also spells out minimum and maximum, which the back end would map to OpenCL's, that drop NaNs.
      upstream_pass([] { return mlir::arith::createArithExpandOpsPass({.includeBf16 = true}); }),
      module_pass("xe-lower-typed-dpas", "Lower each dpas of u8, i8 or tf32, whose types upstream would lose",
                  lower_typed_dpas),
      upstream_pass([] { return mlir::createConvertXeGPUToXeVMPass(); }),
      upstream_pass([] { return mlir::createCanonicalizerPass(); }),
      upstream_pass([] { return mlir::createConvertGpuOpsToLLVMSPVOps({.use64bitIndex = true}); }, "gpu.module"),
      upstream_pass([] { return mlir::createConvertXeVMToLLVMPass(); }),
      module_pass("xe-repair-builtins", "Correct the names and the private memory of upstream's calls to builtins",
                  [](mlir::ModuleOp module) {
                    rename_integer_builtins(device_module(module));
                    tidy_private_memory(device_module(module));
                  }),
  };
}

const backend& pipeline() {
  static const backend all{
      .load_dialects =
          [](mlir::MLIRContext& context) {
            load_llvm_dialects(context);
            mlir::registerGPUDialectTranslation(context);
            context.loadDialect<mlir::gpu::GPUDialect, mlir::xegpu::XeGPUDialect, mlir::xevm::XeVMDialect>();
          },
      .plan =
          [](program_op program) {
            plan_kernels(program, machine_for, [](std::string_view text) {
              const pantile::xe::schedule choice = parse_schedule(text);
              return tiling_choice{choice.tile, choice.subgroups};
            });
          },
      .passes = in_order({
          passes_to_lanes(),
          passes_to_builtins(),
          llvm_dialect_passes(),
          {module_pass("xe-erase-bf16", "Hold bf16 as i16, which needs no extension of SPIR-V",
                       [](mlir::ModuleOp module) { erase_bf16(device_module(module)); })},
          llvm_ir_passes(spirv_machine, "function(instsimplify,early-cse,simplifycfg,adce)"),
          {pass{"emit-spirv", "Generate SPIR-V, and validate it", emit_spirv}.emitting("spirv")},
      }),
      .ranks_plans = true,
      .variants = {.strided_alignment = surface_alignment, .proposes_sizes = true},
      .before_plan =
          {program_pass("pack-constants", "Store constant weights as they load best", pack_for_dpas).optional(),
           split_folds_pass([](program_op program) { return machine(is_for_pvc(program)); })}};
  return all;
}

void verify_file(const std::string& path, std::string_view schedule) {
  verify_isolated(path, parse_schedule(schedule).registers);
}

}  // namespace pantile::detail::xe
