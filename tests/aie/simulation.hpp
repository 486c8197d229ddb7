// What the AIE tests share: runs with poisoned outputs, and searches in a design's text.
#pragma once

#include <catch2/catch.hpp>
#include <common/arrays.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/sim/aie_simulator.hpp>
#include <pantile/targets/aie.hpp>

#include <numeric>

#include "support/harness.hpp"

namespace aie_tests {

using namespace pantile;
using namespace pantile::dims;
using namespace support;
using detail::aie_model::run_report;

inline target either_device() { return GENERATE(as<target>(), aie::npu1, aie::npu2); }

struct outcome {
  run_report report;  ///< Of the last kernel.
  std::string fault;  ///< Empty if the numbers are right.
};

inline outcome simulate(const package& compiled, const std::vector<array>& sources, const expected_output& expected,
                        const std::string& trace = "") {
  apps::run_arrays arrays{sources, {apps::poisoned_array(compiled.arguments().back().type, expected.shape)}};
  const run_report report = detail::aie_model::simulate(compiled, arrays.inputs(), arrays.outputs(), trace).back();
  return {report, apps::compare(arrays.results.front(), expected.elements)};
}

inline run_report check(const package& compiled, const std::vector<array>& sources, const expected_output& expected) {
  INFO(compiled.target() << ", " << compiled.detail_contents().kernels.back().schedule);
  const outcome result = simulate(compiled, sources, expected);
  CHECK_THAT(result.fault, Catch::Equals(""));
  return result.report;
}

inline std::size_t count_of(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// x * transpose(w), and the bias if there is a third source.
inline expected_output linear_of(const std::vector<array>& sources) {
  const values x = values_of(sources[0]);
  const values w = values_of(sources[1]);
  const std::int64_t depth = sources[0].shape().back();
  return tabulate(sources[0].shape().front(), sources[1].shape().front(), [&](auto m, auto n) {
    const double* row = x.data() + (m * depth);
    return std::inner_product(row, row + depth, w.data() + (n * depth), sources.size() > 2 ? sources[2].get(n) : 0.0);
  });
}

}  // namespace aie_tests
