// What can be drawn for a line of IR. A layout that the compiler recorded comes first; failing that, one that the
// text spells out or that the instruction implies; failing that, one that follows from a neighbouring value's.
#pragma once

#include "line_layouts.hpp"
#include "step_view.hpp"

namespace inspector {

/// One fragment, or the A, B and C of a product.
struct subject {
  std::string name;
  std::vector<fragment> parts;
};

inline bool is_product(const listing& code, int line) {
  const std::string_view op = code.op(line);
  return op == "xegpu.dpas" || op == "vector.contract" || op == "pantile.mma" || op == "xevm.mma" ||
         contains(op, ".wgmma.mma") || op.ends_with(".wgmma") || op.starts_with("wgmma.mma") ||
         op.starts_with("aievec.matmul") || op == "tt.dot" || op == "ttng.warp_group_dot" ||
         ((op.ends_with("call") || op == "OpFunctionCall") && contains(code.line(line), "_matrix_mad_k"));
}

class subject_finder {
 public:
  explicit subject_finder(const step_view& view) : view_(view), code_(*view.code) {}

  /// Cheap enough to ask of every line in sight.
  [[nodiscard]] bool is_promising(int line) const {
    if (const int origin = view_.origin_of(line);
        origin != none && subject_finder(*view_.last_mlir).is_promising(origin))
      return true;
    const std::string_view op = code_.op(line);
    return view_.recorded.contains(line) || view_.lowered_on(line) != nullptr || is_product_shown(line) ||
           (op.starts_with("xegpu.") && !op.starts_with("xegpu.create")) ||
           contains(code_.line(line).substr(0, longest_line), "#xegpu.layout") || op == "iree_vector_ext.to_layout" ||
           (!op.empty() && !triton_types_on(code_, line, 1).empty());
  }

  std::vector<subject> on(int line) {
    constexpr std::size_t most = 12;
    // The trace knows the whole tile, where the text of LLVM IR tells only of one instruction's part.
    std::vector<subject> found = is_product_shown(line) ? std::vector<subject>() : of_origin(line);
    if (!found.empty()) return found;
    const auto add = [&](std::optional<fragment> part) {
      if (!part || found.size() == most || std::ranges::find(found, part->name, &subject::name) != found.end()) return;
      found.push_back({part->name, {std::move(*part)}});
    };
    if (auto parts = product_on(line)) found.push_back({"A × B = C", {parts->begin(), parts->end()}});
    add(text_.accumulator_on(line));
    const auto mentions = code_.mentions_on(line);
    const bool has_result = !mentions.empty() && code_.defines(mentions.front());
    if (has_result) add(of_value(code_.number_of(mentions.front())));
    for (auto [each, end] = view_.recorded.equal_range(line); each != end; ++each) add(from_record(*each->second));
    if (!view_.recorded.contains(line)) std::ranges::for_each(text_.spelled_on(line), add);
    for (std::size_t position = 0; position < std::min(mentions.size(), most); ++position)
      add(text_.shared_tile_on(line, position));
    for (const mention& each : mentions.first(std::min(mentions.size(), most))) add(of_value(code_.number_of(each)));
    // What is left is the type of a value that no line defines with one, such as a loop's argument.
    for (const typed_text& type : triton_types_on(code_, line, most)) {
      const auto part = triton_fragment(code_, type);
      const auto is_alike = [&](const subject& each) {
        return each.parts.size() == 1 && each.parts[0].arrangement == part->arrangement;
      };
      if (part && std::ranges::none_of(found, is_alike)) add(part);
    }
    if (const lowered_record::run* run = view_.lowered_on(line); run != nullptr && found.empty()) {
      add(fragment{"fragment", view_.record->layouts[run->layout], run->first, run->count, run->element,
                   "which this op helps to compute"});
    }
    return found;
  }

  std::optional<fragment> of_value(int mention_number) {
    constexpr int most_visits = 24;
    visited_.clear();
    visits_left_ = most_visits;
    auto found = search(mention_number);
    if (found) found->name = code_.name(code_.at(mention_number));
    return found;
  }

