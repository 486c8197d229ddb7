// A step of AdamW. It updates three tensors in place, and takes what changes from step to step as run-time scalars.
#include "example.hpp"

using namespace pantile;
using namespace pantile::dims;

namespace {

constexpr double beta1 = 0.9;
constexpr double beta2 = 0.999;
constexpr double epsilon = 1e-8;
constexpr double decay = 0.01;

void adamw(in<f32, N> gradients, tile<f32> rate, tile<i32> step, inout<f32, N> weights, inout<f32, N> means,
           inout<f32, N> squares) {
  parallel<N>([&](auto n) {
    const auto gradient = load(gradients, n);
    const auto mean = (beta1 * load(means, n)) + ((1 - beta1) * gradient);
    const auto square = (beta2 * load(squares, n)) + ((1 - beta2) * gradient * gradient);
    const auto unbiased = [&](auto moment, double beta) { return moment / (1 - pow(beta, cast<f32>(step))); };
    auto weight = load(weights, n) * (1 - (rate * decay));
    weight -= rate * unbiased(mean, beta1) / (sqrt(unbiased(square, beta2)) + epsilon);
    store(weights, weight, n);
    store(means, mean, n);
    store(squares, square, n);
  });
}

void demonstrate(const target& machine) {
  constexpr std::int64_t count = 1000;
  constexpr double rate = 0.125;
  constexpr int steps = 3;
  const package compiled = compile(adamw, N{dynamic}, machine);
  const array gradients = example::random_array(element::f32, {count});
  const array first_weights = example::random_array(element::f32, {count});
  array weights = first_weights;
  array means(element::f32, {count});
  array squares(element::f32, {count});
  std::string device;
  for (int step = 1; step <= steps; ++step) {
    const array given_rate = example::array_of(element::f32, {}, {rate});
    const array given_step = example::array_of(element::i32, {}, {static_cast<double>(step)});
    device = run(compiled, {gradients, given_rate, given_step}, {weights, means, squares});
  }
  // While the gradient stays the same, each step goes against its sign by the rate.
  example::check(device, weights, [&](auto index) {
    const double direction = gradients.get(index) / (std::fabs(gradients.get(index)) + epsilon);
    double weight = first_weights.get(index);
    for (int step = 0; step < steps; ++step) weight = (weight * (1 - (rate * decay))) - (rate * direction);
    return weight;
  });
}

}  // namespace

int main(int count, char** words) { return example::main(count, words, demonstrate); }
