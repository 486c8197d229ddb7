// A pipeline for a GPU, whose kernels each follow a plan from the shared planner.
#pragma once

#include <pantile/driver/pipeline.hpp>
#include <pantile/simt/planner.hpp>

namespace pantile::detail {

/// All that a pass knows of the kernel that it works on.
struct kernel_context {
  mlir::FunctionOpInterface function;
  const simt_machine& machine;
  const kernel_plan& plan;
  const kernel_summary& summary;
  kernel_info& info;
  program& contents;

  [[nodiscard]] const buffer_info& buffer_of(tensor_op tensor) const {
    return contents.buffers[tensor.integer("buffer")];
  }
};

/// A refusal that another plan may avoid.
class unfit_plan : public error {
 public:
  using test = bool (*)(const kernel_plan& other, const kernel_plan& failed);

  unfit_plan(const kernel_context& kernel, std::string_view reason, test fails_too)
      : error(cause::refused, fmt::format("{}:{}: {}", kernel.summary.where.file, kernel.summary.where.line, reason)),
        kernel_(&kernel.info - kernel.contents.kernels.data()),
        fails_too_(fails_too) {}

  [[nodiscard]] std::size_t kernel() const { return kernel_; }
  [[nodiscard]] bool rules_out(const kernel_plan& other, const kernel_plan& failed) const {
    return fails_too_(other, failed);
  }

 private:
  std::size_t kernel_;
  test fails_too_;
};

[[noreturn]] inline void out_of_room(const kernel_context& kernel, std::int64_t bytes) {
  throw unfit_plan(kernel,
                   fmt::format("a tile of {} needs {} bytes of shared memory, and there are {}; use a smaller one",
                               format_extents(kernel.plan.tile), bytes, kernel.machine.shared_bytes),
                   [](const kernel_plan& other, const kernel_plan& failed) {
                     return product_of(other.tile) >= product_of(failed.tile) &&
                            other.cluster.depth >= failed.cluster.depth;
                   });
}

class simt_pipeline : public pipeline {
 public:
  simt_pipeline(mlir::MLIRContext& context, const request& job, const simt_machine& machine,
                std::vector<kernel_plan> plans)
      : pipeline(context, job, tiles_of(plans)), machine_(machine), plans_(std::move(plans)) {}

  std::vector<kernel_context> kernels() {
    std::vector<kernel_context> result;
    for (const mlir::FunctionOpInterface function : ops_in<mlir::FunctionOpInterface>(module())) {
      const auto info =
          std::ranges::find(contents().kernels, mlir::SymbolTable::getSymbolName(function).str(), &kernel_info::name);
      if (info == contents().kernels.end()) continue;
      const auto number = info - contents().kernels.begin();
      result.push_back({function, machine_, plans_[number], summaries()[number], *info, contents()});
    }
    return result;
  }

  void run_on_kernels(std::string_view name, const std::function<void(const kernel_context&)>& pass) {
    run(name, [&] {
      for (const kernel_context& kernel : kernels()) pass(kernel);
    });
  }

 private:
  static std::vector<extents> tiles_of(const std::vector<kernel_plan>& plans) {
    std::vector<extents> tiles;
    tiles.reserve(plans.size());
    for (const kernel_plan& plan : plans) tiles.push_back(plan.tile);
    return tiles;
  }

  const simt_machine& machine_;
  std::vector<kernel_plan> plans_;
};

inline void check_names(const tiling_choice& choice, const tile_module& probe) {
  for (const extents& sizes : {choice.tile, choice.split, choice.cluster}) {
    for (const named_size& entry : sizes) {
      const bool is_tiled = std::ranges::any_of(probe.summaries, [&](const kernel_summary& kernel) {
        return std::ranges::find(kernel.loops, entry.name(), &loop_summary::dimension) != kernel.loops.end();
      });
      if (!is_tiled)
        refuse("the schedule names {}, but no loop of {} takes tiles of it", entry.name(), probe.contents.name);
    }
  }
}

/// For each kernel, the plans that are left, best first.
using plan_queues = std::vector<std::deque<kernel_plan>>;
using lowering = std::function<program(simt_pipeline&)>;

/// Lowers with the first plans that turn out to fit.
inline program lower_first_fit(mlir::MLIRContext& context, const request& job, const simt_machine& machine,
                               plan_queues& queues, const lowering& lower) {
  while (true) {
    std::vector<kernel_plan> plans;
    plans.reserve(queues.size());
    for (const auto& remaining : queues) plans.push_back(remaining.front());
    try {
      simt_pipeline flow(context, job, machine, std::move(plans));
      return flow.stops_at("tile") ? flow.finish_with_ir() : lower(flow);
    } catch (const unfit_plan& problem) {
      auto& remaining = queues[problem.kernel()];
      const kernel_plan failed = remaining.front();
      std::erase_if(remaining, [&](const kernel_plan& other) { return problem.rules_out(other, failed); });
      if (remaining.empty()) throw;
    }
  }
}

/// Moves each kernel that has another plan on to it. Returns whether any had.
inline bool take_next_plans(plan_queues& queues) {
  bool has_moved = false;
  for (auto& remaining : queues) {
    if (remaining.size() == 1) continue;
    remaining.pop_front();
    has_moved = true;
  }
  return has_moved;
}

/// Probes the program, plans each kernel, and lowers it once for each candidate that is asked for.
inline program compile_planned(const request& job, const simt_machine& machine, const tiling_choice& choice,
                               const mlir::DialectRegistry& dialects, const lowering& lower) {
  mlir::MLIRContext context(dialects, mlir::MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.loadDialect<pantile_dialect, mlir::gpu::GPUDialect>();
  const tile_module probe = build_tile_ir(context, job.source, {});
  check_names(choice, probe);
  plan_queues queues;
  for (const kernel_summary& kernel : probe.summaries) queues.push_back(planner(machine, kernel, choice).plans());
  program best = lower_first_fit(context, job, machine, queues, lower);

  request untraced = job;
  untraced.trace.clear();
  untraced.observer = nullptr;
  try {
    while (std::ssize(best.candidates) + 1 < job.candidates && take_next_plans(queues)) {
      best.candidates.push_back(lower_first_fit(context, untraced, machine, queues, lower));
    }
  } catch (const unfit_plan&) {
    return best;  // No more fit.
  }
  return best;
}

}  // namespace pantile::detail
