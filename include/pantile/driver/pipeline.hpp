// Takes one request through its target's passes: from the front end or a file of IR, to a package, a stage that
// `--emit` names or the pass that `--stop-after` does.
//
// A late pass may find that a kernel's plan does not fit. That kernel is then planned and lowered again by itself until
// one does, and the program starts once more with what was learnt.
#pragma once

#include <pantile/dialect/dialect.hpp>
#include <pantile/driver/cache.hpp>
#include <pantile/driver/insertions.hpp>
#include <pantile/driver/pass_list.hpp>
#include <pantile/driver/pass_runner.hpp>
#include <pantile/lang/kernel_ir.hpp>
#include <pantile/transforms/apply_strides.hpp>
#include <pantile/transforms/contraction.hpp>
#include <pantile/transforms/masked_steps.hpp>

namespace pantile::detail {

class pipeline {
 public:
  pipeline(request job, const backend& target) : job_(std::move(job)), target_(target), passes_(target) {
    context_.loadDialect<pantile_dialect>();
    const bool has_foreign_passes = !job_.passes.empty() || !job_.plugins.empty() || !job_.only_passes.empty();
    if (has_foreign_passes) register_upstream_passes(job_.plugins);
    if (has_foreign_passes || !job_.ir_file.empty()) register_upstream_dialects(context_);
    if (job_.ir_file.empty()) {
      start_.module = build_kernel_ir(context_, job_.source);
      allow_contraction(*start_.module, job_.fast_math);
      end_at_masks(*start_.module);
      return;
    }
    target_.load_dialects(context_);
    start_ = read_unit(context_, std::string(without_byte_order_mark(read_file(job_.ir_file))), job_.ir_file);
    if (!job_.fast_math) return;
    // The expansions of functions count on each of their roundings.
    if (!find_program(*start_.module) || !start_.program().text("after").empty())
      refuse("{}: --fast-math applies only before the first pass; give it when the IR is written", job_.ir_file);
    allow_contraction(*start_.module, true);
  }

  /// A listing or IR comes back as the program's `code`.
  program run() {
    if (!job_.only_passes.empty()) return run_listed_passes();
    if (!job_.strides.empty() && !start_.program().text("after").empty())
      refuse("{}: strides apply only before the first pass; give them when the IR is written", job_.ir_file);
    if (!job_.strides.empty()) concerning("strides", [&] { apply_strides(start_.program(), job_.strides); });
    adopt_settings();
    choose_range();
    const compile_cache cache(job_, is_cacheable() ? cache_key() : "");
    std::optional<program> result = cache.find();
    if (!result) {
      target_.load_dialects(context_);
      result = lower_until_fit(job_);
      add_candidates(*result);
      cache.store(*result);
    }
    if (!stops_) adopt_constants(start_.program(), *result);
    return std::move(*result);
  }

 private:
  /// Writes the request's target and schedule into the IR, where passes read them, and finds where to go on from.
  void adopt_settings() {
    program_op program = start_.program();
    const auto last = program.text("after").empty() ? std::nullopt : passes_.find(program.text("after"));
    first_ = last ? *last + 1 : 0;
    const bool is_planned = !program.text("after").empty() && (!last || first_ > passes_.plan_position);
    if (is_planned && program.target().str() != job_.target)
      refuse("{}: it has been planned for '{}', so it cannot be compiled for {}", job_.ir_file, program.target().str(),
             job_.target);
    if (is_planned &&
        (!last || first_ == passes_.size() || static_cast<bool>(start_.llvm) != (first_ > passes_.mlir_passes())))
      refuse("{}: it cannot be the IR after '{}'; 'pantile passes' lists the passes", job_.ir_file,
             program.text("after").str());
    if (is_planned && !job_.schedule.empty() && job_.schedule != program.schedule())
      refuse("{}: it has been planned already; to change the schedule, start from the IR before the pass plan",
             job_.ir_file);
    if (!is_planned && llvm::any_of(program.kernels(), [](kernel_op kernel) { return kernel.is_tiled(); }))
      refuse("{}: its tiles have sizes, so its attribute 'after' must name the last pass that ran", job_.ir_file);
    write_record(program, "target", std::string(job_.target));
    if (job_.schedule.empty()) job_.schedule = program.schedule();
    if (!job_.schedule.empty()) write_record(program, "schedule", job_.schedule);
  }

