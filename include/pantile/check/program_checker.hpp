// Checks one of pantile's own pipelines while it runs. Each kernel is checked alone, on what the first stage's earlier
// kernels computed, so that differences in rounding do not add up along a program.
#pragma once

#include <pantile/check/final_code.hpp>
#include <pantile/check/reference_tiling.hpp>
#include <pantile/check/report_writer.hpp>
#include <pantile/driver/observer.hpp>
#include <pantile/sim/cpu/stage.hpp>
#include <pantile/sim/gpu/stage.hpp>

namespace pantile::detail::checking {

class program_checker final : public pass_observer {
 public:
  static constexpr std::string_view overflows = "nearly all of its results are infinite or NaN on these inputs";

  program_checker(const check_job& job, const check_round& round, report_writer& writer)
      : job_(job), round_(round), writer_(writer) {}

  void on_start(const request& job) override {
    writer_.restart(round_.last_only ? "" : job.trace, job_.follow);
    checkers_.clear();
    last_print_.reset();
    has_tried_ = has_reference_ = false;
    precision_ = bounds::precision::of_schedule(job.schedule, job.fast_math);
  }

  void on_pass(std::string_view name, mlir::Operation* module, const program& contents) override {
    // A pass that adds temporaries has cut kernels up, and one that packs constants has changed their inputs. Its
    // program is compared whole, and is then the reference.
    const bool is_recut = has_reference_ && axes_of_buffers(contents) != axes_;
    if ((!is_recut &&
         ((!job_.only_pass.empty() && name != job_.only_pass) || round_.skips(writer_.report().passes.size()))) ||
        (has_tried_ && !job_.results.empty()))
      return writer_.add(name, not_checked("it was not asked for"));
    if (writer_.report().first_wrong() != nullptr) return writer_.add(name, after_wrong_pass());
    if (has_tried_ && !has_reference_) return writer_.add(name, not_checked("there is nothing to compare it with"));
    if (module == nullptr) return writer_.add(name, not_checked("the interpreter reads only MLIR"));
    const fingerprint print = fingerprint_of(module);
    if (std::exchange(last_print_, print) == print) return writer_.repeat(name);
    const std::vector<expectation> uncut = is_recut ? expected_outputs(contents) : std::vector<expectation>();
    if (is_recut) checkers_.clear();
    const bool is_first = !std::exchange(has_tried_, true) || is_recut;
    if (is_first) draw_inputs(contents);
    const bool is_kernel_ir = !find_program(module).kernels().front().is_tiled();
    if (is_kernel_ir) tiled_copy_ = tiled_for_checking(module);
    stage_verdict all;
    const sized_program sized(contents, sizes_);
    for (const auto [kernel, launch] : llvm::enumerate(chosen_launches(contents, sized))) {
      if (all.result == verdict::wrong) break;
      if (is_first) {
        checkers_.emplace_back(inputs_for(contents, sized, launch),
                               checker_settings{job_.seconds, writer_.is_traced(), job_.only_pass.empty(), precision_});
      }
      const stage now = stage_of(is_kernel_ir ? *tiled_copy_ : module, {contents, launch, sized});
      merge(all, checkers_[kernel].check_stage(now));
      if (is_first && all.result != verdict::reference) break;
      if (is_first) keep_results(contents.kernels[launch], checkers_[kernel], now);
    }
    if (is_recut) has_reference_ = all.result == verdict::reference;
    if (is_recut && has_reference_) all = compare_arrays(results_of(contents), uncut);
    if (is_first && all.result == verdict::reference) check_first_stage(contents, all);
    // The copy's ops are on no line of the trace.
    if (is_kernel_ir) all = {all.result, all.text};
    writer_.add(name, std::move(all), module);
    if (is_first && !is_recut) writer_.attach(writer_.report().passes.size() - 1, {{inputs_record::kind, inputs_}});
  }

  void on_end() noexcept override {
    for (kernel_checker& each : checkers_) each.forget_ir();
    tiled_copy_ = nullptr;
  }

  void on_package(const program& contents) override {
    const auto& passes = writer_.report().passes;
    const auto last = std::ranges::find(passes, final_runner_for(contents.target).pass, &pass_verdict::pass);
    if (last == passes.end() || !has_reference_ || !job_.only_pass.empty() || writer_.report().first_wrong() != nullptr)
      return;
    if (round_.skips(last - passes.begin()) || !job_.results.empty()) return;
    writer_.revise(last - passes.begin(), check_package(package(contents), sources_, blank_results_,
                                                        expected_outputs(contents), job_.seconds));
  }