 private:
  /// What can be drawn for the MLIR op that a line came from. The names say so, since the line has its own `%12`.
  [[nodiscard]] std::vector<subject> of_origin(int line) const {
    const int origin = view_.origin_of(line);
    if (origin == none) return {};
    const step_view& earlier = *view_.last_mlir;
    std::vector<subject> found = subject_finder(earlier).on(origin);
    for (subject& each : found) {
      for (fragment& part : each.parts) {
        if (part.name.starts_with('%')) part.name = "MLIR's " + part.name;
        if (part.origin.empty() || contains(part.origin, " line "))
          part.origin =
              fmt::format("from {} on line {} of pass {}", earlier.code->op(origin), origin + 1, earlier.number);
      }
      if (each.parts.size() == 1) each.name = each.parts.front().name;
    }
    return found;
  }

  [[nodiscard]] bool is_product_shown(int line) const {
    return is_product(code_, line) && (text_.instruction_on(line) || text_.accumulator_on(line));
  }

  [[nodiscard]] fragment from_record(const pantile::detail::traced_value& value) const {
    fragment part{value.name, view_.record->layouts[value.layout], value.first, value.count, value.element};
    const int line = value.line - 1;
    if (code_.op(line) == "xegpu.load_nd" && contains(code_.line(line), "packed")) mark_vnni(part);
    if (code_.op(line) == "llvm.load" && part.first % part.count == 0)
      std::tie(part.group, part.grouping) = std::pair(part.count, "chunk");
    return part;
  }

  std::optional<std::array<fragment, 3>> product_on(int line) {
    const auto mentions = code_.mentions_on(line);

    // SPIR-V names the result's type and the callee first.
    const std::size_t first = code_.rules() == syntax::spirv ? 3 : 1;
    if (!is_product(code_, line) || mentions.size() < first + 2) return std::nullopt;
    auto parts = text_.instruction_on(line);
    const bool is_instruction = parts.has_value();
    if (!parts) parts.emplace();
    const std::vector<fragment> spelled = text_.spelled_on(line);
    const std::vector<typed_text> typed = triton_types_on(code_, line, 3);
    for (std::size_t which = 0; which < 3; ++which) {
      const mention& value = mentions[which == 2 ? 0 : first + which];
      std::optional<fragment> part = is_instruction ? std::optional((*parts)[which])
                                     : which < 2    ? text_.shared_tile_on(line, which)
                                                    : std::nullopt;
      if (!part && typed.size() == 3) part = triton_fragment(code_, typed[which]);
      if (!part) part = first_named(spelled, {std::array{"layout_a", "layout_b", "layout_cd"}[which]});
      if (!part) part = of_value(code_.number_of(value));
      if (!part) return std::nullopt;
      part->name = code_.name(value);
      (*parts)[which] = std::move(*part);
    }
    auto& [a, b, c] = *parts;
    if (code_.op(line) == "xegpu.dpas" && b.arrangement.size(axis::lane) > 1) mark_vnni(b);
    const auto extent = [](const fragment& part, int dimension) {
      return part.arrangement.rank() == 2 ? part.arrangement.extent(dimension) : 0;
    };
    const bool fits = extent(a, 0) == extent(c, 0) && extent(b, 1) == extent(c, 1) && extent(a, 1) == extent(b, 0) &&
                      extent(a, 1) > 0;
    return fits ? parts : std::nullopt;
  }

  /// Each register of the result follows from the same register of the operands.
  [[nodiscard]] bool keeps_registers(int line) const {
    const std::string_view op = code_.op(line);
    const auto vectors = types_in(code_.line(line).substr(0, longest_line));
    const bool is_cast = op == "vector.shape_cast" || op.ends_with(".bitcast");
    const bool is_flat = is_cast && !vectors.empty() && std::ranges::all_of(vectors, [](const auto& each) {
                           return !each.shape.empty() && each.shape[0] == each.count();
                         });
    return (op.starts_with("arith.") || op.starts_with("math.") || op == "llvm.select" || is_flat) &&
           !vectors.empty() &&
           std::ranges::all_of(vectors, [&](const auto& each) { return each.count() == vectors[0].count(); });
  }

  /// A cast of a lane's registers to elements of another width.
  [[nodiscard]] bool is_repacking(int line) const {
    if (!code_.op(line).ends_with(".bitcast") || keeps_registers(line)) return false;
    return std::ranges::all_of(types_in(code_.line(line)),
                               [](const shaped_type& each) { return each.shape.size() == 1; });
  }

