#include "harness.hpp"

#include <catch2/catch.hpp>
#include <common/arrays.hpp>
#include <pantile/check.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/runtime.hpp>

namespace support {
namespace {

using namespace pantile;

using detail::environment;

std::vector<array> starts_of(const std::vector<expected_output>& expected) {
  std::vector<array> starts;
  for (const expected_output& each : expected) {
    if (each.start) starts.push_back(*each.start);
  }
  return starts;
}

void export_case(const package& compiled, const std::vector<array>& sources,
                 const std::vector<expected_output>& expected) {
  static std::map<std::string, int> counts;
  std::string name = Catch::getResultCapture().getCurrentTestName();
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  const auto folder =
      std::filesystem::path(environment("PANTILE_TEST_EXPORT")) / fmt::format("{}-{}", name, counts[name]++);
  std::filesystem::create_directories(folder);
  save_package(folder / "package", compiled);
  for (std::size_t index = 0; index < sources.size(); ++index)
    save_npy(folder / fmt::format("in{}.npy", index), sources[index]);
  const std::vector<array> starts = starts_of(expected);
  for (std::size_t index = 0; index < starts.size(); ++index)
    save_npy(folder / fmt::format("start{}.npy", index), starts[index]);
  const auto outputs = apps::only(compiled.arguments(), true);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const auto save = [&](std::string_view stem, const values& elements) {
      save_npy(folder / fmt::format("{}{}.npy", stem, index),
               array_of(detail::accumulator_of(outputs.at(index).type), expected[index].shape, elements));
    };
    save("expected", expected[index].elements);
    values low;
    values high;
    for (const bounds::enclosure& each : expected[index].enclosures) {
      low.push_back(each.may_be_nan && each.has_numbers() ? bounds::not_a_number : each.low);
      high.push_back(each.high);
    }
    if (!low.empty()) save("low", low), save("high", high);
  }
  REQUIRE(load_package(folder / "package").code() == compiled.code());
}

/// The first pass that is run must give what is expected, and every later one what that does.
void check_passes(const detail::request& job, const std::vector<array>& sources,
                  const std::vector<expected_output>& expected, const std::string& only_pass = "") {
  const std::vector<array> starts = starts_of(expected);
  const detail::check_job checking{
      .supply =
          [&](const package& unfinished, extents& sizes) {
            auto source = sources.begin();
            auto result = expected.begin();
            for (const package::argument& argument : unfinished.arguments())
              detail::learn_extents(sizes, argument.dimensions,
                                    argument.is_output ? (result++)->shape : (source++)->shape());
            return sources;
          },
      .check_reference =
          [&](const package& /*unfinished*/, const extents& /*sizes*/, const std::vector<array>& /*sources*/,
              const std::vector<array>& results) {
            std::string faults;
            for (std::size_t index = 0; index < results.size(); ++index)
              faults += fault_in(results[index], expected.at(index));
            return pass_verdict{"", faults.empty() ? verdict::right : verdict::wrong, faults};
          },
      .seconds = 600,
      .only_pass = only_pass,
      .starts = starts};
  const check_report report = detail::check_compilation(
      job, checking, [](const detail::request& given) { detail::compile_request(given, test_target(), false); });
  INFO(to_string(report));
  // All that stay in MLIR, up to Hopper's inline PTX.
  for (const pass_verdict& each : report.passes) {
    if (each.pass == "convert-nvvm-to-llvm" || each.pass == "translate-to-llvm") break;
    const bool is_undecided = each.detail.find(bounds::too_wide) != std::string::npos;
    if ((only_pass.empty() && !is_undecided) || each.pass == only_pass) REQUIRE(each.result == verdict::right);
  }
  REQUIRE(report.first_wrong() == nullptr);
}

}  // namespace

std::string fault_in(const array& result, const expected_output& expected) {
  if (expected.enclosures.empty()) return apps::compare(result, expected.elements);
  return bounds::compare(result, {expected.enclosures}).fault();
}

const target& test_target() {
  const std::string name = environment("PANTILE_TEST_TARGET");
  if (name == cpu::host.name) return cpu::host;
  if (name == nv::sm90.name) return nv::sm90;
  if (name.starts_with("aie-")) return name == aie::npu2.name ? aie::npu2 : aie::npu1;
  return name == xe::bmg.name ? xe::bmg : xe::pvc;
}

bool checks_passes() { return !environment("PANTILE_TEST_PASSES").empty(); }
bool is_cpu() { return test_target().name == cpu::host.name; }
bool is_hopper() { return test_target().name == nv::sm90.name; }

void check_package(const package& compiled, const std::vector<array>& sources,
                   const std::vector<expected_output>& expected) {
  if (!environment("PANTILE_TEST_EXPORT").empty()) return export_case(compiled, sources, expected);
  const auto outputs = apps::only(compiled.arguments(), true);
  REQUIRE(outputs.size() == expected.size());
  apps::run_arrays arrays{sources, {}};
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    arrays.results.push_back(
        expected[index].start.value_or(apps::poisoned_array(outputs[index].type, expected[index].shape)));
  }
  run(compiled, arrays.inputs(), arrays.outputs());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    INFO("output " << index << ", under " << compiled.detail_contents().kernels.back().schedule);
    CHECK_THAT(fault_in(arrays.results[index], expected[index]), Catch::Equals(""));
  }
}

bool is_aie() { return test_target().name.starts_with("aie-"); }

void check_request(const detail::request& job, const std::vector<array>& sources,
                   const std::vector<expected_output>& expected) {
  const bool lacks_device = is_hopper() && environment("PANTILE_TEST_EXPORT").empty() && cuda::devices().empty();
  if (checks_passes()) check_passes(job, sources, expected);
  if (lacks_device) check_passes(job, sources, expected, "nv-convert-to-nvvm");
  if (!lacks_device) check_package(package(detail::compile_request(job, test_target(), false)), sources, expected);
}

extents sizes_for_target(extents sizes, const std::vector<package::argument>& arguments,
                         const std::vector<array>& sources, const std::vector<expected_output>& expected) {
  if (!is_aie()) return sizes;
  auto source = sources.begin();
  auto result = expected.begin();
  for (const package::argument& argument : arguments)
    detail::learn_extents(sizes, argument.dimensions, argument.is_output ? (result++)->shape : (source++)->shape());
  return sizes;
}

array random_array(element type, std::vector<std::int64_t> shape) {
  static std::mt19937 random(Catch::rngSeed());
  return detail::random_array(type, std::move(shape), random);
}

array array_of(element type, std::vector<std::int64_t> shape, const values& elements) {
  array result(type, std::move(shape));
  for (std::int64_t position = 0; position < result.size(); ++position) result.set(position, elements.at(position));
  return result;
}

values values_of(const array& source) { return apps::values_of(source); }

}  // namespace support
