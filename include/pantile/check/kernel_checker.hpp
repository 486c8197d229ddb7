// Checks one kernel, stage after stage. The first stage that it sees sets what the others must compute, and an
// error analysis of that stage sets how far each element may stray.
#pragma once

#include <pantile/check.hpp>
#include <pantile/check/tracer.hpp>
#include <pantile/check/value_diff.hpp>

namespace pantile::detail::checking {

/// A kernel as it stands after some pass.
struct stage {
  mlir::Operation* module = nullptr;
  std::function<void(stage_run)> run;
  std::vector<std::int64_t> pitches;  ///< For each tensor; empty if none is padded.
  bool has_whole_tiles = false;
  bool is_launch = false;  ///< Its workgroups are those of any other launch of the kernel.
  bool is_from_log = false;
};

struct placed_capture {
  capture held;
  std::string place;
};

struct stage_verdict {
  verdict result = verdict::right;
  std::string text;
  mlir::Operation* op = nullptr;
  std::vector<placed_capture> values;
  std::vector<hop> hops;
};

struct checker_settings {
  double seconds = 60;
  bool keeps_values = false;
  bool bounds_errors = true;  ///< Not needed if no later stage is checked.
  bounds::precision precision{};
};

class kernel_checker {
 public:
  /// What a kernel is given.
  struct input {
    tensor start;
    bool is_result = false;      ///< Garbage in it is a fault, whatever the first stage does.
    bool keeps_padding = false;  ///< Later kernels count on the zeros after its rows.
    std::optional<std::int64_t> followed;
    std::vector<std::int64_t> strides{};  ///< With which the kernel takes it, if it is not dense.
  };

  kernel_checker(std::vector<input> inputs, const checker_settings& settings)
      : inputs_(std::move(inputs)), settings_(settings) {}

  /// What the first stage left; empty until that has run.
  [[nodiscard]] const std::vector<expectation>& expected() const { return expected_; }
  /// Of the coarsest float in the first stage.
  [[nodiscard]] double roundoff() const { return roundoff_; }

  /// The enclosures of a tensor's elements. Empty if all are exact.
  using enclosures = std::vector<enclosure>;

  /// What each tensor may hold after the first stage, if it may hold `starts` before.
  std::vector<enclosures> enclose(const stage& first, const std::vector<enclosures>& starts) {
    return enclose(first, starts, llvm::map_to_vector(expected_, [](const expectation& each) { return &each.model; }));
  }

  stage_verdict check_stage(const stage& now) {
    execution first = execute(now, {.keeps_values = settings_.keeps_values});
    stage_verdict found = first.stopped       ? *first.stopped
                          : expected_.empty() ? accept_as_reference(now, first)
                                              : compare(now, first);
    if (found.values.empty()) found.values = values_of(first);
    if (found.result != verdict::not_checked &&
        llvm::any_of(inputs_, [](const input& each) { return each.followed.has_value(); }))
      found.hops = std::move(execute(now, {.follows = true}).watch->journey->hops);
    if ((now.has_whole_tiles || now.is_from_log) &&
        (found.result == verdict::right || found.result == verdict::reference)) {
      last_right_module_ = now.module->clone();
      last_right_ = now;
      last_right_.module = last_right_module_.get();
    }
    return found;
  }

  /// The MLIR context is about to go.
  void forget_ir() { last_right_module_ = nullptr; }

 private:
  struct execution_options {
    bool keeps_values = false;
    bool follows = false;
    std::optional<std::int64_t> group;
    error_analysis* analysis = nullptr;
    std::span<const enclosures> starts;
  };

  struct execution {
    std::unique_ptr<tracer> watch;
    std::vector<tensor> tensors;
    std::optional<stage_verdict> stopped;
  };

