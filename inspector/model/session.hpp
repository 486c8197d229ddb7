// What is open and where the user is in it. Reading, compiling and indexing happen in the background; `poll` takes in
// their results, and notices when the file changes.
#pragma once

#include "background.hpp"
#include "compiler.hpp"
#include "edited_ir.hpp"
#include "inputs.hpp"
#include "pass_filter.hpp"
#include "selection.hpp"
#include "survey.hpp"

namespace inspector {

class session {
 public:
  explicit session(compiler tool = compiler()) : tool_(std::move(tool)) {
    listing_.start([tool = tool_](const std::stop_token& stop) { return tool.list(stop); });
  }

  compile_request request{.target = "xe-pvc"};  ///< As the user has filled it in, compiled or not.
  bool hides_unchanged = false;
  pass_filter filter;

  /// A file, a folder of dumps, "-" for standard input, or a stock kernel's name.
  void open(const std::string& typed) {
    if (typed == standard_input) return load(typed, false);
    const std::string name = with_home(typed);
    std::error_code unknown;
    if (!std::filesystem::exists(name, unknown) && name.find_first_of("/.") == std::string::npos) {
      if (request.is_log) request = {.target = request.target};
      request.kernel = name;
      compile();
      return;
    }
    load(std::filesystem::absolute(name, unknown), false);
  }

  void compile() {
    if (request.is_file()) {
      load(request.kernel, path_ == request.kernel);
      return;
    }
    is_compiling_ = true;
    loading_.start([tool = tool_, wanted = request,
                    is_same = title_ == request.kernel ||
                              (whole_ && whole_->trace().program == request.kernel)](const std::stop_token& stop) {
      auto [whole, outcome] = tool.compile(wanted, stop);
      return loaded{std::move(whole), std::move(outcome), wanted.kernel, "", {}, is_same, true};
    });
  }

  /// Compiles on from `text`, which is the IR of a step after the user's changes. What was open becomes the baseline.
  void compile_edited(const step_view& from, std::string text) {
    attempt(problem_, [&] {
      if (!edited_) edited_.emplace(".mlir");
      if (!baseline_.whole) switch_baseline();
      if (!from.whole->trace().target.empty()) request.target = from.whole->trace().target;
      load(edited_->path, true,
           [tool = tool_, path = edited_->path, target = request.target, whole = from.whole, step = from.number,
            text = std::move(text)] {
             const std::vector<std::string> labels = tool.pass_labels(target);
             const std::string label = label_of(*whole, step, labels);
             // Kernel IR that no pass has touched can go to any target.
             pantile::detail::write_file(path,
                                         with_last_pass(text, !labels.empty() && label == labels.front() ? "" : label));
           });
    });
  }

  /// Whether what is open was compiled from IR that was edited here.
  [[nodiscard]] bool is_edited() const { return edited_ && path_ == edited_->path; }

  /// Compares what is open, and whatever is opened or compiled next, with a trace or a log.
  void open_baseline(const std::string& typed) {
    comparing_.start([path = with_home(typed)](const std::stop_token& /*stop*/) {
      std::string bytes = read_input(path);
      return named_document{pantile::detail::concerning(path, [&] { return document::decode(std::move(bytes)); }),
                            title_of(path)};
    });
  }

  /// Makes what is open the baseline, or if there is one, stops comparing.
  void switch_baseline() {
    if (baseline_.whole || !whole_) return set_baseline({});
    const auto& recorded = whole_->trace();
    set_baseline({whole_, std::string(trimmed(fmt::format("{} {}", title_, recorded.schedule)))});
  }

  /// Empty unless there is a baseline.
  [[nodiscard]] const std::string& baseline_title() const { return baseline_.title; }

  /// Lists only the passes whose IR holds `words`, unless they are empty.
  void search_passes(const std::string& words) { filter.search(view_->whole, words); }

  [[nodiscard]] const compiler& tool() const { return tool_; }

  void reload() {
    if (!path_.empty()) load(path_, true);
    if (path_.empty() && !request.kernel.empty()) compile();
  }

