// Runs cpu packages on the host's own memory. It uses no LLVM.
//
//   const cpu::module loaded(compiled);
//   loaded.launch({x, w, bias, y}, M{rows});
#pragma once

#include <pantile/runtime/host/code.hpp>
#include <pantile/runtime/host/pool.hpp>
#include <pantile/runtime/host/processor.hpp>
#include <pantile/runtime/host/shares.hpp>

namespace pantile {
namespace detail::cpu {

inline constexpr std::string_view target_name = "cpu";
inline std::atomic<int> chosen_threads = 0;

/// Handing work to a thread costs about as much as streaming this many bytes.
inline constexpr std::size_t bytes_per_thread = 64 << 10;

inline void run_kernel(kernel_function* code, const kernel_info& kernel, const sized_program& sized,
                       std::span<const device_address> pointers, int threads) {
  std::size_t touched = 0;
  for (const int buffer : kernel.buffers) touched += sized.buffers[buffer].dense_bytes();
  threads = static_cast<int>(std::clamp<std::size_t>(touched / bytes_per_thread, 1, threads));
  const tiling tiles(kernel.grid, sized.values, threads);
  threads = static_cast<int>(std::min<std::int64_t>(threads, tiles.count()));
  (void)scratch_of_this_thread().require(kernel.shared_bytes);
  const auto* table = reinterpret_cast<const void* const*>(pointers.data());
  tile_shares shares(tiles.count(), threads);
  const auto work = [&]() noexcept {
    std::byte* scratch = scratch_of_this_thread().reserve(kernel.shared_bytes);
    if (scratch == nullptr) return;
    shares.take(thread_pool::own_number, [&](std::int64_t number) {
      code(table, sized.dynamic_sizes.data(), scratch, tiles.tile(number).data());
    });
  };
  thread_pool::instance().run(threads - 1, std::cref(work));
}

/// Of a package's programs, the one for the most capable instruction set that `has` accepts. Null if it accepts none.
inline const program* best_program(const program& contents, bool (*has)(const instruction_set&)) {
  const program* best = nullptr;
  const auto consider = [&](const program& each) {
    const instruction_set& isa = instruction_set_named(each.instruction_set);
    if ((best == nullptr || &isa > &instruction_set_named(best->instruction_set)) && has(isa)) best = &each;
  };
  consider(contents);
  std::ranges::for_each(contents.candidates, consider);
  return best;
}

class host_queue final : public immediate_queue {
 public:
  /// `blocks` serve its allocations in order, and keep their memory for the next launch.
  host_queue(const program& contents, const loaded_code& code, std::vector<reusable_block>& blocks, int threads)
      : contents_(contents), code_(code), blocks_(blocks), threads_(threads) {}

  device_address allocate(std::size_t bytes) override {
    if (used_ == blocks_.size()) blocks_.emplace_back();
    return reinterpret_cast<device_address>(blocks_[used_++].require(static_cast<std::int64_t>(bytes)));
  }

  device_address constant(std::size_t buffer) override {
    return reinterpret_cast<device_address>(contents_.buffers[buffer].contents.data());
  }

  void launch(std::size_t kernel, const sized_program& sizes, std::span<const device_address> buffers) override {
    arguments_.pack(contents_.kernels[kernel], sizes.dynamic_sizes, buffers);
    table_.assign(arguments_.pointers().begin(), arguments_.pointers().end());
    table_.push_back(reinterpret_cast<device_address>(code_.panels(kernel)));
    run_kernel(code_.kernel(kernel), contents_.kernels[kernel], sizes, table_, threads_);
  }

 private:
  const program& contents_;
  const loaded_code& code_;
  std::vector<reusable_block>& blocks_;
  int threads_;
  std::size_t used_ = 0;
  packed_arguments<> arguments_;
  std::vector<device_address> table_;
};

}  // namespace detail::cpu

namespace cpu {

/// The most threads that a launch uses, the caller's included.
inline int threads() {
  if (const int chosen = detail::cpu::chosen_threads; chosen != 0) return chosen;
  return detail::cpu::thread_pool::instance().usual_threads();
}

/// For the whole process. 0 restores the default: PANTILE_THREADS, or else every processor.
inline void set_threads(int count) {
  if (count < 0 || count > detail::cpu::most_threads)
    detail::refuse("the number of threads is {}; it must be from 1 to {}, or 0 for the default", count,
                   detail::cpu::most_threads);
  detail::cpu::chosen_threads = count;
}

/// A package, ready to run. Several threads may launch it at once.
class module {
 public:
  /// Takes the best code that the package has for this processor, and packs its constant weights. Throws `error` if
  /// the package is for another target, or needs instructions that this processor lacks.
  explicit module(const package& compiled)
      : compiled_(runnable(compiled)),
        code_(std::make_shared<const detail::cpu::loaded_code>(contents())),
        arena_(contents()) {
    for (const detail::kernel_info& kernel : contents().kernels) {
      if (kernel.grid.size() > detail::largest_rank) detail::refuse("{} is damaged: bad grid", compiled.name());
    }
    if (std::ranges::count(contents().extents, dynamic, &detail::extent_info::size) == 0)
      fixed_.emplace(contents(), extents{});
  }

