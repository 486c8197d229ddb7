// The address that each lane of a subgroup gives to one load or store.
#pragma once

#include "lane_values.hpp"
#include "step_view.hpp"
#include "triton_types.hpp"

namespace inspector {

/// How a GPU serves a subgroup's access.
struct memory_rules {
  std::string_view name;
  int lanes;
  int banks;         ///< Of shared memory, each 4 bytes wide.
  int sector_bytes;  ///< The least that is moved to or from global memory.
  int line_bytes;
};

inline constexpr memory_rules nvidia_memory{"NVIDIA", 32, 32, 32, 128};
inline constexpr memory_rules xe_memory{"Xe", 16, 16, 64, 64};

struct memory_access {
  memory_rules rules = nvidia_memory;
  bool is_shared = false;
  int bytes = 4;                                       ///< For each lane.
  std::vector<std::optional<std::int64_t>> addresses;  ///< Nothing for a lane that takes no part.
  std::string basis;                                   ///< What the addresses stand for.
  bool may_pair_lanes = false;                         ///< It is a plain load on NVIDIA.
};

/// Cheap enough to ask of every line. Address space 1 is global memory and 3 is shared.
inline bool is_access(const listing& code, int line) {
  const std::string_view op = code.op(line);
  if (op == "ttg.local_load" || op == "ttg.local_store" || op == "ttg.local_alloc" ||
      op == "ttg.async_copy_global_to_local")
    return triton_types_on(code, line, 2).size() == 2;
  const std::string_view text = code.line(line).substr(0, longest_line);
  return (op == "llvm.load" || op == "llvm.store" || op == "nvvm.ldmatrix" || op == "nvvm.stmatrix") &&
         (contains(text, "ptr<1>") || contains(text, "ptr<3>"));
}

/// Also a load or a store in LLVM IR or the target's code that came from such a line.
inline bool is_access(const step_view& view, int line) {
  const int origin = view.origin_of(line);
  if (origin == none) return is_access(*view.code, line);
  const std::string_view op = view.code->op(line);
  const bool moves_data = op.starts_with("ld") || op.starts_with("st") || op == "load" || op == "OpLoad" ||
                          op == "OpStore" || contains(view.code->line(line), "matrix.sync");
  return moves_data && is_access(*view.last_mlir->code, origin);
}

/// Each `scf.if` around a line: the mention of its condition, and whether the line is in its first branch.
inline std::vector<std::pair<int, bool>> conditions_around(const listing& code, int line) {
  std::vector<std::pair<int, bool>> found;
  bool is_first_branch = true;
  for (std::size_t indent = indent_of(code.line(line)); line-- > 0 && indent > 0;) {
    const std::string_view text = code.line(line);
    if (indent_of(text) >= indent || !text.ends_with('{')) continue;
    if (trimmed(text) == "} else {") {
      is_first_branch = false;
      indent = indent_of(text) + 1;
      continue;
    }
    if (const auto operands = code.operands_on(line); code.op(line) == "scf.if" && operands.size() == 1)
      found.emplace_back(operands[0], is_first_branch);
    is_first_branch = true;
    indent = indent_of(text);
  }
  return found;
}

/// From a register layout and a shared one: the first access, as wide as the two allow.
inline memory_access access_between(const fragment& held, const fragment& stored) {
  const layout& registers = held.arrangement;
  if (registers.size(axis::lane) != nvidia_memory.lanes || registers.rank() != stored.arrangement.rank())
    refuse("Bank conflicts are counted only for warps of 32 lanes, and buffers of the tensor's rank.");
  const auto address_of = [&](axis along, int position) {
    return stored.arrangement.position(axis::address, registers.offset(along, position));
  };
  // Both layouts are linear under XOR. So a lane has 2n neighbours if it has n, and some register is n further on.
  const int bytes = bytes_in(stored.element);
  int width = 1;
  const auto has_register_at = [&](int address) {
    for (int slot = 1; slot < held.count; slot *= 2) {
      if (address_of(axis::slot, slot) == address) return true;
    }
    return false;
  };
  // Every lane of every warp runs the one instruction, so none may start inside a vector.
  const auto all_align_to = [&](int size) {
    for (const axis along : {axis::lane, axis::subgroup}) {
      for (int position = 1; position < registers.size(along); position *= 2) {
        if (address_of(along, position) % size != 0) return false;
      }
    }
    return true;
  };
  while (width * bytes < 16 && has_register_at(width) && all_align_to(2 * width)) width *= 2;
  memory_access access{.is_shared = true,
                       .bytes = width * bytes,
                       .basis =
                           "the first access of warp 0, as the widest plain vector that the two layouts allow; "
                           "Triton may use ldmatrix or stmatrix instead"};
  for (int lane = 0; lane < nvidia_memory.lanes; ++lane)
    access.addresses.emplace_back(address_of(axis::lane, lane) * bytes);
  return access;
}

class access_finder {
 public:
  access_finder(const step_view& view, int line) : view_(view), code_(*view.code), line_(line) {}

