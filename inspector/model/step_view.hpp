// All that is shown of one step. It takes time in proportion to the IR, so it is made off the window's thread.
#pragma once

#include "comparison.hpp"
#include "held_values.hpp"
#include "source_map.hpp"

namespace inspector {

using op_census = std::map<std::string_view, int>;

inline op_census census_of(const listing& code) {
  std::unordered_map<std::string_view, int> counts;
  for (int line = 0; line < code.size(); ++line) ++counts[code.op(line)];
  counts.erase("");
  return {counts.begin(), counts.end()};
}

class step_view {
 public:
  /// With a comparison, the diff is with the baseline instead of with the IR before the pass.
  step_view(shared_document all, int step_number, shared_comparison other = nullptr)
      : whole(std::move(all)),
        against(std::move(other)),
        number(step_number),
        code(whole->after(number)),
        before(against && code ? against->baseline_after(number) : whole->before(number)),
        shows_input(code == nullptr),
        record(shows_input && number > 0 ? whole->steps()[number - 1].record : info().record),
        sources(settle_code(), record),
        changes(*before, *code),
        ops_before(census_of(*before)),
        ops(census_of(*code)),
        offending_line(find_offender()),
        values(shows_input || record == nullptr ? std::nullopt : pantile::detail::picture_in<values_record>(*record)),
        journey(whole->journeys.only_at(number)),
        last_mlir(find_last_mlir()) {
    for (const auto& value : record == nullptr ? std::span<const pantile::detail::traced_value>() : record->values) {
      if (value.line >= 1 && value.line <= code->size()) recorded.emplace(value.line - 1, &value);
    }
  }

  [[nodiscard]] const step& info() const { return whole->steps()[number]; }

  /// What must be said for the text and its diff not to mislead; usually nothing.
  [[nodiscard]] std::string_view remark() const {
    if (shows_input)
      return info().failure.empty() ? "The log has only the IR before this pass."
                                    : "The pass left no IR; this is what it was given.";
    if (against) return against->partner_of(number) == none ? "The baseline has no such pass." : "";
    return info().note;
  }

  /// The line of `last_mlir` whose op gave rise to a line of LLVM IR or of the target's code, or `none`.
  [[nodiscard]] int origin_of(int line) const {
    if (!last_mlir || line < 0) return none;
    const std::vector<int>& lines = whole->origins.only_at(number)->lines;
    return line < std::ssize(lines) && lines[line] <= last_mlir->code->size() ? lines[line] - 1 : none;
  }

  /// The fragment that a line's op helps to compute, if the op has no layout of its own; otherwise null.
  [[nodiscard]] const lowered_record::run* lowered_on(int line) const {
    const lowered_record* lowered = shows_input ? nullptr : whole->lowered.only_at(number);
    if (lowered == nullptr) return nullptr;
    const auto found = std::ranges::lower_bound(lowered->runs, line + 1, {}, &lowered_record::run::last_line);
    return found == lowered->runs.end() || found->line > line + 1 ? nullptr : &*found;
  }

  /// The followed element's step on a line, if it ends in a value.
  [[nodiscard]] const journey_record::hop* hop_on(int line) const {
    if (journey == nullptr) return nullptr;
    const auto found = std::ranges::find_if(
        journey->hops, [&](const auto& each) { return each.line == line + 1 && !each.value.empty(); });
    return found == journey->hops.end() ? nullptr : &*found;
  }

  /// The Origin pane shows a source file itself, so a finding needs only its name.
  [[nodiscard]] std::string without_folders(std::string_view finding) const {
    std::string text(finding);
    for (const std::string& file : record == nullptr ? std::vector<std::string>() : record->files) {
      const std::size_t folder = file.rfind('/') + 1;
      for (std::size_t at = 0; folder > 0 && (at = text.find(file, at)) != std::string::npos;) text.erase(at, folder);
    }
    return text;
  }

  [[nodiscard]] int mention_of(std::string_view name, int line) const {
    const auto mentions = code->mentions_on(line);
    const auto found = std::ranges::find(mentions, name, [&](const mention& each) { return code->name(each); });
    return found == mentions.end() ? none : code->number_of(*found);
  }

