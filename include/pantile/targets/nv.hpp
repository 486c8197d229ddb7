// NVIDIA Hopper GPUs: H100 and H200.
#pragma once

#include <pantile/driver/compile.hpp>
#include <pantile/driver/schedule.hpp>

#define PANTILE_NV_RULES(RULE)                                                                                         \
  RULE(detail::all_between(choice.tile, 1, detail::largest_streaming_tile), "each tile size must be from 1 to 524288") \
  RULE(detail::all_between(choice.warpgroups, 1, 4) && detail::product_of(choice.warpgroups) <= 4,                     \
       "a block has from 1 to 4 warpgroups that compute")                                                              \
  RULE(detail::divides_evenly(choice.tile, choice.warpgroups),                                                         \
       "each tile size must be a multiple of the warpgroups along its dimension")                                      \
  RULE(detail::share_of(choice.tile, choice.warpgroups) <= 24576,                                                      \
       "a warpgroup's share of the tile exceeds its registers; use a smaller tile or more warpgroups")                 \
  RULE(choice.stages == 0 || (choice.stages >= 2 && choice.stages <= 32), "stages must be from 2 to 32")               \
  RULE(detail::all_between(choice.cluster, 1, 8) && detail::product_of(choice.cluster) <= 8,                           \
       "a cluster has from 1 to 8 blocks")                                                                             \
  RULE(choice.warps >= 0 && choice.warps <= 32 && (choice.warps & (choice.warps - 1)) == 0,                            \
       "warps must be a power of two, up to 32")

namespace pantile::nv {

/// Whatever is left out is chosen from the kernel and its extents.
struct schedule {
  extents tile{};        ///< Per block.
  extents warpgroups{};  ///< How a product's result is split within the block.
  int stages = 0;        ///< How many steps' operands shared memory holds.
  /// Blocks that work together. Along a product's rows or columns they share loads; along its depth they split the sum.
  extents cluster{};
  bool tf32 = false;  ///< Multiply f32 on the tensor cores, which keep 10 bits of each operand's fraction.
  int warps = 0;  ///< Of each block, in a kernel with no product. A `cluster` along a folded dimension shares one tile.
  bool fp8 = false;  ///< Multiply 8-bit floats on the tensor cores, whose sums of each 128 products keep 13 bits.

  template <auto Choice>
  static constexpr bool detail_check() {
    constexpr auto choice = Choice;
    PANTILE_NV_RULES(PANTILE_STATIC_RULE)
    return true;
  }
};

/// The form that `options::schedule` and the command line take.
inline std::string to_string(const schedule& choice) {
  return fmt::format("{}{}{}stages={}{}{}{}", detail::format_field("tile", choice.tile),
                     detail::format_field("warpgroups", choice.warpgroups),
                     detail::format_field("cluster", choice.cluster), choice.stages, choice.tf32 ? " tf32=1" : "",
                     choice.warps > 0 ? fmt::format(" warps={}", choice.warps) : "", choice.fp8 ? " fp8=1" : "");
}

}  // namespace pantile::nv

namespace pantile::detail::nv {

inline pantile::nv::schedule parse_schedule(std::string_view text) {
  pantile::nv::schedule choice;
  parse_fields(text, {{.name = "tile", .sizes = &choice.tile},
                      {.name = "warpgroups", .sizes = &choice.warpgroups},
                      {.name = "stages", .number = &choice.stages},
                      {.name = "cluster", .sizes = &choice.cluster},
                      {.name = "tf32", .flag = &choice.tf32},
                      {.name = "warps", .number = &choice.warps},
                      {.name = "fp8", .flag = &choice.fp8}});
  PANTILE_NV_RULES(PANTILE_RUN_TIME_RULE)
  return choice;
}

const backend& pipeline();

struct device : target {
  using schedule_type = pantile::nv::schedule;
};

}  // namespace pantile::detail::nv

#undef PANTILE_NV_RULES

namespace pantile::nv {
inline constexpr detail::nv::device sm90{{"nv-sm90", detail::nv::pipeline}};
}  // namespace pantile::nv