  /// Works out the last pass to run, and what is inserted on the way.
  void choose_range() {
    std::optional<std::size_t> last = passes_.find_stage(job_.listing);
    if (!job_.stop_after.empty()) {
      last = passes_.find(job_.stop_after);
      if (!last)
        refuse("cannot stop after '{}'; give a position from 1 to {}, or choose from {}", job_.stop_after,
               passes_.size(), passes_.choices(0, passes_.size()));
      // The last pass only reads the IR.
      last = std::min(*last, passes_.size() - 2);
    }
    stops_ = last.has_value();
    end_ = last.value_or(passes_.size() - 1) + 1;
    if (end_ < first_)
      refuse("{}: it is the IR after {}, which comes later than {}", job_.ir_file, passes_.label(first_ - 1),
             passes_.label(end_ - 1));
    // A pass may also be inserted at the very point that a file stopped at.
    const std::size_t earliest = std::max<std::size_t>(first_, 1) - 1;
    const std::size_t open_end = std::min(end_, passes_.mlir_passes());
    for (const inserted_pass& given : job_.passes) {
      const std::vector<pass> added = passes_of(given, context_);
      const std::size_t position = passes_.find(given.after).value_or(passes_.size());
      if (position < earliest || position >= open_end)
        refuse("{} cannot go after '{}'; choose from {}", added.front().name, given.after,
               passes_.choices(earliest, open_end));
      llvm::append_range(inserted_[position], added);
    }
  }

  [[nodiscard]] bool is_cacheable() const {
    const bool is_watched =
        !job_.trace.empty() || job_.observer != nullptr || job_.on_attachment || !job_.reproducer.empty();
    return !stops_ && !is_watched && inserted_.empty() && job_.listing != "object";
  }

  /// No code depends on the values of constants, so they are left out.
  [[nodiscard]] std::string cache_key() const {
    return fmt::format("{}\n{}\n{}", job_.candidates, target_.describe_host != nullptr ? target_.describe_host() : "",
                       write_unit(start_, mlir::OpPrintingFlags().elideLargeResourceString(0)));
  }

  [[nodiscard]] bool can_replan() const { return first_ <= passes_.plan_position; }

  compilation_unit copy_of_start() {
    return {start_.module->clone(), std::move(start_.llvm_context), std::move(start_.llvm)};
  }

  program lower_until_fit(const request& job) {
    while (true) {
      try {
        return lower(job);
      } catch (const rejected_plan& problem) {
        if (!can_replan()) refuse("{}", problem.what());
        const mlir::SymbolTable kernels(start_.program());
        llvm::SetVector<kernel_op> alone;
        for (const auto& [name, note] : problem.entries) {
          const kernel_op kernel = add_rejection(kernels, name, note);
          // Alone it would lose its position, by which a schedule's sections know it.
          const bool has_sections = start_.program().schedule().contains('|');
          if (start_.program().kernels().size() > 1 && !has_sections) alone.insert(kernel);
        }
        for (const kernel_op kernel : alone) replan_alone(kernels, kernel);
      }
    }
  }

  /// Returns the kernel that takes the note: the one of that name, or that of which it is a variant.
  static kernel_op add_rejection(const mlir::SymbolTable& kernels, llvm::StringRef name, mlir::Attribute note) {
    llvm::StringRef original = name;
    while (kernels.lookup(original) == nullptr) original = original.rsplit(variant_infix).first;
    const llvm::StringRef suffix = name.drop_front(original.size());
    auto kernel = kernels.lookup<kernel_op>(original);
    const std::string key = "rejected" + suffix.str();
    llvm::SmallVector<mlir::Attribute> notes;
    if (const auto known = kernel.attribute<mlir::ArrayAttr>(key)) notes.assign(known.begin(), known.end());
    if (llvm::is_contained(notes, note)) fail("the plan of {} was rejected, and was then chosen again", name.str());
    notes.push_back(note);
    kernel->setAttr(key, mlir::ArrayAttr::get(kernel.getContext(), notes));
    return kernel;
  }

