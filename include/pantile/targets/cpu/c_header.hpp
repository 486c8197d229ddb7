// The C header that goes with an object file. It does in plain C what cpu::module does: it checks the processor and
// the sizes, allocates, and calls each kernel on each tile, in parallel if it is compiled with OpenMP.
#pragma once

#include <pantile/runtime/host.hpp>

#include <set>

namespace pantile::detail::cpu {

inline std::string constant_symbol(const program& contents, std::size_t buffer) {
  return fmt::format("pantile_constant_{}_{}", contents.name, buffer);
}

/// Every name from the user is an identifier, and gets a prefix or suffix so that it is no keyword or macro of C.
class c_header {
 public:
  explicit c_header(const program& contents) : contents_(contents), arena_(contents) {}

  [[nodiscard]] std::string text() const {
    std::string declarations;
    const std::vector<std::string> symbols = load_each_symbol(contents_, [&](const kernel_info& kernel) {
      declarations +=
          fmt::format("void {}(const void* const*, const int32_t*, void*, const int64_t*);\n", symbol_of(kernel));
      if (has_packer(kernel)) {
        declarations +=
            fmt::format("void {}(const void* const*, const int32_t*, void*, const int64_t*);\n", packer_symbol(kernel));
        declarations += fmt::format("int64_t {}(void);\n", panel_bytes_symbol(kernel));
      }
      return symbol_of(kernel);
    });
    std::vector<std::string> parameters;
    std::string checks;
    std::string allocations;
    std::string releases;
    std::vector<std::string> buffers;
    std::string notes;
    for (const buffer_info& buffer : contents_.buffers) {
      const std::size_t number = buffers.size();
      if (buffer.is_argument()) {
        buffers.push_back(fmt::format("{}_{}", buffer.name, number));
        const bool is_input = buffer.role == buffer_role::input;
        parameters.push_back(
            fmt::format("{}{}* {}", is_input ? "const " : "", info_of(buffer.type).c_type, buffers.back()));
        checks += fmt::format("  if (!{}) return 2;\n", buffers.back());
        notes += fmt::format(" *   {} {}: {}, {}\n", is_input ? "in " : "out", buffers.back(), name_of(buffer.type),
                             format_shape(shape_of(buffer)) + strides_note(buffer));
      } else if (buffer.role == buffer_role::constant) {
        buffers.push_back(constant_symbol(contents_, number));
        declarations += fmt::format("extern const unsigned char {}[];\n", buffers.back());
      } else {
        buffers.emplace_back();
      }
    }
    for (std::size_t slot = 0; slot < arena_.slots.size(); ++slot) {
      const std::string name = fmt::format("slot{}", slot);
      allocations += allocation(name, arena_.slots[slot]);
      releases += fmt::format("  free({});\n", name);
      for (const int buffer : arena_.slots[slot]) buffers[buffer] = name;
    }
    std::vector<std::string> dynamic_sizes;
    for (const extent_info& extent : contents_.extents) {
      if (extent.size != dynamic) continue;
      if (extent.base < 0) {
        parameters.push_back("int64_t " + size_of(extent));
        if (!extent.is_stride) checks = fmt::format("  if ({} == 0) return 0;\n{}", size_of(extent), checks);
      } else {
        std::string sum = fmt::format("(int64_t){} * {}", size_of(contents_.extents[extent.base]), extent.scale);
        for (const auto& [other, factor] : extent.others)
          sum += fmt::format(" + (int64_t){} * {}", size_of(contents_.extents[other]), factor);
        checks +=
            fmt::format("  const int64_t {} = ({} + {}) / {};\n", size_of(extent), sum, extent.offset, extent.divisor);
      }
      dynamic_sizes.push_back("(int32_t)" + size_of(extent));
      checks += fmt::format("  if ({0} < {2} || {0} > {1}) return 2;\n", size_of(extent), extent.limit,
                            extent.is_stride ? 0 : 1);
    }
    std::string calls;
    for (std::size_t launch = 0; launch < symbols.size(); ++launch) {
      packed_arguments<std::string> arguments;
      arguments.pack(contents_.kernels[launch], dynamic_sizes, buffers);
      calls += call(launch, symbols[launch], arguments, buffers);
    }
    dynamic_sizes.emplace_back("0");
    for (const buffer_info& buffer : contents_.buffers) {
      const auto is_dynamic = [&](int dimension) { return contents_.extents[dimension].size == dynamic; };
      if (std::ranges::any_of(buffer.dimensions, is_dynamic))
        checks += fmt::format("  if ({} > {}.0) return 2;\n", elements_of(buffer, "1.0"),
                              largest_tensor_bytes / bytes_of(buffer.type));
    }
    const instruction_set& isa = instruction_set_named(contents_.instruction_set);
    for (const std::string_view feature : split(isa.feature_tests, " "))
      checks += fmt::format("  if (!__builtin_cpu_supports(\"{}\")) return 1;\n", feature);
    if (isa.has_amx) checks += fmt::format(amx_request, request_state_component, tile_data_component);
    return fmt::format(frame, fmt::arg("name", contents_.name), fmt::arg("isa", contents_.instruction_set),
                       fmt::arg("declarations", declarations), fmt::arg("notes", notes),
                       fmt::arg("parameters", join(parameters, ", ")), fmt::arg("checks", checks),
                       fmt::arg("allocations", allocations), fmt::arg("sizes", join(dynamic_sizes, ", ")),
                       fmt::arg("calls", calls), fmt::arg("releases", releases));
  }