  /// Returns whether there is anything new to show. It waits for a step at most as long as `patience`.
  bool poll(std::chrono::milliseconds patience = {}) {
    const int old = generation_;
    attempt(catalogue_problem_, [&] {
      if (auto found = listing_.take())
        std::tie(catalogue_, generation_) = std::pair(std::move(*found), generation_ + 1);
    });
    attempt(problem_, [&] {
      if (auto found = loading_.take()) accept(std::move(*found));
      if (auto found = comparing_.take()) set_baseline(std::move(*found));
      if (filter.poll()) ++generation_;
      if (auto found = stepping_.take(patience)) arrive(std::move(*found));
    });
    if (now() < next_look_) return generation_ != old;
    next_look_ = now() + watch_interval;
    watch();
    const int progress = survey_ ? survey_->progress() + changes().progress() + (is_surveying() ? 0 : 1) : 0;
    return std::exchange(shown_progress_, progress) != progress || generation_ != old;
  }

  /// Waits for the step that is on its way, and with `fully` for all else that is.
  void settle(bool fully = true) {
    constexpr std::chrono::milliseconds pause{2};
    for (; is_busy() || (fully && (is_surveying() || listing_.is_busy())); std::this_thread::sleep_for(pause)) poll();
  }

  static constexpr std::chrono::milliseconds watch_interval{200};
  [[nodiscard]] bool is_busy() const { return loading_.is_busy() || comparing_.is_busy() || stepping_.is_busy(); }
  [[nodiscard]] bool is_listing() const { return listing_.is_busy() || filter.is_busy(); }
  [[nodiscard]] bool is_compiling() const { return is_compiling_ && loading_.is_busy(); }
  [[nodiscard]] bool is_surveying() const { return survey_ && (survey_->is_running() || changes().is_running()); }

  /// Null until something is open.
  [[nodiscard]] const shared_step& view() const { return view_; }
  [[nodiscard]] const survey& overview() const { return *survey_; }
  /// What each pass changed or, with a baseline, how its IR differs from that one's.
  [[nodiscard]] const survey& changes() const { return differences_ ? *differences_ : *survey_; }
  /// Empty unless what is open came from a file or a folder.
  [[nodiscard]] const std::string& path() const { return path_; }
  /// When what is open was compiled.
  [[nodiscard]] std::filesystem::file_time_type written() const { return written_; }
  [[nodiscard]] const std::string& title() const { return title_; }
  /// Empty unless what is open came from a file.
  [[nodiscard]] std::filesystem::path folder() const { return std::filesystem::path(path_).parent_path(); }
  [[nodiscard]] const catalogue& offers() const { return catalogue_; }
  [[nodiscard]] const std::string& catalogue_problem() const { return catalogue_problem_; }
  /// Why the last thing asked for failed. What was open before stays open.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const std::string& compiler_output() const { return compiler_output_; }
  [[nodiscard]] bool can_compile() const { return request.is_file() || catalogue_.kernel(request.kernel) != nullptr; }
  [[nodiscard]] const selection& selected() const { return selected_; }

  void select(const selection& chosen) {
    selected_ = chosen;
    anchor_ = {view_, chosen};
    remembered_.clear();
    if (view_->whole == whole_) remembered_[view_->number] = chosen;
  }

  /// The step on show, or the one on its way.
  [[nodiscard]] int wanted_step() const { return wanted_; }

  void go_to(int step) {
    if (!whole_ || std::clamp(step, 0, whole_->size() - 1) == wanted_) return;
    wanted_ = std::clamp(step, 0, whole_->size() - 1);
    prepare();
  }

  [[nodiscard]] bool is_listed(int step) const {
    if (step == wanted_) return true;
    if (!filter.admits(view_->whole->steps()[step], step)) return false;
    const step_summary* summary = hides_unchanged ? changes().summary(step) : nullptr;
    return summary == nullptr || !summary->changes_nothing() || !view_->whole->steps()[step].failure.empty();
  }

  /// To the next step in the list, for a `direction` of 1, or the one before.
  void step(int direction) {
    if (!view_ || view_->whole != whole_) return;
    for (int next = wanted_ + direction; next >= 0 && next < whole_->size(); next += direction) {
      if (is_listed(next)) {
        go_to(next);
        return;
      }
    }
  }

