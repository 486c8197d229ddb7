// How a CPU kernel is called, and how a launch cuts its grid. A kernel's tile sizes are only upper bounds: it is told
// the start and length of each piece, so one compiled kernel balances any extents over any number of threads.
#pragma once

#include <pantile/runtime/package.hpp>

#include <algorithm>
#include <span>

namespace pantile::detail::cpu {

/// `buffers` and `dynamic_sizes` are the tables of runtime/signature.hpp, and `tile` has a start and a length for each
/// grid axis. `scratch` is aligned to 64 bytes.
using kernel_function = void(const void* const* buffers, const std::int32_t* dynamic_sizes, void* scratch,
                             const std::int64_t* tile);

inline std::string symbol_of(const kernel_info& kernel) { return "pantile_kernel_" + kernel.name; }

/// A kernel that multiplies by constants may come with two more functions. The first returns a number of bytes. The
/// second is a `kernel_function` that packs the constants into that much memory, aligned to 64 bytes. It and the kernel
/// both find the memory after the last of the kernel's buffers. It needs no sizes and no scratch, and its `tile` holds
/// which part to pack, from 0, and of how many.
inline std::string panel_bytes_symbol(const kernel_info& kernel) { return "pantile_panel_bytes_" + kernel.name; }
inline std::string packer_symbol(const kernel_info& kernel) { return "pantile_pack_" + kernel.name; }

class tiling {
 public:
  /// `sizes` holds the value of each of the program's extents.
  tiling(std::span<const grid_axis> grid, std::span<const std::int64_t> sizes, int threads) : rank_(grid.size()) {
    for (std::size_t index = 0; index < rank_; ++index) {
      cuts_.at(index) = {.axis = grid[index], .size = sizes[grid[index].extent]};
      cuts_[index].make(divide_up(cuts_[index].size, grid[index].tile));
    }
    // Past a few tiles for each thread, the last one's imbalance no longer matters.
    for (tiling trial = *this; threads > 1 && trial.count() < 4 * threads && trial.refine();) {
      if (trial.cost(threads) < cost(threads)) *this = trial;
    }
  }

  [[nodiscard]] std::int64_t count() const {
    std::int64_t product = 1;
    for (std::size_t index = 0; index < rank_; ++index) product *= cuts_[index].pieces;
    return product;
  }

  [[nodiscard]] std::int64_t step(std::size_t index) const { return cuts_[index].step; }

  [[nodiscard]] std::array<std::int64_t, 2 * largest_rank> tile(std::int64_t number) const {
    std::array<std::int64_t, 2 * largest_rank> bounds{};
    for (std::size_t index = rank_; index-- > 0;) {
      const cut& along = cuts_[index];
      bounds[2 * index] = number % along.pieces * along.step;
      bounds[(2 * index) + 1] = std::min(along.step, along.size - bounds[2 * index]);
      number /= along.pieces;
    }
    return bounds;
  }

 private:
  struct cut {
    grid_axis axis;
    std::int64_t size = 1;
    std::int64_t step = 1;
    std::int64_t pieces = 1;

    void make(std::int64_t wanted) {
      step = std::min<std::int64_t>(round_up(divide_up(size, wanted), axis.grain), axis.tile);
      pieces = divide_up(size, step);
    }
    [[nodiscard]] double slack() const {
      return step > axis.grain ? static_cast<double>(step) / (axis.overhead + 1) : 0;
    }
  };

  /// Cuts once more along the axis that suffers least from it.
  bool refine() {
    cut& chosen = *std::ranges::max_element(cuts_, {}, &cut::slack);
    if (chosen.slack() == 0) return false;
    chosen.make(divide_up(chosen.size, round_up(chosen.step, chosen.axis.grain) - chosen.axis.grain));
    return true;
  }

  [[nodiscard]] double cost(int threads) const {
    // Some thread is always slower than the rest, which can take over only the tiles that it has not begun.
    constexpr double straggle = 0.125;
    double total = static_cast<double>(divide_up(count(), threads)) + straggle;
    for (const cut& along : cuts_) total *= static_cast<double>(std::min(along.step, along.size) + along.axis.overhead);
    return total;
  }

  std::array<cut, largest_rank> cuts_{};
  std::size_t rank_;
};

}  // namespace pantile::detail::cpu
