// Runs passes one at a time, verifying and recording after each. A target's lowering is a list of calls to this.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/driver/insertions.hpp>
#include <pantile/driver/observer.hpp>
#include <pantile/driver/recorder.hpp>
#include <pantile/driver/tile_form.hpp>
#include <pantile/lang/tile_ir.hpp>

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <chrono>

namespace pantile::detail {

class pipeline {
 public:
  /// Starts by building the tile IR. `tiles` holds each kernel's tile sizes.
  pipeline(mlir::MLIRContext& context, const request& job, std::span<const extents> tiles)
      : job_(job),
        insertions_(job, context),
        recorder_(open_recorder(job)),
        handler_(&context, [this](mlir::Diagnostic& diagnostic) { note(diagnostic); }) {
    if (observer_) observer_->on_start(job);
    run("build-tile-ir", [&] {
      ir_ = build_tile_ir(context, job.source, tiles);
      if (contents().kernels.size() != tiles.size())
        refuse("{} emitted other kernels when it was run again", contents().name);
      contents().target = job.target;
    });
  }

  /// What an observer needs in order to run the IR, and the IR does not say.
  std::any notes;
  [[nodiscard]] bool is_observed() const { return observer_ != nullptr; }
  void forbid_insertions(std::string_view pass) const { insertions_.forbid(pass); }

  [[nodiscard]] mlir::ModuleOp module() const { return *ir_.module; }
  /// What goes on to LLVM: the GPU module if there is one, and otherwise the whole.
  [[nodiscard]] mlir::Operation* device_module() const {
    const auto nested = module().getOps<mlir::gpu::GPUModuleOp>();
    return nested.empty() ? module().getOperation() : (*nested.begin()).getOperation();
  }
  program& contents() { return ir_.contents; }
  [[nodiscard]] const std::vector<kernel_summary>& summaries() const { return ir_.summaries; }

  void run(std::string_view name, const std::function<void()>& pass) {
    run_on_module(name, pass);
    for (const insertions::entry& each : insertions_.take_after(name)) {
      last_inserted_ = each.name;
      run_on_module(each.name, [&] {
        const tile_form form(module(), contents());
        if (each.is_registered) form.hide_single_trips();
        each.run(module());
        if (mlir::failed(mlir::verify(module()))) fail("it left invalid IR");
        form.restore();
      });
    }
  }

  /// An upstream pass.
  void run(std::unique_ptr<mlir::Pass> pass, mlir::Operation* root = nullptr) {
    if (root == nullptr) root = module();
    const std::string name = pass->getArgument().str();
    mlir::PassManager manager(root->getName());
    manager.enableVerifier(false);
    manager.addPass(std::move(pass));
    run(name, [&] {
      if (mlir::failed(manager.run(root))) fail("it reported an error");
    });
  }

  /// A step past MLIR. `text` is called only if there is a trace to put it in.
  void run_outside(std::string_view name, std::string_view language, const std::function<void()>& pass,
                   const std::function<std::string()>& text) {
    step(name, pass, [&](const pass_outcome& outcome) {
      recorder_->finish(outcome, language, outcome.failure.empty() ? text() : "");
    });
    if (observer_) observer_->on_pass(name, nullptr, contents(), notes);
  }

  /// Adds to the next pass's record in the trace. `json` is called only if there is a trace.
  void attach(std::string_view kind, const std::function<std::string()>& json) {
    if (recorder_) recorder_->attach(kind, json());
  }

  [[nodiscard]] bool stops_at(std::string_view stage) const { return job_.listing == stage; }

  program finish_with(std::string code) {
    insertions_.require_all_taken();
    contents().code = std::move(code);
    return std::move(contents());
  }

  program finish_with_ir() {
    std::string text;
    llvm::raw_string_ostream(text) << module() << '\n';
    return finish_with(std::move(text));
  }

 private:
  void note(mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    const auto source = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    const std::string where = source ? fmt::format("{}:{}: ", source.getFilename().str(), source.getLine()) : "";
    diagnostics_ += fmt::format("\n{}{}", where, diagnostic.str());
  }

  void run_on_module(std::string_view name, const std::function<void()>& pass) {
    step(
        name,
        [&] {
          pass();
          if (mlir::failed(mlir::verify(module()))) fail("it left invalid IR");
        },
        [&](const pass_outcome& outcome) {
          if (ir_.module) return recorder_->finish(outcome, module());
          recorder_->finish(outcome, "mlir", "");
        });
    if (observer_) observer_->on_pass(name, module(), contents(), notes);
  }

  void step(std::string_view name, const std::function<void()>& pass,
            const std::function<void(const pass_outcome&)>& record) {
    if (job_.on_pass) job_.on_pass(name);
    if (recorder_) recorder_->begin(name);
    const auto start = std::chrono::steady_clock::now();
    const auto conclude = [&](std::string_view failure) {
      if (recorder_)
        record({name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), failure});
    };
    try {
      pass();
    } catch (const error& problem) {
      conclude(problem.what() + diagnostics_);
      if (problem.why() == error::cause::refused) throw;
      if (last_inserted_.empty()) fail("the pass {} failed: {}{}", name, problem.what(), diagnostics_);
      refuse("the {}pass {} failed{}: {}{}", name == last_inserted_ ? "inserted " : "", name,
             name == last_inserted_ ? "" : " on what the inserted " + last_inserted_ + " left", problem.what(),
             diagnostics_);
    }
    conclude("");
  }

  const request& job_;
  insertions insertions_;
  std::string last_inserted_;
  std::unique_ptr<pass_recorder> recorder_;
  std::string diagnostics_;
  mlir::ScopedDiagnosticHandler handler_;
  tile_module ir_;
  std::unique_ptr<pass_observer, void (*)(pass_observer*)> observer_{job_.observer,
                                                                     [](pass_observer* each) { each->on_end(); }};
};

}  // namespace pantile::detail
