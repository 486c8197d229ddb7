#pragma once

#include <pantile/dialect/ir.hpp>

namespace pantile::detail {

inline void check_tiling(kernel_op /*kernel*/) {}

}  // namespace pantile::detail
