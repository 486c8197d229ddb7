// plan, for the CPU, chooses the instruction set and each kernel's tile sizes, which here are its cache blocks. A
// launch may cut the grid more finely, in multiples of each axis' `grain`.
//
//   pantile.program "matmul" attributes {schedule = "isa=avx2"} {
//     pantile.kernel @matmul_0(...) parallel(%m in M, %n in N) {
//
// becomes:
//
//   pantile.program "matmul" attributes {instruction_set = "avx2", schedule = "isa=avx2"} {
//     pantile.kernel @matmul_0(...) parallel(%m in M, %n in N) attributes {
//         tile = #pantile.sizes<M = 1024, N = 128, K = 512>,
//         launch = {grid = [{tile = 1024, grain = 24, overhead = 24}, {tile = 128, grain = 16, overhead = 4}], ...}} {
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/targets/cpu.hpp>
#include <pantile/targets/cpu/hardware.hpp>
#include <pantile/transforms/summarise.hpp>
#include <pantile/transforms/swap_sides.hpp>

#include <map>

namespace pantile::detail::cpu {

struct block {
  std::int64_t size = 1;
  int grain = 1;     ///< Tiles that start at multiples of this waste no lanes or registers.
  int overhead = 0;  ///< What one more tile costs, in elements along this dimension.
};

using block_plan = std::map<std::string, block, std::less<>>;

class planner {
 public:
  planner(const instruction_set& isa, std::int64_t cache_bytes, const kernel_summary& kernel, const extents& fixed)
      : isa_(isa), cache_bytes_(cache_bytes), kernel_(kernel), fixed_(fixed) {}

  block_plan plan() {
    for (const product_summary& matmul : kernel_.products) limit_matmul(matmul);

    if (kernel_.products.empty()) limit_streaming();
    block_plan blocks;
    for (const loop_summary& loop : kernel_.loops) {
      const auto found = limits_.find(loop.dimension);
      blocks[loop.dimension] = fit(loop, found != limits_.end() ? found->second : block{loop.is_parallel ? 1 : 64});
    }
    for (const product_summary& matmul : kernel_.products) settle(matmul, blocks);
    return blocks;
  }

 private:
  [[nodiscard]] const loop_summary& loop_of(std::string_view name) const {
    return *std::ranges::find(kernel_.loops, name, &loop_summary::dimension);
  }

  [[nodiscard]] std::int64_t bound_of(std::string_view name) const {
    return loop_of(name).extent == dynamic ? largest_extent : loop_of(name).extent;
  }

  /// A dimension with several roles takes the tightest limit.
  void limit(const std::string& name, const block& wanted) {
    block& known = limits_.try_emplace(name, wanted).first->second;
    known = {std::min(known.size, wanted.size), std::max(known.grain, wanted.grain),
             std::max(known.overhead, wanted.overhead)};
  }

  /// Equal blocks, as few as the limit allows.
  [[nodiscard]] block fit(const loop_summary& loop, block most) const {
    most.size = std::max<std::int64_t>(most.size / most.grain, 1) * most.grain;
    const std::int64_t extent = bound_of(loop.dimension);
    const std::int64_t even = round_up(divide_up(extent, divide_up(extent, most.size)), most.grain);
    const bool is_single = extent <= most.size || kernel_.whole.find(loop.dimension);
    if (llvm::is_contained(kernel_.single, loop.dimension)) return {fixed_.find(loop.dimension).value_or(1)};
    most.size = fixed_.find(loop.dimension).value_or(is_single ? extent : even);
    if (most.size < most.grain || (most.size < extent && most.size % most.grain != 0))
      most.grain = static_cast<int>(most.size);
    return most;
  }

  void limit_matmul(const product_summary& matmul) {
    const int group = multiplier_for(isa_, matmul.left, matmul.right).group;
    const int width = register_tile_for(isa_).vectors * isa_.lanes;
    const bool is_alone = kernel_.products.size() == 1 && kernel_.reductions.empty() && matmul.operands_are_loads;
    for (const std::string& name : matmul.outer) limit(name, {});
    const std::int64_t rows = bound_of(matmul.rows);
    const std::int64_t columns = bound_of(matmul.columns);
    const bool runs_along_k = loop_of(matmul.depth).contiguous_accesses >= 2;
    if (matmul.operands_are_loads && runs_along_k && is_thin(rows, columns, bound_of(matmul.depth))) {
      // The short side stays in the cache while long rows of the other stream past it.
      const std::int64_t k = cache_bytes_ / 4 / std::min(rows, columns) / bytes_of(matmul.left);
      limit(matmul.depth, {std::min<std::int64_t>(k, 16384), 4 * isa_.lanes});
      limit(matmul.rows, {1024, row_grain, 4});
      limit(matmul.columns, {1024, row_grain, 4});
      return;
    }
    if (is_alone && !runs_along_k && rows <= most_thin_rows) {
      // The right operand is barely reused, so what matters is to read it in long runs.
      limit(matmul.depth, {32 * group, isa_.lanes * group});
      limit(matmul.rows, {row_grain, row_grain, 24});
      limit(matmul.columns, {std::min<std::int64_t>(cache_bytes_ / 512, 2048), width, 4});
      return;
    }
    // The right operand's panel fills half of the L2 cache, and every strip of rows passes over it. So rows are limited
    // only by the memory for their sums, unless other tiles must share the cache.
    const std::int64_t panel_words = cache_bytes_ / 2 / (is_alone ? 4 : 8);
    // A long K saves trips for the sums. Width saves packing the left operand again, which words do not need.
    const bool packs_left = !is_alone || bytes_of(matmul.left) < 4;
    const std::int64_t words =
        std::min<std::int64_t>(panel_words / (packs_left ? 4 : 2) / width, packs_left ? 512 : 1024);
    limit(matmul.depth, {words * group, isa_.lanes * group});
    const std::int64_t k = divide_up(fit(loop_of(matmul.depth), limits_[matmul.depth]).size, group);
    // If the left operand stays in the cache, a narrow panel is best used as soon as it is packed.
    const bool is_small = !packs_left && runs_along_k && 4 * rows * k <= cache_bytes_ / 4;
    limit(matmul.columns, {is_small ? 64 : std::min<std::int64_t>(panel_words / k, is_alone ? 512 : 256), width, 4});
    limit(matmul.rows, {is_alone ? 2064 : 240, row_grain, 24});
  }