 private:
  /// Strict C declares no `syscall`. On x86-64, number 158 is `arch_prctl`.
  static constexpr std::string_view amx_request = R"(  long denied = 158; /* Linux must be asked for AMX's registers. */
  __asm__ volatile("syscall" : "+a"(denied) : "D"({:#x}L), "S"({}L) : "rcx", "r11", "memory");
  if (denied) return 1;
)";

  static constexpr std::string_view frame =
      R"(/* Generated by pantile for {isa}. Link the object file of the same name; add -fopenmp for threads. */
#ifndef PANTILE_HEADER_{name}
#define PANTILE_HEADER_{name}

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef PANTILE_TILE_LOOP
#define PANTILE_TILE_LOOP
/* `grid` holds an extent and a step for each axis. */
static inline int run_pantile_tiles(void (*kernel)(const void* const*, const int32_t*, void*, const int64_t*),
                               const void* const* buffers, const int32_t* sizes, size_t scratch_bytes, int rank,
                               const int64_t* grid) {{
  int64_t count = 1;
  int status = 0;
  for (int axis = 0; axis < rank; ++axis) count *= (grid[2 * axis] + grid[2 * axis + 1] - 1) / grid[2 * axis + 1];
#ifdef _OPENMP
#pragma omp parallel if (count > 1) reduction(| : status)
#endif
  {{
    char* memory = (char*)malloc(scratch_bytes + 64);
#ifdef _OPENMP
#pragma omp for schedule(guided)
#endif
    for (int64_t number = 0; number < count; ++number) {{
      int64_t tile[12] = {{0}};
      int64_t rest = number;
      for (int axis = rank - 1; axis >= 0; --axis) {{
        const int64_t extent = grid[2 * axis], step = grid[2 * axis + 1], pieces = (extent + step - 1) / step;
        tile[2 * axis] = rest % pieces * step;
        tile[2 * axis + 1] = extent - tile[2 * axis] < step ? extent - tile[2 * axis] : step;
        rest /= pieces;
      }}
      if (memory) kernel(buffers, sizes, memory + (64 - (uintptr_t)memory % 64), tile);
      if (!memory) status = 3;
    }}
    free(memory);
  }}
  return status;
}}
#endif

#ifndef PANTILE_PANELS
#define PANTILE_PANELS
/* Points `buffers[last]` at a launch's packed constants. The first call packs them, and they stay in `kept`. */
static inline int find_pantile_panels(void (*pack)(const void* const*, const int32_t*, void*, const int64_t*),
                                      int64_t bytes, char** kept, const void** buffers, int last) {{
  char* panels = __atomic_load_n(kept, __ATOMIC_ACQUIRE);
  if (!panels) {{
    char* memory = (char*)malloc((size_t)bytes + 64);
    if (!memory) return 3;
    buffers[last] = memory + (64 - (uintptr_t)memory % 64);
    const int64_t whole[] = {{0, 1}};
    pack(buffers, NULL, NULL, whole);
    if (__atomic_compare_exchange_n(kept, &panels, memory, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return 0;
    free(memory);
  }}
  buffers[last] = panels + (64 - (uintptr_t)panels % 64);
  return 0;
}}
#endif

#ifdef __cplusplus
extern "C" {{
#endif
{declarations}#ifdef __cplusplus
}}
#endif

/* Tensors are dense and row-major unless they have strides, and no output may overlap another tensor.
{notes} * Returns 0; or 1 if the processor lacks {isa}, 2 for a null pointer or a size out of range, 3 if memory ran out,
 * 4 if an assertion of the model fails. */
static inline int pantile_{name}({parameters}) {{
  int status = 0;
{checks}{allocations}  const int32_t sizes[] = {{{sizes}}};
{calls}{releases}  return status;
}}

#endif
)";

  /// The object's table of names ends each with a zero byte.
  [[nodiscard]] bool has_packer(const kernel_info& kernel) const {
    return contents_.code.find(packer_symbol(kernel) + '\0') != std::string::npos;
  }

  static std::string size_of(const extent_info& extent) {
    return extent.size == dynamic ? extent.name + "_size" : std::to_string(extent.size);
  }

  [[nodiscard]] std::vector<std::string> shape_of(const buffer_info& buffer) const {
    std::vector<std::string> sizes;
    sizes.reserve(buffer.dimensions.size());
    for (const int dimension : buffer.dimensions) sizes.push_back(size_of(contents_.extents[dimension]));
    return sizes;
  }

  [[nodiscard]] std::string strides_note(const buffer_info& buffer) const {
    std::string note;
    for (const auto& [extent, size] : buffer.strides)
      note += (note.empty() ? ", with the strides " : ", ") +
              (extent < 0 ? std::to_string(size) : size_of(contents_.extents[extent]));
    return note;
  }

  /// `one` sets the type that the product is made in.
  [[nodiscard]] std::string elements_of(const buffer_info& buffer, std::string one) const {
    for (const std::string& size : shape_of(buffer)) one += " * " + size;
    return one;
  }

  [[nodiscard]] std::string bytes_in(int buffer) const {
    return elements_of(contents_.buffers[buffer], fmt::format("(size_t){}", bytes_of(contents_.buffers[buffer].type)));
  }

  /// A slot of the arena is as large as the largest of its temporaries.
  [[nodiscard]] std::string allocation(const std::string& name, const std::vector<int>& temporaries) const {
    std::set<std::string> sizes;
    for (const int buffer : temporaries) sizes.insert(bytes_in(buffer));
    std::string code = fmt::format("  size_t {}_bytes = 1;\n", name);
    for (const std::string& size : sizes) code += fmt::format("  if ({0}_bytes < {1}) {0}_bytes = {1};\n", name, size);
    return code + fmt::format("  void* {0} = malloc({0}_bytes);\n  if (!{0}) status = 3;\n", name);
  }

  /// The grid is cut once, here, for as many threads as the compiling machine uses.
  [[nodiscard]] std::string call(std::size_t launch, const std::string& symbol,
                                 const packed_arguments<std::string>& arguments,
                                 const std::vector<std::string>& buffers) const {
    const kernel_info& kernel = contents_.kernels[launch];
    std::string guard = kernel.is_alternative ? "else if (status == 0" : "if (status == 0";
    for (const auto& [extent, most] : kernel.up_to)
      guard += fmt::format(" && {} <= {}", size_of(contents_.extents[extent]), most);
    std::size_t first_variant = launch;
    while (contents_.kernels[first_variant].is_alternative) --first_variant;
    std::string clearing;
    for (const int buffer : arena_.starting[first_variant]) {
      if (contents_.buffers[buffer].needs_clearing)
        clearing += fmt::format("    memset({}, 0, {});\n", buffers[buffer], bytes_in(buffer));
    }
    if (has_packer(kernel)) {
      clearing +=
          fmt::format("    static char* panels;\n    status = find_pantile_panels({}, {}(), &panels, buffers, {});\n",
                      packer_symbol(kernel), panel_bytes_symbol(kernel), kernel.buffers.size());
    }
    std::string checks;
    for (const int buffer : arena_.checked[first_variant])
      checks += fmt::format("    if (status == 0 && *(const int32_t*){} != 0) status = 4;\n", buffers[buffer]);
    std::string pointers;
    for (const std::string& pointer : arguments.pointers()) pointers += pointer + ", ";
    std::vector<std::int64_t> sizes;
    sizes.reserve(contents_.extents.size());
    for (const extent_info& extent : contents_.extents) sizes.push_back(extent.size == dynamic ? 2048 : extent.size);
    const tiling tiles(kernel.grid, sizes, pantile::cpu::threads());
    std::string grid;
    for (std::size_t index = 0; index < kernel.grid.size(); ++index)
      grid += fmt::format("{}, {}, ", size_of(contents_.extents[kernel.grid[index].extent]), tiles.step(index));
    return fmt::format(
        "  {}) {{\n    const void* buffers[] = {{{}NULL}};\n    const int64_t grid[] = {{{}0}};\n"
        "{}    if (status == 0) status = run_pantile_tiles({}, buffers, sizes, {}, {}, grid);\n{}  }}\n",
        guard, pointers, grid, clearing, symbol, kernel.shared_bytes, kernel.grid.size(), checks);
  }

  const program& contents_;
  arena_plan arena_;
};

}  // namespace pantile::detail::cpu
