// Turns a recipe into a program, through the public language alone.
#pragma once

#include "recipe.hpp"

namespace support {

/// The plan must outlive it.
pantile::detail::request request_of(const recipe& plan, const pantile::options& settings = {});

}  // namespace support