 private:
  /// Of the whole program.
  [[nodiscard]] std::vector<expectation> expected_outputs(const program& contents) const {
    double roundoff = 0;
    for (const kernel_checker& each : checkers_) roundoff = std::max(roundoff, each.roundoff());
    for (const auto& [values, elements] : llvm::zip(tensors_, enclosures_))
      roundoff = std::max(roundoff, elements.empty() ? 0 : values.type.last_place() / 2);
    std::vector<expectation> expected;
    for (const auto& [buffer, values, elements] : llvm::zip(contents.buffers, tensors_, enclosures_)) {
      if (buffer.role == buffer_role::output) expected.emplace_back(values, elements, roundoff);
    }
    return expected;
  }

  static std::vector<std::vector<int>> axes_of_buffers(const program& contents) {
    std::vector<std::vector<int>> axes(contents.buffers.size());
    std::ranges::transform(contents.buffers, axes.begin(), &buffer_info::dimensions);
    return axes;
  }

  using fingerprint = std::pair<std::vector<mlir::OperationFingerPrint>, llvm::hash_code>;

  /// Of the code and of how it is launched, but not of notes such as a plan. MLIR's own goes by addresses, which
  /// another op or argument may have taken over.
  static fingerprint fingerprint_of(mlir::Operation* module) {
    fingerprint print{{}, 0};
    module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      print.second = llvm::hash_combine(print.second, op->getName(), op->getOperandTypes());
      auto kernel = mlir::dyn_cast<kernel_op>(op);
      if (kernel && !kernel.has_code()) print.second = llvm::hash_combine(print.second, op->getAttr("launch"));
      if (kernel && kernel.is_tiled()) print.second = llvm::hash_combine(print.second, op->getAttr("tile"));
      if (!kernel && !mlir::isa<program_op>(op)) print.first.emplace_back(op, false);
    });
    return print;
  }

  void draw_inputs(const program& contents) {
    axes_ = axes_of_buffers(contents);
    sizes_ = extents_of(contents);
    sources_ = job_.supply(package(contents), sizes_);
    if (round_.kind != input_kind::normal) redraw(sources_, round_.kind, *job_.seed);
    choose_strides(contents, sizes_);
    const sized_program sized(contents, sizes_);
    tensors_.clear();
    enclosures_.assign(contents.buffers.size(), {});
    inputs_ = {};
    blank_results_.clear();
    std::mt19937 random(job_.seed.value_or(0) + 1);
    std::vector<std::size_t> input_buffers;
    auto given_start = job_.starts.begin();
    for (const auto& [number, buffer, geometry] : llvm::enumerate(contents.buffers, sized.buffers)) {
      tensor& next = tensors_.emplace_back(buffer.name, number_type(buffer.type), geometry.shape);
      next.is_unsigned = is_unsigned(buffer.type);
      if (buffer.needs_clearing) next.contents.clear(0, std::ssize(next.contents.bytes));
      if (buffer.role == buffer_role::constant) next.contents = memory(buffer.name, buffer.contents.bytes());
      if (buffer.is_updated) {
        const bool is_given = given_start != job_.starts.end();
        const array start = is_given ? *given_start++ : random_array(buffer.type, geometry.shape, random, round_.kind);
        next.contents = memory(buffer.name, start.bytes());
      }
      if (buffer.role == buffer_role::output) blank_results_.push_back(array_of(next, buffer.type));
      if (buffer.role != buffer_role::input) continue;
      next.contents = memory(buffer.name, sources_.at(input_buffers.size()).bytes());
      input_buffers.push_back(number);
      inputs_.inputs.push_back({buffer.name, geometry.shape});
    }
    if (job_.follow.empty()) return;
    followed_ = find_element(job_.follow, inputs_);
    followed_->first = input_buffers[followed_->first];
  }

  std::vector<kernel_checker::input> inputs_for(const program& contents, const sized_program& sized,
                                                std::size_t kernel) const {
    std::vector<kernel_checker::input> given;
    for (const int buffer : contents.kernels[kernel].buffers) {
      const buffer_role role = contents.buffers[buffer].role;
      const bool is_followed = followed_ && std::cmp_equal(followed_->first, buffer);
      given.push_back({tensors_[buffer], role == buffer_role::output, role != buffer_role::output,
                       is_followed ? std::optional(followed_->second) : std::nullopt, sized.buffers[buffer].strides});
    }
    return given;
  }

  /// The package runs whole, so there a kernel also inherits the errors of those before it.
  void keep_results(const kernel_info& kernel, kernel_checker& checker, const stage& first) {
    std::vector<kernel_checker::enclosures> elements;
    elements.reserve(kernel.buffers.size());
    for (const int buffer : kernel.buffers) elements.push_back(std::move(enclosures_[buffer]));
    const bool inherits = !llvm::all_of(elements, [](const auto& each) { return each.empty(); });
    if (inherits) elements = checker.enclose(first, elements);
    for (auto [buffer, result, each] : llvm::zip(kernel.buffers, checker.expected(), elements)) {
      tensors_[buffer] = result.model;
      enclosures_[buffer] = inherits ? each : result.elements;
    }
  }

  [[nodiscard]] std::vector<array> results_of(const program& contents) const {
    std::vector<array> results;
    for (const auto& [buffer, values] : llvm::zip(contents.buffers, tensors_)) {
      if (buffer.role == buffer_role::output) results.push_back(array_of(values, buffer.type));
    }
    return results;
  }

  void check_first_stage(const program& contents, stage_verdict& first) {
    std::vector<array> results = results_of(contents);
    has_reference_ = !job_.seed || round_.kind != input_kind::normal || !bounds::is_mostly_overflow(results);
    if (!has_reference_) first = not_checked(std::string(overflows));
    if (has_reference_ && !job_.results.empty()) first = compare_arrays(job_.results, expected_outputs(contents));
    if (!has_reference_ || !job_.check_reference) return;
    const pass_verdict outcome = job_.check_reference(package(contents), sizes_, sources_, std::move(results));
    std::tie(first.result, first.text) = std::pair(outcome.result, outcome.detail);
  }

  static mlir::Operation* find_kernel(mlir::Operation* module, const kernel_info& info) {
    mlir::Operation* found = nullptr;
    module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      const auto name = op->getAttrOfType<mlir::StringAttr>("sym_name");
      if (mlir::isa<mlir::ModuleOp, mlir::gpu::GPUModuleOp, program_op>(op)) return mlir::WalkResult::advance();
      if (auto kernel = mlir::dyn_cast<kernel_op>(op); kernel && !kernel.has_code()) return mlir::WalkResult::skip();
      if (name && (name == info.name || name == cpu::symbol_of(info))) found = op;
      return mlir::WalkResult::skip();
    });
    return found;
  }

  static void run_stage(stage_run run, const stage_kernel& kernel) {
    mlir::Operation* op = find_kernel(run.module, kernel.info());
    auto function = mlir::dyn_cast_or_null<mlir::FunctionOpInterface>(op);
    if (op == nullptr || (function && function.isExternal())) fail("the kernel {} is gone", kernel.info().name);
    if (auto tiles = mlir::dyn_cast<kernel_op>(op)) return (void)run_tiles(std::move(run), kernel, tiles);
    if (kernel.contents.target.starts_with("aie-")) return aie_model::run_stage(std::move(run), kernel);
    if (function && mlir::isa<mlir::gpu::GPUModuleOp>(op->getParentOp()))
      return gpu_model::run_stage(std::move(run), kernel, function);
    if (!function || function.getName() != cpu::symbol_of(kernel.info()))
      refuse("the interpreter does not model a kernel in this form");
    cpu_model::run_stage(std::move(run), kernel, mlir::cast<mlir::LLVM::LLVMFuncOp>(op));
  }

  [[nodiscard]] stage stage_of(mlir::Operation* module, const stage_kernel& kernel) const {
    stage now{module, [kernel](stage_run run) { run_stage(std::move(run), kernel); }};
    mlir::Operation* op = find_kernel(module, kernel.info());
    if (op == nullptr) return now;
    now.is_launch = mlir::isa<mlir::gpu::GPUModuleOp>(op->getParentOp());
    // Only code on raw pointers knows of padded rows.
    for (const int buffer : now.is_launch ? kernel.info().buffers : std::vector<int>())
      now.pitches.push_back(pitch_of(kernel.contents.buffers[buffer], tensors_[buffer].row_length()));
    now.has_whole_tiles = now.is_launch
                              ? gpu_model::is_laid_out(op) || gpu_model::level_of(op) == gpu_model::level::workgroup
                              : mlir::isa<kernel_op>(op);
    return now;
  }

  const check_job& job_;
  check_round round_;
  report_writer& writer_;
  bounds::precision precision_;
  extents sizes_;
  std::vector<std::vector<int>> axes_;
  std::vector<array> sources_;
  std::vector<array> blank_results_;  ///< Poisoned, or random if they are updated in place.
  inputs_record inputs_;
  std::optional<std::pair<std::size_t, std::int64_t>> followed_;  ///< A buffer, and a position in it.
  std::vector<tensor> tensors_;                         ///< Each buffer, as the first stage has left it so far.
  std::vector<kernel_checker::enclosures> enclosures_;  ///< What each may hold by then in the finished package.
  std::deque<kernel_checker> checkers_;
  std::optional<fingerprint> last_print_;
  mlir::OwningOpRef<mlir::Operation*> tiled_copy_;
  bool has_tried_ = false;
  bool has_reference_ = false;
};

}  // namespace pantile::detail::checking
