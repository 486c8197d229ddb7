// What a planner needs to know of a kernel in order to choose its tile sizes. It is read off the kernel IR.
#pragma once

#include <optional>
#include <pantile/core/element.hpp>
#include <pantile/core/extents.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace pantile::detail {

struct loop_summary {
  std::string dimension;
  std::int64_t extent = dynamic;
  bool is_parallel = false;
  int contiguous_accesses = 0;     ///< Loads and stores whose innermost index runs along it.
  std::int64_t likely_extent = 1;  ///< What to plan for.
};

/// How often an op runs in one of a kernel's tiles: `times` for each tile of each of the `loops` around it.
struct repetition {
  std::vector<std::string> loops;
  double times = 1;
  bool operator==(const repetition&) const = default;
};

enum class operand_source : std::uint8_t {
  box,      ///< A rectangle of a tensor.
  widened,  ///< Computed element by element from such rectangles.
  chained,  ///< Computed from another product.
  other,
};

struct operand_summary {
  operand_source source = operand_source::box;
  double stored_bytes = 0;          ///< Of the rectangles, for each element.
  bool is_invariant = false;        ///< It is the same in every step of the loops around its product.
  bool runs_along_depth = true;     ///< In memory.
  std::optional<element> float8{};  ///< If it is just a box of such elements, widened.
};

struct product_summary {
  std::string rows;
  std::string columns;
  std::string depth;
  std::vector<std::string> outer;  ///< Further dimensions, such as a batch, which are taken one element at a time.
  element left = element::f32;
  element right = element::f32;
  bool operands_are_loads = true;  ///< With no index but a loop's own.
  std::array<operand_summary, 2> operands{};
  repetition runs{};
  std::vector<std::string>
      stackable{};         ///< Those of `outer` that only the left operand has, which could join its rows.
  bool continues = false;  ///< It adds to the sums of the product before it, with the same right operand.
};

/// Arithmetic on tiles with these axes.
struct arithmetic_summary {
  std::vector<std::string> axes;
  repetition runs;
  double instructions = 0;  ///< Roughly, for each element.
  bool is_repeat = false;   ///< An earlier loop computes the same, if each takes one step.
};

struct access_summary {
  std::vector<std::string> axes;
  repetition runs;
  std::string along;  ///< The axis that runs along its tensor's contiguous dimension, if any.
  int element_bytes = 1;
  int width = 1;            ///< How many neighbours along that axis one aligned access of 16 bytes can take.
  double tensor_bytes = 0;  ///< Of its tensor. It is 0 if an earlier access has counted that.
  bool is_store = false;
  bool is_indirect = false;  ///< Its address waits for another load.
  bool is_repeat = false;    ///< An earlier loop has the same load.
  extents windows{};         ///< The axes along which a short loop slides it, with that loop's length.
};

struct reduction_summary {
  std::vector<std::string> axes;
  repetition runs;
  std::string axis;
  bool is_scan = false;
  bool only_accumulates = false;  ///< Its loop can leave it for the end.
};

struct kernel_summary {
  place where;
  std::vector<loop_summary> loops;  ///< Each dimension that is walked in tiles, once, in order of first use.
  std::vector<product_summary> products;
  std::vector<access_summary> accesses;
  std::vector<reduction_summary> reductions;
  std::vector<arithmetic_summary> arithmetic;
  int widest_element_bytes = 1;       ///< Among the tensors that it touches.
  extents whole{};                    ///< The dimensions that one tile must hold, with their sizes.
  std::vector<std::string> single{};  ///< The dimensions along which a condition varies. Their tiles must be 1.
  bool ends_early = false;            ///< Some loop takes fewer steps for some tiles than for others.
  bool updates = false;               ///< It reads or adds to what it stores, so no tile may run twice.

  /// Null if no loop takes tiles of the dimension.
  [[nodiscard]] const loop_summary* find_loop(std::string_view name) const {
    const auto found = std::ranges::find(loops, name, &loop_summary::dimension);
    return found == loops.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool has_chained_products() const {
    return std::ranges::any_of(
        products, [](const product_summary& each) { return each.operands[0].source == operand_source::chained; });
  }
};

/// Nested loops that take one position at a time are written out in full, up to this many steps in all.
inline constexpr std::int64_t most_unrolled_steps = 9;

}  // namespace pantile::detail
