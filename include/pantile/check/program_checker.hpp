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
  program_checker(const check_job& job, report_writer& writer) : job_(job), writer_(writer) {}

  void on_start(const request& job) override {
    writer_.restart(job.trace, job_.follow);
    checkers_.clear();
    last_print_.reset();
    has_tried_ = has_reference_ = false;
    // What a format with so few bits may lose in a sum of products.
    const auto asks_for = [&](std::string_view mode) { return llvm::is_contained(split(job.schedule, " ;"), mode); };
    lossiness_ = asks_for("bfp16=1") ? 0x1p-5 : asks_for("tf32=1") ? 0x1p-9 : 0;
  }

  void on_pass(std::string_view name, mlir::Operation* module, const program& contents) override {
    if (!job_.only_pass.empty() && name != job_.only_pass)
      return writer_.add(name, not_checked("it was not asked for"));
    if (writer_.report().first_wrong() != nullptr) return writer_.add(name, after_wrong_pass());
    if (has_tried_ && !has_reference_) return writer_.add(name, not_checked("there is nothing to compare it with"));
    if (module == nullptr) return writer_.add(name, not_checked("the interpreter reads only MLIR"));
    const fingerprint print = fingerprint_of(module);
    if (std::exchange(last_print_, print) == print) return writer_.repeat(name);
    const bool is_first = !std::exchange(has_tried_, true);
    if (is_first) draw_inputs(contents);
    const bool is_kernel_ir = !find_program(module).kernels().front().is_tiled();
    if (is_kernel_ir) tiled_copy_ = tiled_for_checking(module);
    stage_verdict all;
    for (std::size_t kernel = 0; kernel < contents.kernels.size() && all.result != verdict::wrong; ++kernel) {
      if (is_first)
        checkers_.emplace_back(inputs_for(contents, kernel), checker_settings{job_.seconds, writer_.is_traced()});
      merge(all, checkers_[kernel].check_stage(stage_of(is_kernel_ir ? *tiled_copy_ : module,
                                                        {contents, kernel, sized_program(contents, sizes_)})));
      if (is_first && all.result != verdict::reference) break;
      if (!is_first) continue;
      for (const auto& [buffer, result] : llvm::zip(contents.kernels[kernel].buffers, checkers_[kernel].expected()))
        tensors_[buffer] = result.model;
    }
    if (is_first) has_reference_ = all.result == verdict::reference;
    if (is_first && has_reference_ && job_.check_reference) compare_with_reference(contents, all);
    // The copy's ops are on no line of the trace.
    if (is_kernel_ir) all = {all.result, all.text};
    writer_.add(name, std::move(all), module);
    if (is_first) writer_.attach(writer_.report().passes.size() - 1, {{inputs_record::kind, inputs_}});
  }

  void on_end() noexcept override {
    for (kernel_checker& each : checkers_) each.forget_ir();
    tiled_copy_ = nullptr;
  }

  /// The package runs whole, so it gets the room of all its kernels, and of each rounding between them.
  void on_package(const program& contents) override {
    const auto& passes = writer_.report().passes;
    const auto last = std::ranges::find(passes, final_runner_for(contents.target).pass, &pass_verdict::pass);
    if (last == passes.end() || !has_reference_ || !job_.only_pass.empty() || writer_.report().first_wrong() != nullptr)
      return;
    tolerance allowed{0, checkers_.empty() ? 0 : checkers_.back().allowed().whole};
    for (const kernel_checker& each : checkers_) {
      allowed.share_of_largest += each.allowed().share_of_largest;
      if (each.allowed().whole > 0 && &each != &checkers_.back())
        return writer_.revise(last - passes.begin(),
                              not_checked("its kernels pass on floats rounded to integers, which may fall either way"));
    }
    std::vector<tensor> expected;
    for (const auto& [buffer, values] : llvm::zip(contents.buffers, tensors_)) {
      if (buffer.role == buffer_role::output) expected.push_back(values);
      if (checkers_.size() > 1 && buffer.role != buffer_role::input && buffer.role != buffer_role::constant)
        allowed.share_of_largest += 2 * values.type.last_place();
    }
    writer_.revise(last - passes.begin(),
                   check_package(package(contents), sources_, std::move(expected), allowed, job_.seconds));
  }

 private:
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
    sizes_ = extents_of(contents);
    sources_ = job_.supply(package(contents), sizes_);
    derive_extents(contents, sizes_);
    const sized_program sized(contents, sizes_);
    tensors_.clear();
    inputs_ = {};
    std::vector<std::size_t> input_buffers;
    for (const auto& [number, buffer, geometry] : llvm::enumerate(contents.buffers, sized.buffers)) {
      tensor& next = tensors_.emplace_back(buffer.name, number_type(buffer.type), geometry.shape);
      next.is_unsigned = is_unsigned(buffer.type);
      if (buffer.needs_clearing) next.contents.clear(0, std::ssize(next.contents.bytes));
      if (buffer.role == buffer_role::constant) next.contents = memory(buffer.name, buffer.contents.bytes());
      if (buffer.role != buffer_role::input) continue;
      next.contents = memory(buffer.name, sources_.at(input_buffers.size()).bytes());
      input_buffers.push_back(number);
      inputs_.inputs.push_back({buffer.name, geometry.shape});
    }
    if (job_.follow.empty()) return;
    followed_ = find_element(job_.follow, inputs_);
    followed_->first = input_buffers[followed_->first];
  }

  std::vector<kernel_checker::input> inputs_for(const program& contents, std::size_t kernel) const {
    std::vector<kernel_checker::input> given;
    for (const int buffer : contents.kernels[kernel].buffers) {
      const buffer_role role = contents.buffers[buffer].role;
      const bool is_followed = followed_ && std::cmp_equal(followed_->first, buffer);
      given.push_back({tensors_[buffer], role == buffer_role::output, role != buffer_role::output,
                       is_followed ? std::optional(followed_->second) : std::nullopt});
    }
    return given;
  }

  void compare_with_reference(const program& contents, stage_verdict& first) const {
    std::vector<array> results;
    for (const auto& [buffer, values] : llvm::zip(contents.buffers, tensors_)) {
      if (buffer.role == buffer_role::output) results.push_back(array_of(values, buffer.type));
    }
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
    stage now{module, find_kernel(module, kernel.info()),
              [kernel](stage_run run) { run_stage(std::move(run), kernel); }};
    now.lossiness = lossiness_;
    if (now.kernel == nullptr) return now;
    now.is_launch = mlir::isa<mlir::gpu::GPUModuleOp>(now.kernel->getParentOp());
    // Only code on raw pointers knows of padded rows.
    for (const int buffer : now.is_launch ? kernel.info().buffers : std::vector<int>())
      now.pitches.push_back(pitch_of(kernel.contents.buffers[buffer], tensors_[buffer].row_length()));
    now.has_whole_tiles = now.is_launch ? gpu_model::is_laid_out(now.kernel) ||
                                              gpu_model::level_of(now.kernel) == gpu_model::level::workgroup
                                        : mlir::isa<kernel_op>(now.kernel);
    return now;
  }

  const check_job& job_;
  report_writer& writer_;
  double lossiness_ = 0;
  extents sizes_;
  std::vector<array> sources_;
  inputs_record inputs_;
  std::optional<std::pair<std::size_t, std::int64_t>> followed_;  ///< A buffer, and a position in it.
  std::vector<tensor> tensors_;  ///< Each buffer, as the first stage has left it so far.
  std::deque<kernel_checker> checkers_;
  std::optional<fingerprint> last_print_;
  mlir::OwningOpRef<mlir::Operation*> tiled_copy_;
  bool has_tried_ = false;
  bool has_reference_ = false;
};

}  // namespace pantile::detail::checking