  /// A program of just that kernel's first launch, with the buffers that it takes.
  compilation_unit extract(kernel_op kernel) {
    compilation_unit alone{mlir::ModuleOp::create(kernel.getLoc())};
    program_op whole = start_.program();
    mlir::OpBuilder ops = mlir::OpBuilder::atBlockEnd(alone.module->getBody());
    mlir::Operation* part = ops.cloneWithoutRegions(*whole);
    part->setAttr("partial", ops.getUnitAttr());
    ops.setInsertionPointToStart(&part->getRegion(0).emplaceBlock());
    mlir::Operation* launch = kernel;
    while (!mlir::isa<launch_op>(launch) || mlir::cast<launch_op>(launch).kernel() != kernel.name())
      launch = launch->getNextNode();
    mlir::IRMapping copies;
    for (mlir::Operation* op = &whole.getBody()->front(); mlir::isa<dimension_op>(op); op = op->getNextNode())
      ops.clone(*op);
    auto buffers = llvm::map_to_vector(launch->getOperands(), [](mlir::Value each) { return each.getDefiningOp(); });
    std::ranges::sort(buffers, std::mem_fn(&mlir::Operation::isBeforeInBlock));
    for (mlir::Operation* op :
         llvm::concat<mlir::Operation*>(buffers, llvm::SmallVector{kernel.getOperation(), launch}))
      ops.clone(*op, copies);
    return alone;
  }

  void replan_alone(const mlir::SymbolTable& kernels, kernel_op kernel) {
    const request quiet{.on_pass = job_.on_pass, .reproducer = job_.reproducer};
    while (true) {
      try {
        pass_runner runner(extract(kernel), quiet);
        for (std::size_t position = first_; position < passes_.settled_after(); ++position)
          runner.run(passes_[position], passes_.label(position));
        return;
      } catch (const rejected_plan& problem) {
        for (const auto& [name, note] : problem.entries) add_rejection(kernels, name, note);
      }
    }
  }

  program lower(const request& job) {
    pass_runner runner(copy_of_start(), job);
    const auto run_inserted = [&](std::size_t position) {
      for (const pass& each : inserted_[position]) runner.run_foreign(each);
    };
    if (first_ > 0) {
      // So that a trace starts with the IR as it was given, and a check compares with it.
      runner.run(module_pass(passes_[first_ - 1].name, "", [](mlir::ModuleOp /*module*/) {}), "");
      run_inserted(first_ - 1);
    }
    for (std::size_t position = first_; position < end_; ++position) {
      runner.run(passes_[position], passes_.label(position));
      run_inserted(position);
    }
    compilation_unit& unit = runner.unit;
    program result = describe(unit.program());
    required_candidates_ = read_record<int>(unit.program(), "candidates");
    result.model = std::move(unit.model);
    result.code = !stops_ ? std::move(unit.code) : job.stop_after.empty() ? write_stage(unit) : write_unit(unit);
    if (stops_) result.buffers.clear(), result.kernels.clear();
    if (!job.stop_after.empty() && can_replan() && end_ > passes_.plan_position) confirm_plans(std::move(unit));
    return result;
  }

  std::string write_stage(compilation_unit& unit) const {
    if (passes_[end_ - 1].write_stage) return passes_[end_ - 1].write_stage(unit);
    return unit.llvm ? text_of(*unit.llvm) : without_program(unit, [&] { return text_of(*unit.module); });
  }

  /// IR that is written out cannot be planned again, so its plans must be the ones that will fit. Any other failure of
  /// a later pass is left for whoever goes on, since that may be the very thing that they are looking into.
  void confirm_plans(compilation_unit unit) {
    const request quiet{.on_pass = job_.on_pass};
    pass_runner runner(std::move(unit), quiet);
    try {
      for (std::size_t position = end_; position < passes_.settled_after(); ++position)
        runner.run(passes_[position], "");
    } catch (const rejected_plan&) {
      throw;
    } catch (const error&) {
      return;
    }
  }

