// Intel Xe GPUs: Data Center GPU Max (pvc) and Arc B-series (bmg).
#pragma once

#include <pantile/driver/compile.hpp>
#include <pantile/driver/schedule.hpp>

#define PANTILE_XE_RULES(RULE)                                                                                      \
  RULE(detail::all_between(choice.tile, 1, detail::largest_tile), "each tile size must be from 1 to 65536")         \
  RULE(detail::all_between(choice.subgroups, 1, 64) && detail::product_of(choice.subgroups) <= 64,                  \
       "a workgroup has from 1 to 64 subgroups")                                                                    \
  RULE(detail::divides_evenly(choice.tile, choice.subgroups),                                                       \
       "each tile size must be a multiple of the subgroups along its dimension")                                    \
  RULE(detail::share_of(choice.tile, choice.subgroups) <= 4096,                                                     \
       "a subgroup's share of the tile exceeds its registers; use a smaller tile or more subgroups")                \
  RULE(choice.prefetch >= 0 && choice.prefetch <= 16, "prefetch must be from 0 to 16 steps ahead")                  \
  RULE(choice.registers == 0 || choice.registers == 128 || choice.registers == 256, "registers must be 128 or 256") \
  RULE(choice.registers != 256 || detail::product_of(choice.subgroups) <= 32,                                       \
       "with 256 registers a workgroup has at most 32 subgroups")

namespace pantile::xe {

/// Whatever is left out is chosen from the kernel and its extents.
struct schedule {
  extents tile{};       ///< Per workgroup.
  extents subgroups{};  ///< How a product's result is split within the workgroup.
  int prefetch = 1;     ///< How many steps ahead a loop fetches its operands into the cache.
  int registers = 0;    ///< Per hardware thread: 128 or 256.
  bool tf32 = false;    ///< Multiply f32 through DPAS, which keeps 10 bits of each operand's fraction.

  template <auto Choice>
  static constexpr bool detail_check() {
    constexpr auto choice = Choice;
    PANTILE_XE_RULES(PANTILE_STATIC_RULE)
    return true;
  }
};

/// The form that `options::schedule` and the command line take.
inline std::string to_string(const schedule& choice) {
  return fmt::format("{}{}prefetch={}{}{}", detail::format_field("tile", choice.tile),
                     detail::format_field("subgroups", choice.subgroups), choice.prefetch,
                     choice.registers == 0 ? "" : fmt::format(" registers={}", choice.registers),
                     choice.tf32 ? " tf32=1" : "");
}

}  // namespace pantile::xe

namespace pantile::detail::xe {

inline pantile::xe::schedule parse_schedule(std::string_view text) {
  pantile::xe::schedule choice;
  parse_fields(text, {{.name = "tile", .sizes = &choice.tile},
                      {.name = "subgroups", .sizes = &choice.subgroups},
                      {.name = "prefetch", .number = &choice.prefetch},
                      {.name = "registers", .number = &choice.registers},
                      {.name = "tf32", .flag = &choice.tf32}});
  PANTILE_XE_RULES(PANTILE_RUN_TIME_RULE)
  return choice;
}

const backend& pipeline();

/// Refuses XeGPU IR that breaks a rule. Of the schedule, only `registers` matters.
void verify_file(const std::string& path, std::string_view schedule);

struct device : target {
  using schedule_type = pantile::xe::schedule;
};

}  // namespace pantile::detail::xe

#undef PANTILE_XE_RULES

namespace pantile::xe {
inline constexpr detail::xe::device pvc{{"xe-pvc", detail::xe::pipeline}};
inline constexpr detail::xe::device bmg{{"xe-bmg", detail::xe::pipeline}};
}  // namespace pantile::xe
