// What timing and tuning share: finding a package's device, and checking variants before they are timed.
#pragma once

#include <common/reference.hpp>

#include "cpu/cpu_problem.hpp"
#include "cuda/cuda_problem.hpp"
#include "npu_problem.hpp"
#include "opencl_problem.hpp"

namespace apps {

inline std::unique_ptr<device_problem> open_problem(const pantile::package& compiled, const problem_source& source) {
  using namespace pantile::detail;
  const std::string_view device = find_device(hardware_devices, compiled.target()).name;
  if (device == "host") return std::make_unique<cpu_problem>(compiled, source);
  if (device == "cuda") return std::make_unique<cuda_problem>(compiled, source);
  if (device == "npu") return std::make_unique<npu_problem>(compiled, source);
  return std::make_unique<opencl_problem>(compiled, source);
}

inline std::string problem_name(const pantile::package& compiled) {
  std::string name = compiled.name();
  for (const auto& argument : compiled.arguments()) {
    name += fmt::format(" {}[{}]", name_of(argument.type), pantile::detail::join(argument.shape, ","));
  }
  return name;
}

inline std::string schedule_of(const pantile::detail::program& contents) {
  std::vector<std::string> schedules;
  schedules.reserve(contents.kernels.size());
  for (const auto& kernel : contents.kernels) schedules.push_back(kernel.schedule);
  return pantile::detail::join(schedules, "; ");
}

/// A package may borrow a known kernel's name, so its arguments must match too.
inline bool has_reference(const pantile::package& compiled) {
  std::vector<std::string> signature;
  for (const auto& argument : compiled.arguments())
    signature.push_back(pantile::detail::join(argument.dimensions, ","));
  return reference::knows(compiled.name(), pantile::detail::join(signature, " "));
}

/// Compares variants' results with the reference, or where there is none, with those of the first that is checked.
class result_checker {
 public:
  result_checker(const pantile::package& compiled, device_problem& problem)
      : name_(compiled.name()), is_known_(has_reference(compiled)), problem_(problem) {}

  /// Returns what is wrong or cannot be told, or nothing. `schedule` says what precision the variant was asked for.
  std::string fault_of(std::size_t variant, std::string_view schedule = "") {
    const auto asked = bounds::precision::of_schedule(schedule);
    if (std::exchange(roundoff_, asked.roundoff()) != asked.roundoff()) expected_.clear();
    const std::vector<pantile::array>& results = problem_.results_of(variant);
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (index == expected_.size()) {
        expected_.push_back(is_known_
                                ? reference(name_, problem_.sources(), problem_.sizes(), asked).expected(results[index])
                                : sample(results[index]));
      }
      const bounds::comparison found = compare(results[index], expected_[index]);
      if (found.wrong.count > 0) return found.fault();
      if (found.undecided.count > 0) return found.doubt();
    }
    return "";
  }

 private:
  static bounds::expected_values sample(const pantile::array& result) {
    constexpr std::int64_t most = 1 << 20;
    std::vector<std::int64_t> positions;
    std::vector<double> values;
    for (std::int64_t position = 0; position < result.size(); position += (result.size() / most) | 1) {
      positions.push_back(position);
      values.push_back(result.get(position));
    }
    return {bounds::around(values, result.type()).elements, positions};
  }

  std::string name_;
  bool is_known_;
  device_problem& problem_;
  double roundoff_ = 0;
  std::vector<bounds::expected_values> expected_;
};

}  // namespace apps
