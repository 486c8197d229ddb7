// Seeded combinations of shape, type, transposition, batch and epilogue, each with its expected result.
#pragma once

#include <support/harness.hpp>

namespace sweep {

struct problem {
  std::string description;
  pantile::detail::request job;
  std::vector<pantile::array> sources;
  support::expected_output expected;
};

problem make_problem(unsigned seed);

}  // namespace sweep
