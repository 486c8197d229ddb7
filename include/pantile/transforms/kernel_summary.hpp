// What a planner needs to know of a kernel in order to choose its tile sizes. It is read off the kernel IR.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/extents.hpp>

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

struct product_summary {
  std::string rows;
  std::string columns;
  std::string depth;
  std::vector<std::string> outer;  ///< Further dimensions, such as a batch, which are taken one element at a time.
  element left = element::f32;
  element right = element::f32;
  bool operands_are_loads = true;
};

struct kernel_summary {
  place where;
  std::vector<loop_summary> loops;  ///< Each dimension that is walked in tiles, once, in order of first use.
  std::vector<product_summary> products;
  int widest_element_bytes = 1;  ///< Among the tensors that it touches.
  int accesses = 0;
  int reductions = 0;
  extents whole{};                    ///< The dimensions that one tile must hold, with their sizes.
  std::vector<std::string> single{};  ///< The dimensions along which a condition varies. Their tiles must be 1.
  bool ends_early = false;            ///< Some loop takes fewer steps for some tiles than for others.
};

}  // namespace pantile::detail
