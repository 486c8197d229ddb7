// Checks the dumps in a log of upstream's XeGPU pipeline. The first dump of each kernel is its reference.
#pragma once

#include <pantile/check/logged_kernel.hpp>
#include <pantile/check/report_writer.hpp>
#include <pantile/driver/recording.hpp>
#include <pantile/trace/pass_log.hpp>

#include <mlir/InitAllDialects.h>
#include <mlir/Parser/Parser.h>

namespace pantile::detail::checking {

class log_checker {
 public:
  static constexpr std::string_view input_name = "(the input)";

  /// Why each of some dumps is to be left alone, by its number in the report.
  using exclusions = std::map<std::size_t, std::string>;

  log_checker(const log_job& job, const check_round& round, report_writer& writer, const exclusions& excluded)
      : job_(job), round_(round), writer_(writer), excluded_(excluded) {
    mlir::DialectRegistry dialects;
    mlir::registerAllDialects(dialects);
    context_.appendDialectRegistry(dialects);
    context_.allowUnregisteredDialects();
    if (!job.trace.empty()) recorder_.emplace(job.trace, job.name, job.target, "", "");
    writer.restart(job.trace, job.follow);
  }

  void run(const pass_log& log) {
    if (auto input = log.before(log.passes().front())) take(input_name, "", std::move(input), 0);
    for (const logged_pass& pass : log.passes()) take(pass.name, pass.failure, log.after(pass), pass.line);
    if (kernels_.empty()) {
      refuse("{}", !first_complaint_.empty() ? first_complaint_
                   : job_.entry.empty()      ? "it holds no GPU kernel, so there is nothing to check"
                                             : "it holds no kernel named " + job_.entry);
    }
  }

 private:
  struct known_kernel {
    logged_kernel found;
    std::optional<kernel_checker> checker;
  };

  /// `line` is where the text starts in the log, or 0 if it was put together from several dumps.
  mlir::OwningOpRef<mlir::ModuleOp> parse(std::string text, int line, std::string& complaint) {
    if (const std::size_t start = ("\n" + text).find("\ngpu.func "); start != std::string::npos)
      text.insert(start, "gpu.module @dump { ").insert(text.rfind("\n}") + 2, "}");
    const mlir::ScopedDiagnosticHandler handler(&context_, [&](mlir::Diagnostic& diagnostic) {
      const auto source = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
      if (complaint.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
        complaint = fmt::format("MLIR cannot read it: {}{}", source ? fmt::format("line {}: ", source.getLine()) : "",
                                diagnostic.str());
    });
    return mlir::parseSourceString<mlir::ModuleOp>(
        std::string(std::max(line - 1, 0), '\n') + text, &context_,
        line > 0 ? job_.name : fmt::format("{} (dump {})", job_.name, writer_.report().passes.size()));
  }

  void take(std::string_view name, const std::string& failure, std::optional<std::string> text, int line) {
    std::string complaint = !failure.empty() ? "the pass failed" : !text ? "the log does not hold the IR after it" : "";
    if (const auto known = excluded_.find(writer_.report().passes.size()); known != excluded_.end())
      complaint = known->second;
    if (round_.skips(writer_.report().passes.size()) && !kernels_.empty()) complaint = "it was not asked for";
    const auto module = complaint.empty() ? parse(*text, line, complaint) : nullptr;
    traced_pass record;
    std::tie(record.name, record.failure) = std::pair(name, failure);
    if (recorder_ && module) recorder_->add_ir(record, *module);
    if (recorder_ && !module) recorder_->add_text(record, "mlir", text.value_or(""));
    const bool is_unchanged = std::exchange(last_text_, module ? text : std::nullopt) == text;
    if (first_complaint_.empty()) first_complaint_ = complaint;
    if (writer_.report().first_wrong() != nullptr) return writer_.add(name, after_wrong_pass());
    if (!module) return writer_.add(name, not_checked(complaint));
    if (is_unchanged) return writer_.repeat(name);
    const std::vector<mlir::FunctionOpInterface> functions = kernels_in(*module, job_.entry);
    if (functions.empty()) return writer_.add(name, not_checked("its dump holds no kernel"));
    stage_verdict all;
    for (const mlir::FunctionOpInterface function : functions) merge(all, check_stage(function, *module));
    writer_.add(name, std::move(all), *module);
    if (!inputs_.inputs.empty())
      writer_.attach(writer_.report().passes.size() - 1, {{inputs_record::kind, std::exchange(inputs_, {})}});
  }

  stage_verdict check_stage(mlir::FunctionOpInterface function, mlir::Operation* module) {
    const std::string name = function.getName().str();
    if (kernels_in(module, name).size() > 1)
      refuse("several kernels are called @{}; give each a name of its own", name);
    if (!kernels_.contains(name)) {
      known_kernel& added =
          kernels_.emplace(name, known_kernel{logged_kernel(function, module, job_, round_.kind)}).first->second;
      std::vector<kernel_checker::input> given;
      for (tensor& each : added.found.tensors) {
        if (kernels_.size() == 1) inputs_.inputs.push_back({each.name, each.shape});
        given.push_back({std::move(each), true});
      }
      if (kernels_.size() == 1 && !job_.follow.empty()) {
        const auto [number, position] = find_element(job_.follow, inputs_);
        given[number].followed = position;
      }
      added.checker.emplace(std::move(given), checker_settings{job_.seconds, writer_.is_traced()});
    }
    known_kernel& kernel = kernels_.at(name);
    return kernel.checker->check_stage(kernel.found.stage_of(function, module));
  }

  const log_job& job_;
  check_round round_;
  report_writer& writer_;
  const exclusions& excluded_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  std::optional<trace_recorder> recorder_;
  std::map<std::string, known_kernel> kernels_;
  inputs_record inputs_;
  std::optional<std::string> last_text_;
  std::string first_complaint_;
};

}  // namespace pantile::detail::checking
