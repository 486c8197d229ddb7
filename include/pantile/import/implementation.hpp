// Defines the importer. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/import/control_flow.hpp>
#include <pantile/import/emitter.hpp>
#include <pantile/import/linalg.hpp>
#include <pantile/import/reader.hpp>
#include <pantile/import/translator.hpp>

#include <numeric>

namespace pantile::detail {
namespace importer {

/// A question mark in the type of an argument.
struct dynamic_dimension {
  std::string name;
  std::size_t argument = 0;
  std::size_t from_end = 0;
};

inline std::vector<dynamic_dimension> dynamic_dimensions(mlir::func::FuncOp function) {
  std::vector<dynamic_dimension> found;
  for (const auto [argument, type] : llvm::enumerate(function.getArgumentTypes())) {
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
    for (std::size_t axis = 0; shaped && shaped.hasRank() && std::cmp_less(axis, shaped.getRank()); ++axis) {
      if (shaped.isDynamicDim(axis))
        found.push_back({fmt::format("D{}", found.size()), argument, shaped.getRank() - axis});
    }
  }
  return found;
}

inline function_graph translated(const parsed_file& parsed, const linalg_file& file, const extents& sizes,
                                 const fusion_limits& limits = {}) {
  function_graph function;
  function.all.limits = limits;
  function.all.refuses_f64 = file.refuses_f64;
  translator(function, file.path, sizes).run(parsed.entry);
  return function;
}

/// A refusal lists all that is unsupported, with each cause at its first line.
inline function_graph translated_or_listed(const parsed_file& parsed, const linalg_file& file, const extents& sizes,
                                           const fusion_limits& limits) {
  constexpr std::size_t most_listed = 20;
  try {
    return translated(parsed, file, sizes, limits);
  } catch (const error& first) {
    if (first.why() != error::cause::refused) throw;
    erase_dead_code(parsed.entry);
    function_graph function;
    function.all.refuses_f64 = file.refuses_f64;
    const auto cause_in = [&](std::string_view text) {
      return text.substr(std::min(text.find(": ", file.path.size()), text.size()));
    };
    const std::vector<std::string> problems = translator(function, file.path, sizes).survey(parsed.entry);
    std::string text = first.what();
    std::set<std::string_view> causes{cause_in(first.what())};
    for (const std::string& each : problems) {
      if (causes.insert(cause_in(each)).second && causes.size() <= most_listed) text += '\n' + each;
    }
    refuse("{}{}", text, causes.size() > most_listed ? fmt::format("\nand {} more", causes.size() - most_listed) : "");
  }
}

inline extents sizes_for(const linalg_file& file, const parsed_file& parsed, const shape_list& input_shapes) {
  const std::vector<dynamic_dimension> unknowns = dynamic_dimensions(parsed.entry);
  for (const named_size& given : file.sizes) {
    if (std::ranges::count(unknowns, given.name(), &dynamic_dimension::name) > 0) continue;
    refuse("{}: no dynamic dimension is named {}; {}", file.path, given.name(),
           unknowns.empty() ? "the file fixes every size" : "they are D0 to " + unknowns.back().name);
  }
  extents sizes = file.sizes;
  if (unknowns.empty() || input_shapes.empty()) return sizes;
  // Which memrefs are inputs shows only in translation, which may need the sizes. Then outputs are taken to come last.
  std::vector<std::size_t> positions;
  try {
    std::ranges::transform(translated(parsed, file, sizes).inputs, std::back_inserter(positions), &parameter::position);
  } catch (const error& /*problem*/) {
    positions.resize(input_shapes.size());
    std::iota(positions.begin(), positions.end(), 0);
  }
  for (const auto [position, shape] : llvm::zip(positions, input_shapes)) {
    for (const dynamic_dimension& each : unknowns) {
      if (each.argument == position && each.from_end <= shape.size() && !sizes.find(each.name))
        sizes.set(each.name, shape[shape.size() - each.from_end]);
    }
  }
  return sizes;
}

}  // namespace importer

program_source import_linalg(const linalg_file& file, const shape_list& input_shapes, const import_progress& progress,
                             const fusion_limits& limits, const safetensors_files& weights) {
  using namespace importer;
  const parsed_file parsed = parse_file(file.path, file.entry, weights, progress.on_parse_error);
  if (progress.on_parsed) progress.on_parsed();
  flatten_control_flow(*parsed.module);
  const auto planned =
      std::make_shared<const plan>(translated_or_listed(parsed, file, sizes_for(file, parsed, input_shapes), limits));
  if (const std::optional<place>& first = planned->all.first_f64; first && progress.on_note)
    progress.on_note(
        fmt::format("{}:{}: f64 is computed in f32, here and from here on; --refuse-f64 refuses it instead",
                    first->file, first->line));
  program_source source = planned->source;
  source.emit = [planned] { emit_program(*planned); };
  return source;
}

}  // namespace pantile::detail