  shared_document whole;
  shared_comparison against;
  int number;
  shared_listing code;
  shared_listing before;  ///< The same as `code` where the file does not have it.
  bool shows_input;       ///< The pass left no IR, so `code` is what it was given.
  const traced_pass* record;
  source_map sources;
  diff changes;
  op_census ops_before;
  op_census ops;
  int offending_line;
  std::optional<values_record> values;
  const journey_record* journey;
  std::multimap<int, const pantile::detail::traced_value*> recorded;  ///< By line.
  std::shared_ptr<const step_view> last_mlir;  ///< Null unless the trace ties this step's lines to an earlier step's.

 private:
  [[nodiscard]] std::shared_ptr<const step_view> find_last_mlir() const {
    const auto& passes = whole->trace().passes;
    if (shows_input || whole->origins.only_at(number) == nullptr || passes[number].language == "mlir") return nullptr;
    for (int earlier = number; earlier-- > 0;) {
      if (passes[earlier].language == "mlir") return std::make_shared<const step_view>(whole, earlier);
    }
    return nullptr;
  }

  const listing& settle_code() {
    if (!code) code = before ? before : std::make_shared<const listing>("", syntax::plain);
    if (!before) before = code;
    return *code;
  }

  /// A diagnostic gives a source position, and perhaps the op's name or its text. The line with most of those wins.
  [[nodiscard]] int find_offender() const {
    const std::string_view failure = info().failure;
    if (failure.empty()) return none;
    if (const verdict_record* verdict = info().verdict; verdict != nullptr && verdict->is_wrong())
      return verdict->line >= 1 && verdict->line <= code->size() ? verdict->line - 1 : none;
    const std::string_view printed = between(failure, "see current operation: ", "\n");
    const std::size_t quote_end = failure.find("' op ");
    const std::string_view head = quote_end == std::string_view::npos ? "" : failure.substr(0, quote_end);
    const std::string_view op = printed.empty() ? head.substr(head.rfind('\'') + 1) : op_on(printed, syntax::mlir);
    const std::vector<std::string_view> names = names_in(printed);
    const std::vector<source_place> places = places_in(failure);
    const bool is_as_written = number == 0 && info().name == "(as written)";
    int best = none;
    int best_score = 0;
    for (int line = 0; line < code->size(); ++line) {
      const source_place own = sources.at(line);
      const bool is_there = std::ranges::any_of(places, [&](const source_place& each) {
        return is_as_written ? each.line == line + 1 : each.line == own.line && each.file.ends_with(own.file);
      });
      const std::string_view own_op = code->op(line);
      // The printer leaves out the dialect of an op in its own dialect's region.
      const bool is_named = !own_op.empty() && (own_op == op || (op.ends_with(own_op) && !contains(own_op, ".")));
      const int score =
          (is_there ? 2 : 0) + (is_named ? 3 : 0) + (is_named && names_in(code->line(line)) == names ? 1 : 0);
      if (score > best_score) std::tie(best, best_score) = std::pair(line, score);
    }
    return best;
  }

  static std::vector<std::string_view> names_in(std::string_view line) {
    std::vector<std::string_view> names;
    tokenizer words(line, syntax::mlir);
    for (token each; words.next(each);) {
      if (each.kind == token_kind::value) names.push_back(each.text);
    }
    return names;
  }

  /// Each "file:line:" in a diagnostic.
  static std::vector<source_place> places_in(std::string_view failure) {
    constexpr std::size_t most = 8;
    std::vector<source_place> places;
    for (const std::string_view line : pantile::detail::split(failure, "\n")) {
      const auto fields = pantile::detail::split(line, ":");
      const auto found =
          std::ranges::find_if(fields, [](auto field) { return pantile::detail::parse_integer(field) > 0; });
      if (found == fields.begin() || found == fields.end() || places.size() == most) continue;
      places.push_back({found[-1], static_cast<int>(*pantile::detail::parse_integer(*found))});
    }
    return places;
  }
};

using shared_step = std::shared_ptr<const step_view>;

}  // namespace inspector
