// A trace, a log of IR dumps or a bare module, as one list of steps. Any thread may read it.
#pragma once

#include <pantile/trace/aie_pictures.hpp>
#include <pantile/trace/check_records.hpp>
#include <pantile/trace/code_origins.hpp>
#include <pantile/trace/pass_log.hpp>
#include <pantile/trace/source_files.hpp>

#include "listing.hpp"
#include "llvm_log.hpp"
#include "pass_times.hpp"

#include <memory>
#include <mutex>

namespace inspector {

using pantile::detail::array_picture;
using pantile::detail::dma_picture;
using pantile::detail::inputs_record;
using pantile::detail::journey_record;
using pantile::detail::lowered_record;
using pantile::detail::origins_record;
using pantile::detail::refuse;
using pantile::detail::timeline_picture;
using pantile::detail::traced_pass;
using pantile::detail::verdict_record;

using shared_listing = std::shared_ptr<const listing>;

struct step {
  std::string_view name;
  std::string_view symbol;              ///< What a nested pass ran on.
  std::string_view failure;             ///< Its diagnostics, or what `check` found wrong.
  const traced_pass* record = nullptr;  ///< Null in a log.
  const verdict_record* verdict = nullptr;
  run_time time{};
  std::string_view note{};  ///< What a reader must know of how the log shows it.
};

/// All the runs of one pass.
struct pass_total {
  std::string name;
  double seconds = 0;
  int runs = 0;
};

/// The pictures of one kind, by the step that carries each.
template <class Picture>
struct records_by_step {
  std::map<int, Picture> by_step;

  [[nodiscard]] const Picture* only_at(int step) const {
    const auto found = by_step.find(step);
    return found == by_step.end() ? nullptr : &found->second;
  }

  /// The latest up to a step, or else the first.
  [[nodiscard]] const Picture* at(int step) const {
    const auto later = by_step.upper_bound(step);
    return by_step.empty() ? nullptr : &(later == by_step.begin() ? later : std::prev(later))->second;
  }
};

enum class file_kind : std::uint8_t { trace, log, other };

inline file_kind kind_of(std::string_view bytes) {
  bytes = pantile::detail::without_byte_order_mark(bytes);
  if (bytes.starts_with("{\"") && contains(bytes.substr(0, bytes.find('\n')), pantile::detail::trace_format))
    return file_kind::trace;
  return pantile::detail::mentions_dumps(bytes) ? file_kind::log : file_kind::other;
}

class document {
 public:
  explicit document(pantile::detail::trace recorded) : trace_(std::move(recorded)) {
    if (trace_.passes.empty()) refuse("the trace holds no whole pass");
    for (const traced_pass& pass : trace_.passes) {
      pantile::detail::concerning(fmt::format("pass {} is damaged", steps_.size()), [&] {
        collect(arrays, pass);
        collect(transfers, pass);
        collect(timelines, pass);
        collect(verdicts, pass);
        collect(inputs, pass);
        collect(journeys, pass);
        collect(sources_, pass);
        collect(origins, pass);
        if (auto found = pantile::detail::lowered_in(pass)) lowered.by_step.emplace(size(), std::move(*found));
      });
      const verdict_record* verdict = verdicts.only_at(size());
      const bool is_wrong = pass.failure.empty() && verdict != nullptr && verdict->is_wrong();
      steps_.push_back({pass.name, "", is_wrong ? verdict->text : pass.failure, &pass, verdict, {pass.seconds, 1}});
    }
    add_up_times({}, {});
  }

  /// Where a log has both MLIR's dumps and LLVM's, MLIR's are listed first.
  explicit document(std::string log) {
    log.resize(pantile::detail::dump_scanner::without_terminal_codes(log));
    const std::vector<timing_row> timings = timing_rows_in(log);
    llvm_.emplace(log);
    if (llvm_->passes().empty() || contains(log, "// IR Dump ") || contains(log, "*** IR Dump "))
      log_.emplace(std::move(log));
    std::vector<pass_run> runs;
    for (const auto& pass : log_ ? log_->passes() : std::span<const pantile::detail::logged_pass>()) {
      steps_.push_back({pass.name, pass.ran_on.symbol, pass.failure});
      runs.push_back({pass.class_name, pass.ran_on.op, pass.ran_on.symbol});
    }
    first_llvm_ = size();
    for (const llvm_log::pass& pass : llvm_->passes()) {
      steps_.push_back({.name = pass.name, .symbol = pass.symbol, .failure = pass.failure, .note = pass.note});
      runs.push_back({pass.class_name, "", pass.symbol});
    }
    const std::vector<run_time> times = times_of(runs, timings);
    for (int number = 0; number < size(); ++number) steps_[number].time = times[number];
    if (!timings.empty()) add_up_times(runs, timings);
  }

  static std::shared_ptr<const document> decode(std::string bytes) {
    const file_kind kind = kind_of(bytes);
    if (kind == file_kind::other)
      refuse("it is not a pantile trace, a log from --mlir-print-ir-after-all or -print-after-all, or a .mlir file");
    if (kind == file_kind::log) return std::make_shared<document>(std::move(bytes));
    return std::make_shared<document>(pantile::detail::decode_trace(bytes));
  }

  /// A module that went through no pass.
  static std::shared_ptr<const document> of_module(std::string text, std::string failure) {
    pantile::detail::trace only;
    std::erase(text, '\r');
    only.passes.push_back(
        {.name = "(as written)", .language = "mlir", .text = std::move(text), .failure = std::move(failure)});
    return std::make_shared<document>(std::move(only));
  }

