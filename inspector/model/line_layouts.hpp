// The layouts that one line of IR spells out in its attributes, or that its instruction implies.
#pragma once

#include <pantile/targets/nv/hardware.hpp>

#include "iree_layouts.hpp"
#include "triton_types.hpp"

namespace inspector {

inline std::optional<fragment> first_named(const std::vector<fragment>& parts,
                                           std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const auto found = std::ranges::find(parts, name, &fragment::name); found != parts.end()) return *found;
  }
  return std::nullopt;
}

/// The fields of a `shared_tile` in their order, and the name of its elements, for the operand "a" or "b" of a wgmma.
using wgmma_operand = std::pair<sizes, std::string>;

/// From the operand's type, as in `!pantile_nv.shared<128x64xf16, swizzle=128>`, and the op's flags. The type of `a`
/// comes first, and is a tensor's if it is in registers.
inline wgmma_operand typed_operand(std::string_view text, std::string_view name) {
  constexpr std::string_view opening = "!pantile_nv.shared<";
  text = text.substr(0, longest_line);
  const std::size_t start = name == "a" ? text.find(opening) : text.rfind(opening);
  if (start == std::string_view::npos || (name == "a" && text.find("tensor<") < start)) return {};
  const std::string_view type = text.substr(start);
  const sizes swizzle = numbers_in(between(type, "swizzle=", ">"));
  const shaped_type stored = shaped_type::read(between(type, opening, ","));
  if (stored.shape.size() != 2 || swizzle.size() != 1) return {};
  const int first = contains(text, fmt::format(" transpose_{}", name)) ? 1 : 0;
  const int bytes = stored.element == "f32" ? 4 : stored.element == "i8" ? 1 : 2;
  return {{stored.shape[first], stored.shape[1 - first], 1 - first, bytes, swizzle[0]},
          std::string(contains(text, fmt::format(" unsigned_{}", name)) ? "u8" : stored.element)};
}

/// From the attributes that the op has in the traces of earlier releases.
inline wgmma_operand listed_operand(std::string_view text, std::string_view name) {
  const auto types = pantile::detail::split(between(text, "pantile.operands = [", "]"), "\", ");
  return {numbers_in(between(text, fmt::format("{} = array<i32: ", name), ">")),
          types.size() == 2 ? std::string(types[name == "a" ? 0 : 1]) : ""};
}

class line_layouts {
 public:
  explicit line_layouts(const listing& code) : code_(code) {}

  /// Each is named as the attribute that it is, or "descriptor".
  [[nodiscard]] std::vector<fragment> spelled_on(int line) const {
    const std::string whole = expanded(line);
    const std::string_view text = whole;
    const std::string_view op = code_.op(line);
    const auto vectors = types_in(text);
    const auto descriptors = types_in(text, "tensor_desc<");
    std::vector<fragment> found;
    const auto add = [&](std::string_view name, std::optional<fragment> part) {
      if (part) found.emplace_back(std::move(*part)).name = name;
    };
    const std::size_t data = trimmed(text).starts_with('%') ? vectors.size() - 1 : 0;
    for (std::size_t at = 0;
         (at = std::min(text.find("#xegpu.layout<", at), text.find("#xegpu.slice<", at))) < text.size();) {
      const std::string_view head = text.substr(0, at);
      const std::string_view name =
          !head.ends_with(" = ") ? "descriptor" : between(head.substr(head.find_last_of("{ ", at - 4) + 1), "", " ");
      at = text.find('<', at) + 1;
      for (int depth = 1; depth > 0 && at < text.size(); ++at) depth += text[at] == '<' ? 1 : text[at] == '>' ? -1 : 0;
      const xegpu_layout spelled(text.substr(head.size(), at - head.size()));
      const std::size_t which = name == "layout_a" || name == "layout_operand_0"   ? 0
                                : name == "layout_b" || name == "layout_operand_1" ? 1
                                                                                   : data;
      const bool fits = name != "descriptor" && which < vectors.size() && vectors[which].shape.size() == spelled.rank();
      if (fits || !descriptors.empty()) add(name, spelled.over(fits ? vectors[which] : descriptors.back()));
    }
    const bool is_scattered = (op == "xegpu.load" || op == "xegpu.store") && !vectors.empty();
    if (is_scattered && (found.empty() || contains(text, "chunk_size"))) add("chunks", chunks_on(text, vectors[data]));
    if (found.empty() && op.starts_with("xegpu.") && op.ends_with("_nd")) add("block", block_on(text));
    return found;
  }

  /// The layout of the line's result, or of what it stores.
  [[nodiscard]] std::optional<fragment> data_spelled_on(int line) const {
    if (auto typed = triton_result_on(code_, line)) return typed;
    if (code_.op(line) == "iree_vector_ext.to_layout") return iree_layout_on(expanded(line));
    return first_named(spelled_on(line),
                       {"layout_result_0", "target_layout", "layout_cd", "layout", "descriptor", "chunks", "block"});
  }

