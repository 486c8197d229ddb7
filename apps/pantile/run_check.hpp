// The verdict of `pantile run`, over all the inputs that it draws.
#pragma once

#include "commands.hpp"
#include "linalg_reference.hpp"

namespace apps {

/// `arrays` has been run once. Inputs that were drawn at random are followed by hostile ones, each of which can make
/// the verdict wrong. Only ordinary inputs can make it right, since exact or infinite results would hide lost
/// precision.
inline reference_verdict check_run(const command_options& options, run_arrays arrays,
                                   const std::function<void(run_arrays&)>& execute,
                                   const std::function<reference_verdict(const run_arrays&)>& compare_outputs) {
  using pantile::verdict;
  using pantile::detail::input_kind;
  reference_verdict found = compare_outputs(arrays);
  if (!options.inputs.empty() || arrays.sources.empty() || !found.has_reference || found.result == verdict::wrong)
    return found;
  const auto check_on = [&](input_kind kind) {
    redraw(arrays.sources, kind, options.seed);
    std::ranges::for_each(arrays.results, poison);
    try {
      execute(arrays);
    } catch (const pantile::error& problem) {
      // A file's assertions may rule these inputs out.
      if (problem.why() != pantile::error::cause::refused) throw;
      return reference_verdict{verdict::not_checked, problem.what(), false};
    }
    reference_verdict other = compare_outputs(arrays);
    other.text += fmt::format("\nthis is on {}", describe(kind));
    return other;
  };
  if (found.result != verdict::right || bounds::is_mostly_overflow(arrays.results)) {
    found = check_on(input_kind::small);
    if (found.result == verdict::wrong) return found;
    if (bounds::is_mostly_overflow(arrays.results))
      found = {verdict::not_checked, "could not judge: nearly all results are infinite or NaN; give inputs with --in"};
  }
  bool are_all_checked = true;
  for (const input_kind kind : {input_kind::ties, input_kind::extreme}) {
    reference_verdict other = check_on(kind);
    if (other.result == verdict::wrong) return other;
    are_all_checked &= other.has_reference;
  }
  if (are_all_checked) found.text += "\non ties and on extreme inputs, no element is outside its error bound";
  return found;
}

}  // namespace apps
