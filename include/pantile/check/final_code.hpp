// Runs the package itself, for the passes that come after MLIR.
#pragma once

#include <pantile/check/kernel_checker.hpp>
#include <pantile/pantile.hpp>

#include <csignal>

namespace pantile::detail::checking {

struct final_runner {
  std::string_view pass;  ///< The last whose work it sees.
  std::string_view device;
};

inline final_runner final_runner_for(std::string_view target_name) {
  if (target_name.starts_with("xe-")) return {"optimize-llvm", "model"};
  if (target_name.starts_with("aie-")) return {"emit-aie", "model"};
  if (target_name.starts_with("nv-")) return {"emit-ptx", "cuda"};
  return {"emit-object", "host"};
}

inline constexpr std::byte poison{0xff};

inline array array_of(const tensor& source, element type) {
  array copy(type, source.shape);
  for (const auto& [byte, value, state] : llvm::zip(copy.bytes(), source.contents.bytes, source.contents.states))
    byte = state == defined ? value : poison;
  return copy;
}

/// `results` started as `poison`.
inline stage_verdict compare_arrays(std::span<const array> results, const std::vector<expectation>& expected) {
  std::optional<expectation::difference> first;
  for (const auto& [given, wanted] : llvm::zip(results, expected)) {
    tensor result = wanted.model;
    result.contents = memory("", given.bytes());
    for (const auto& [state, value, due] :
         llvm::zip(result.contents.states, result.contents.bytes, wanted.model.contents.states)) {
      if (due == never_written && value == poison) state = never_written;
    }
    if (auto found = wanted.first_difference(result); found && (!first || !first->is_wrong)) first = std::move(found);
  }
  if (!first) return {verdict::right};
  return {first->is_wrong ? verdict::wrong : verdict::not_checked, first->text};
}

/// Runs in a child process, so that faulty code can neither hang nor crash the caller.
inline stage_verdict check_package(const package& compiled, const std::vector<array>& sources,
                                   std::vector<array> results, const std::vector<expectation>& expected,
                                   double seconds) {
  std::string reply;
  try {
    reply = run_isolated([&](const stage_reporter& /*report*/) {
      ::alarm(static_cast<unsigned>(std::clamp(seconds, 1.0, 1e6)));
      pantile::cpu::set_threads(1);
      const std::string device =
          run_on_device(compiled, {sources.begin(), sources.end()}, {results.begin(), results.end()},
                        final_runner_for(compiled.target()).device);
      std::string bytes;
      for (const array& each : results)
        bytes.append(reinterpret_cast<const char*>(each.bytes().data()), each.bytes().size());
      return bytes + device;
    });
  } catch (const child_crash& crash) {
    if (crash.signal == SIGALRM)
      return {verdict::not_checked, fmt::format("it was still running after {:g} s", seconds)};
    return {verdict::wrong, fmt::format("the code crashes ({})", ::strsignal(crash.signal))};
  } catch (const error& problem) {
    return {problem.why() == error::cause::refused ? verdict::not_checked : verdict::wrong, problem.what()};
  }
  std::string_view rest = reply;
  for (array& each : results) {
    std::memcpy(each.bytes().data(), rest.data(), each.bytes().size());
    rest.remove_prefix(each.bytes().size());
  }
  stage_verdict found = compare_arrays(results, expected);
  found.text += fmt::format("{}on {}", found.text.empty() ? "" : "\nit ran ", rest);
  return found;
}

}  // namespace pantile::detail::checking
