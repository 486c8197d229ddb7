// The CPU pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/targets/cpu.hpp>
#include <pantile/targets/cpu/c_header.hpp>
#include <pantile/targets/cpu/exponentials.hpp>
#include <pantile/targets/cpu/object_files.hpp>
#include <pantile/targets/cpu/passes/emit_object.hpp>
#include <pantile/targets/cpu/passes/lower_tiles.hpp>
#include <pantile/targets/cpu/passes/plan.hpp>
#include <pantile/targets/cpu/passes/plan_storage.hpp>
#include <pantile/transforms/expand_math.hpp>

#include <mlir/Dialect/Arith/Transforms/Passes.h>

namespace pantile::detail::cpu {

inline std::vector<pass> passes() {
  // The loops are already in their final form, so LLVM only tidies addresses, hoists what is invariant and unrolls
  // tiny loops, such as those over taps.
  constexpr const char* optimisations =
      "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
      "loop(loop-unroll-full),early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";
  return in_order(
      {{kernel_pass("cpu-plan-storage", "Choose which tiles are kept in scratch memory, and how each matmul runs",
                    [](kernel_op kernel) { plan_storage(kernel, instruction_set_of(program_of(kernel))); }),
        kernel_pass("cpu-lower-tiles", "Turn tiles into loops over vector registers, in a function for each kernel",
                    [](kernel_op kernel) { lower_tiles(kernel, instruction_set_of(program_of(kernel))); }),
        cse_pass(),
        module_pass("expand-math", "Rewrite exp and its kin as polynomials",
                    [](mlir::ModuleOp module) {
                      scale_exponentials(module);
                      expand_math(module);
                    }),
        upstream_pass([] { return mlir::arith::createArithExpandOpsPass({.includeBf16 = true}); })},
       llvm_dialect_passes(),
       llvm_ir_passes(machine_for, optimisations),
       {pass{"emit-object", "Compile the LLVM IR to an ELF object", emit_object}.emitting("asm")}});
}

const backend& pipeline() {
  static const backend target{
      .load_dialects = load_llvm_dialects, .plan = plan, .passes = passes(), .describe_host = describe_host};
  return target;
}

void save_object(const std::string& path, const program& contents) {
  if (!contents.candidates.empty())
    refuse("an object holds code for one instruction set; make one for each, with its own name, or make a package");
  const std::filesystem::path header_path = header_path_for(path);
  pending_file object(path, contents.code);
  pending_file header(header_path, c_header(contents).text());
  object.commit();
  header.commit();
}

}  // namespace pantile::detail::cpu