  [[nodiscard]] std::string device_name() const {
    return "this CPU, with " + compiled_.detail_contents().instruction_set;
  }

  /// Runs the program and returns when it is done. `tensors` are arrays, dense unless compiled with strides, in the
  /// order of the kernel function's parameters; `sizes` gives the dynamic extents. Throws `error` for a null pointer,
  /// an output that overlaps another tensor, or a size that is missing or out of range.
  void launch(const std::vector<const void*>& tensors, const extents& sizes) const {
    const bool agrees = fixed_ && std::ranges::all_of(contents().extents, [&](const detail::extent_info& extent) {
                          return sizes.find(extent.name).value_or(extent.size) == extent.size;
                        });
    if (agrees) {
      launch_sized(tensors, *fixed_);
    } else if (!detail::is_empty_launch(contents(), sizes)) {
      launch_sized(tensors, {contents(), sizes});
    }
  }

  void launch(const std::vector<const void*>& tensors) const {
    if (fixed_) {
      launch_sized(tensors, *fixed_);
    } else {
      launch(tensors, {});
    }
  }

  /// As `launch`, on arrays, whose types and shapes are checked and give the dynamic extents.
  void run(const inputs& sources, const outputs& results) const {
    if (!std::ranges::all_of(contents().buffers, [](const auto& buffer) { return buffer.strides.empty(); })) {
      std::vector<detail::cpu::reusable_block> blocks;
      detail::cpu::host_queue queue(contents(), *code_, blocks, threads());
      detail::run_on(queue, compiled_, sources, results);
      return;
    }
    extents sizes;
    std::vector<const void*> tensors;
    for (const array* given : detail::match_arguments(compiled_, sources, results, sizes))
      tensors.push_back(given->bytes().data());
    launch(tensors, sizes);
  }

 private:
  struct temporaries {
    std::mutex in_use;
    std::vector<detail::cpu::reusable_block> blocks;
  };

  [[nodiscard]] const detail::program& contents() const { return compiled_.detail_contents(); }

  void launch_sized(const std::vector<const void*>& tensors, const detail::sized_program& sized) const {
    // Fresh pages cost as much as a small kernel, so the module keeps one launch's temporaries for the next.
    const std::unique_lock turn(kept_->in_use, std::try_to_lock);
    std::vector<detail::cpu::reusable_block> own;
    detail::cpu::host_queue queue(contents(), *code_, turn ? kept_->blocks : own, threads());
    detail::enqueue(contents(), arena_, sized, detail::addresses_of(tensors), queue);
  }

  static package runnable(const package& compiled) {
    using namespace detail::cpu;
    if (compiled.target() != target_name)
      detail::refuse("{} was compiled for {}, not for cpu", compiled.name(), compiled.target());
    const detail::program& all = compiled.detail_contents();
    const detail::program* best = best_program(all, host_prefers);
    if (best == nullptr) best = best_program(all, host_has);
    if (best == nullptr) {
      std::string names = all.instruction_set;
      for (const detail::program& each : all.candidates) names += ", " + each.instruction_set;
      detail::refuse("{} was compiled for {}, which this processor lacks; compile it with the schedule isa={}",
                     compiled.name(), names, best_instruction_set().name);
    }
    return best == &all ? compiled : package(*best);
  }

  package compiled_;
  std::shared_ptr<const detail::cpu::loaded_code> code_;
  detail::arena_plan arena_;
  std::shared_ptr<temporaries> kept_ = std::make_shared<temporaries>();
  std::optional<detail::sized_program> fixed_;  ///< Worked out once, if no extent is dynamic.
};

}  // namespace cpu
}  // namespace pantile