 private:
  struct named_document {
    shared_document whole;
    std::string title;
  };

  struct loaded {
    shared_document whole;
    process_outcome outcome;
    std::string title;
    std::string path;
    file_stamp read_at;
    bool keeps_place = false;
    bool was_compiled = false;
    bool is_log = false;
    std::string watched{};
  };

  struct placed {
    shared_step view;
    selection chosen;
  };

  static std::chrono::steady_clock::time_point now() { return std::chrono::steady_clock::now(); }

  static std::string title_of(const std::string& path) {
    if (path == standard_input) return "standard input";
    return std::filesystem::path(path.substr(0, path.find_last_not_of('/') + 1)).filename();
  }

  void set_baseline(named_document other) {
    baseline_ = std::move(other);
    ++generation_;
    if (whole_) prepare();
  }

  void attempt(std::string& problem, const std::function<void()>& action) {
    try {
      action();
      return;
    } catch (const std::bad_alloc&) {
      problem = "out of memory";
    } catch (const std::exception& failure) {
      problem = failure.what();
    }
    ++generation_;
  }

  /// `write` makes the file first, if it is given.
  void load(const std::string& path, bool keeps_place, std::function<void()> write = {}) {
    is_compiling_ = path.ends_with(".mlir");
    compile_request wanted = request;
    if (wanted.kernel != path && view_) wanted = {.target = request.target};
    wanted.kernel = path;
    is_compiling_ = is_compiling_ || wanted.checks;
    if (path == path_) read_at_ = stamp_of(watched_);
    loading_.start([tool = tool_, wanted, keeps_place, write = std::move(write)](const std::stop_token& stop) {
      if (write) write();
      const std::string& file = wanted.kernel;
      const bool is_piped = file == standard_input;
      loaded result{nullptr, {true, ""}, title_of(file), is_piped ? "" : file, {}, keeps_place};
      result.watched = is_piped ? "" : watched_file_of(file);
      result.read_at = stamp_of(result.watched);
      std::string bytes = read_input(file);
      const file_kind kind = kind_of(bytes);
      result.is_log = kind == file_kind::log && stamp_of(file) != file_stamp{};
      if (is_piped && kind == file_kind::other) result.whole = document::of_module(bytes, "");
      if (result.is_log && wanted.checks) {
        auto [whole, outcome] = tool.compile(wanted, stop);
        if (whole && !whole->verdicts.by_step.empty()) result.whole = std::move(whole);
        result.outcome = std::move(outcome);
      }
      if (kind != file_kind::other || !file.ends_with(".mlir")) {
        if (!result.whole)
          result.whole = pantile::detail::concerning(is_piped ? result.title : file,
                                                     [&] { return document::decode(std::move(bytes)); });
        return result;
      }
      auto [whole, outcome] = tool.compile(wanted, stop);
      // IR that pantile does not take, such as XeGPU, is still worth seeing.
      result.whole = whole ? std::move(whole) : document::of_module(std::move(bytes), outcome.output);
      result.outcome = std::move(outcome);
      result.was_compiled = true;
      return result;
    });
  }

  /// Reloads once the file has stood still for one interval.
  void watch() {
    if (watched_.empty() || loading_.is_busy()) return;
    const file_stamp current = stamp_of(watched_);
    if (std::exchange(last_seen_, current) != current || current == read_at_ || current == file_stamp{}) return;
    reload();
    ++generation_;
  }

