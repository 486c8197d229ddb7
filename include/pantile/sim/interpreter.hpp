// An interpreter for MLIR: func, scf, cf, arith, math, vector and memref, and whatever else a handler is added for.
//
//   handler_table handlers = standard_handlers();
//   handlers.add("gpu.barrier", [](translator& code, mlir::Operation* op) { code.emit([](agent& self) { ... }); });
//   const routine body(function.getBody(), handlers);
//   agent thread(body);
//   thread.bind(function.getArgument(0), input);
//   while (thread.run() != agent::state::finished) ...
//
// An access outside a buffer, or a read of what was never written, throws with the op's place. With a `watcher`, such
// a read gives a mark instead, which spreads to whatever is computed from it.
#pragma once

#include <pantile/sim/interpreter/arithmetic.hpp>
#include <pantile/sim/interpreter/buffers.hpp>
#include <pantile/sim/interpreter/control.hpp>
#include <pantile/sim/interpreter/sums.hpp>
#include <pantile/sim/interpreter/transfers.hpp>
#include <pantile/sim/interpreter/vectors.hpp>

namespace pantile::detail::interpreter {

inline handler_table standard_handlers() {
  handler_table handlers;
  add_arithmetic(handlers);
  add_control(handlers);
  add_buffers(handlers);
  add_transfers(handlers);
  add_vectors(handlers);
  add_sums(handlers);
  return handlers;
}

}  // namespace pantile::detail::interpreter
