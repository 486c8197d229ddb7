// The passes that GPUs share, for their pipelines to list.
#pragma once

#include <pantile/simt/passes/align_buffers.hpp>
#include <pantile/simt/passes/defer_reductions.hpp>
#include <pantile/simt/passes/form_boxes.hpp>
#include <pantile/simt/passes/form_branches.hpp>
#include <pantile/simt/passes/materialise.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>
#include <pantile/simt/passes/peel_masks.hpp>
#include <pantile/simt/passes/plan.hpp>
#include <pantile/simt/passes/select_instructions.hpp>
#include <pantile/simt/passes/unroll_loops.hpp>
#include <pantile/transforms/split_folds.hpp>

namespace pantile::detail {

inline pass split_folds_pass(simt_machine (*machine_of)(program_op)) {
  return program_pass("split-folds", "Share a long sum among more tiles, and add their parts in a second kernel",
                      [=](program_op program) {
                        const simt_machine machine = machine_of(program);
                        split_folds(program, {machine.speed.cores, machine.largest_cluster > 1});
                      })
      .optional();
}

struct simt_passes {
  machine_finder machine_for;

  [[nodiscard]] pass on_kernels(std::string name, std::string summary,
                                std::function<void(const kernel_context&)> action) const {
    return simt_pass(std::move(name), std::move(summary), machine_for, std::move(action));
  }

  [[nodiscard]] pass select_instructions() const {
    return on_kernels("select-instructions", "Mark each mma that has a matrix instruction, and narrow its operands",
                      detail::select_instructions);
  }

  [[nodiscard]] pass form_branches() const {
    return on_kernels("form-branches", "Turn a uniform select between loops into a branch", detail::form_branches)
        .optional();
  }

  [[nodiscard]] pass form_boxes() const {
    return on_kernels("form-boxes", "Turn a gather that is a box with guarded edges into a read", detail::form_boxes)
        .optional();
  }

  [[nodiscard]] pass unroll_loops() const {
    return on_kernels("unroll-loops", "Write out short loops, and load once what they load twice", detail::unroll_loops)
        .optional();
  }

  [[nodiscard]] pass defer_reductions() const {
    return on_kernels("defer-reductions", "Reduce after a loop that only accumulates, not in each step",
                      detail::defer_reductions)
        .optional();
  }

  [[nodiscard]] pass align_buffers(const alignment_rule& rule) const {
    return program_pass("align-buffers", "Decide what alignment the code may count on in each buffer",
                        [rule](program_op program) { detail::align_buffers(program, rule); });
  }

  /// `prepare` sees each kernel before it is outlined, and `finish` after.
  [[nodiscard]] pass outline_kernels(void (*prepare)(const kernel_context&),
                                     void (*finish)(const kernel_context&)) const {
    return program_pass("outline-kernels", "Move each kernel into a gpu.func, in which a workgroup finds its tile",
                        [=, finder = machine_for](program_op program) {
                          if (prepare != nullptr) for_each_kernel(program, finder, prepare);
                          detail::outline_kernels(program, finder);
                          if (finish != nullptr) for_each_kernel(program, finder, finish);
                        });
  }

  [[nodiscard]] pass assign_layouts() const {
    return on_kernels("assign-layouts", "Say which lane holds each element of every tile", detail::assign_layouts);
  }

  [[nodiscard]] pass materialise() const {
    return on_kernels("materialise", "Send what passes between subgroups through shared memory", detail::materialise)
        .rejecting();
  }

  /// Of the innermost loops that `gains` picks.
  [[nodiscard]] pass peel_masks(bool (*gains)(mlir::scf::ForOp)) const {
    const auto peel = [gains](const kernel_context& kernel) {
      const auto loops = ops_in<mlir::scf::ForOp>(kernel.function);
      for (const mlir::scf::ForOp loop : llvm::reverse(loops)) {
        if (gains(loop) && ops_in<mlir::scf::ForOp>(loop).empty()) detail::peel_masks(loop, kernel.plan.tile);
      }
      erase_dead_ops(kernel.function);
    };
    return on_kernels("peel-masks", "Keep masks out of the steps that do not need them", peel).optional();
  }
};

}  // namespace pantile::detail
