// The commands that run IR in the interpreter.
#pragma once

#include "compilation.hpp"

namespace apps {

/// Runs the IR after the target's `lane_pass`, for a target that has no other model. Returns on what it ran.
std::string interpret(const compilation& how, const known_target& chosen, const pantile::extents& sizes,
                      run_arrays& arrays);

}  // namespace apps
