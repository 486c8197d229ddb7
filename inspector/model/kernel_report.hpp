// The figures that tell why a compiled program is as fast as it is. None is measured: each is what a compiler said, or
// an estimate from that.
#pragma once

#include <pantile/trace/kernel_profile.hpp>

#include "hopper_resources.hpp"
#include "kernel_text.hpp"
#include "xe_resources.hpp"

namespace inspector {

using pantile::detail::with_prefix;

struct figure {
  std::string name;
  std::string value;
  bool is_estimated = false;
  bool is_alarming = false;
};

/// Rates are for the whole device and one cycle.
struct roofline {
  double intensity = 0;  ///< Operations for each byte.
  double operations_per_cycle = 0;
  double bytes_per_cycle = 0;

  [[nodiscard]] double ridge() const { return operations_per_cycle / bytes_per_cycle; }
  [[nodiscard]] double roof_at(double place) const { return std::min(operations_per_cycle, place * bytes_per_cycle); }
};

class kernel_report {
 public:
  struct kernel {
    std::string name;
    std::vector<figure> figures;
  };

  std::vector<kernel> kernels;
  std::vector<figure> totals;  ///< Of the whole program.
  std::optional<roofline> roof;
  std::string remark;  ///< Why some figures are missing.

  /// It runs `ptxas` or `ocloc`, so it belongs off the window's thread.
  kernel_report(const document& whole, const std::stop_token& stop)
      : target_(whole.trace().target), is_hopper_(target_ == "nv-sm90") {
    const auto& passes = whole.trace().passes;
    const auto has_kernels = [](const traced_pass& each) { return contains(each.text, "pantile.kernel @"); };
    const auto first = std::ranges::find_if(passes, has_kernels);
    if (first == passes.end()) {
      remark = "This trace has no kernel IR.";
      return;
    }
    auto last = static_cast<int>(passes.size()) - 1;
    while (!has_kernels(passes[last])) --last;
    const auto launches = kernel_text(whole.after(last)).launches();
    const auto assembled = assemble(passes.back(), launches, stop);
    for (const kernel_launch& launch : launches) {
      const auto found = assembled.find(launch.name);
      kernels.push_back({launch.name, figures_of(launch, found == assembled.end() ? nullptr : &found->second)});
    }
    if (const auto work = kernel_text(whole.after(static_cast<int>(first - passes.begin()))).work()) {
      add_totals(*work,
                 std::ranges::any_of(launches, [](const auto& each) { return contains(each.schedule, "tf32=1"); }));
    } else {
      remark += "Some sizes are given at launch, so the work is not known. ";
    }
  }

 private:
  [[nodiscard]] pantile::detail::simt_machine::rates rates() const {
    return is_hopper_ ? pantile::detail::nv::machine.speed : xe_rates(target_ == "xe-pvc");
  }

  [[nodiscard]] bool is_xe() const { return target_ == "xe-pvc" || target_ == "xe-bmg"; }

  assembled_kernels assemble(const traced_pass& code, const std::vector<kernel_launch>& launches,
                             const std::stop_token& stop) {
    if (code.text.empty()) return {};
    try {
      if (code.language == "ptx") return assemble_ptx(code.text, stop);
      return code.language == "spirv" && is_xe() ? assemble_spirv(code, target_, launches, stop) : assembled_kernels();
    } catch (const pantile::error& problem) {
      remark = fmt::format("{}. ", problem.what());
      return {};
    }
  }

  [[nodiscard]] std::vector<figure> figures_of(const kernel_launch& launch, const assembled_kernel* assembled) const {
    std::vector<figure> all;
    for (const std::string_view field : pantile::detail::split(launch.schedule, " "))
      all.push_back({std::string(between(field, "", "=")) + "=", std::string(between(field, "=", " "))});
    const int shared_bytes = launch.shared_bytes + (assembled != nullptr ? assembled->static_shared_bytes : 0);
    if (launch.threads > 0) all.push_back({"threads", std::to_string(launch.threads)});
    if (launch.threads > 0) all.push_back({"shared memory", fmt::format("{} bytes", shared_bytes)});
    if (assembled != nullptr) {
      all.push_back({"registers", fmt::format("{} a {}", assembled->registers, is_hopper_ ? "thread" : "subgroup")});
      all.push_back({"spills", fmt::format("{} bytes", assembled->spill_bytes), false, assembled->spill_bytes > 0});
      if (is_hopper_) all.push_back({"local memory", fmt::format("{} bytes", assembled->stack_bytes)});
      if (!assembled->main_loop.empty()) all.push_back({"main loop", assembled->main_loop});
      if (!assembled->warning.empty()) all.push_back({"ptxas warns", assembled->warning, false, true});
    }
    if (launch.workgroups && launch.threads > 0)
      all.push_back({"workgroups",
                     fmt::format("{:.0f}{}", *launch.workgroups, launch.is_persistent ? " tiles, persistent" : "")});
    if ((!is_hopper_ && !is_xe()) || launch.threads <= 0) return all;
    const occupancy held =
        is_hopper_ ? hopper_occupancy(launch.threads, assembled != nullptr ? assembled->registers : 0, shared_bytes)
                   : xe_occupancy(launch.threads, launch.registers, shared_bytes);
    const int cores = rates().cores;
    const std::string_view bound = assembled != nullptr || !is_hopper_ ? "" : "at most ";
    all.push_back({"on each core",
                   fmt::format("{}{} workgroup{}", bound, held.workgroups, held.workgroups == 1 ? "" : "s"), true});
    all.push_back(
        {"occupancy",
         fmt::format("{}{} of {} {}", bound, held.subgroups, held.most_subgroups, is_hopper_ ? "warps" : "subgroups"),
         true});
    all.push_back({"limited by", held.limit, true});
    if (launch.workgroups && held.workgroups > 0) {
      const double waves = *launch.workgroups / (held.workgroups * cores);
      all.push_back({"waves", fmt::format("{:.2f} on {} cores", waves, cores), true, *launch.workgroups < cores / 2.0});
    }
    return all;
  }

  void add_totals(const program_work& work, bool uses_tf32) {
    const double operations = work.operations();
    totals.push_back({"least traffic", with_prefix(work.bytes) + "B", true});
    if (operations > 0 && work.bytes > 0) {
      totals.push_back({"matmuls", with_prefix(operations) + "op", true});
      totals.push_back({"intensity", fmt::format("{:.1f} op/B", operations / work.bytes), true});
    }
    if ((!is_hopper_ && !is_xe()) || work.bytes <= 0) return;
    const auto speed = rates();
    double computing = 0;
    for (const auto& [type, count] : work.operations_by_type) {
      const bool is_plain = bytes_in(type) > 2 ? type != "f32" || !uses_tf32 : type == "i16";
      computing +=
          count / 2 / speed.cores / (is_plain ? speed.lane_operations : speed.multiply_adds * 2 / bytes_in(type));
    }
    const double moving = work.bytes / (speed.cores * speed.memory_bytes);
    totals.push_back({"bound by", computing > moving ? "matmuls" : "memory", true});
    totals.push_back({"least time", with_prefix(std::max(computing, moving)) + "cycles", true});
    if (computing > 0) roof = {operations / work.bytes, operations / computing, speed.cores * speed.memory_bytes};
  }

  std::string target_;
  bool is_hopper_;
};

}  // namespace inspector