  /// The line must be an access. Refuses one whose addresses cannot be worked out.
  [[nodiscard]] memory_access find() const {
    if (const int origin = view_.origin_of(line_); origin != none) {
      memory_access access = access_finder(*view_.last_mlir, origin).find();
      access.basis += fmt::format("; as on line {} of pass {}, before LLVM could merge or split it", origin + 1,
                                  view_.last_mlir->number);
      return access;
    }
    return code_.op(line_).starts_with("ttg.") ? from_layouts() : from_lanes();
  }

 private:
  [[nodiscard]] memory_access from_layouts() const {
    const auto types = triton_types_on(code_, line_, SIZE_MAX);
    const auto first = triton_fragment(code_, types.front());
    const auto last = triton_fragment(code_, types.back());
    if (!first || !last || first->is_memory() == last->is_memory())
      refuse("One of its layouts is of a kind that is not drawn.");
    return first->is_memory() ? access_between(*last, *first) : access_between(*first, *last);
  }

  [[nodiscard]] bool mentions(std::string_view words) const {
    return find_words(code_.text(), words, 0) != std::string_view::npos;
  }

  /// Of `ldmatrix` or `stmatrix`, for each of which eight lanes give the rows.
  [[nodiscard]] int matrices(std::string_view text, std::size_t operands) const {
    const int given = attribute_text(text.substr(std::min(text.find('{'), text.size()))).number("num");
    return given > 0 ? given : static_cast<int>(operands) - 1;
  }

  [[nodiscard]] memory_access from_lanes() const {
    constexpr int most_subgroups = 32;
    const std::string_view text = without_location(code_.line(line_).substr(0, longest_line));
    const std::string_view op = code_.op(line_);
    const std::vector<int> operands = code_.operands_on(line_);
    if (mentions("rocdl.")) refuse("Accesses are counted for NVIDIA and Xe, and this is code for AMD.");
    const bool is_xe = view_.whole->trace().target.starts_with("xe") || mentions("intel_reqd_sub_group_size");
    const bool is_matrix = op.ends_with("matrix");
    const std::string_view types = text.substr(std::min(text.rfind(" : "), text.size()));
    const auto bytes = is_matrix           ? std::optional(16)
                       : op == "llvm.load" ? bytes_of_type(between(types, " -> ", "\n"))
                                           : bytes_of_type(first_item(between(types, " : ", "\n")));
    if (!bytes || operands.size() < (op == "llvm.store" ? 2U : 1U)) refuse("It moves no scalar and no vector.");
    const std::string_view pointer =
        op == "llvm.store" ? types.substr(types.rfind(' ') + 1) : between(types, "!llvm.", " ");
    memory_access access{is_xe ? xe_memory : nvidia_memory, contains(pointer, "ptr<3>"), std::min(*bytes, 16)};

    access.may_pair_lanes = !is_xe && op == "llvm.load";

    const auto conditions = conditions_around(code_, line_);
    int subgroup = 0;
    while (subgroup < most_subgroups && std::ranges::count(active_lanes(conditions, access.rules, subgroup), true) == 0)
      ++subgroup;
    const bool is_reached = subgroup < most_subgroups;
    if (!is_reached) subgroup = 0;
    const auto active = active_lanes(is_reached ? conditions : decltype(conditions)(), access.rules, subgroup);
    lane_values values(code_, access.rules.lanes, subgroup);
    const auto addresses = values.of(operands[op == "llvm.store" ? 1 : 0]);
    for (int lane = 0; lane < access.rules.lanes; ++lane) {
      const bool takes_part = active[lane] && (!is_matrix || lane / 8 < matrices(text, operands.size()));
      access.addresses.push_back(takes_part ? std::optional(addresses[lane]) : std::nullopt);
    }
    access.basis =
        fmt::format("subgroup {} of the first workgroup, with loops at their start and buffers aligned", subgroup);
    if (!values.assumptions.empty()) access.basis += ", if " + pantile::detail::join(values.assumptions, " and ");
    if (!is_reached || mentions("cond_br ")) access.basis += "; lanes that a branch leaves out are counted too";
    if (*bytes > access.bytes) access.basis += fmt::format("; the first 16 of each lane's {} bytes", *bytes);
    return access;
  }

  [[nodiscard]] std::vector<bool> active_lanes(const std::vector<std::pair<int, bool>>& conditions,
                                               const memory_rules& rules, int subgroup) const {
    std::vector<bool> active(rules.lanes, true);
    lane_values values(code_, rules.lanes, subgroup);
    for (const auto& [condition, wanted] : conditions) {
      try {
        const auto holds = values.of(condition);
        for (int lane = 0; lane < rules.lanes; ++lane) active[lane] = active[lane] && (holds[lane] != 0) == wanted;
      } catch (const pantile::error&) {  // NOLINT(bugprone-empty-catch): a condition on data may hold in every lane.
      }
    }
    return active;
  }

  const step_view& view_;
  const listing& code_;
  int line_;
};

}  // namespace inspector
