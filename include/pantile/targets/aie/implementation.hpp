// The AIE pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/targets/aie/passes/emit.hpp>
#include <pantile/targets/aie/passes/form_fifos.hpp>
#include <pantile/targets/aie/passes/legalise.hpp>
#include <pantile/targets/aie/passes/older_acquires.hpp>
#include <pantile/targets/aie/passes/pack.hpp>
#include <pantile/targets/aie/passes/plan.hpp>
#include <pantile/targets/aie/passes/select_instructions.hpp>
#include <pantile/targets/aie/passes/vectorise.hpp>
#include <pantile/targets/aie/passes/write_sequence.hpp>

#include <mlir/Transforms/Passes.h>

namespace pantile::detail::aie {

/// Runs on the function of each kernel, from aie-pack until aie-distribute.
template <class Result>
pass function_pass(std::string name, std::string summary, Result (*action)(mlir::func::FuncOp, const machine&)) {
  return module_pass(std::move(name), std::move(summary), [action](mlir::ModuleOp module) {
    for (mlir::func::FuncOp function : llvm::to_vector(module.getOps<mlir::func::FuncOp>())) {
      if (function.isPublic()) action(function, machine_of(function));
    }
    erase_unused_routines(module);
  });
}

template <class Pass>
pass device_pass(std::string name, std::string summary) {
  return module_pass(std::move(name), std::move(summary), [](mlir::ModuleOp module) {
    for (const device_op device : module.getOps<device_op>()) Pass(device).run();
  });
}

const backend& pipeline() {
  static const backend all{
      .load_dialects = load_dialects,
      .plan = plan_kernels,
      .passes = {
          kernel_pass("aie-simplify", "Drop repeated and unused work, so that no tile is moved twice", simplify)
              .optional(),
          program_pass("aie-pack", "Spread tiles over the cores, route them, and place them in each core's memory",
                       pack)
              .rejecting()
              .also_named("aie-tile"),
          function_pass("aie-vectorise", "Write loops over 16-lane vectors and instruction-sized matmuls", vectorise),
          function_pass("aie-select-instructions", "Choose aievec ops and shuffle modes", select_instructions),
          function_pass("aie-legalise", "Expand every op that mlir-aie and Peano are not known to lower", legalise),
          upstream_pass([] { return mlir::createCSEPass(); }).optional(),
          function_pass("aie-distribute", "Make an aie.device with a copy of the kernel on each core", distribute),
          device_pass<fifo_former>("aie-form-fifos", "Turn the streams into objectFIFOs and their links"),
          device_pass<sequence_writer>("aie-write-sequence",
                                       "Fit the transfers into descriptors, in a runtime sequence"),
          module_pass("aie-older-acquires", "With older_acquire=1, make each acquire return a subview",
                      use_older_acquires)
              .optional(),
          pass{"emit-aie", "Hold the design to the hardware's rules, and print it", emit_design}.emitting("mlir"),
      }};
  return all;
}

void verify_design(std::string_view text, const std::string& name, std::string_view target_name) {
  const std::scoped_lock turn(llvm_in_use);
  const parsed_text parsed(text, name);
  if (parsed.module().getBody()->empty()) refuse("{}: it holds no design", name);
  check_only_modelled_ops(parsed.module());
  verify_module(parsed.module(), target_name == pantile::aie::npu2.name);
}

}  // namespace pantile::detail::aie
