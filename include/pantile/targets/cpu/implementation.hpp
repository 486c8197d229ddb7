// The CPU pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/driver/llvm_backend.hpp>
#include <pantile/simt/pipeline.hpp>
#include <pantile/targets/cpu.hpp>
#include <pantile/targets/cpu/c_header.hpp>
#include <pantile/targets/cpu/lower_tiles.hpp>
#include <pantile/targets/cpu/planner.hpp>
#include <pantile/transforms/expand_math.hpp>

#include <llvm/IR/Constants.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>

namespace pantile::detail::cpu {

inline constexpr std::int64_t most_scratch_bytes = 1 << 30;

inline void describe_launch(kernel_info& kernel, const kernel_summary& summary, const block_plan& blocks,
                            const pantile::cpu::schedule& chosen) {
  kernel.schedule = to_string(chosen);
  // The parallel loops come first, in the order of the grid.
  for (auto [along, loop] : llvm::zip(kernel.grid, summary.loops)) {
    along.grain = blocks.at(loop.dimension).grain;
    along.overhead = blocks.at(loop.dimension).overhead;
  }
}

inline void lower_to_registers(pipeline& flow, const instruction_set& isa, std::span<const extents> tiles) {
  program& contents = flow.contents();
  std::vector<mlir::func::FuncOp> kernels;
  std::deque<storage_plan> plans;
  flow.forbid_insertions("cpu-plan-storage");
  flow.run("cpu-plan-storage", [&] {
    for (const auto& [info, summary] : llvm::zip(contents.kernels, flow.summaries())) {
      kernels.push_back(flow.module().lookupSymbol<mlir::func::FuncOp>(info.name));
      annotate(kernels.back(), plans.emplace_back(kernels.back(), summary, isa));
    }
  });
  flow.run("cpu-lower-tiles", [&] {
    for (auto [kernel, info, plan, summary, tile] :
         llvm::zip(kernels, contents.kernels, plans, flow.summaries(), tiles)) {
      const std::int64_t bytes = lower_kernel(kernel, info, summary, contents, plan, isa);
      if (bytes > most_scratch_bytes)
        refuse_at(summary.where, "a tile of {} needs over 1 GiB of scratch memory; use a smaller one",
                  format_extents(tile));
      info.shared_bytes = static_cast<int>(bytes);
    }
    // What the entry function said is in the package.
    for (mlir::Operation& op : llvm::make_early_inc_range(*flow.module().getBody())) {
      if (!mlir::isa<mlir::LLVM::LLVMFuncOp>(op)) op.erase();
    }
    erase_dead_ops(flow.module());
  });
  flow.run(mlir::createCSEPass());
}

/// x86 has no vector exponential, and the code may call no library.
inline void expand_exponentials(mlir::Operation* module) {
  std::vector<mlir::Operation*> found = ops_in(module);
  std::erase_if(found, [](mlir::Operation* op) { return !mlir::isa<mlir::math::ExpOp>(op); });
  if (found.empty()) return;
  mlir::RewritePatternSet patterns(module->getContext());
  mlir::populateMathPolynomialApproximationPatterns(patterns, [](llvm::StringRef /*name*/) { return true; });
  const auto only_those = mlir::GreedyRewriteConfig().setStrictness(mlir::GreedyRewriteStrictness::ExistingOps);
  if (mlir::failed(mlir::applyOpPatternsGreedily(found, std::move(patterns), only_those))) fail("it did not converge");
}

/// A package carries its constants beside the code; an object for a linker must hold them.
inline void embed_constants(llvm::Module& module, const program& contents) {
  for (const auto& [number, buffer] : llvm::enumerate(contents.buffers)) {
    if (buffer.role != buffer_role::constant) continue;
    llvm::Constant* bytes = llvm::ConstantDataArray::getString(module.getContext(), buffer.contents.view(), false);
    auto* global =
        llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(constant_symbol(contents, number), bytes->getType()));
    global->setInitializer(bytes);
    global->setConstant(true);
    global->setAlignment(llvm::Align(64));
  }
}

inline program lower_to_object(pipeline& flow, const instruction_set& isa) {
  flow.run("expand-math", [&] {
    expand_exponentials(flow.module());
    expand_math(flow.module());
  });
  flow.run(mlir::arith::createArithExpandOpsPass({.includeBf16 = true}));
  convert_to_llvm_dialect(flow);
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  llvm_backend backend(flow, "x86_64-unknown-linux-gnu", isa.processor, isa.extension, LLVMCodeGenLevelDefault,
                       LLVMRelocPIC);
  // The loops are already in their final form, so LLVM only tidies addresses, hoists what is invariant and unrolls
  // tiny loops, such as those over taps.
  backend.optimize(
      "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
      "loop(loop-unroll-full),early-cse,instcombine<no-verify-fixpoint>,simplifycfg)");
  if (flow.stops_at("llvm")) return flow.finish_with(backend.text());
  // Code generation changes the module, so the trace's assembly is made from a copy.
  const std::unique_ptr<llvm::Module> copy(llvm::unwrap(LLVMCloneModule(llvm::wrap(&backend.module()))));
  if (flow.stops_at("object")) embed_constants(backend.module(), flow.contents());
  std::string code;
  flow.run_outside(
      "emit-object", "asm", [&] { code = backend.emit(LLVMObjectFile); },
      [&] {
        backend.module() = std::move(*copy);
        return backend.emit(LLVMAssemblyFile);
      });
  return flow.finish_with(std::move(code));
}

program lower(const request& job) {
  const pantile::cpu::schedule choice = parse_schedule(job.schedule);
  const instruction_set& isa = instruction_sets.at(static_cast<std::size_t>(choice.isa));
  mlir::MLIRContext context(llvm_translations(), mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<pantile_dialect, mlir::LLVM::LLVMDialect>();
  const tile_module probe = build_tile_ir(context, job.source, {});
  check_names({.tile = choice.tile}, probe);
  std::vector<block_plan> blocks;
  std::vector<extents> tiles;
  for (const kernel_summary& kernel : probe.summaries) {
    blocks.push_back(planner(isa, level_2_cache_bytes(), kernel, choice.tile).plan());
    extents& tile = tiles.emplace_back();
    for (const loop_summary& loop : kernel.loops) tile.set(loop.dimension, blocks.back().at(loop.dimension).size);
  }
  pipeline flow(context, job, tiles);
  program& contents = flow.contents();
  contents.instruction_set = isa.name;
  for (auto [kernel, summary, planned, tile] : llvm::zip(contents.kernels, flow.summaries(), blocks, tiles))
    describe_launch(kernel, summary, planned, {tile, choice.isa});
  if (flow.stops_at("tile")) return flow.finish_with_ir();
  lower_to_registers(flow, isa, tiles);
  return lower_to_object(flow, isa);
}

void save_object(const std::string& path, const program& contents) {
  const std::filesystem::path header_path = std::filesystem::path(path).replace_extension(".h");
  if (std::filesystem::path(path).extension() != ".o")
    refuse("an object needs a name that ends in .o, so that its header can end in .h; '{}' does not", path);
  pending_file object(path, contents.code);
  pending_file header(header_path, c_header(contents).text());
  object.commit();
  header.commit();
}

}  // namespace pantile::detail::cpu
