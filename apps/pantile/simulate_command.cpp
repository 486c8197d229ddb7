// How the Python package, which links no LLVM, runs a package on its target's model. The command is hidden, and may
// change. It takes a folder with these files, and rewrites those of the outputs:
//
//   package
//   shapes      a JSON list with the shape of each argument
//   0, 1, ...   the bytes of each argument, row-major
#include "simulate_command.hpp"

#include <pantile/runtime/package_file.hpp>
#include <pantile/sim/devices.hpp>

namespace apps {

void simulate_command(const std::filesystem::path& folder) {
  using namespace pantile;
  const package compiled = load_package(folder / "package");
  const std::vector<package::argument> arguments = compiled.arguments();
  const auto shapes = nlohmann::json::parse(detail::read_file(folder / "shapes"));
  const auto file_of = [&](std::size_t position) { return folder / std::to_string(position); };

  std::vector<array> arrays;
  arrays.reserve(arguments.size());
  inputs sources;
  outputs results;
  for (const package::argument& each : arguments) {
    const std::size_t position = arrays.size();
    array& values = arrays.emplace_back(each.type, shapes.at(position).get<std::vector<std::int64_t>>());
    const std::string stored = detail::read_file(file_of(position));
    if (stored.size() != values.bytes().size()) detail::refuse("the file of {} does not fit its shape", each.name);
    std::memcpy(values.bytes().data(), stored.data(), stored.size());
    if (each.is_output) {
      results.emplace_back(values);
    } else {
      sources.emplace_back(values);
    }
  }
  detail::run_on_device(compiled, sources, results, "model");
  for (std::size_t position = 0; position < arrays.size(); ++position) {
    const std::span<const std::byte> bytes = arrays[position].bytes();
    if (arguments[position].is_output)
      detail::write_file(file_of(position), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
}

}  // namespace apps
