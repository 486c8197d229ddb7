// Runs a kernel on the target that PANTILE_TEST_TARGET names, and compares with values that the test worked out.
//
// With PANTILE_TEST_EXPORT set, it does not run the kernel: it saves the package, the inputs and the expected outputs
// in a folder there, for `pantile-bench check` on a GPU host.
#pragma once

#include <pantile/check/bounds/sums.hpp>
#include <pantile/pantile.hpp>

#include <string>
#include <vector>

#include "errors.hpp"

namespace support {

namespace bounds = pantile::detail::bounds;
using values = std::vector<double>;

struct expected_output {
  std::vector<std::int64_t> shape;
  values elements;
  /// What each element may be. Without them, it must be as near as `bounds::around` says.
  std::vector<bounds::enclosure> enclosures{};
  /// What an `inout` holds at first.
  std::optional<pantile::array> start{};
};

const pantile::target& test_target();
/// With PANTILE_TEST_PASSES set, the IR after every pass is run too.
bool checks_passes();
bool is_cpu();
bool is_hopper();
bool is_aie();
/// Other targets take their own default.
inline std::string on_hopper(const std::string& schedule) { return is_hopper() ? schedule : ""; }

/// Empty if the result is as expected.
std::string fault_in(const pantile::array& result, const expected_output& expected);

/// An output with no `start` starts poisoned.
void check_package(const pantile::package& compiled, const std::vector<pantile::array>& sources,
                   const std::vector<expected_output>& expected);

/// Without a GPU, Hopper's NVVM runs in the interpreter.
void check_request(const pantile::detail::request& job, const std::vector<pantile::array>& sources,
                   const std::vector<expected_output>& expected);

/// An AIE design fixes the extents that it folds over, so there dynamic extents take their sizes from the arrays.
pantile::extents sizes_for_target(pantile::extents sizes, const std::vector<pantile::package::argument>& arguments,
                                  const std::vector<pantile::array>& sources,
                                  const std::vector<expected_output>& expected);

template <class Result, class... Parameters>
std::vector<pantile::package::argument> arguments_of(const std::function<Result(Parameters...)>& /*kernel*/) {
  return {pantile::detail::parameter_traits<std::remove_cvref_t<Parameters>>::describe()...};
}

template <class Kernel>
pantile::detail::request request_for(Kernel kernel, const pantile::extents& sizes, const pantile::options& settings) {
  return pantile::detail::make_request(pantile::detail::emitter_of(kernel, pantile::detail::here()), sizes, settings);
}

template <class Kernel>
void check_kernel(Kernel kernel, const pantile::extents& sizes, const std::vector<pantile::array>& sources,
                  const std::vector<expected_output>& expected, const std::string& schedule = "") {
  const pantile::extents known = sizes_for_target(sizes, arguments_of(std::function(kernel)), sources, expected);
  check_request(request_for(kernel, known, {.schedule = schedule}), sources, expected);
}

/// For a kernel that the AIE must refuse, with `cause` in its message.
template <class Kernel>
void check_beyond_aie(const std::string& cause, Kernel kernel, const pantile::extents& sizes,
                      const std::vector<pantile::array>& sources, const std::vector<expected_output>& expected) {
  if (!is_aie()) return check_kernel(kernel, sizes, sources, expected);
  const pantile::extents known = sizes_for_target(sizes, arguments_of(std::function(kernel)), sources, expected);
  check_refusal(cause, [&] { pantile::detail::compile_request(request_for(kernel, known, {}), test_target(), false); });
}

/// Signed, and different at each call.
pantile::array random_array(pantile::element type, std::vector<std::int64_t> shape);
pantile::array array_of(pantile::element type, std::vector<std::int64_t> shape, const values& elements);
values values_of(const pantile::array& source);

/// The matrix whose elements `at(row, column)` gives, as numbers or as enclosures.
template <class At>
expected_output tabulate(std::int64_t rows, std::int64_t columns, const At& at) {
  expected_output result{{rows, columns}, {}};
  for (std::int64_t index = 0; index < rows * columns; ++index) {
    const auto element = at(index / columns, index % columns);
    if constexpr (std::same_as<decltype(element), const bounds::enclosure>) {
      result.elements.push_back(result.enclosures.emplace_back(element).value);
    } else {
      result.elements.push_back(element);
    }
  }
  return result;
}

}  // namespace support
