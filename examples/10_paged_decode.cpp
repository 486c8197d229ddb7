// One step of decoding from a paged KV cache, in which a group of query heads shares each key head. A loaded value can
// be an index, and a loop's bound.
#include "example.hpp"

using namespace pantile;
using namespace pantile::dims;

namespace {

using Heads = dim<"Heads">;
using Group = dim<"Group">;
using D = dim<"D">;
using Pages = dim<"Pages">;  // Of the whole cache.
using Slots = dim<"Slots">;  // Of one page.
using Owned = dim<"Owned">;  // The most pages that one sequence has.

constexpr int slots = 16;

using cache = in<f16, Pages, Slots, Heads, D>;

void decode(in<f16, B, Heads, Group, D> q, cache keys, cache values, in<i32, B, Owned> table, in<i32, B> lengths,
            tile<f32> scale, out<f32, B, Heads, Group, D> o) {
  parallel<B, Heads, Group>([&](auto b, auto h, auto g) {
    whole<D>([&](auto d) {
      const std::tuple start{full<f32>(-1e30, b, h, g), zeros<f32>(b, h, g), zeros<f32>(b, h, g, d)};
      const auto row = fold_below<N>(load(lengths, b), start, [&](auto n, auto peak, auto total, auto acc) {
        const auto cached = [&](const cache& from) { return load(from, load(table, b, n / slots), n % slots, h, d); };
        const auto scores = mma(load(q, b, h, g, d), cached(keys), zeros<f32>(b, h, g, n)) * scale;
        const auto higher = max(peak, max<N>(scores));
        const auto weights = exp(scores - higher);
        const auto decay = exp(peak - higher);
        return std::tuple{higher, (total * decay) + sum<N>(weights),
                          mma(cast<f16>(weights), cached(values), acc * decay)};
      });
      store(o, std::get<2>(row) / std::get<1>(row), b, h, g, d);
    });
  });
}

void demonstrate(const target& machine) {
  constexpr std::int64_t heads = 2;
  constexpr std::int64_t group = 4;
  constexpr std::int64_t size = 32;
  constexpr double scale = 0.125;
  const extents sizes{B{dynamic},     Heads{heads}, Group{group}, D{size},
                      Pages{dynamic}, Slots{slots}, Owned{3},     N{3 * slots}};
  const package compiled = compile(decode, sizes, machine);
  const array q = example::random_array(element::f16, {2, heads, group, size});
  const array keys = example::random_array(element::f16, {5, slots, heads, size});
  const array values = example::random_array(element::f16, keys.shape());
  const array table = example::array_of(element::i32, {2, 3}, {4, 0, 2, 1, -1, -1});
  const array lengths = example::array_of(element::i32, {2}, {41, 7});
  const array factor = example::array_of(element::f32, {}, {scale});
  array o = example::result_array(element::f32, q.shape());
  const std::string device = run(compiled, {q, keys, values, table, lengths, factor}, {o});
  example::check(device, o, [&](auto index) {
    const std::int64_t query = index / size;
    const std::int64_t sequence = query / group / heads;
    double total = 0;
    double weighted = 0;
    for (std::int64_t token = 0; token < std::llrint(lengths.get(sequence)); ++token) {
      const std::int64_t slot = (std::llrint(table.get((sequence * 3) + (token / slots))) * slots) + (token % slots);
      const std::int64_t first = ((slot * heads) + (query / group % heads)) * size;
      double score = 0;
      for (std::int64_t d = 0; d < size; ++d) score += q.get((query * size) + d) * keys.get(first + d);
      total += std::exp(score * scale);
      weighted += std::exp(score * scale) * values.get(first + (index % size));
    }
    return weighted / total;
  });
}

}  // namespace

int main(int count, char** words) { return example::main(count, words, demonstrate); }