  /// Operand `position` of Hopper's wgmma, if it is read from shared memory. There is one `a`, then a `b` for each
  /// result, and then as many accumulators.
  [[nodiscard]] std::optional<fragment> shared_tile_on(int line, std::size_t position) const {
    if (code_.op(line) != "pantile_nv.wgmma") return std::nullopt;
    const std::vector<int> operands = code_.operands_on(line);
    const bool is_typed = contains(code_.line(line), "!pantile_nv.shared<");
    if (position >= operands.size() || position > (is_typed ? operands.size() / 2 : 1)) return std::nullopt;
    const std::string_view name = position == 0 ? "a" : "b";
    const std::string_view text = code_.line(line);
    const auto [fields, element] = is_typed ? typed_operand(text, name) : listed_operand(text, name);
    const auto is_among = [&](int field, std::initializer_list<int> allowed) {
      return std::ranges::count(allowed, fields[field]) > 0;
    };
    if (fields.size() != 5 || !is_among(2, {0, 1}) || !is_among(3, {1, 2, 4}) || !is_among(4, {32, 64, 128}))
      return std::nullopt;
    const pantile::detail::nv::shared_tile tile{{fields[0], fields[1]}, fields[2], fields[3], fields[4]};
    if (std::min(fields[0], fields[1]) < 1 || std::max(fields[0], fields[1]) > 4096 ||
        fields[fields[2]] % tile.panel_elements() != 0)
      return std::nullopt;
    return fragment{std::string(code_.name(code_.at(operands[position]))), tile.arrangement(), 0, 1,
                    element.empty() ? fmt::format("i{}", 8 * fields[3]) : element};
  }

  /// One DPAS, in any of the forms that it takes from XeGPU down to SPIR-V, or one AIE matrix instruction.
  [[nodiscard]] std::optional<std::array<fragment, 3>> instruction_on(int line) const {
    const std::string_view text = code_.line(line);
    const auto vectors = types_in(text.substr(0, longest_line));
    if (contains(text, "_matrix_mad_k")) {
      const sizes rows = numbers_in(between(text.substr(text.find("_matrix_mad_k")), "Dv", "_"));
      const std::string_view element = between(text, "intel_sub_group_", "_");
      return rows.size() != 1 ? std::nullopt : dpas_operands(element, contains(element, "f") ? "f32" : "i32", rows[0]);
    }
    if (code_.op(line).starts_with("aievec.matmul")) return row_major_operands(vectors);
    if (vectors.size() < 3 || vectors.back().shape.size() != 1) return std::nullopt;
    const std::string_view op = code_.op(line);
    if (op != "xevm.mma" && op != "xegpu.dpas") return std::nullopt;
    return dpas_operands(op == "xevm.mma" ? between(text, " a = ", ",") : vectors[0].element, vectors.back().element,
                         vectors.back().count());
  }

  /// What one lane-level wgmma adds to. Its other operands are descriptors, whose tiles the line does not tell.
  [[nodiscard]] std::optional<fragment> accumulator_on(int line) const {
    const std::string_view text = code_.line(line);
    const bool is_mlir = code_.op(line) == "nvvm.wgmma.mma_async";
    if (!is_mlir && !contains(text, "wgmma.mma_async.sync")) return std::nullopt;
    const sizes columns = numbers_in(is_mlir ? between(text, " n = ", ",") : between(text, ".m64n", "k"));
    if (columns.size() != 1 || columns[0] < 16 || columns[0] > 256 || columns[0] % 16 != 0) return std::nullopt;
    const layout whole = pantile::detail::nv::by_quads(2).repeated(axis::slot, columns[0] / 16, 1);
    const auto mentions = code_.mentions_on(line);
    const bool is_named = !mentions.empty() && trimmed(text).starts_with('%');
    return fragment{is_named ? std::string(code_.name(mentions.front())) : "accumulator",
                    whole,
                    0,
                    whole.size(axis::slot),
                    contains(text, "s32") ? "i32" : "f32",
                    "from wgmma"};
  }

 private:
  /// An AIE core has no lanes: each operand is one vector, row by row.
  static std::optional<std::array<fragment, 3>> row_major_operands(const std::vector<shaped_type>& types) {
    std::array<fragment, 3> parts;
    if (types.size() != parts.size()) return std::nullopt;
    for (std::size_t which = 0; which < parts.size(); ++which) {
      const sizes& shape = types[which].shape;
      if (shape.size() != 2) return std::nullopt;
      parts.at(which) = {"",
                         layout(2).repeated(axis::slot, shape[1], 1).repeated(axis::slot, shape[0], 0),
                         0,
                         types[which].count(),
                         std::string(types[which].element),
                         "from its vector type"};
    }
    return parts;
  }

  /// The line with its aliases spelled out.
  [[nodiscard]] std::string expanded(int line) const {
    std::string text(code_.line(line).substr(0, longest_line));
    for (int round = 0; round < 3; ++round) {
      std::string longer;
      std::size_t copied = 0;
      tokenizer words(text, syntax::mlir);
      for (token each; words.next(each) && longer.size() < longest_line;) {
        const std::string_view meaning = code_.alias(each.text).substr(0, longest_line);
        if (meaning.empty()) continue;
        longer.append(text, copied, each.column - copied).append(meaning);
        copied = each.column + each.text.size();
      }
      text = longer.append(text, copied);
    }
    return text;
  }

  const listing& code_;
};

}  // namespace inspector
