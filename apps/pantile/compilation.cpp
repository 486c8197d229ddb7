#include "compilation.hpp"

#include <common/reference.hpp>

#include "preflight.hpp"

namespace apps {

using namespace pantile;
using detail::refuse;

const known_target& target_named(std::string_view name) {
  return named(known_targets(), name, "a target", [](const known_target& entry) { return entry.machine.name; });
}

const stock_kernel& kernel_named(std::string_view name) {
  return named(stock_kernels(), name, "a stock kernel or a .mlir file",
               [](const stock_kernel& entry) { return std::string_view(entry.name); });
}

const kernel_instance& instance_for(const stock_kernel& kernel, std::string_view type) {
  return named(kernel.instances, type, fmt::format("a type that {} takes", kernel.name),
               [](const auto& entry) { return name_of(entry.first); })
      .second;
}

extents given_sizes(const stock_kernel& kernel, const std::string& shape) {
  const extents given = detail::concerning("--shape", [&] { return detail::parse_extents(shape); });
  extents all = kernel.default_sizes;
  if (kernel.derive != nullptr) kernel.derive(all);
  for (const detail::named_size& entry : given) {
    named(all, entry.name(), fmt::format("a dimension of {}", kernel.name),
          [](const detail::named_size& known) { return known.name(); });
  }
  return given;
}

extents completed(const stock_kernel& kernel, const extents& given, bool resolves) {
  extents sizes = kernel.default_sizes;
  for (const detail::named_size& entry : given) {
    if (entry.size != dynamic || !resolves) sizes.set(entry.name(), entry.size);
  }
  if (kernel.derive != nullptr) kernel.derive(sizes);
  return sizes;
}

bool names_file(const std::string& kernel) {
  if (std::ranges::count(stock_kernels(), kernel, &stock_kernel::name) > 0) return false;
  std::error_code unreadable;
  return kernel.find_first_of("./") != std::string::npos || std::filesystem::exists(kernel, unreadable);
}

linalg_file file_named(const command_options& options) {
  if (!options.type.empty()) refuse("--type is for stock kernels; {} gives its own types", options.kernel);
  return {options.kernel, options.entry,
          detail::concerning("--shape", [&] { return detail::parse_extents(options.shape); }), options.refuses_f64,
          options.weights};
}

namespace {

/// Shows on a terminal how far it has come.
detail::program compile_with_progress(const command_options& options, detail::request job,
                                      const std::function<detail::program(const detail::request&)>& compile) {
  if (!has_terminal()) return detail::with_reproducer(job, compile);
  const auto passes = detail::list_passes(target_named(options.target).machine);
  const std::string subject = std::filesystem::path(options.kernel).filename();
  status_line status;
  auto current = passes.begin();
  job.on_progress = [&](std::string_view stage) {
    const auto is_stage = [&](const auto& each) { return each.name.substr(0, each.name.find('#')) == stage; };
    // Some passes run twice, and a plan that is rejected sends its kernel back to the start.
    auto found = std::find_if(current, passes.end(), is_stage);
    if (found == passes.end()) found = std::ranges::find_if(passes, is_stage);
    if (found == passes.end()) return status.show(fmt::format("{}: in {}", subject, stage));
    current = found;
    status.show(fmt::format("{}: pass {} of {}, {}", subject, found - passes.begin() + 1, passes.size(), stage));
  };
  return detail::with_reproducer(job, compile);
}

/// Adds what the options say to a request.
compilation under(const command_options& options, detail::request job,
                  const std::function<detail::program(const detail::request&)>& compile) {
  if (!options.name.empty()) job.source.name = options.name;
  job.schedule = options.schedule;
  job.trace = options.trace;
  job.strides = options.strides;
  job.candidates = options.candidates;
  job.plugins = options.plugins;
  job.fast_math = options.fast_math;
  for (const std::string& each : options.insertions) {
    const std::size_t colon = each.find(':');
    if (colon == std::string::npos)
      refuse("cannot read --insert '{}': write it as AFTER:PASS, such as cse:canonicalize", each);
    job.passes.push_back({each.substr(0, colon), each.substr(colon + 1)});
  }
  return {std::move(job),
          [&options, compile](const detail::request& given) { return compile_with_progress(options, given, compile); }};
}

bounds::precision precision_of(const command_options& options) {
  return bounds::precision::of_schedule(options.schedule, options.fast_math);
}

using shared_files = std::shared_ptr<const std::vector<input_file>>;

void check_counts(const command_options& options, const argument_list& arguments, std::size_t inputs) {
  if (!std::ranges::all_of(options.inputs, is_npz)) check_count(options.kernel, only(arguments, false), inputs, "--in");
  if (!options.outputs.empty()) check_count(options.kernel, only(arguments, true), options.outputs.size(), "--out");
}

shared_files share_inputs(const command_options& options, const input_names& known) {
  return std::make_shared<const std::vector<input_file>>(open_inputs(options.inputs, known));
}

/// pantile's own IR has no other reference than itself, in the interpreter.
reference_verdict check_against_ir(compilation how, const extents& sizes, const run_arrays& arrays) {
  const auto supply = [&](const package& /*unfinished*/, extents& known) { return known = sizes, arrays.sources; };
  how.job.trace = "/dev/null";
  const pass_verdict first =
      detail::check_compilation(how.job, {.supply = supply, .results = arrays.results}, how.compile).passes.front();
  if (first.result == verdict::right)
    return {first.result, "all agree with the file's IR, in the interpreter (a model)"};
  return {first.result, (first.result == verdict::wrong ? "" : "could not judge: ") + first.detail};
}

/// The inputs' shapes fix the dynamic dimensions, unless --shape asks for any to stay dynamic.
loaded_kernel load_file(const command_options& options) {
  input_names known{.is_imported = true};
  if (std::ranges::any_of(options.inputs, is_npz)) {
    known = argument_names_in(options.kernel, options.entry);
    const detail::safetensors_files weights(options.weights);
    std::erase_if(known.names, [&](const std::string& name) { return weights.tensors.contains(name); });
  }
  const shared_files files = share_inputs(options, known);
  const linalg_file file = file_named(options);
  detail::shape_list shapes;
  for (const input_file& each : *files) shapes.push_back(each.values.header().shape);
  if (std::ranges::count(file.sizes, dynamic, &detail::named_size::size) > 0) shapes.clear();
  return {of_file(options, shapes), options.kernel,
          [&options, files](const package& compiled, extents& sizes) {
            const argument_list arguments = compiled.arguments();
            check_counts(options, arguments, files->size());
            sizes = detail::extents_of(compiled.detail_contents());
            run_arrays arrays{
                read_inputs(*files, only(arguments, false), sizes, compiled.detail_contents().is_imported), {}};
            detail::derive_extents(compiled.detail_contents(), sizes);
            complete(arrays, arguments, sizes, options.seed);
            return arrays;
          },
          [&options, file](const package& compiled, const extents& sizes, const run_arrays& arrays) {
            if (detail::holds_pantile_ir(file.path)) return check_against_ir(of_file(options, {}), sizes, arrays);
            return check_against_linalg(file, compiled.arguments(), arrays, precision_of(options));
          }};
}

/// Makes random integers positions from -1 to `size`, so that most are in range and both edges are passed.
void bring_near(array& positions, std::int64_t size) {
  for (std::int64_t index = 0; index < positions.size(); ++index)
    positions.set(index, std::fmod(std::fabs(positions.get(index)), static_cast<double>(size) + 2) - 1);
}

loaded_kernel load_stock_kernel(const command_options& options, std::int64_t largest_default) {
  stock_kernel kernel = kernel_named(options.kernel);
  for (const detail::named_size& entry : extents(kernel.default_sizes))
    kernel.default_sizes.set(entry.name(), std::min(entry.size, largest_default));
  check_counts(options, kernel.instances.begin()->second.arguments, options.inputs.size());
  const shared_files files = share_inputs(options, names_of_inputs(kernel.instances.begin()->second.arguments));
  const element usual = files->empty() ? target_named(options.target).usual_type : files->front().values.natural_type();
  const std::string_view type = options.type.empty() ? name_of(kernel.type_or(usual)) : options.type;
  const kernel_instance& instance = instance_for(kernel, type);
  const extents given = given_sizes(kernel, options.shape);
  extents known = given;
  const auto sources =
      std::make_shared<std::vector<array>>(read_inputs(*files, only(instance.arguments, false), known));
  known = completed(kernel, known, true);
  extents compiled_sizes = known;
  for (const detail::named_size& entry : given)
    compiled_sizes.set(entry.name(), entry.size == dynamic ? dynamic : entry.size);
  return {of_stock_kernel(options, instance, compiled_sizes),
          fmt::format("{} {} {}", kernel.name, type, detail::format_extents(known)),
          [&options, sources, known, indexed = kernel.indexed](const package& compiled, extents& sizes) {
            run_arrays arrays{*sources, {}};
            complete(arrays, compiled.arguments(), sizes = known, options.seed);
            if (sources->empty() && !indexed.empty()) bring_near(arrays.sources[1], *known.find(indexed));
            return arrays;
          },
          [&options](const package& /*compiled*/, const extents& sizes, const run_arrays& arrays) -> reference_verdict {
            const array& result = arrays.results.front();
            const reference formula(options.kernel, arrays.sources, sizes, precision_of(options));
            return verdict_of(compare(result, formula.expected(result)), result.size());
          }};
}

}  // namespace

compilation of_stock_kernel(const command_options& options, const kernel_instance& instance, const extents& sizes) {
  if (!options.entry.empty())
    refuse("--entry names a function of a .mlir file, and {} is a stock kernel", options.kernel);
  if (!options.weights.empty()) refuse("--weights is for a .mlir file, and {} is a stock kernel", options.kernel);
  pantile::options settings{.name = options.kernel};
  for (const package::argument& argument : instance.arguments) settings.argument_names.push_back(argument.name);
  return under(options, detail::make_request(instance.emit, sizes, settings), [&options](const detail::request& job) {
    return detail::compile_request(job, target_named(options.target).machine, true);
  });
}

compilation of_file(const command_options& options, const detail::shape_list& shapes) {
  return under(options, {}, [&options, shapes](const detail::request& job) {
    return detail::compile_linalg(file_named(options), shapes, job, target_named(options.target).machine, true,
                                  print_note);
  });
}

loaded_kernel load_kernel(const command_options& options, std::int64_t largest_default) {
  return names_file(options.kernel) ? load_file(options) : load_stock_kernel(options, largest_default);
}

}  // namespace apps
