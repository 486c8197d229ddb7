// AMD's NPU arrays: Phoenix and Hawk Point (npu1), and Strix (npu2). A package's code is a design for mlir-aie.
#pragma once

#include <pantile/driver/compile.hpp>
#include <pantile/driver/schedule.hpp>

#define PANTILE_AIE_RULES(RULE)                                                                             \
  RULE(detail::all_between(choice.tile, 1, detail::largest_tile), "each tile size must be from 1 to 65536") \
  RULE(choice.cores.count <= 2, "cores are spread over one dimension or two")                               \
  RULE(detail::all_between(choice.cores, 1, 32) && detail::product_of(choice.cores) <= 32,                  \
       "there are from 1 to 32 cores")                                                                      \
  RULE(choice.cores.count < 2 || choice.cores.entries[0].size <= 4,                                         \
       "the first dimension of cores runs down a column, which has 4")

namespace pantile::aie {

/// Whatever is left out is chosen from the kernel and its extents.
struct schedule {
  extents tile{};              ///< Per core.
  extents cores{};             ///< Along one parallel dimension; or along two, as rows and columns of the array.
  bool bfp16 = false;          ///< On npu2, multiply bf16 in block floating point, which is faster and loses bits.
  bool older_acquire = false;  ///< For releases of mlir-aie whose acquire returns a subview.

  template <auto Choice>
  static constexpr bool detail_check() {
    constexpr auto choice = Choice;
    PANTILE_AIE_RULES(PANTILE_STATIC_RULE)
    return true;
  }
};

/// The form that `options::schedule` and the command line take.
inline std::string to_string(const schedule& choice) {
  std::string text = detail::format_field("tile", choice.tile) + detail::format_field("cores", choice.cores) +
                     (choice.bfp16 ? "bfp16=1 " : "") + (choice.older_acquire ? "older_acquire=1 " : "");
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace pantile::aie

namespace pantile::detail::aie {

inline pantile::aie::schedule parse_schedule(std::string_view text) {
  pantile::aie::schedule choice;
  int bfp16 = 0;
  int older_acquire = 0;
  parse_fields(text, {{.name = "tile", .sizes = &choice.tile},
                      {.name = "cores", .sizes = &choice.cores},
                      {.name = "bfp16", .number = &bfp16},
                      {.name = "older_acquire", .number = &older_acquire}});
  if (bfp16 > 1 || older_acquire > 1) refuse("the schedule's bfp16 and older_acquire are 0 or 1");
  choice.bfp16 = bfp16 == 1;
  choice.older_acquire = older_acquire == 1;
  PANTILE_AIE_RULES(PANTILE_RUN_TIME_RULE)
  return choice;
}

const backend& pipeline();

/// Refuses a design that breaks a rule of the target's hardware. `name` starts each message.
void verify_design(std::string_view text, const std::string& name, std::string_view target_name);

struct device : target {
  using schedule_type = pantile::aie::schedule;
};

}  // namespace pantile::detail::aie

#undef PANTILE_AIE_RULES

namespace pantile::aie {
inline constexpr detail::aie::device npu1{{"aie-npu1", detail::aie::pipeline}};
inline constexpr detail::aie::device npu2{{"aie-npu2", detail::aie::pipeline}};
}  // namespace pantile::aie