  static std::optional<fragment> repacked(std::optional<fragment> part, int line) {
    if (part) part->origin = fmt::format("the same bytes, cast on line {}", line + 1);
    return part;
  }

  std::optional<fragment> search(int mention_number) {
    const mention& named = code_.at(mention_number);
    if (named.definition == none) return std::nullopt;
    const mention& definition = code_.at(named.definition);
    for (auto [each, end] = view_.recorded.equal_range(definition.line); each != end; ++each) {
      const std::string_view name = each->second->name;
      if (name == code_.name(named) || name == fmt::format("{}#0", code_.name(named)))
        return from_record(*each->second);
    }
    if (visits_left_-- <= 0 || std::ranges::count(visited_, named.definition) > 0) return std::nullopt;
    visited_.push_back(named.definition);
    auto found =
        &definition == code_.mentions_on(definition.line).data() ? from_definition(definition.line) : std::nullopt;
    for (const int use : code_.uses_of(named.definition, 8)) {
      if (!found) found = from_use(code_.at(use));
    }
    return found;
  }

  [[nodiscard]] static std::optional<fragment> followed(std::optional<fragment> part, int line,
                                                        const shaped_type& type) {
    if (!part || (part->count != type.count() && type.shape.size() == 1 && part->arrangement.rank() != 1))
      return std::nullopt;
    part->element = type.element;
    part->origin = fmt::format("follows from line {}", line + 1);
    part->group = 1;
    return part;
  }

  std::optional<fragment> from_definition(int line) {
    const std::string_view text = code_.line(line);
    if (const auto parts = is_product(code_, line) ? text_.instruction_on(line) : std::nullopt) return (*parts)[2];
    if (auto spelled = text_.data_spelled_on(line)) return spelled;
    const std::vector<int> operands = code_.operands_on(line);
    if (is_repacking(line) && operands.size() == 1) return repacked(search(operands[0]), line);
    if (code_.op(line).starts_with("vector.extract") && operands.size() == 1) {
      const sizes start = numbers_in(between(text, "[", "]"));
      auto vectors = types_in(text);
      if (code_.op(line) == "vector.extract" && vectors.size() == 1) vectors.push_back({{1}, vectors[0].element});
      auto whole = start.size() == 1 && start[0] >= 0 && vectors.size() == 2 ? search(operands[0]) : std::nullopt;
      if (!whole || whole->count != vectors[0].count() || start[0] + vectors[1].count() > whole->count)
        return std::nullopt;
      whole->first += start[0];
      whole->count = vectors[1].count();
      return followed(std::move(whole), line, vectors[1]);
    }
    for (const int operand : keeps_registers(line) ? operands : std::vector<int>()) {
      if (auto found = followed(search(operand), line, types_in(text).back())) return found;
    }
    return std::nullopt;
  }

  std::optional<fragment> from_use(const mention& use) {
    const auto mentions = code_.mentions_on(use.line);
    const auto position = static_cast<std::size_t>(&use - mentions.data());
    const std::string_view op = code_.op(use.line);
    if (is_product(code_, use.line) && position >= 1 && position <= 3 && code_.rules() != syntax::spirv) {
      if (const auto parts = text_.instruction_on(use.line)) return (*parts)[position - 1];
      return first_named(text_.spelled_on(use.line), {std::array{"layout_a", "layout_b", "layout_cd"}[position - 1]});
    }
    if (op.starts_with("xegpu.store") && position == 0) return text_.data_spelled_on(use.line);
    // A loop's `%carried = %start`.
    if (op == "scf.for" && position > 2 && code_.defines(mentions[position - 1]))
      return search(code_.number_of(mentions[position - 1]));
    if (is_repacking(use.line)) return repacked(search(code_.number_of(mentions[0])), use.line);
    if (!keeps_registers(use.line) || (op.ends_with("select") && position < 2)) return std::nullopt;
    return followed(search(code_.number_of(mentions[0])), use.line, types_in(code_.line(use.line)).front());
  }

  const step_view& view_;
  const listing& code_;
  line_layouts text_{code_};
  std::vector<int> visited_;
  int visits_left_ = 0;
};

}  // namespace inspector
