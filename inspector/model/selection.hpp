// What is selected in a step, and how that carries over to another.
#pragma once

#include "subjects.hpp"

namespace inspector {

struct selection {
  int line = none;
  int value = none;           ///< A mention on that line.
  bool is_by_source = false;  ///< Its source line was picked, which marks all the ops that came from there.
  bool operator==(const selection&) const = default;
};

/// The first product, or else the first line with a layout.
inline selection first_selection(const step_view& view) {
  if (view.offending_line != none) return {view.offending_line};
  for (int line = 0; line < view.code->size(); ++line) {
    if (is_product(*view.code, line)) return {line};
  }
  if (!view.recorded.empty()) return {view.recorded.begin()->first};
  const std::vector<int> laid_out = view.code->lines_with("iree_vector_ext.to_layout");
  return {laid_out.empty() ? none : laid_out.front()};
}

/// Whether two lines' ops define, or help to compute, the same registers of the same layout.
inline bool have_same_fragment(const step_view& one, int line, const step_view& other, int other_line) {
  using registers = std::optional<std::tuple<const layout&, int, int>>;
  const auto of = [](const step_view& view, int number) -> registers {
    if (const auto found = view.recorded.find(number); found != view.recorded.end())
      return {{view.record->layouts[found->second->layout], found->second->first, found->second->count}};
    if (const auto* run = view.lowered_on(number)) return {{view.record->layouts[run->layout], run->first, run->count}};
    return std::nullopt;
  };
  const registers own = of(one, line);
  return own && own == of(other, other_line);
}

/// The letters of an op's name in order of the alphabet, without MLIR's dialect or PTX's modifiers.
inline std::string letters_of_op(const listing& code, int line) {
  const std::string_view op = code.op(line);
  std::string letters(code.rules() == syntax::mlir ? op.substr(op.find('.') + 1) : op.substr(0, op.find('.')));
  for (char& each : letters) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  std::ranges::sort(letters);
  return letters;
}

/// From 0 to 1, the share of those letters that two ops have in common. An op keeps most of them as it is lowered,
/// though not in order: `arith.addf` becomes `llvm.fadd`, and then `OpFAdd` or `add.rn.f32`.
inline double name_likeness(const listing& one, int line, const listing& other, int other_line) {
  const std::array names{letters_of_op(one, line), letters_of_op(other, other_line)};
  std::string common;
  std::ranges::set_intersection(names[0], names[1], std::back_inserter(common));
  return common.empty()
             ? 0
             : 2.0 * static_cast<double>(common.size()) / static_cast<double>(names[0].size() + names[1].size());
}

/// An op that is gone gives way to the likeliest of those that came from its source line or, failing any, that stand
/// where it stood.
inline int successor_of(int line, const step_view& from, const step_view& to, const diff& changes, int side) {
  const auto& rows = changes.rows();
  const int row = changes.row_of(side, line);
  std::vector<int> candidates = to.sources.lines_from(from.sources.at(line));
  const bool was_product = is_product(*from.code, line);
  for (const int direction : candidates.empty() ? std::vector{-1, 1} : std::vector<int>()) {
    for (int other = row; other >= 0 && other < std::ssize(rows); other += direction) {
      if (rows[other].lines[1 - side] != none) candidates.push_back(rows[other].lines[1 - side]);
      if (rows[other].kind != row_kind::replaced && (!was_product || to.code->rules() == from.code->rules())) break;
    }
  }
  const auto likeness = [&](int candidate) {
    return std::tuple(is_product(*to.code, candidate) == was_product, have_same_fragment(from, line, to, candidate),
                      to.code->op(candidate) == from.code->op(line),
                      name_likeness(*to.code, candidate, *from.code, line),
                      to.recorded.contains(candidate) == from.recorded.contains(line),
                      -std::abs(changes.row_of(1 - side, candidate) - row));
  };
  return candidates.empty() ? none : std::ranges::max(candidates, {}, likeness);
}

/// The name that a line defines as a function, or as a module within the outermost; empty for any other line.
inline std::string_view symbol_defined_on(const listing& code, int line) {
  const std::string_view text = code.line(line);
  if (text.starts_with("# Machine code for")) return between(text, " function ", ":");
  if (!text.ends_with('{') || trimmed(text).starts_with('%') || text.starts_with("module")) return {};
  const std::string_view name = between(text.substr(0, text.find('{')), " @", "(");
  return name.substr(0, name.find(' '));
}

/// The line that opens the innermost function around a line, or `none`.
inline int function_around(const listing& code, int line) {
  // Labels stand as far left as their function does.
  for (std::size_t indent = SIZE_MAX; line >= 0; --line) {
    const std::string_view text = code.line(line);
    if (indent_of(text) > indent || text.empty()) continue;
    if (!symbol_defined_on(code, line).empty() && (indent_of(text) < indent || indent == 0)) return line;
    if (!trimmed(text).starts_with('^')) indent = indent_of(text);
  }
  return none;
}

/// The first and last line of a function of that name. Of several, the last is the innermost.
inline std::optional<line_pair> lines_of_function(const listing& code, std::string_view name) {
  std::optional<int> first;
  for (const int line : code.lines_with(name)) {
    if (symbol_defined_on(code, line) == name) first = line;
  }
  if (!first) return std::nullopt;
  const auto closes = [&](int line) {
    return indent_of(code.line(line)) == indent_of(code.line(*first)) && trimmed(code.line(line)).starts_with('}');
  };
  int last = *first;
  while (last + 1 < code.size() && !closes(last)) ++last;
  return line_pair{*first, last};
}

/// With the same value of the line selected, as far as it has one.
inline selection moved_to(int line, const selection& old, const listing& from, const listing& to) {
  selection next{line, none, old.is_by_source};
  const auto mentions = to.mentions_on(line);
  if (old.value == none || mentions.empty()) return next;
  const auto position = &from.at(old.value) - from.mentions_on(old.line).data();
  next.value = to.number_of(mentions[position < std::ssize(mentions) ? position : 0]);
  return next;
}

/// Where two steps show different parts of a module, only the selection's own function is compared. Gives no selection
/// if the step is of another function, and nothing if that does not settle it.
inline std::optional<selection> carried_within_function(const selection& old, const step_view& from,
                                                        const step_view& to) {
  const int start = function_around(*from.code, old.line);
  if (start == none) return std::nullopt;
  const std::string_view name = symbol_defined_on(*from.code, start);
  const auto there = lines_of_function(*to.code, name);
  if (!there) return to.info().symbol.empty() || to.info().symbol == name ? std::nullopt : std::optional(selection{});
  const line_pair here = lines_of_function(*from.code, name).value_or(line_pair{none, none});
  if (old.line < here[0] || old.line > here[1]) return std::nullopt;
  const listing before(std::string(from.code->lines(here[0], here[1])) + '\n', from.code->rules());
  const listing after(std::string(to.code->lines((*there)[0], (*there)[1])) + '\n', to.code->rules());
  const diff changes(before, after);
  int partner = changes.partner_of(0, old.line - here[0]);
  for (int line = old.line - here[0]; partner == none && line-- > 0;) partner = changes.partner_of(0, line);
  return moved_to((*there)[0] + std::max(partner, 0), old, *from.code, *to.code);
}

inline selection carried_over(const selection& old, const step_view& from, const step_view& to);

/// To or from LLVM IR or the target's code, by way of the last MLIR, whose lines the trace ties theirs to. Gives
/// nothing where it does not, as for an op that was optimised away.
inline std::optional<selection> carried_by_origin(const selection& old, const step_view& from, const step_view& to) {
  if (from.whole != to.whole || (!from.last_mlir && !to.last_mlir)) return std::nullopt;
  const step_view& middle = from.last_mlir ? *from.last_mlir : *to.last_mlir;
  const int origin = from.last_mlir                 ? from.origin_of(old.line)
                     : from.number == middle.number ? old.line
                                                    : carried_over(old, from, middle).line;
  if (origin == none) return std::nullopt;
  const selection there{origin, none, old.is_by_source};
  if (!to.last_mlir) return to.number == middle.number ? there : carried_over(there, middle, to);
  std::vector<int> candidates;
  for (int line = 0; line < to.code->size(); ++line) {
    if (to.origin_of(line) == origin) candidates.push_back(line);
  }
  if (candidates.empty()) return std::nullopt;
  // Of equals the last is taken, since moves come before the instruction that does an op's work.
  const auto likeness = [&](int line) {
    return std::tuple(is_product(*to.code, line), to.code->op(line) == from.code->op(old.line),
                      name_likeness(*to.code, line, *middle.code, origin), line);
  };
  return selection{std::ranges::max(candidates, {}, likeness), none, old.is_by_source};
}

inline selection carried_over(const selection& old, const step_view& from, const step_view& to) {
  if (old.line == none) return {};
  if (const auto found = carried_by_origin(old, from, to)) return *found;
  if (from.info().symbol != to.info().symbol && from.before != to.code && to.before != from.code) {
    if (const auto found = carried_within_function(old, from, to)) return *found;
  }
  // Between neighbours, the diff is there already.
  std::optional<diff> own;
  const int side = from.before == to.code && to.before != from.code ? 1 : 0;
  const diff& changes = side == 1                ? from.changes
                        : to.before == from.code ? to.changes
                                                 : own.emplace(*from.code, *to.code);
  selection next{changes.partner_of(side, old.line)};
  const source_place origin = from.sources.at(old.line);
  const auto is_alike = [&](int line) { return !origin || !to.sources.at(line) || to.sources.at(line) == origin; };
  if (next.line == none || !is_alike(next.line)) next.line = successor_of(old.line, from, to, changes, side);
  return next.line == none ? selection{} : moved_to(next.line, old, *from.code, *to.code);
}

}  // namespace inspector
