#include <bench/profile_command.hpp>
#include <pantile/core/isolation.hpp>

#include "compilation.hpp"

namespace apps {

void profile_command(const command_options& options) {
  using namespace pantile::detail;
  if (options.output == "-") refuse("profile prints its table, so -o must name a file");
  loaded_kernel kernel = load_kernel(options);
  // The compiler is a child process, and a package does not say where its kernels came from.
  const memory_file sources;
  kernel.how.job.on_attachment = [&](std::string_view kind, std::string_view json) {
    if (kind == kernel_profile::kind) sources.put(json);
  };
  const pantile::package compiled(kernel.how.run());
  pantile::extents sizes;
  const run_arrays arrays = kernel.make_arrays(compiled, sizes);
  choose_strides(compiled.detail_contents(), sizes);
  kernel_profile profile;
  if (find_device(hardware_devices, compiled.target()).is_default()) {
    profile = measure_kernels(compiled, {.shape = format_extents(sizes), .values = arrays.sources}, options.rounds);
  } else {
    print_note(fmt::format(
        "this machine has no device for {}, so there are no times; run 'pantile-bench profile' where there is one",
        options.target));
    profile = list_kernels(compiled.detail_contents(), sizes, {});
  }
  if (const std::string json = sources.get(); !json.empty())
    add_sources(profile, nlohmann::json::parse(json).get<kernel_profile>());
  deliver_profile(profile, options.output);
  if (!options.trace.empty()) attach_profile(profile, options.trace, read_trace(options.trace));
}

}  // namespace apps