  void limit_streaming() {
    // The most contiguous dimension first, and of equals the one named last.
    std::vector<loop_summary> loops(kernel_.loops.rbegin(), kernel_.loops.rend());
    std::ranges::sort(loops, std::greater(), [&](const loop_summary& loop) {
      return std::pair{loop.contiguous_accesses, &loop_of(loop.dimension)};
    });
    std::int64_t room = cache_bytes_ / 32;
    for (const loop_summary& loop : loops) {
      // A transposing kernel has two contiguous dimensions, and both need length.
      const bool is_first = &loop == loops.data();
      const bool transposes = loops.size() > 1 && loops[1].contiguous_accesses > 0;
      limit(loop.dimension, is_first ? block{transposes ? 128 : 2048, isa_.lanes, 64} : block{room});
      room = std::max<std::int64_t>(room / fit(loop, limits_[loop.dimension]).size, 1);
    }
  }

  /// A tile of 1 is no axis in tile IR, and a matmul has exactly three.
  void settle(const product_summary& matmul, block_plan& blocks) const {
    for (const std::string& name : {matmul.rows, matmul.columns, matmul.depth}) {
      if (fixed_.find(name) == 1) refuse_at(kernel_.where, "the tile of {} is 1, but mma needs 2 or more", name);
      if (blocks[name].size == 1) blocks[name] = {2, 2};
    }
    for (const product_summary& other : kernel_.products) {
      for (const std::string& name : other.outer) {
        if (blocks[name].size != 1)
          refuse_at(kernel_.where, "mma takes {0} one element at a time; give {0} a tile of 1", name);
      }
    }
  }

  const instruction_set& isa_;
  std::int64_t cache_bytes_;
  const kernel_summary& kernel_;
  const extents& fixed_;
  block_plan limits_;
};

/// The left operand is read where it lies, and the right one is packed. So with few rows, as a layer has for a short
/// prompt, the weights go on the left. Turning the result over costs less than packing them would.
inline void pack_shorter_side(kernel_op kernel) {
  constexpr std::int64_t most_rows = 128;
  constexpr std::int64_t least_depth = 256;
  const kernel_summary summary = summarise(kernel);
  if (summary.products.size() != 1 || !summary.reductions.empty()) return;
  const product_summary& matmul = summary.products.front();
  const std::int64_t rows = summary.find_loop(matmul.rows)->extent;
  const std::int64_t depth = summary.find_loop(matmul.depth)->extent;
  if (matmul.operands_are_loads && matmul.right == element::f32 && matmul.operands[0].runs_along_depth &&
      matmul.operands[1].runs_along_depth && rows > most_thin_rows && rows <= most_rows && depth >= least_depth &&
      summary.find_loop(matmul.columns)->extent >= 2 * rows)
    swap_sides(ops_in<mma_op>(kernel).front());
}

/// Refuses a schedule that is malformed, or that does not suit a kernel.
inline void plan(program_op program) {
  const auto first_isa = parse_schedule(schedule_for(program.kernels().front())).isa;
  const instruction_set& isa = instruction_sets.at(static_cast<std::size_t>(first_isa));
  write_record(program, "instruction_set", std::string(isa.name));
  for (const llvm::StringRef text : distinct_schedules(program)) {
    require_tiled(program, parse_schedule(text).tile);
    if (parse_schedule(text).isa != first_isa)
      refuse("all kernels of a program need the same isa; give it in the schedule's first section");
  }
  for (kernel_op kernel : program.kernels()) {
    const pantile::cpu::schedule choice = parse_schedule(schedule_for(kernel));
    if (choice.tile.count == 0) pack_shorter_side(kernel);
    const kernel_summary summary = summarise(kernel);
    const block_plan blocks = planner(isa, level_2_cache_bytes(), summary, choice.tile).plan();
    extents tile;
    kernel_info launch;
    // The parallel loops come first, in the order of the grid.
    for (const loop_summary& loop : summary.loops) {
      const auto [size, grain, overhead] = blocks.at(loop.dimension);
      tile.set(loop.dimension, size);
      if (loop.is_parallel)
        launch.grid.push_back({.tile = static_cast<int>(size), .grain = grain, .overhead = overhead});
    }
    launch.schedule = to_string(pantile::cpu::schedule{tile, choice.isa});
    write_record(kernel, "tile", tile);
    write_launch(kernel, launch);
  }
}

/// What `plan` takes from the compiling machine.
inline std::string describe_host() {
  std::string text = std::to_string(level_2_cache_bytes());
  for (const instruction_set& isa : instruction_sets) text += host_has(isa) ? fmt::format(" {}", isa.name) : "";
  return text;
}

/// The one that `plan` chose. Refuses a name that is none.
inline const instruction_set& instruction_set_of(program_op program) {
  return instruction_set_named(program.text("instruction_set"));
}

}  // namespace pantile::detail::cpu
