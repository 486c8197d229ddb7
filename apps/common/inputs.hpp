// What --in names: a .npy file for each input in order, or .npz files that hold the inputs by name.
#pragma once

#include <common/arrays.hpp>
#include <common/npz.hpp>

#include <map>

namespace apps {

struct input_file {
  pantile::detail::npy_file values;
  std::string argument{};  ///< The argument that it is for. Empty if that goes by its position.
};

/// What a program's inputs are called, as far as that is known before it is compiled.
struct input_names {
  std::vector<std::string> names;
  /// The program comes from a linalg file. Then `names` are those in its text, and argument N is also `argN`.
  bool is_imported = false;
};

inline input_names names_of_inputs(const argument_list& arguments) {
  input_names known;
  for (const auto& argument : only(arguments, false)) known.names.push_back(argument.name);
  return known;
}

inline bool is_npz(const std::string& path) { return path.ends_with(".npz"); }

/// N for a name such as "argN".
inline std::optional<std::int64_t> number_after(std::string_view stem, std::string_view name) {
  return name.starts_with(stem) ? pantile::detail::parse_integer(name.substr(stem.size())) : std::nullopt;
}

/// The position and the argument's name that an array of an archive stands for. numpy.savez calls unnamed ones arr_N.
inline std::optional<std::pair<std::int64_t, std::string>> place_of(const std::string& name, const input_names& known) {
  const auto found = std::ranges::find(known.names, name);
  const std::optional<std::int64_t> position = found != known.names.end() ? found - known.names.begin()
                                               : known.is_imported        ? number_after("arg", name)
                                                                          : std::nullopt;
  if (position) return std::pair(*position, known.is_imported ? fmt::format("arg{}", *position) : name);
  if (const auto unnamed = number_after("arr_", name)) return std::pair(*unnamed, "");
  return std::nullopt;
}

/// An imported function's empty argument is no input, so a file with no elements is skipped there.
inline void add_input(std::vector<input_file>& files, input_file file, const input_names& known) {
  if (known.is_imported && file.values.is_empty())
    return print_note(fmt::format("{}: it has no elements, so it is skipped", file.values.name()));
  file.values.require_elements();
  files.push_back(std::move(file));
}

/// Opens the files, and returns them in the order of the arguments.
inline std::vector<input_file> open_inputs(const std::vector<std::string>& paths, const input_names& known) {
  using namespace pantile::detail;
  std::vector<input_file> files;
  if (std::ranges::none_of(paths, is_npz)) {
    for (const std::string& path : paths) add_input(files, {npy_file(path)}, known);
    return files;
  }
  std::map<std::int64_t, input_file> placed;
  for (const std::string& path : paths) {
    if (!is_npz(path)) refuse("--in {}: give either .npy files in order, or .npz files, and not both", path);
    const npz_file archive(path);
    const std::size_t earlier = placed.size();
    std::vector<std::string> unused;
    for (const std::string& name : archive.names()) {
      const auto place = place_of(name, known);
      if (!place) {
        unused.push_back(name);
      } else if (!placed.try_emplace(place->first, input_file{archive.read(name), place->second}).second) {
        refuse("{}[{}] and {} are for the same input", path, name, placed.at(place->first).values.name());
      }
    }
    if (placed.size() == earlier) {
      refuse("{}: it has no array that is named after an input ({}); it has {}", path,
             known.names.empty() ? "arg0, arg1, ..." : join(known.names, ", "),
             unused.empty() ? "none at all" : join(unused, ", "));
    }
    if (!unused.empty()) print_note(fmt::format("{}: no input is named {}", path, join(unused, " or ")));
  }
  for (auto& entry : placed) add_input(files, std::move(entry.second), known);
  return files;
}

/// Converts the files to the types of `wanted`, and adds to `sizes` what their shapes tell. With no files it gives
/// none.
inline std::vector<pantile::array> read_inputs(const std::vector<input_file>& files, const argument_list& wanted,
                                               pantile::extents& sizes, bool is_imported = false) {
  using namespace pantile::detail;
  std::vector<pantile::array> sources;
  if (files.empty()) return sources;
  for (const pantile::package::argument& argument : wanted) {
    const std::size_t index = sources.size();
    if (index == files.size() || (!files[index].argument.empty() && files[index].argument != argument.name))
      refuse("--in gives no array for {}; it needs {}", argument.name, join(names_of_inputs(wanted).names, ", "));
    const npy_file& file = files[index].values;
    concerning(fmt::format("{} ({})", file.name(), argument.name), [&] {
      if (is_imported) return learn_imported_extents(sizes, argument, file.header().shape);
      learn_extents(sizes, argument.dimensions, file.header().shape);
    });
    if (!is_imported || !file.has_unsigned_form_of(argument.type)) {
      sources.push_back(file.as(argument.type, print_note));
      continue;
    }
    print_note(fmt::format("{}: {} taken as the bits of a signless {}", file.name(), file.header().type_name(),
                           name_of(argument.type)));
    sources.push_back(file.as_signed().as(argument.type, print_note));
  }
  if (files.size() > wanted.size()) refuse("{} is for no input", files[wanted.size()].values.name());
  return sources;
}

/// For a command whose files are either read or written.
inline void refuse_updates(const pantile::package& compiled) {
  for (const pantile::package::argument& each : compiled.arguments()) {
    if (each.is_updated)
      pantile::detail::refuse(
          "{} updates {} in place, so it cannot run on files; launch it from a program, or check it", compiled.name(),
          each.name);
  }
}

}  // namespace apps
