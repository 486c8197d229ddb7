// The importer's seam: a linalg file becomes a program for the builder, as a kernel function does.
#pragma once

#include <pantile/core/safetensors.hpp>
#include <pantile/lang/source.hpp>

namespace pantile {

/// A `.mlir` file, as text or bytecode. docs/import.md says what it may hold.
struct linalg_file {
  std::string path;
  std::string entry{};  ///< The function to compile. It may be left out if only one is public.
  /// Sizes for dynamic dimensions, which are named D0, D1, ... in the order of the arguments' question marks. The rest
  /// are given at launch.
  extents sizes{};
  bool refuses_f64 = false;  ///< By default, f64 between the arguments and the results is computed in f32.
  /// Safetensors files with the weights that the file only names. They are mapped, and the package uses them where they
  /// lie, so they must not be written to while it exists.
  std::vector<std::string> weights{};
};

namespace detail {

using shape_list = std::vector<std::vector<std::int64_t>>;

/// For a parent process, which is left to explain a crash.
struct import_progress {
  std::function<void(const std::string&)> on_parse_error;
  std::function<void()> on_parsed;
  std::function<void(const std::string&)> on_note{};
};

/// What a target's kernels can hold, and so how the importer cuts a function up.
struct fusion_limits {
  /// Several reductions over one row, and convolutions as plain matmuls. The AIE's cores have too few streams.
  bool is_general = true;
  std::int64_t longest_held_row = 0;  ///< That stays in the cache from one product or reduction to the next.
  bool is_gpu = false;  ///< Matmuls take their operands from memory as they lie, and a kernel costs a launch.
  bool fast_math = false;

  static constexpr fusion_limits of_target(std::string_view name, bool fast_math) {
    const bool is_aie = name.starts_with("aie-");
    return {!is_aie, name == "cpu" ? 8192 : 0, !is_aie && name != "cpu", fast_math};
  }
};

/// `input_shapes`, if any, fix the remaining dynamic dimensions. The program's arguments are the inputs argN, then the
/// written memrefs argN_after, then resultN. `weights` are those of `file`, opened.
program_source import_linalg(const linalg_file& file, const shape_list& input_shapes = {},
                             const import_progress& progress = {}, const fusion_limits& limits = {},
                             const safetensors_files& weights = {});

}  // namespace detail
}  // namespace pantile
