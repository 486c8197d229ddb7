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
#include <pantile/targets/cpu/constant_operands.hpp>
#include <pantile/targets/cpu/merge_loops.hpp>
#include <pantile/transforms/swap_sides.hpp>

#include <map>

namespace pantile::detail::cpu {

struct block {
  std::int64_t size = 1;
  int grain = 1;     ///< Tiles that start at multiples of this waste no lanes or registers.
  int overhead = 0;  ///< What one more tile costs, in elements along this dimension.
};

using block_plan = std::map<std::string, block, std::less<>>;

/// Of L2 cache, for each core. For another processor than the compiling one it is what those with the instruction set
/// usually have.
inline std::int64_t cache_bytes_for(const instruction_set& isa) {
  if (host_has(isa)) return level_2_cache_bytes();
  return isa.has_amx ? 2 << 20 : isa.has_dot_products || isa.is_avx512() ? 1 << 20 : 512 << 10;
}

class planner {
 public:
  /// `has_constants` says that the right operand of every matmul will have been packed at load.
  planner(const instruction_set& isa, const kernel_summary& kernel, const extents& fixed, bool has_constants)
      : isa_(isa), cache_bytes_(cache_bytes_for(isa)), kernel_(kernel), fixed_(fixed), has_constants_(has_constants) {}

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

  /// The blocks of a K that was merged from several loops hold whole runs of the innermost, as far as they can.
  [[nodiscard]] int depth_grain(const product_summary& matmul, const multiplier& unit) const {
    const std::int64_t run = matmul.operands_are_loads ? 1 : std::gcd<std::int64_t>(bound_of(matmul.depth), 128);
    return std::max(isa_.lanes * unit.group, kernel_.products.size() == 1 ? static_cast<int>(run) : 1);
  }

  void limit_matmul(const product_summary& matmul) {
    const multiplier unit = multiplier_for(isa_, matmul.left, matmul.right);
    const int group = unit.group;
    const int width = register_tile_for(isa_, unit).vectors * isa_.lanes;
    const int grain = row_grain(unit);
    const bool is_alone = kernel_.products.size() == 1 && kernel_.reductions.empty();
    for (const std::string& name : matmul.outer) limit(name, {});
    const std::int64_t rows = bound_of(matmul.rows);
    const std::int64_t columns = bound_of(matmul.columns);
    const bool runs_along_k = loop_of(matmul.depth).contiguous_accesses >= 2;
    if ((is_alone || matmul.operands_are_loads) && runs_along_k &&
        is_thin(unit, rows, columns, bound_of(matmul.depth))) {
      // The short side stays in the cache while long rows of the other stream past it.
      const std::int64_t k = cache_bytes_ / 4 / std::min(rows, columns) / bytes_of(matmul.left);
      limit(matmul.depth, {std::min<std::int64_t>(k, 16384), is_alone ? 128 : 4 * isa_.lanes});
      limit(matmul.rows, {240, 24, 4});
      limit(matmul.columns, {240, 24, 4});
      return;
    }
    if (is_alone && !has_constants_ && !runs_along_k && rows <= most_thin_rows) {
      // The right operand is barely reused, so what matters is to read it in long runs.
      limit(matmul.depth, {32 * group, isa_.lanes * group});
      limit(matmul.rows, {grain, grain, 24});
      limit(matmul.columns, {std::min<std::int64_t>(cache_bytes_ / 512, 2048), width, 4});
      return;
    }
    if (is_alone && unit.is_amx) return limit_amx(matmul, unit);
    // The right operand's panel fills half of the L2 cache, and every strip of rows passes over it. So rows are limited
    // only by the memory for their sums, unless other tiles must share the cache.
    // With few rows, a packed constant's next panel is on its way from memory meanwhile.
    const bool shares_cache = !is_alone || (has_constants_ && rows <= 256);
    const std::int64_t panel_words = cache_bytes_ / 2 / (shares_cache ? 8 : 4);
    // A long K saves trips for the sums. Width saves packing the left operand again, which words do not need.
    const bool packs_left = !is_alone || bytes_of(matmul.left) < 4;
    // It also saves passes over a left operand that outgrows the cache, which count beside a small panel.
    const bool wants_width = packs_left || (shares_cache && bound_of(matmul.depth) > 1024);
    const std::int64_t words =
        std::min<std::int64_t>(panel_words / (wants_width ? 4 : 2) / width, wants_width ? 512 : 1024);
    limit(matmul.depth, {words * group, depth_grain(matmul, unit)});
    const std::int64_t k = divide_up(fit(loop_of(matmul.depth), limits_[matmul.depth]).size, group);
    // If the left operand stays in the cache, a narrow panel is best used as soon as it is packed.
    const bool is_small = !packs_left && !has_constants_ && runs_along_k && 4 * rows * k <= cache_bytes_ / 4;
    // Under a causal mask, the blocks that the diagonal crosses are computed whole.
    const std::int64_t widest = is_alone ? 512 : kernel_.ends_early ? 128 : 256;
    limit(matmul.columns, {is_small ? 64 : std::min(panel_words / k, widest), width, 4});
    limit(matmul.rows, {is_alone ? 2064 : unit.is_amx ? 128 : 240, grain, has_constants_ ? 8 : 24});
  }

