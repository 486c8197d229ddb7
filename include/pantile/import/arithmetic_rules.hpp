// What the importer can work out itself, bit for bit as every target would: the operations that IEEE 754 specifies.
#pragma once

#include <pantile/import/bounds.hpp>

namespace pantile::detail::importer {

/// Of operands that f32 holds, before the rounding to f32. A double has enough bits that rounding twice does no harm.
inline std::optional<double> exact_result(operation what, double a, double b) {
  switch (what) {
    case operation::add: return a + b;
    case operation::subtract: return a - b;
    case operation::multiply: return a * b;
    case operation::divide: return a / b;
    case operation::square_root: return std::sqrt(a);
    case operation::negate: return -a;
    case operation::absolute: return std::fabs(a);
    default: return std::nullopt;
  }
}

/// Whether multiplying by the reciprocal of `divisor` rounds as dividing does, for each of the 65,536 values of `half`.
inline bool has_exact_reciprocal(float divisor, element half) {
  const float reciprocal = 1 / divisor;
  if (!std::isnormal(divisor) || !std::isnormal(reciprocal)) return false;
  // The sign changes nothing, and the values from infinity on are the same either way.
  for (std::uint16_t bits = 0;; ++bits) {
    const float x = half == element::f16 ? static_cast<float>(std::bit_cast<f16>(bits))
                                         : static_cast<float>(std::bit_cast<bf16>(bits));
    if (std::isinf(x)) return true;
    if (rounded(x * reciprocal, half) != rounded(x / divisor, half)) return false;
  }
}

/// What a sum, a minimum or a maximum of no terms is.
inline double identity_of(operation combiner, element type) {
  if (combiner == operation::add) return 0;
  return combiner == operation::minimum ? values_of(type).most : values_of(type).least;
}

}  // namespace pantile::detail::importer
