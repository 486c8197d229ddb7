// The x86-64 instruction sets that CPU code is built for, and which of them the host has.
#pragma once

#include <pantile/core/text.hpp>

#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace pantile::detail::cpu {

struct instruction_set {
  std::string_view name;
  int lanes = 0;                  ///< Of 32 bits, in a vector register.
  bool has_dot_products = false;  ///< VNNI.
  const char* processor = "";     ///< This and the next are LLVM's names.
  const char* extension = "";
  std::string_view feature_tests;  ///< For `__builtin_cpu_supports`.
  bool has_bf16 = false;
  bool has_amx = false;

  [[nodiscard]] constexpr bool is_avx512() const { return lanes == 16; }
};

/// From the least capable to the most. Without fast-dpwssd, LLVM splits that instruction in two.
inline constexpr std::array<instruction_set, 6> instruction_sets{
    {{"avx2", 8, false, "x86-64-v3", "", "avx2 fma bmi bmi2"},
     {"avx2_vnni", 8, true, "x86-64-v3", "+avxvnni,+fast-dpwssd", "avx2 fma bmi bmi2 avxvnni"},
     {"avx512", 16, false, "x86-64-v4", "", "avx512f avx512bw avx512cd avx512dq avx512vl"},
     {"avx512_vnni", 16, true, "x86-64-v4", "+avx512vnni,+fast-dpwssd",
      "avx512f avx512bw avx512cd avx512dq avx512vl avx512vnni"},
     {"avx512_bf16", 16, true, "x86-64-v4", "+avx512vnni,+fast-dpwssd,+avx512bf16",
      "avx512f avx512bw avx512cd avx512dq avx512vl avx512vnni avx512bf16", true},
     {"amx", 16, true, "x86-64-v4", "+avx512vnni,+fast-dpwssd,+avx512bf16,+amx-tile,+amx-bf16,+amx-int8",
      "avx512f avx512bw avx512cd avx512dq avx512vl avx512vnni avx512bf16 amx-tile amx-bf16 amx-int8", true, true}}};

/// Linux kills a process that touches AMX's registers before it has asked for them with `arch_prctl`. These are
/// ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, from the kernel's Documentation/arch/x86/xstate.rst.
inline constexpr int request_state_component = 0x1023;
inline constexpr int tile_data_component = 18;

inline const instruction_set& instruction_set_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const instruction_set& each : instruction_sets) {
    if (each.name == name) return each;
    names.push_back(each.name);
  }
  refuse("'{}' is not an instruction set; choose from {}", name, join(names, ", "));
}

/// What CPUID and XCR0 report. The bits are those of Intel's Software Developer's Manual, volume 2A.
struct processor_features {
  unsigned basic = 0;               ///< ECX of leaf 1.
  unsigned extended = 0;            ///< ECX of leaf 0x80000001.
  std::array<unsigned, 4> leaf7{};  ///< EAX to EDX.
  unsigned leaf7_1 = 0;             ///< EAX of its subleaf 1.
  unsigned saved_state = 0;         ///< XCR0: the registers that the operating system saves.

  /// It covers all that LLVM may use at the set's level, since a virtual machine can hide any one feature.
  [[nodiscard]] constexpr bool cover(const instruction_set& wanted) const {
    const auto has = [](unsigned word, std::initializer_list<int> bits) {
      return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1U) != 0; });
    };
    // FMA, MOVBE, POPCNT, AVX and F16C; LZCNT; BMI, AVX2 and BMI2.
    if (!has(basic, {12, 22, 23, 28, 29}) || !has(extended, {5}) || !has(leaf7[1], {3, 5, 8}) ||
        !has(saved_state, {1, 2}))
      return false;
    if (!wanted.is_avx512()) return !wanted.has_dot_products || has(leaf7_1, {4});
    // F, DQ, CD, BW and VL.
    return has(leaf7[1], {16, 17, 28, 30, 31}) && has(saved_state, {5, 6, 7}) &&
           (!wanted.has_dot_products || has(leaf7[2], {11})) && (!wanted.has_bf16 || has(leaf7_1, {5})) &&
           (!wanted.has_amx || (has(leaf7[3], {22, 24, 25}) && has(saved_state, {17, 18})));
  }
};

inline processor_features read_features() {
  processor_features found;
#if defined(__x86_64__)
  const auto leaf = [](unsigned number, unsigned part) {
    std::array<unsigned, 4> words{};
    __get_cpuid_count(number, part, words.data(), &words[1], &words[2], &words[3]);
    return words;
  };
  found = {leaf(1, 0)[2], leaf(0x80000001, 0)[2], leaf(7, 0)};
  if (found.leaf7[0] >= 1) found.leaf7_1 = leaf(7, 1)[0];
  if ((found.basic & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(found.saved_state) : "c"(0) : "edx");
#endif
  return found;
}

/// The permission holds for every thread and is inherited by `fork`. Linux denies it before version 5.16, and while
/// some thread has a signal stack that is too small for the tiles.
inline bool may_use_amx() {
#if defined(__x86_64__)
  return ::syscall(SYS_arch_prctl, request_state_component, tile_data_component) == 0;
#else
  return false;
#endif
}

inline bool host_has(const instruction_set& wanted) {
  static const processor_features features = read_features();
  return features.cover(wanted) && (!wanted.has_amx || may_use_amx());
}

/// A processor that has AMX multiplies bf16 faster by widening it than with AVX-512 BF16. That matters where Linux
/// withholds AMX, or a package has no code for it.
inline bool host_prefers(const instruction_set& wanted) {
  static const bool has_tiles = read_features().cover(instruction_sets.back());
  const bool is_slower = has_tiles && wanted.has_bf16 && !wanted.has_amx;
  return !is_slower && host_has(wanted);
}

inline const instruction_set& best_instruction_set() {
  for (std::size_t number = instruction_sets.size(); number-- > 0;) {
    if (host_prefers(instruction_sets[number])) return instruction_sets[number];
  }
  refuse("the cpu target needs an x86-64 processor with AVX2; to compile for another host, schedule isa=avx2");
}

/// Per core. Virtual machines do not always tell, and then a small one is assumed.
inline std::int64_t level_2_cache_bytes() {
  std::int64_t told = 0;
#if defined(_SC_LEVEL2_CACHE_SIZE)
  told = ::sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  return std::clamp<std::int64_t>(told, 256 << 10, 2 << 20);
}

}  // namespace pantile::detail::cpu
