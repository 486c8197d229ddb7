// A kernel with every kind of argument, and an extent that follows from another.
#pragma once

#include <pantile/lang.hpp>

namespace sample {

using namespace pantile;
using namespace pantile::dims;
using Pairs = dim<"Pairs">;

/// Adds scale * x + offset to `total`. It also gives the sums of neighbouring columns, and each row's number + base.
inline void accumulate(tile<f32> scale, in<f32, M, N> x, out<f32, M, Pairs> pairs, inout<f32, M, N> total,
                       tile<i32> offset, tile<bool> negates, tile<i64> base, out<i64, M> rows) {
  derive<Pairs>(N{} / 2);
  parallel<M, N>([&](auto m, auto n) {
    const auto term = (scale * load(x, m, n)) + cast<f32>(offset);
    store(total, load(total, m, n) + select(negates, -term, term), m, n);
  });
  parallel<M, Pairs>([&](auto m, auto p) { store(pairs, load(x, m, 2 * p) + load(x, m, (2 * p) + 1), m, p); });
  parallel<M>([&](auto m) { store(rows, cast<i64>(coordinate(m)) + base, m); });
}

}  // namespace sample
