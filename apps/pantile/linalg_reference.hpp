// The reference for a .mlir file: the same function, lowered to scalar loops by upstream MLIR alone.
#pragma once

#include <common/arrays.hpp>
#include <pantile/check.hpp>

namespace apps {

struct opinion {
  pantile::verdict result = pantile::verdict::not_checked;
  std::string text;
};

/// Where the reference cannot be had, the opinion says so and why.
opinion check_against_loops(const pantile::linalg_file& file, const argument_list& arguments, const run_arrays& arrays);

}  // namespace apps
