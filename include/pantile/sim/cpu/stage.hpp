// Runs a CPU kernel once it is a function on pointers, a piece of its grid at a time, as the runtime calls it.
#pragma once

#include <pantile/runtime/host/tiling.hpp>
#include <pantile/sim/cpu/amx.hpp>
#include <pantile/sim/stage.hpp>

namespace pantile::detail::cpu_model {

/// What the function that gives the size of a kernel's packed constants returns; 0 if there is none.
inline std::int64_t panel_bytes(mlir::Operation* module, const kernel_info& kernel) {
  auto function = mlir::dyn_cast_if_present<mlir::LLVM::LLVMFuncOp>(
      mlir::SymbolTable::lookupSymbolIn(module, cpu::panel_bytes_symbol(kernel)));
  if (!function || function.isExternal()) return 0;
  const mlir::ValueRange results = function.front().getTerminator()->getOperands();
  const auto bytes = results.empty() ? std::nullopt : mlir::getConstantIntValue(results.front());
  if (!bytes) fail("{} returns no constant", cpu::panel_bytes_symbol(kernel));
  return bytes_for(*bytes, 1);
}

inline void run_stage(stage_run run, const stage_kernel& kernel, mlir::LLVM::LLVMFuncOp function) {
  // Several threads make the runtime cut pieces that are smaller than a tile.
  constexpr int threads = 3;
  add_llvm(run.handlers);
  add_x86_intrinsics(run.handlers);
  add_amx(run.handlers);
  address_space& addresses = *run.handlers.addresses;
  watcher& watch = *run.handlers.watch;
  watch.name_of = [](const position& who) { return fmt::format("piece {} of the grid", who.group); };

  const packed_arguments<lane> packed = launch_arguments(run, kernel);
  const cpu::tiling pieces(kernel.info().grid, kernel.sizes.values, threads);
  memory panels("the packed constants", panel_bytes(function->getParentOp(), kernel.info()), &watch);
  std::vector<lane> pointers(packed.pointers().begin(), packed.pointers().end());
  pointers.push_back(addresses.address_of(panels));
  std::array arguments{memory("the list of tensors", std::as_bytes(std::span(pointers))),
                       memory("the list of extents", std::as_bytes(std::span(kernel.sizes.dynamic_sizes))),
                       memory("scratch memory", kernel.info().shared_bytes, &watch),
                       memory("the bounds of the piece", 2 * sizeof(lane) * kernel.info().grid.size())};
  if (function.getNumArguments() != arguments.size()) fail("the kernel's arguments have changed");

  memory part("the part to pack", 2 * sizeof(lane));
  if (auto packer = mlir::dyn_cast_if_present<mlir::LLVM::LLVMFuncOp>(
          mlir::SymbolTable::lookupSymbolIn(function->getParentOp(), cpu::packer_symbol(kernel.info())))) {
    if (packer.getFunctionType() != function.getFunctionType() || packer.isExternal())
      fail("the arguments of the kernel's packer have changed");
    const routine packing(packer.getBody(), run.handlers);
    agent once(packing);
    once.lanes_of(packer.getArgument(0)).front() = addresses.address_of(arguments[0]);
    once.lanes_of(packer.getArgument(3)).front() = addresses.address_of(part);
    for (std::array<lane, 2> numbers{0, 2}; numbers[0] < numbers[1]; ++numbers[0]) {
      watch.who = {numbers[0]};
      part.write(0, number_type(), numbers.data(), 2);
      once.jump(0);
      run_alone(once, watch);
    }
  }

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
