// The AIE pipeline, top to bottom. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/driver/pipeline.hpp>
#include <pantile/targets/aie/passes/vectorise.hpp>
#include <pantile/targets/aie/pictures.hpp>
#include <pantile/targets/aie/plan_streams.hpp>
#include <pantile/targets/aie/probe.hpp>
#include <pantile/targets/aie/verifier.hpp>

#include <mlir/Transforms/Passes.h>

namespace pantile::detail::aie {

inline void lower_to_cores(pipeline& flow, std::deque<kernel_state>& kernels) {
  const auto on_kernels = [&](std::string_view name, const std::function<void(kernel_state&)>& pass) {
    flow.run(name, [&] { std::ranges::for_each(kernels, pass); });
  };
  flow.forbid_insertions("aie-tile");
  on_kernels("aie-tile", tile);
  on_kernels("aie-pack", [](kernel_state& kernel) { packer(kernel).run(); });
  on_kernels("aie-vectorise", [](kernel_state& kernel) { vectorise(kernel.function, kernel.device); });
  on_kernels("aie-select-instructions",
             [](kernel_state& kernel) { select_instructions(kernel.function, kernel.device); });
  flow.run(mlir::createCSEPass());
  flow.run("aie-distribute", [&] {
    for (kernel_state& kernel : kernels)
      kernel.design =
          distribute(kernel.function, kernel.device.name(), kernel.routes.plan.rows, kernel.routes.plan.columns);
    for (mlir::Operation& op : llvm::make_early_inc_range(*flow.module().getBody())) {
      if (!mlir::isa<device_op>(op)) op.erase();
    }
  });
  on_kernels("aie-form-fifos", [](kernel_state& kernel) { fifo_former(kernel).run(); });
}

inline program lower_to_design(pipeline& flow, std::deque<kernel_state>& kernels,
                               const pantile::aie::schedule& choice) {
  const std::vector<agenda> agendas(kernels.begin(), kernels.end());
  auto& [streams, layouts] = flow.notes.emplace<stage_notes>();
  for (const auto& [kernel, order] : llvm::zip(kernels, agendas)) {
    if (flow.is_observed()) streams.push_back(stream_planner(kernel, order).run());
  }
  lower_to_cores(flow, kernels);
  flow.run("aie-write-sequence", [&] {
    for (const auto& [kernel, order] : llvm::zip(kernels, agendas))
      layouts.push_back(sequence_writer(kernel, order).run());
  });
  if (choice.older_acquire) flow.run("aie-older-acquires", [&] { use_older_acquires(flow.module()); });
  std::string code;
  flow.attach(array_picture::kind, [&] { return encode_picture(draw_array(design(kernels.back().design))); });
  flow.attach(dma_picture::kind,
              [&] { return encode_picture(draw_transfers(design(kernels.back().design), layouts.back())); });
  flow.run_outside(
      "emit-aie", "mlir",
      [&] {
        verify_module(flow.module(), kernels.front().device.is_npu2);
        code = describe(layouts, flow.contents());
        llvm::raw_string_ostream out(code);
        flow.module().print(out, mlir::OpPrintingFlags().assumeVerified());
      },
      [&] { return code; });
  flow.contents().model = encode_layouts(layouts);
  return flow.finish_with(std::move(code));
}

program lower(const request& job) {
  const pantile::aie::schedule choice = parse_schedule(job.schedule);
  const machine device{job.target == pantile::aie::npu2.name, choice.bfp16};
  if (choice.bfp16 && !device.is_npu2) refuse("only aie-npu2 has bfp16; leave it out of the schedule");
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  load_dialects(context);
  context.loadDialect<local_dialect>();
  probed_program probe(context, job.source, device, choice);
  while (true) {
    pipeline flow(context, job, probe.tiles());
    if (flow.stops_at("tile")) return flow.finish_with_ir();
    std::deque<kernel_state> kernels;
    flow.run("aie-simplify", [&] { probe.simplify(flow.module(), flow.contents()); });
    for (const auto& [number, info] : llvm::enumerate(flow.contents().kernels)) {
      kernels.emplace_back(function_of(flow.module(), info), info, device, probe.plan(number));
      info.schedule = probe.schedule(number);
    }
    if (probe.accepts(kernels)) return lower_to_design(flow, kernels, choice);
  }
}

void verify_design(std::string_view text, const std::string& name, std::string_view target_name) {
  const std::scoped_lock turn(llvm_in_use);
  const parsed_text parsed(text, name);
  if (parsed.module().getBody()->empty()) refuse("{}: it holds no design", name);
  for_each_op<mlir::Operation*>(parsed.module(), [](mlir::Operation* op) {
    if (!op->isRegistered())
      refuse_op(op, "{} is not modelled, so the design cannot be checked", op->getName().getStringRef().str());
  });
  verify_module(parsed.module(), target_name == pantile::aie::npu2.name);
}

}  // namespace pantile::detail::aie
