// Runs a Hopper package on the CPU, thread by thread, from the NVVM that its PTX was made from. It stops at a deadlock,
// a race or a breach of bounds. It shows what the code computes, and says nothing of its speed.
#pragma once

#include <pantile/runtime/launch.hpp>

namespace pantile::detail::nv_model {

void interpret(const package& compiled, const inputs& sources, const outputs& results);

}  // namespace pantile::detail::nv_model
