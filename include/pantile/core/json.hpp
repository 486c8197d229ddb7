// A check on JSON from users' files, before it is read into structs.
#pragma once

#include <nlohmann/json.hpp>
#include <pantile/core/error.hpp>

#include <cmath>

namespace pantile::detail {

/// Copying JSON recurses, so it may not nest without limit. And the library casts a real number to whatever integer is
/// asked for, which is undefined if it does not fit; no real field of ours is that large.
inline void refuse_outsize(const nlohmann::json& value, int depth = 0) {
  constexpr int deepest = 64;
  if (value.is_number_float() && std::abs(value.get<double>()) >= 0x1p31)
    refuse("it is damaged: the number {} is out of range", value.get<double>());
  if (!value.is_structured()) return;
  if (depth == deepest) refuse("it nests more than {} deep", deepest);
  for (const nlohmann::json& part : value) refuse_outsize(part, depth + 1);
}

}  // namespace pantile::detail
