// A seeded generator of programs, as plain data with their expected results. It knows nothing of the compiler;
// generated_kernel.hpp turns a recipe into a kernel, for any target.
//
// Each expected element comes with the bound on its error. A third of the programs get small multiples of a power of
// two, on which most results are exact, a third normal inputs, and a third masks, infinities and other extreme ones.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness.hpp"

namespace support {

enum class step_kind : std::uint8_t {
  matrix,             // c[m, n]
  transposed_matrix,  // ct[n, m]
  shifted_matrix,     // c[2m - 3, n + 2]
  row_vector,         // row[m]
  column_vector,      // column[n]
  coordinates,        // m - n
  earlier_result,     // y[m, n] of the first kernel, through a temporary
  product,            // first + sum over k of a * b
  row_sum,            // sum over k of (a + 1)
  column_peak,        // max over k of (b - 300)
  add,
  subtract,
  multiply,
  maximum,
  minimum,
  choose,  // first < second ? first : -second
  rounded,
  relu,
  absolute,
  sigmoid,
  silu,
  tanh,
  gelu,
  gelu_tanh,
  root,  // sqrt(|first| + 1)
  count,
  // The rest are beyond the AIE.
  gathered,         // c[ids[m], n]
  divided,          // c[m / 3, (n - 4) % 7]
  padded,           // c[m - 1, n + 2], or -3 outside
  nibbles,          // packed[m, n]
  small_floats,     // bytes[n] * scale
  hashed,           // the upper 4 bits of a product in 64, from m and n
  bounded_sum,      // sum of a over k < ids[m]
  causal_sum,       // sum of a over k < m + limit
  best_position,    // the first k with the largest b
  guarded_product,  // a product if limit > 0, and otherwise first
  flagged,          // flags[n] ? first : second
  floored,          // floor(clamp(4 * first, -5, 5))
  end,
};

inline constexpr std::uint64_t hash_factor = 0x1e3779b97f4a7c15;

/// One M x N value, computed from earlier ones.
struct step {
  step_kind kind = step_kind::matrix;
  std::size_t first = 0;
  std::size_t second = 0;
  bool transposes_a = false;  ///< These five concern products.
  bool transposes_b = false;
  bool offsets_operands = false;  ///< Adds 1 to both, so that their padding is not zero.
  bool starts_at_first = false;
  bool carries_unused = false;
  double scale = 1;  ///< A power of two that keeps values small.
};

/// What the second kernel does with its last step.
enum class finale : std::uint8_t {
  transposed_store,
  row_reductions,
  column_reductions,
  second_product,
  // The rest are beyond the AIE.
  row_running_sums,
  column_running_sums,
  atomic_totals,
  update_in_place,
  whole_rows,
  end
};

struct recipe {
  pantile::element left_type = pantile::element::f16;
  pantile::element right_type = pantile::element::f16;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  std::int64_t p = 1;
  std::string dynamic_dimensions;  ///< Some of "MNK".
  std::vector<step> first_kernel;
  std::vector<step> second_kernel;
  finale ending = finale::transposed_store;
  bool uses_whole_language = false;  ///< Otherwise it lacks the last six sources, and the AIE takes it.
  std::string strides;
  std::vector<pantile::array>
      sources;  ///< a, at, b, bt, c, ct, row, column, v; ids, packed, bytes, flags, scale, limit
  std::vector<expected_output> results;  ///< y, z

  [[nodiscard]] std::string describe() const;
};

recipe generate_recipe(unsigned seed, bool uses_whole_language = false);

}  // namespace support