  void accept(loaded result) {
    ++generation_;
    const auto has_failed = [](const inspector::step& each) { return !each.failure.empty(); };
    const bool shows_failure = result.whole && std::ranges::any_of(result.whole->steps(), has_failed);
    problem_ = result.outcome.succeeded || shows_failure ? "" : result.outcome.output;
    if (!result.whole) return;
    compiler_output_ =
        result.outcome.succeeded ? result.outcome.output.substr(0, result.outcome.output.find("\ncompiled for")) : "";
    const auto& recorded = result.whole->trace();
    if (result.is_log) {
      if (request.kernel != result.path && view_) request = {};
      if (!request.target.starts_with("xe-")) request.target = "xe-pvc";
      std::tie(request.kernel, request.is_log) = std::pair(result.path, true);
    } else if (!result.was_compiled && !result.keeps_place) {
      request = {recorded.program.starts_with('/') ? "" : recorded.program,
                 recorded.target.empty() ? request.target : recorded.target,
                 recorded.shape,
                 "",
                 recorded.schedule,
                 !result.whole->timelines.by_step.empty(),
                 !result.whole->verdicts.by_step.empty(),
                 result.whole->followed_element()};
    } else if (result.was_compiled && !result.path.empty() && request.kernel != result.path) {
      request = view_ ? compile_request{.target = request.target} : request;
      request.kernel = result.path;
    }
    wanted_ = result.keeps_place && whole_ && !shows_failure ? same_step_in(*result.whole)
                                                             : result.whole->most_telling_step();
    whole_ = std::move(result.whole);
    title_ = std::move(result.title);
    path_ = std::move(result.path);
    if (is_edited()) title_ = "edited IR";
    watched_ = std::move(result.watched);
    std::error_code unknown;
    written_ = std::filesystem::last_write_time(watched_, unknown);
    if (unknown || result.was_compiled) written_ = std::filesystem::file_time_type::clock::now();
    read_at_ = last_seen_ = result.read_at;
    if (!result.keeps_place) anchor_ = {};
    remembered_.clear();
    prepare();
  }

  /// The step of the same name that is nearest in number.
  [[nodiscard]] int same_step_in(const document& other) const {
    for (int distance = 0; distance <= std::max(wanted_, other.size()); ++distance) {
      for (const int number : {wanted_ - distance, wanted_ + distance}) {
        if (number >= 0 && number < other.size() && other.steps()[number].name == whole_->steps()[wanted_].name)
          return number;
      }
    }
    return other.most_telling_step();
  }

  void prepare() {
    const auto found = remembered_.find(wanted_);
    const auto known = found == remembered_.end() ? std::nullopt : std::optional(found->second);
    stepping_.start([whole = whole_, number = wanted_, anchor = anchor_, known, baseline = baseline_.whole,
                     against = view_ ? view_->against : nullptr](const std::stop_token& /*stop*/) mutable {
      if (!against || against->whole != whole || against->baseline != baseline)
        against = baseline ? std::make_shared<const comparison>(whole, baseline) : nullptr;
      placed result{std::make_shared<const step_view>(whole, number, against), known.value_or(selection{})};
      const bool is_fresh = !anchor.view || anchor.chosen.line == none || result.view->offending_line != none;
      if (!known)
        result.chosen =
            is_fresh ? first_selection(*result.view) : carried_over(anchor.chosen, *anchor.view, *result.view);
      return result;
    });
  }

  void arrive(placed result) {
    ++generation_;
    if (!view_ || view_->whole != result.view->whole) survey_ = std::make_unique<survey>(result.view->whole);
    if (!view_ || view_->against != result.view->against)
      differences_ =
          result.view->against ? std::make_unique<survey>(result.view->whole, result.view->against) : nullptr;
    view_ = result.view;
    selected_ = result.chosen;
    remembered_[view_->number] = selected_;
    if (selected_.line != none) anchor_ = std::move(result);
  }

  compiler tool_;
  std::optional<scratch_file> edited_;
  catalogue catalogue_;
  std::string catalogue_problem_;
  std::string problem_;
  std::string compiler_output_;
  std::string title_;
  std::string path_;
  std::string watched_;
  file_stamp read_at_;
  file_stamp last_seen_;
  std::filesystem::file_time_type written_;
  std::chrono::steady_clock::time_point next_look_;
  bool is_compiling_ = false;
  int generation_ = 0;
  int shown_progress_ = 0;

  shared_document whole_;
  named_document baseline_;
  int wanted_ = 0;
  shared_step view_;
  selection selected_;
  placed anchor_;                        ///< The selection where it was last seen; null before the first.
  std::map<int, selection> remembered_;  ///< By step, so that going back returns to the very op.
  std::unique_ptr<survey> survey_;
  std::unique_ptr<survey> differences_;
  background<named_document> comparing_;
  background<catalogue> listing_;
  background<loaded> loading_;
  background<placed> stepping_;
};

}  // namespace inspector