  /// AMX outruns all that lies beyond the L2 cache. So that holds the sums too, beside a panel and the next one's
  /// source, and to pack an operand again costs as much as a hundred rows.
  void limit_amx(const product_summary& matmul, const multiplier& unit) {
    const int grain = row_grain(unit);
    // With few rows the weights are streamed: they are read in long runs, and used soon after they are packed.
    const std::int64_t rows = bound_of(matmul.rows);
    const bool streams = rows <= grain && !has_constants_;
    limit(matmul.depth, {streams ? 2048 : 512 * unit.group, depth_grain(matmul, unit)});
    const std::int64_t k = fit(loop_of(matmul.depth), limits_[matmul.depth]).size;
    const std::int64_t columns = cache_bytes_ / (rows <= 4 * grain ? 32 : 16) / divide_up(k, unit.group);
    limit(matmul.columns, {std::min<std::int64_t>(columns, streams ? 64 : 1024), grain, 96});
    limit(matmul.rows, {k == bound_of(matmul.depth) ? 2048 : 512, grain, 128});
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
      // Rows that are reduced are read several times, so a tile's should stay in the L1 cache.
      if (is_first && !loop.is_parallel && !kernel_.reductions.empty()) room = 4096;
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
  bool has_constants_;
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
  if (matmul.operands[1].source == operand_source::box && matmul.right == element::f32 &&
      matmul.operands[0].runs_along_depth && matmul.operands[1].runs_along_depth && rows > most_thin_rows &&
      rows <= most_rows && depth >= least_depth && summary.find_loop(matmul.columns)->extent >= 2 * rows)
    swap_sides(ops_in<mma_op>(kernel).front());
}

/// The instruction set of the candidate that the program's attribute numbers. If the schedule lists several, the
/// attribute `candidates` asks the driver for a program for each.
inline const instruction_set& choose_instruction_set(program_op program) {
  const auto listed = listed_instruction_sets(schedule_for(program.kernels().front()));
  for (const llvm::StringRef text : distinct_schedules(program)) {
    if (listed_instruction_sets(text) != listed)
      refuse("all kernels of a program need the same isa; give it in the schedule's first section");
  }
  if (listed.size() > 1) write_record(program, "candidates", static_cast<int>(listed.size()));
  const instruction_set& isa =
      *listed[std::min<std::size_t>(read_record<int>(program, "candidate"), listed.size() - 1)];
  write_record(program, "instruction_set", std::string(isa.name));
  return isa;
}

/// Refuses a schedule that is malformed, or that does not suit a kernel.
inline void plan(program_op program) {
  const instruction_set& isa = choose_instruction_set(program);
  const auto unit_of = [&](mma_op matmul) {
    return multiplier_for(isa, matmul.operand_types()[0], matmul.operand_types()[1]);
  };
  for (kernel_op kernel : program.kernels()) {
    if (const std::vector<mma_op> matmuls = ops_in<mma_op>(kernel); !matmuls.empty())
      merge_loops(kernel, isa.lanes * unit_of(matmuls.front()).group, parse_schedule(schedule_for(kernel)).tile);
  }
  for (const llvm::StringRef text : distinct_schedules(program)) require_tiled(program, parse_schedule(text).tile);
  for (kernel_op kernel : program.kernels()) {
    const bool has_constants = llvm::all_of(ops_in<mma_op>(kernel),
                                            [&](mma_op matmul) { return has_constant_right(matmul, unit_of(matmul)); });
    if (!has_constants) pack_shorter_side(kernel);
    const kernel_summary summary = summarise(kernel);
    const extents fixed = parse_schedule(schedule_for(kernel)).tile;
    const block_plan blocks = planner(isa, summary, fixed, has_constants).plan();
    extents tile;
    kernel_info launch;
    // The parallel loops come first, in the order of the grid.
    for (const loop_summary& loop : summary.loops) {
      const auto [size, grain, overhead] = blocks.at(loop.dimension);
      tile.set(loop.dimension, size);
      if (loop.is_parallel)
        launch.grid.push_back({.tile = static_cast<int>(size), .grain = grain, .overhead = overhead});
    }
    launch.schedule = to_string(
        pantile::cpu::schedule{tile, static_cast<pantile::cpu::instructions>(&isa - instruction_sets.data())});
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
