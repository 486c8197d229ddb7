// The arrays of one run: read from files or drawn at random, poisoned, saved and compared.
#pragma once

#include <common/status_line.hpp>
#include <pantile/check/comparison.hpp>
#include <pantile/runtime/launch.hpp>
#include <pantile/runtime/npy.hpp>
#include <pantile/runtime/random_array.hpp>

#include <list>

namespace apps {

namespace bounds = pantile::detail::bounds;
using argument_list = std::vector<pantile::package::argument>;

struct run_arrays {
  std::vector<pantile::array> sources;
  std::vector<pantile::array> results;

  [[nodiscard]] pantile::inputs inputs() const { return {sources.begin(), sources.end()}; }
  pantile::outputs outputs() { return {results.begin(), results.end()}; }
};

inline std::vector<std::int64_t> shape_for(const pantile::package::argument& argument, const pantile::extents& sizes) {
  std::vector<std::int64_t> shape;
  for (const std::string& dimension : argument.dimensions) {
    shape.push_back(sizes.find(dimension).value_or(pantile::dynamic));
    if (shape.back() == pantile::dynamic) {
      pantile::detail::refuse("no input tells the size of {}; give it with --shape {}=...", dimension, dimension);
    }
  }
  return shape;
}

/// NaN for floats and an unlikely integer, so that an element that was never stored shows.
inline void poison(pantile::array& values) {
  std::memset(values.bytes().data(), pantile::detail::is_floating(values.type()) ? 0xff : 0xa5, values.bytes().size());
}

inline pantile::array poisoned_array(pantile::element type, std::vector<std::int64_t> shape) {
  pantile::array values(type, std::move(shape));
  poison(values);
  return values;
}

/// Draws whichever inputs are missing, and makes the outputs.
inline void complete(run_arrays& arrays, const argument_list& arguments, const pantile::extents& sizes, unsigned seed) {
  std::mt19937 random(seed);
  const bool draws = arrays.sources.empty();
  for (const auto& argument : arguments) {
    if (argument.is_output) arrays.results.push_back(poisoned_array(argument.type, shape_for(argument, sizes)));
    if (!argument.is_output && draws)
      arrays.sources.push_back(pantile::detail::random_array(argument.type, shape_for(argument, sizes), random));
  }
}

inline argument_list only(const argument_list& arguments, bool outputs) {
  argument_list chosen = arguments;
  std::erase_if(chosen, [&](const auto& argument) { return argument.is_output != outputs; });
  return chosen;
}

inline void check_count(std::string_view program, const argument_list& wanted, std::size_t given,
                        std::string_view flag) {
  if (given == wanted.size()) return;
  std::vector<std::string> names;
  for (const auto& argument : wanted) names.push_back(argument.name);
  pantile::detail::refuse("{} needs {} {} times, for {}, not {}", program, flag, wanted.size(),
                          pantile::detail::join(names, ", "), given);
}

/// Replaces none of the files unless all can be written.
inline void save_outputs(const std::vector<std::string>& paths, const std::vector<pantile::array>& results) {
  std::list<pantile::detail::pending_file> pending;
  for (std::size_t index = 0; index < paths.size(); ++index)
    pending.emplace_back(paths[index], pantile::detail::encode_npy(results[index]));
  for (auto& file : pending) file.commit();
}

/// For values that come with no error bounds. Returns what is wrong, or nothing.
inline std::string compare(const pantile::array& result, const std::vector<double>& values) {
  return compare(result, bounds::around(values, result.type())).fault();
}

inline std::vector<double> values_of(const pantile::array& source) {
  std::vector<double> values(source.size());
  for (std::int64_t position = 0; position < source.size(); ++position) values[position] = source.get(position);
  return values;
}

}  // namespace apps