  execution execute(const stage& now, const execution_options& options) const {
    execution run{std::make_unique<tracer>(settings_.seconds)};
    tracer& watch = *run.watch;
    if (options.keeps_values) watch.values.emplace(watch, options.group);
    if (options.follows) watch.journey.emplace(watch);
    watch.analysis = options.analysis;
    run.tensors.reserve(inputs_.size());
    for (const auto& [number, given] : llvm::enumerate(inputs_)) {
      tensor& copy = run.tensors.emplace_back(
          !given.strides.empty()
              ? given.start.with_strides(given.strides)
              : given.start.with_pitch(now.pitches.empty() ? given.start.pitch : now.pitches[number]));
      copy.contents.watch = &watch;
      for (std::int64_t position = 0; !options.starts.empty() && position < std::ssize(options.starts[number]);
           ++position) {
        const enclosure& start = options.starts[number][position];
        if (!start.is_exact()) options.analysis->assume(copy.contents, copy.byte_of(position), start);
      }
      if (options.follows && given.followed)
        std::fill_n(copy.contents.states.begin() + copy.byte_of(*given.followed), copy.type.bytes(), followed);
      if (options.keeps_values && !expected_.empty()) watch.expectations[&copy.contents] = {&copy, &expected_[number]};
    }
    try {
      now.run({now.module, run.tensors, watch.handlers(), now.is_launch ? options.group : std::nullopt});
    } catch (const op_fault& fault) {
      run.stopped = {verdict::wrong, fault.what(), fault.op};
    } catch (const error& problem) {
      const bool is_fault = problem.why() == error::cause::internal;
      const std::string agent_name =
          is_fault && !std::string_view(problem.what()).starts_with("deadlock") ? watch.describe(watch.who) : "";
      run.stopped = {is_fault ? verdict::wrong : verdict::not_checked,
                     fmt::format("{}{}{}", problem.what(), agent_name.empty() ? "" : "\nin ", agent_name),
                     watch.faulting_op};
    }
    return run;
  }

  std::vector<enclosures> enclose(const stage& first, const std::vector<enclosures>& starts,
                                  llvm::ArrayRef<const tensor*> results) {
    error_analysis analysis(settings_.precision);
    const execution run = execute(first, {.analysis = &analysis, .starts = starts});
    roundoff_ = std::max(analysis.roundoff, settings_.precision.roundoff());
    std::vector<enclosures> all(results.size());
    for (const auto& [number, result, analysed] : llvm::enumerate(results, run.tensors)) {
      if (!starts.empty()) all[number] = starts[number];
      if (stores_[number].empty()) continue;
      all[number].resize(result->size());
      for (std::int64_t position = 0; position < result->size(); ++position) {
        const double nominal = number_in(element_at(*result, position), result->type);
        enclosure& each = all[number][position];
        each = analysis.enclosure_at(analysed.contents, analysed.byte_of(position))
                   .value_or(bounds::exactly(number_in(element_at(analysed, position), result->type)));
        // The analysis loses track where an inexact number is taken apart, or steers the program.
        if (run.stopped || !each.contains(nominal)) each = error_analysis::unknown(result->type);
        each.value = nominal;
      }
    }
    return all;
  }

  static std::vector<placed_capture> values_of(execution& run) {
    std::vector<placed_capture> values;
    if (!run.watch->values) return values;
    for (capture& each : run.watch->values->captures) {
      std::string place = run.watch->describe({each.group});
      values.push_back({std::move(each), std::move(place)});
    }
    return values;
  }

  static std::string describe(const tracer& watch, const tracer::access& done) {
    const std::string agent_name = watch.describe(done.who);
    return fmt::format("{}{}{}", agent_name, agent_name.empty() ? "" : ", in ", name_and_place(done.op));
  }

  static stage_verdict report_element(const tracer& watch, const tensor& result, const expectation::difference& first) {
    stage_verdict found{verdict::wrong, first.text};
    if (const auto writer = watch.writer_of(result.contents, result.byte_of(first.position))) {
      found.text += "\nit is written by " + describe(watch, *writer);
      found.op = writer->op;
    }
    if (const tracer::uninitialized_read* origin = is_marked(first.got) ? watch.origin_of(first.got) : nullptr) {
      found.text += fmt::format("\nit comes from a part of {} that was never written, which is read by {}",
                                origin->memory_name, describe(watch, origin->done));
      found.op = origin->done.op;
    }
    return found;
  }

