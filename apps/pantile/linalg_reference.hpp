// The reference for a .mlir file: the same function, evaluated in f64 with a bound on each element's error.
#pragma once

#include <common/reference.hpp>
#include <pantile/check.hpp>

namespace apps {

struct reference_verdict {
  pantile::verdict result = pantile::verdict::not_checked;
  std::string text;
  bool has_reference = true;
};

/// Puts the comparison of an output of `size` elements into words. `name` may say which output it is.
inline reference_verdict verdict_of(const bounds::comparison& found, std::int64_t size, const std::string& name = "") {
  const std::string prefix = name.empty() ? "" : name + ": ";
  if (found.wrong.count > 0) return {pantile::verdict::wrong, prefix + found.fault()};
  if (found.undecided.count > 0) return {pantile::verdict::not_checked, "could not judge: " + prefix + found.doubt()};
  return {pantile::verdict::right, fmt::format("{}{} elements checked: all agree with the reference", found.checked,
                                               found.checked < size ? fmt::format(" of {}", size) : "")};
}

/// Where the reference cannot be had, the verdict says so and why.
reference_verdict check_against_linalg(const pantile::linalg_file& file, const argument_list& arguments,
                                       const run_arrays& arrays, const bounds::precision& asked);

}  // namespace apps
