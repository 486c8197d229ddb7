// Rules on one kernel, stage after stage. The first stage that it sees sets what the others must compute.
#pragma once

#include <pantile/check.hpp>
#include <pantile/check/suspects.hpp>
#include <pantile/check/witness.hpp>

namespace pantile::detail::checking {

/// A kernel as it stands after some pass.
struct stage {
  mlir::Operation* module = nullptr;
  mlir::Operation* kernel = nullptr;
  std::function<void(stage_run)> run;
  std::vector<std::int64_t> pitches;  ///< For each tensor; empty if none is padded.
  bool has_whole_tiles = false;
  bool is_launch = false;  ///< Its workgroups are those of any other launch of the kernel.
  bool is_from_log = false;
  double lossiness = 0;  ///< What the user let its products lose, as a share of the largest result.
};

struct placed_capture {
  capture held;
  std::string place;
};

struct ruling {
  verdict result = verdict::right;
  std::string text;
  mlir::Operation* op = nullptr;
  std::vector<placed_capture> values;
  std::vector<hop> hops;
};

struct judging {
  double seconds = 60;
  bool keeps_values = false;
};

class judge {
 public:
  /// What a kernel is given.
  struct input {
    tensor start;
    bool is_result = false;      ///< Garbage in it is a fault, whatever the first stage does.
    bool keeps_padding = false;  ///< Later kernels count on the zeros after its rows.
    std::optional<std::int64_t> followed;
  };

  judge(std::vector<input> inputs, const judging& settings) : inputs_(std::move(inputs)), settings_(settings) {}

  /// What the first stage left; empty until that has run.
  [[nodiscard]] const std::vector<expectation>& expected() const { return expected_; }
  [[nodiscard]] const allowance& allowed() const { return allowed_; }

