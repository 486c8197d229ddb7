// Defines the AIE simulator. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/sim/aie/stage.hpp>

namespace pantile::detail::aie_model {

/// Every buffer of the program, with what it holds at the start.
inline std::vector<tensor> starting_tensors(const program& contents, const sized_program& sized,
                                            const std::vector<const array*>& arguments) {
  std::vector<tensor> tensors;
  for (const auto& [number, buffer] : llvm::enumerate(contents.buffers)) {
    memory& values = tensors.emplace_back(buffer.name, number_type(buffer.type), sized.buffers[number].shape).contents;
    values.clear(0, std::ssize(values.bytes));
    std::ranges::copy(buffer.is_argument() ? arguments[number]->bytes() : buffer.contents.bytes(),
                      values.bytes.begin());
  }
  return tensors;
}

inline run_report run_traced(array_simulator& simulator, std::span<memory> buffers, const std::string& trace) {
  const auto record = [&](std::string text, std::string failure) {
    if (trace.empty()) return;
    traced_pass pass{.name = "simulate", .language = "text", .text = std::move(text), .failure = std::move(failure)};
    pass.attachments[std::string(timeline_picture::kind)] = simulator.picture();
    trace_writer(trace).finish(pass);
  };
  run_report report;
  try {
    report = simulator.run(buffers);
  } catch (const error& problem) {
    record(problem.what(), problem.what());
    throw;
  }
  record(to_string(report) + '\n', "");
  return report;
}

std::string to_string(const run_report& report) {
  const std::string peak =
      report.multiply_adds == 0 ? "" : fmt::format(", {:.0f}% of peak", 100 * report.share_of_peak);
  const std::string runs = report.dram_runs == 0
                               ? ""
                               : fmt::format("; DRAM runs of {} bytes on average, and {} at least",
                                             report.dram_bytes / report.dram_runs, report.shortest_run);
  return fmt::format("{}: {} core{}, {} DRAM bytes; an estimated {} cycles{}{}{}{}",
                     report.name.empty() ? "main" : report.name, report.cores, report.cores == 1 ? "" : "s",
                     report.dram_bytes, report.cycles, peak, report.uses_bfp16 ? ", in lossy bfp16" : "", runs,
                     report.starts > 1 ? fmt::format("; in {} starts", report.starts) : "");
}

run_report start(std::string_view text, const std::string& name, const std::vector<std::span<std::byte>>& buffers) {
  const std::scoped_lock turn(llvm_in_use);
  const aie::parsed_text parsed(text, name);
  const aie::device_op device = aie::device_named(parsed.module(), name);
  if (!device) refuse("the design has no device {}", name);
  std::vector<memory> copies;
  for (const std::span<std::byte> given : buffers) {
    memory& copy = copies.emplace_back(fmt::format("host buffer {}", copies.size()), given.size());
    copy.clear(0, std::ssize(given));
    std::ranges::copy(given, copy.bytes.begin());
  }
  const run_report report = array_simulator(device, true).run(copies);
  for (const auto& [copy, given] : llvm::zip(copies, buffers)) std::ranges::copy(copy.bytes, given.begin());
  return report;
}

std::vector<run_report> simulate(const package& compiled, const inputs& sources, const outputs& results,
                                 const std::string& trace) {
  if (!compiled.target().starts_with("aie-"))
    refuse("the simulator runs AIE packages, and this one is for {}", compiled.target());
  const program& contents = compiled.detail_contents();
  extents sizes;
  const std::vector<const array*> arguments = match_arguments(compiled, sources, results, sizes);
  const sized_program sized(contents, sizes);
  std::vector<tensor> tensors = starting_tensors(contents, sized, arguments);
  const std::vector<aie::host_layout> layouts = aie::layouts_of(contents);
  const std::scoped_lock turn(llvm_in_use);
  const aie::parsed_text parsed(compiled.code(), contents.name + ".mlir");
  const auto tensor_of = [&](int buffer) -> tensor& { return tensors.at(buffer); };
  std::vector<run_report> reports;
  for (std::size_t launch = 0; launch < layouts.size(); ++launch) {
    const std::string& name = contents.kernels[launch].name;
    const aie::device_op device = aie::device_named(parsed.module(), name);
    if (!device) refuse("the package has no design for its kernel {}", name);
    concerning(fmt::format("the simulator stopped {}", name), [&] {
      const aie::host_layout& layout = layouts[launch];
      // The simulator changes the IR, so only a design's last start may have the original.
      const bool is_last =
          layout.loops.empty() && llvm::none_of(llvm::drop_begin(contents.kernels, launch + 1),
                                                [&](const kernel_info& later) { return later.name == name; });
      run_report one;
      std::int64_t starts = 0;
      for_each_start(layout, aie::host_extents(layout, contents, sized), tensor_of, [&](std::span<memory> buffers) {
        const mlir::OwningOpRef<aie::device_op> copy(is_last ? nullptr : mlir::cast<aie::device_op>(device->clone()));
        array_simulator simulator(is_last ? device : *copy, true);
        one = run_traced(simulator, buffers, starts++ == 0 ? trace : "");
      });
      reports.push_back(one.times(starts));
    });
  }
  auto result = results.begin();
  for (const auto& [buffer, values] : llvm::zip(contents.buffers, tensors)) {
    if (buffer.role == buffer_role::output) std::ranges::copy(values.contents.bytes, (result++)->get().bytes().begin());
  }
  return reports;
}

/// Null unless the order of a device's FIFO operations follows from its text alone, in ops that are modelled.
inline std::unique_ptr<array_simulator> open_dry_run(aie::device_op device) {
  const aie::design whole(device);
  if (whole.sequences.empty() ||
      !llvm::all_of(whole.sequences.front()->getRegion(0).getArgumentTypes(), aie::is_plain_memref))
    return nullptr;
  std::unique_ptr<array_simulator> simulator;
  try {
    simulator = std::make_unique<array_simulator>(device, false);
  } catch (const error& problem) {
    if (problem.why() != error::cause::refused) throw;
    return nullptr;
  }
  // The simulator has erased all the work that steers nothing.
  const mlir::WalkResult found = device->walk([](mlir::MemoryEffectOpInterface op) {
    const bool touches_data = op.hasEffect<mlir::MemoryEffects::Read>() || op.hasEffect<mlir::MemoryEffects::Write>();
    return touches_data ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return found.wasInterrupted() ? nullptr : std::move(simulator);
}

std::vector<run_report> dry_run(std::string_view text, const std::string& name) {
  const std::scoped_lock turn(llvm_in_use);
  const aie::parsed_text parsed(text, name);
  std::vector<run_report> reports;
  for (const aie::device_op device : parsed.module().getOps<aie::device_op>()) {
    const std::unique_ptr<array_simulator> simulator = open_dry_run(device);
    if (!simulator) continue;
    std::vector<memory> buffers(simulator->design().sequences.front()->getRegion(0).getNumArguments(), memory("", 0));
    reports.push_back(simulator->run(buffers));
  }
  return reports;
}

}  // namespace pantile::detail::aie_model

void pantile::aie::simulate(const package& compiled, const inputs& sources, const outputs& results) {
  detail::aie_model::simulate(compiled, sources, results, "");
}
