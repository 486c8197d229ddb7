// A grouped product for a mixture of experts. Each expert multiplies just the tokens that were routed to it, and adds
// its weighted results to theirs.
#include "example.hpp"

using namespace pantile;
using namespace pantile::dims;

namespace {

using Experts = dim<"Experts">;
using Blocks = dim<"Blocks">;
using Rows = dim<"Rows">;

/// The router has sorted the tokens into blocks that each belong to one expert. A row with no token holds -1, and so
/// does a block with no expert.
void experts(in<f16, M, K> x, in<f16, Experts, N, K> w, in<i32, Blocks> owners, in<i32, Blocks, Rows> tokens,
             in<f32, Blocks, Rows> gates, inout<f32, M, N> y) {
  parallel<Blocks, Rows, N>([&](auto block, auto row, auto n) {
    const auto expert = load(owners, block);
    when(expert >= 0, [&] {
      const auto token = load(tokens, block, row);
      const auto total = fold<K>(zeros<f32>(block, row, n),
                                 [&](auto k, auto acc) { return mma(load(x, token, k), load(w, expert, n, k), acc); });
      atomic_add(y, total * load(gates, block, row), token, n);
    });
  });
}

void demonstrate(const target& machine) {
  constexpr int count = 20;
  constexpr int width = 48;
  constexpr int depth = 64;
  constexpr int rows = 16;
  const package compiled =
      compile(experts, {M{dynamic}, N{width}, K{depth}, Experts{3}, Blocks{dynamic}, Rows{rows}}, machine);
  const array x = example::random_array(element::f16, {count, depth});
  const array w = example::random_array(element::f16, {3, width, depth});
  // Token t goes to the experts t % 3 and (t + 1) % 3. The last block is spare.
  const array owners = example::array_of(element::i32, {4}, {0, 1, 2, -1});
  array tokens = example::array_of(element::i32, {4, rows}, std::vector<double>(std::size_t{4} * rows, -1));
  array gates(element::f32, {4, rows});
  std::array<int, 3> filled{};
  for (int choice = 0; choice < 2 * count; ++choice) {
    const int token = choice / 2;
    const int expert = (token + (choice % 2)) % 3;
    const int slot = (expert * rows) + filled.at(expert)++;
    tokens.set(slot, token);
    gates.set(slot, choice % 2 == 0 ? 0.75 : 0.25);
  }
  array y(element::f32, {count, width});
  const std::string device = run(compiled, {x, w, owners, tokens, gates}, {y});
  example::check(device, y, [&](auto index) {
    const auto token = index / width;
    double total = 0;
    for (int k = 0; k < depth; ++k) {
      const auto weight = [&](auto expert) { return w.get((((expert % 3 * width) + (index % width)) * depth) + k); };
      total += x.get((token * depth) + k) * ((0.75 * weight(token)) + (0.25 * weight(token + 1)));
    }
    return total;
  });
}

}  // namespace

int main(int count, char** words) { return example::main(count, words, demonstrate); }