  [[nodiscard]] const std::vector<step>& steps() const { return steps_; }
  [[nodiscard]] int size() const { return static_cast<int>(steps_.size()); }
  /// Its fields are empty for a log.
  [[nodiscard]] const pantile::detail::trace& trace() const { return trace_; }
  [[nodiscard]] std::string followed_element() const { return journeys.by_step.empty() ? "" : journeys.at(0)->element; }
  [[nodiscard]] bool is_truncated() const {
    return trace_.truncated || (log_ && log_->is_truncated()) || (llvm_ && llvm_->is_truncated());
  }
  /// The slowest first; empty if the file has no times.
  [[nodiscard]] const std::vector<pass_total>& totals() const { return totals_; }

  /// A source file as it was compiled, or null if the trace does not hold it.
  [[nodiscard]] const std::string* held_source(std::string_view path) const {
    for (const auto& [number, record] : sources_.by_step) {
      const auto found = std::ranges::find(record.files, path, &pantile::detail::sources_record::file::path);
      if (found != record.files.end()) return &found->text;
    }
    return nullptr;
  }

  /// As `after`, but not indexed.
  [[nodiscard]] std::optional<std::string> text_after(int number) const {
    if (number >= first_llvm_) return llvm_->side(llvm_->passes()[number - first_llvm_], 1);
    if (log_) return log_->after(log_->passes()[number]);
    const traced_pass& pass = trace_.passes[number];
    return pass.text.empty() ? std::nullopt : std::optional(pass.text);
  }

  /// The IR that a step left, or null where the file does not have it.
  [[nodiscard]] shared_listing after(int number) const {
    const std::scoped_lock turn(mutex_);
    if (const auto found = in_use_.find(number); found != in_use_.end()) {
      if (shared_listing known = found->second.lock()) return known;
    }
    std::optional<std::string> text = text_after(number);
    if (!text) return nullptr;
    auto made = std::make_shared<const listing>(std::move(*text), syntax_of(number));
    std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
    in_use_[number] = made;
    return made;
  }

  [[nodiscard]] shared_listing before(int number) const {
    if (!llvm_) return number == 0 || trace_.passes[number].language == "text" ? nullptr : after(number - 1);
    std::optional<std::string> text = number >= first_llvm_ ? llvm_->side(llvm_->passes()[number - first_llvm_], -1)
                                                            : log_->before(log_->passes()[number]);
    if (!text) return nullptr;
    // Usually that is what the step before left, which may be indexed already.
    if (number > 0 && (number >= first_llvm_ || log_->passes()[number - 1].scope == log_->passes()[number].scope)) {
      if (shared_listing last = after(number - 1); last && last->text() == *text) return last;
    }
    return std::make_shared<const listing>(std::move(*text), syntax_of(number));
  }

  /// The first that failed, or else the one with the best pictures of its target, or else the first.
  [[nodiscard]] int most_telling_step() const {
    auto found = std::ranges::find_if(steps_, [](const step& each) { return !each.failure.empty(); });
    if (found == steps_.end())
      found = std::ranges::find_if(steps_, [](const step& each) {
        return each.name == "xe-distribute-lanes" || each.name == "nv-insert-barriers" || each.name == "nv-specialise";
      });
    if (found != steps_.end()) return static_cast<int>(found - steps_.begin());
    if (!arrays.by_step.empty()) return arrays.by_step.rbegin()->first;
    const auto drawn =
        std::ranges::find_if(trace_.passes, [](const traced_pass& each) { return !each.values.empty(); });
    return drawn == trace_.passes.end() ? 0 : static_cast<int>(drawn - trace_.passes.begin());
  }

  records_by_step<array_picture> arrays;
  records_by_step<dma_picture> transfers;
  records_by_step<timeline_picture> timelines;
  records_by_step<verdict_record> verdicts;
  records_by_step<inputs_record> inputs;
  records_by_step<journey_record> journeys;
  records_by_step<origins_record> origins;
  records_by_step<lowered_record> lowered;

 private:
  template <class Picture>
  void collect(records_by_step<Picture>& pictures, const traced_pass& pass) {
    if (auto picture = pantile::detail::picture_in<Picture>(pass))
      pictures.by_step.emplace(size(), std::move(*picture));
  }

  [[nodiscard]] syntax syntax_of(int number) const {
    if (number < first_llvm_) return log_ ? syntax::mlir : syntax_named(trace_.passes[number].language);
    return llvm_->passes()[number - first_llvm_].shows == llvm_log::unit::machine ? syntax::assembly : syntax::llvm;
  }

  /// From the rows of a log's reports, or with none from the steps' own times.
  void add_up_times(const std::vector<pass_run>& runs, const std::vector<timing_row>& rows) {
    std::map<std::string_view, pass_total> by_class;
    for (int number = 0; number < size(); ++number) {
      pass_total& total = by_class[rows.empty() ? steps_[number].name : runs[number].class_name];
      if (total.runs++ == 0) total.name = steps_[number].name;
      if (rows.empty()) total.seconds += steps_[number].time.seconds;
    }
    for (const timing_row& row : rows)
      by_class.try_emplace(row.class_name, pass_total{row.class_name}).first->second.seconds += row.seconds;
    for (auto& [name, total] : by_class) {
      if (total.seconds > 0) totals_.push_back(std::move(total));
    }
    std::ranges::sort(totals_, std::greater(), &pass_total::seconds);
  }

  pantile::detail::trace trace_;
  std::optional<pantile::detail::pass_log> log_;
  std::optional<llvm_log> llvm_;  ///< Every log has one, perhaps with no passes.
  int first_llvm_ = INT32_MAX;
  records_by_step<pantile::detail::sources_record> sources_;
  std::vector<pass_total> totals_;
  std::vector<step> steps_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::weak_ptr<const listing>> in_use_;
};

using shared_document = std::shared_ptr<const document>;

}  // namespace inspector