  stage_verdict accept_as_reference(const stage& now, const execution& run) {
    for (const auto& [given, result] : llvm::zip(inputs_, run.tensors)) {
      if (!given.is_result || llvm::all_of(result.contents.states, [](byte_state state) { return state < undefined; }))
        continue;
      for (std::int64_t position = 0; position < result.size(); ++position) {
        const lane held = element_at(result, position);
        if (is_marked(held) && state_of(held) != never_written)
          return report_element(*run.watch, result,
                                {position, held, name_of_element(result, position) + " is garbage"});
      }
    }
    for (const tensor& result : run.tensors) {
      const auto written =
          std::ranges::find_if(result.contents.writers, [](std::uint32_t writer) { return writer != 0; });
      stores_.push_back(
          written == result.contents.writers.end()
              ? ""
              : name_and_place(run.watch->writer_of(result.contents, written - result.contents.writers.begin())->op));
    }
    const auto results = llvm::to_vector_of<const tensor*>(llvm::make_pointer_range(run.tensors));
    auto all = settings_.bounds_errors ? enclose(now, {}, results) : std::vector<enclosures>(results.size());
    for (auto [result, elements] : llvm::zip(run.tensors, all)) {
      memory& kept =
          expected_.emplace_back(result.with_pitch(result.row_length()), std::move(elements), roundoff_).model.contents;
      std::ranges::replace_if(kept.states, [](byte_state state) { return state > undefined; }, undefined);
    }
    return {verdict::reference};
  }

  static bool has_stray_stores(const tensor& result) {
    std::vector<std::uint32_t> writers = result.contents.writers;
    for (std::int64_t position = 0; position < result.size() && !writers.empty(); ++position)
      std::fill_n(writers.begin() + result.byte_of(position), result.type.bytes(), 0);
    return llvm::any_of(writers, [](std::uint32_t writer) { return writer != 0; });
  }

  static bool has_overwritten_padding(const tensor& result) {
    for (std::int64_t row = 0; row < result.size(); row += result.row_length()) {
      for (std::int64_t byte = result.byte_of(row) + (result.row_length() * result.type.bytes());
           byte < result.byte_of(row + result.row_length()); ++byte) {
        if (result.contents.bytes[byte] != std::byte{0} || result.contents.states[byte] != defined) return true;
      }
    }
    return false;
  }

  stage_verdict compare(const stage& now, const execution& run) const {
    stage_verdict undecided;
    for (const auto& [given, result, expected, store] : llvm::zip(inputs_, run.tensors, expected_, stores_)) {
      if (!result.strides.empty() && has_stray_stores(result))
        return {verdict::wrong, fmt::format("it writes between the elements of {}", result.name)};
      if (given.keeps_padding && result.strides.empty() && has_overwritten_padding(result))
        return {verdict::wrong,
                fmt::format("it writes between the rows of {}, where later kernels count on zeros", result.name)};
      const auto first = expected.first_difference(result);
      if (first && !first->is_wrong) undecided = {verdict::not_checked, first->text};
      if (!first || !first->is_wrong) continue;
      stage_verdict found = report_element(*run.watch, result, *first);
      if (found.op == nullptr && !store.empty()) found.text += "\nthe first stage writes it in " + store;
      const auto writer = run.watch->writer_of(result.contents, result.byte_of(first->position));
      find_first_wrong_value(now, writer ? writer->who.group : -1, !is_marked(first->got), found);
      return found;
    }
    return undecided;
  }

  /// Runs the stage again for the values of the workgroup that is at fault, and finds the earliest that is wrong.
  void find_first_wrong_value(const stage& now, std::int64_t group, bool is_number, stage_verdict& found) const {
    const bool compares = last_right_module_ && (now.has_whole_tiles || now.is_launch);
    const bool can_choose = group >= 0 && (!compares || (now.is_launch && last_right_.is_launch));
    const execution_options options{.keeps_values = true, .group = can_choose ? std::optional(group) : std::nullopt};
    execution again = execute(now, options);
    std::deque<capture>& values = again.watch->values->captures;
    if (compares)
      value_diff(execute(last_right_, options).watch->values->captures, roundoff_, now.is_from_log).mark(values);
    const auto earliest = std::ranges::find_if(values, [](const capture& each) {
      return each.value.getDefiningOp() != nullptr &&
             llvm::any_of(each.parts, [](const auto& part) { return !part.second.expected.empty(); });
    });
    if (compares && earliest != values.end() && is_number) {
      found.op = earliest->value.getDefiningOp();
      found.text += "\nthe first value that is seen to differ is that of " + name_and_place(found.op);
    }
    found.values = values_of(again);
  }

  std::vector<input> inputs_;
  checker_settings settings_;
  double roundoff_ = 0;
  std::vector<expectation> expected_;
  std::vector<std::string> stores_;  ///< An op of the first stage that writes each tensor.
  mlir::OwningOpRef<mlir::Operation*> last_right_module_;
  stage last_right_;
};

}  // namespace pantile::detail::checking