  ruling rule(const stage& now) {
    trial first = attempt(now, {.keeps_values = settings_.keeps_values});
    ruling found = first.stopped       ? *first.stopped
                   : expected_.empty() ? accept_as_reference(now, first)
                                       : compare(now, first);
    if (found.values.empty()) found.values = values_of(first);
    if (found.result != verdict::not_checked &&
        llvm::any_of(inputs_, [](const input& each) { return each.followed.has_value(); }))
      found.hops = std::move(attempt(now, {.follows = true}).watch->journey->hops);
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
  struct trial_options {
    bool keeps_values = false;
    bool follows = false;
    std::optional<std::int64_t> group;
  };

  struct trial {
    std::unique_ptr<witness> watch;
    std::vector<tensor> tensors;
    std::optional<ruling> stopped;
  };

  trial attempt(const stage& now, const trial_options& options) const {
    trial run{std::make_unique<witness>(settings_.seconds)};
    witness& watch = *run.watch;
    if (options.keeps_values) watch.values.emplace(watch, options.group);
    if (options.follows) watch.journey.emplace(watch);
    run.tensors.reserve(inputs_.size());
    for (const auto& [number, given] : llvm::enumerate(inputs_)) {
      tensor& copy = run.tensors.emplace_back(
          given.start.with_pitch(now.pitches.empty() ? given.start.pitch : now.pitches[number]));
      copy.contents.watch = &watch;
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
      const std::string doer =
          is_fault && !std::string_view(problem.what()).starts_with("deadlock") ? watch.describe(watch.who) : "";
      run.stopped = {is_fault ? verdict::wrong : verdict::not_checked,
                     fmt::format("{}{}{}", problem.what(), doer.empty() ? "" : "\nin ", doer), watch.culprit};
    }
    return run;
  }

  static std::vector<placed_capture> values_of(trial& run) {
    std::vector<placed_capture> values;
    if (!run.watch->values) return values;
    for (capture& each : run.watch->values->captures) {
      std::string place = run.watch->describe({each.group});
      values.push_back({std::move(each), std::move(place)});
    }
    return values;
  }

  static std::string describe(const witness& watch, const witness::deed& done) {
    const std::string doer = watch.describe(done.who);
    return fmt::format("{}{}{}", doer, doer.empty() ? "" : ", in ", name_and_place(done.op));
  }

  static ruling report_element(const witness& watch, const tensor& result, const expectation::difference& first) {
    ruling found{verdict::wrong, first.text};
    if (const auto author = watch.author_of(result.contents, result.byte_of(first.position))) {
      found.text += "\nit is written by " + describe(watch, *author);
      found.op = author->op;
    }
    if (const witness::stray_read* origin = is_marked(first.got) ? watch.origin_of(first.got) : nullptr) {
      found.text += fmt::format("\nit comes from a part of {} that was never written, which is read by {}",
                                origin->memory_name, describe(watch, origin->done));
      found.op = origin->done.op;
    }
    return found;
  }

  ruling accept_as_reference(const stage& now, const trial& run) {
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
    allowed_ = allowance::for_kernel(now.kernel);
    allowed_.share_of_largest += now.lossiness;
    for (const tensor& result : run.tensors) {
      const auto written =
          std::ranges::find_if(result.contents.authors, [](std::uint32_t author) { return author != 0; });
      stores_.push_back(
          written == result.contents.authors.end()
              ? ""
              : name_and_place(run.watch->author_of(result.contents, written - result.contents.authors.begin())->op));
      memory& kept = expected_.emplace_back(result.with_pitch(result.row_length()), allowed_).model.contents;
      std::ranges::replace_if(kept.states, [](byte_state state) { return state > undefined; }, undefined);
    }
    return {verdict::reference};
  }

  static bool has_spoilt_padding(const tensor& result) {
    for (std::int64_t row = 0; row < result.size(); row += result.row_length()) {
      for (std::int64_t byte = result.byte_of(row) + (result.row_length() * result.type.bytes());
           byte < result.byte_of(row + result.row_length()); ++byte) {
        if (result.contents.bytes[byte] != std::byte{0} || result.contents.states[byte] != defined) return true;
      }
    }
    return false;
  }

  ruling compare(const stage& now, const trial& run) const {
    for (const auto& [given, result, expected, store] : llvm::zip(inputs_, run.tensors, expected_, stores_)) {
      if (given.keeps_padding && has_spoilt_padding(result))
        return {verdict::wrong,
                fmt::format("it writes between the rows of {}, where later kernels count on zeros", result.name)};
      const auto first = expected.first_difference(result);
      if (!first) continue;
      ruling found = report_element(*run.watch, result, *first);
      if (found.op == nullptr && !store.empty()) found.text += "\nthe first stage writes it in " + store;
      const auto author = run.watch->author_of(result.contents, result.byte_of(first->position));
      look_inside(now, author ? author->who.group : -1, !is_marked(first->got), found);
      return found;
    }
    return {};
  }

  /// Runs the stage again for the values of the workgroup that is at fault, and finds the earliest that is wrong.
  void look_inside(const stage& now, std::int64_t group, bool is_number, ruling& found) const {
    const bool compares = last_right_module_ && (now.has_whole_tiles || now.is_launch);
    const bool can_choose = group >= 0 && (!compares || (now.is_launch && last_right_.is_launch));
    const trial_options options{.keeps_values = true, .group = can_choose ? std::optional(group) : std::nullopt};
    trial again = attempt(now, options);
    std::deque<capture>& values = again.watch->values->captures;
    if (compares)
      suspects(attempt(last_right_, options).watch->values->captures, allowed_, now.is_from_log).mark(values);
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
  judging settings_;
  allowance allowed_;
  std::vector<expectation> expected_;
  std::vector<std::string> stores_;  ///< An op of the first stage that writes each tensor.
  mlir::OwningOpRef<mlir::Operation*> last_right_module_;
  stage last_right_;
};

}  // namespace pantile::detail::checking
