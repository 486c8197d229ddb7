// What the examples share: a target from the command line, random data, and a check against plain C++.
#pragma once

#include <pantile/pantile.hpp>

#include <cmath>
#include <cstdio>
#include <random>

namespace example {

inline pantile::target target_named(std::string_view name) {
  using namespace pantile;
  for (const target& each : std::array<target, 6>{cpu::host, xe::pvc, xe::bmg, aie::npu1, aie::npu2, nv::sm90}) {
    if (each.name == name) return each;
  }
  throw std::runtime_error("choose cpu, xe-pvc, xe-bmg, aie-npu1, aie-npu2 or nv-sm90");
}

inline pantile::array random_array(pantile::element type, std::vector<std::int64_t> shape) {
  static std::mt19937 random(1);  // A fixed seed, so that a failure can be repeated.
  pantile::array values(type, std::move(shape));
  for (std::int64_t index = 0; index < values.size(); ++index) values.set(index, std::normal_distribution()(random));
  return values;
}

inline pantile::array array_of(pantile::element type, std::vector<std::int64_t> shape,
                               const std::vector<double>& given) {
  pantile::array values(type, std::move(shape));
  for (std::int64_t index = 0; index < values.size(); ++index) values.set(index, given.at(index));
  return values;
}

/// Full of NaN, so that an element that was never stored shows.
inline pantile::array result_array(pantile::element type, std::vector<std::int64_t> shape) {
  pantile::array values(type, std::move(shape));
  for (std::int64_t index = 0; index < values.size(); ++index) values.set(index, NAN);
  return values;
}

/// Row `row` of `x` times row `column` of `w`.
inline double dot(const pantile::array& x, std::int64_t row, const pantile::array& w, std::int64_t column) {
  const std::int64_t depth = x.shape().back();
  double sum = 0;
  for (std::int64_t k = 0; k < depth; ++k) sum += x.get((row * depth) + k) * w.get((column * depth) + k);
  return sum;
}

/// Compares each element with `expected(position)`, to f16's precision.
template <class Expected>
void check(const std::string& device, const pantile::array& result, const Expected& expected) {
  for (std::int64_t index = 0; index < result.size(); ++index) {
    const double wanted = expected(index);
    const bool is_close = std::abs(result.get(index) - wanted) <= 2e-3 * (1 + std::abs(wanted));
    if (!is_close) throw std::runtime_error(fmt::format("element {} is {}, not {}", index, result.get(index), wanted));
  }
  fmt::print("{} elements are right, on {}\n", result.size(), device);
}

/// Runs `body` for the target that the first argument names, or for xe-pvc.
inline int main(int count, char** words, void (*body)(const pantile::target&)) noexcept {
  try {
    body(target_named(count > 1 ? words[1] : "xe-pvc"));
    return 0;
  } catch (const std::exception& problem) {
    (void)std::fprintf(stderr, "%s\n", problem.what());
    return 1;
  }
}

}  // namespace example
