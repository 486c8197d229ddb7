// Runs a CPU kernel once it is a function on pointers, a piece of its grid at a time, as the runtime calls it.
#pragma once

#include <pantile/runtime/host/tiling.hpp>
#include <pantile/sim/cpu/intrinsics.hpp>
#include <pantile/sim/stage.hpp>

namespace pantile::detail::cpu_model {

inline void run_stage(stage_run run, const stage_kernel& kernel, mlir::LLVM::LLVMFuncOp function) {
  // Several threads make the runtime cut pieces that are smaller than a tile.
  constexpr int threads = 3;
  add_llvm(run.handlers);
  add_x86_intrinsics(run.handlers);
  address_space& addresses = *run.handlers.addresses;
  watcher& watch = *run.handlers.watch;
  watch.name_of = [](const position& who) { return fmt::format("piece {} of the grid", who.group); };

  const packed_arguments<lane> packed = launch_arguments(run, kernel);
  const cpu::tiling pieces(kernel.info().grid, kernel.sizes.values, threads);
  std::array arguments{memory("the list of tensors", std::as_bytes(packed.pointers())),
                       memory("the list of extents", std::as_bytes(std::span(kernel.sizes.dynamic_sizes))),
                       memory("scratch memory", kernel.info().shared_bytes, &watch),
                       memory("the bounds of the piece", 2 * sizeof(lane) * kernel.info().grid.size())};
  if (function.getNumArguments() != arguments.size()) fail("the kernel's arguments have changed");

  const routine code(function.getBody(), run.handlers);
  agent runner(code);
  for (auto [argument, given] : llvm::zip(function.getArguments(), arguments))
    runner.lanes_of(argument).front() = addresses.address_of(given);
  for (std::int64_t number = 0; number < pieces.count(); ++number) {
    watch.who = {number};
    arguments[2].forget();
    arguments[3].write(0, number_type(), pieces.tile(number).data(), 2 * std::ssize(kernel.info().grid));
    runner.jump(0);
    run_alone(runner, watch);
  }
}

}  // namespace pantile::detail::cpu_model
