#include <bench/tune_command.hpp>

#include "compilation.hpp"

namespace apps {

bool tune_command(const command_options& options) {
  using namespace pantile::detail;
  constexpr int usual_candidates = 16;
  constexpr int rounds = 41;
  if (!target_named(options.target).keeps_candidates)
    refuse("{} has one schedule for each kernel; tune takes nv-sm90, xe-pvc and xe-bmg", options.target);
  if (options.output == "-") refuse("tune prints its times, so -o must name a file");
  compilation wanted = compilation_named(options);
  if (options.candidates == 1) wanted.job.candidates = usual_candidates;
  const pantile::package compiled(wanted.run());
  if (!compiled.detail_contents().candidates.empty())
    return tune_package(compiled, options.kernel, options.output, options.launch_shape, rounds);
  fmt::print("{} has only one schedule to try: {}\n", options.kernel, schedule_of(compiled.detail_contents()));
  pantile::save_package(options.output, compiled);
  return true;
}

}  // namespace apps
