// Runs passes one at a time on one unit. After each it verifies the IR, adds it to the trace and shows it to the
// observer.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/driver/ir_text.hpp>
#include <pantile/driver/observer.hpp>
#include <pantile/driver/origin_tracker.hpp>
#include <pantile/driver/recording.hpp>
#include <pantile/runtime/shapes.hpp>

#include <mlir/IR/Verifier.h>

#include <chrono>

namespace pantile::detail {

class pass_runner {
 public:
  /// `job` must outlive it.
  pass_runner(compilation_unit start, const request& job)
      : unit(std::move(start)), job_(job), log_(*unit.module->getContext()) {
    unit.is_traced = !job.trace.empty();
    unit.wants_attachments = unit.is_traced || job.on_attachment;
    unit.threads = job.threads;
    unit.embeds_constants = job.listing == "object";
    if (unit.is_traced) {
      const program_op described = find_program(*unit.module);
      const program contents = described ? describe(described) : program{.name = job.ir_file};
      recorder_.emplace(job.trace, contents.name, contents.target, format_extents(extents_of(contents)), job.schedule);
    }
    if (observer_) observer_->on_start(job);
  }

  compilation_unit unit;

  /// `label` is what the program's attribute `after` becomes, unless it is empty.
  void run(const pass& next, std::string_view label) {
    if (job_.on_pass) job_.on_pass(next.name);
    if (!job_.reproducer.empty())
      write_file(
          job_.reproducer,
          write_unit(unit, mlir::OpPrintingFlags().enableDebugInfo().elideLargeResourceString(most_reproduced_bytes)));
    if (recorder_) recorder_->begin(next.name);
    if (recorder_ && next.name == "translate-to-llvm" && !recorder_->op_lines().empty())
      origins_.emplace(*unit.module, recorder_->op_lines());
    const auto start = std::chrono::steady_clock::now();
    const auto record = [&](std::string_view failure) {
      if (recorder_) add_record(next, std::chrono::steady_clock::now() - start, failure);
    };
    try {
      normalise_use_order(*unit.module);
      next.run(unit);
      if (!label.empty()) write_record(unit.program(), "after", std::string(label));
      if (next.emits.empty()) verify();
    } catch (const error& problem) {
      const std::string cause = problem.what() + log_.take();
      record(cause);
      if (problem.why() == error::cause::refused) throw;
      if (last_foreign_.empty()) fail("the pass {} failed: {}", next.name, cause);
      if (next.name == last_foreign_) refuse("the inserted pass {} failed: {}", next.name, cause);
      refuse("the pass {} failed on what the inserted {} left: {}", next.name, last_foreign_, cause);
    }
    for (const auto& [kind, json] : unit.attachments) {
      if (job_.on_attachment) job_.on_attachment(kind, json);
    }
    record("");
    unit.attachments.clear();
    if (observer_)
      observer_->on_pass(next.name, unit.llvm || !next.emits.empty() ? nullptr : unit.module->getOperation(),
                         describe(unit.program()));
  }

  /// A pass that is no part of the pipeline. From here on, a failure is put down to it rather than to pantile.
  void run_foreign(const pass& next) {
    if (unit.llvm) refuse("{} is a pass for MLIR, and the code is LLVM IR by now", next.name);
    last_foreign_ = next.name;
    run(next, "");
  }

 private:
  /// A reproducer is written before every pass, so it leaves out large constants. No code depends on their values.
  static constexpr std::int64_t most_reproduced_bytes = 1 << 20;

  void add_record(const pass& done, std::chrono::duration<double> time, std::string_view failure) {
    traced_pass record;
    std::tie(record.name, record.seconds, record.failure) = std::tuple(done.name, time.count(), failure);
    for (const auto& [kind, json] : unit.attachments) record.attachments[kind] = nlohmann::json::parse(json);
    const auto add_text = [&](std::string_view language, const std::string& text) {
      recorder_->add_text(std::move(record), language, text,
                          failure.empty() ? origins_of(done, text) : std::vector<int>());
    };
    if (!done.emits.empty()) return add_text(done.emits, unit.listing.empty() ? unit.code : unit.listing);
    if (unit.llvm) return add_text("llvm", failure.empty() ? text_of(*unit.llvm) : "");
    // The attribute that names the last pass would make every pass look as if it had changed something.
    const program_op described = find_program(*unit.module);
    const mlir::Attribute after = described ? described->removeAttr("after") : nullptr;
    recorder_->add_ir(std::move(record), *unit.module);
    if (after) described->setAttr("after", after);
  }

  /// A compilation that works must work with a trace too, so a failure here only costs the trace its origins.
  std::vector<int> origins_of(const pass& done, std::string_view text) {
    try {
      if (origins_) return origins_->follow(done, text);
    } catch (const error&) {
      log_.take();
      origins_.reset();
    }
    return {};
  }

  void verify() const {
    std::string complaints;
    llvm::raw_string_ostream stream(complaints);
    if (unit.llvm && llvm::verifyModule(*unit.llvm, &stream)) fail("it left invalid IR: {}", complaints);
    if (!unit.llvm && mlir::failed(mlir::verify(*unit.module))) fail("it left invalid IR");
  }

  const request& job_;
  diagnostic_log log_;
  std::string last_foreign_;
  std::optional<trace_recorder> recorder_;
  std::optional<origin_tracker> origins_;
  std::unique_ptr<pass_observer, void (*)(pass_observer*)> observer_{job_.observer,
                                                                     [](pass_observer* each) { each->on_end(); }};
};

}  // namespace pantile::detail
