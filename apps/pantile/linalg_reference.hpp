// The reference for a .mlir file: the same function, lowered to scalar loops by upstream MLIR alone.
#pragma once

#include <common/arrays.hpp>
#include <pantile/check.hpp>

namespace apps {

struct reference_verdict {
  pantile::verdict result = pantile::verdict::not_checked;
  std::string text;
};

/// Where the reference cannot be had, the verdict says so and why.
reference_verdict check_against_loops(const pantile::linalg_file& file, const argument_list& arguments,
                                      const run_arrays& arrays);

}  // namespace apps