  void add_candidates(program& best) {
    const int count = target_.ranks_plans ? job_.candidates : required_candidates_;
    if (stops_ || !can_replan()) return;
    const request quiet{.on_pass = job_.on_pass, .reproducer = job_.reproducer, .threads = job_.threads};
    const auto same_schedules = [](const program& one, const program& other) {
      return std::ranges::equal(one.kernels, other.kernels, {}, &kernel_info::schedule, &kernel_info::schedule);
    };
    for (int number = 1; number < count; ++number) {
      write_record(start_.program(), "candidate", number);
      program next;
      try {
        next = lower_until_fit(quiet);
      } catch (const error& problem) {
        if (problem.why() == error::cause::refused && target_.ranks_plans) return;
        throw;
      }
      // Past its last plan, a kernel stays with that one.
      if (same_schedules(next, best.candidates.empty() ? best : best.candidates.back())) return;
      best.candidates.push_back(std::move(next));
    }
  }

  /// For `pantile opt`. A file with no program may still take the passes that need none.
  program run_listed_passes() {
    const std::vector<std::string> listed = split_pipeline(job_.only_passes);
    const auto is_ours = [&](const std::string& text) {
      const std::string name = text.substr(0, text.find('{'));
      return passes_.find(name) && mlir::PassInfo::lookup(name) == nullptr;
    };
    const bool has_program = static_cast<bool>(find_program(*start_.module));
    if (has_program && (llvm::any_of(listed, is_ours) || !start_.program().text("after").empty())) adopt_settings();
    pass_runner runner(copy_of_start(), job_);
    for (const std::string& text : listed) {
      const std::size_t brace = std::min(text.find('{'), text.size());
      std::size_t position = first_;
      while (position < passes_.size() && passes_[position].name != text &&
             passes_.find(text.substr(0, brace)) != position)
        ++position;
      const auto is_optional = [&](std::size_t each) { return passes_[each].is_optional; };
      const bool is_next = position < passes_.size() && llvm::all_of(llvm::seq(first_, position), is_optional);
      if (text == "convert-to-upstream") {
        runner.run(
            program_pass(text, "",
                         [](program_op program) { convert_to_upstream(program->getParentOfType<mlir::ModuleOp>()); }),
            "");
      } else if (!is_ours(text) && (position != first_ || !has_program)) {
        runner.run_foreign(registered_pass(text, context_, "run"));
      } else if (!has_program || is_next) {
        run_listed_pass(runner, has_program ? position : *passes_.find(text.substr(0, brace)), text.substr(brace));
      } else {
        refuse("{}: {} cannot run on this IR, which {} takes next; 'pantile passes --target {}' gives their order",
               job_.ir_file, text, passes_.label(first_), job_.target);
      }
    }
    return {.code = runner.unit.code.empty() ? write_unit(runner.unit) : runner.unit.code};
  }

  void run_listed_pass(pass_runner& runner, std::size_t position, std::string_view options) {
    if (!options.empty() && (position != passes_.plan_position || !options.ends_with('}')))
      refuse("{} takes no options; the schedule is given as plan{{tile=M:64,N:64}}", passes_[position].name);
    if (!options.empty())
      write_record(runner.unit.program(), "schedule", std::string(options.substr(1, options.size() - 2)));
    if (position > passes_.mlir_passes() && !runner.unit.llvm) refuse("{} takes LLVM IR", passes_[position].name);
    const bool has_program = static_cast<bool>(find_program(*runner.unit.module));
    runner.run(passes_[position], has_program ? passes_.label(position) : "");
    if (has_program) first_ = std::min(position + 1, passes_.size() - 1);
  }

  request job_;
  const backend& target_;
  pass_list passes_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  std::map<std::size_t, std::vector<pass>> inserted_;  ///< By the position of the pass that they follow.
  compilation_unit start_;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  bool stops_ = false;  ///< Short of the code.
  /// How many programs `plan` says that the package must hold, such as one for each of several instruction sets.
  int required_candidates_ = 0;
};

}  // namespace pantile::detail
