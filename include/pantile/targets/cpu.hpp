// x86-64 processors with AVX2, AVX-512 or AMX. Packages run through cpu::module; compile_object() serves C programs.
#pragma once

#include <pantile/driver/compile.hpp>
#include <pantile/driver/schedule.hpp>
#include <pantile/runtime/host.hpp>

#define PANTILE_CPU_RULES(RULE) \
  RULE(detail::all_between(choice.tile, 1, detail::largest_tile), "each tile size must be from 1 to 65536")

namespace pantile::cpu {

/// `native` is the best that the compiling machine has.
enum class instructions : std::uint8_t { avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16, amx, native };

/// Whatever is left out is chosen from the kernel, its extents and the host's caches.
struct schedule {
  extents tile{};  ///< The cache blocks.
  instructions isa = instructions::native;

  template <auto Choice>
  static constexpr bool detail_check() {
    constexpr auto choice = Choice;
    PANTILE_CPU_RULES(PANTILE_STATIC_RULE)
    return true;
  }
};

/// The form that `options::schedule` and the command line take.
inline std::string to_string(const schedule& choice) {
  const auto number = static_cast<std::size_t>(choice.isa);
  return fmt::format("{}isa={}", detail::format_field("tile", choice.tile),
                     choice.isa == instructions::native ? "native" : detail::cpu::instruction_sets.at(number).name);
}

}  // namespace pantile::cpu

namespace pantile::detail::cpu {

/// Those that a schedule lists, as in "isa=avx2,amx", each once. A package holds code for each of them.
inline std::vector<const instruction_set*> listed_instruction_sets(std::string_view text) {
  extents tile;
  std::string_view list = "native";
  parse_fields(text, {{.name = "tile", .sizes = &tile}, {.name = "isa", .word = &list}});
  std::vector<const instruction_set*> listed;
  const auto add = [&](const instruction_set& isa) {
    if (std::ranges::count(listed, &isa) == 0) listed.push_back(&isa);
  };
  for (const std::string_view name : split(list, ", ")) {
    if (name == "all") std::ranges::for_each(instruction_sets, add);
    if (name != "all") add(name == "native" ? best_instruction_set() : instruction_set_named(name));
  }
  return listed.empty() ? std::vector{&instruction_set_named(list)} : listed;
}

/// The result's `isa` is the first that the text lists, and is never `native`.
inline pantile::cpu::schedule parse_schedule(std::string_view text) {
  pantile::cpu::schedule choice;
  std::string_view list;
  parse_fields(text, {{.name = "tile", .sizes = &choice.tile}, {.name = "isa", .word = &list}});
  choice.isa = static_cast<pantile::cpu::instructions>(listed_instruction_sets(text).front() - instruction_sets.data());
  PANTILE_CPU_RULES(PANTILE_RUN_TIME_RULE)
  return choice;
}

const backend& pipeline();

/// Writes a program that was lowered to the stage "object" to `path`, and its C header beside it.
void save_object(const std::string& path, const program& contents);

struct device : target {
  using schedule_type = pantile::cpu::schedule;
};

}  // namespace pantile::detail::cpu

#undef PANTILE_CPU_RULES

namespace pantile::cpu {

inline constexpr detail::cpu::device host{{detail::cpu::target_name, detail::cpu::pipeline}};

/// Compiles ahead of time. For a `path` of "linear.o" it also writes "linear.h", which declares the C function
/// `pantile_` + `settings.name`.
template <class Kernel>
void compile_object(const std::string& path, Kernel kernel, const extents& sizes, const options& settings = {},
                    std::source_location caller = std::source_location::current()) {
  detail::request job = detail::make_request(detail::emitter_of(kernel, detail::here(caller)), sizes, settings);
  job.listing = "object";
  detail::cpu::save_object(path, detail::compile_request(job, host, settings.isolated));
}

}  // namespace pantile::cpu
