// Traces one run of one stage. It knows afterwards who wrote each byte, and where each piece of garbage came from.
#pragma once

#include <pantile/check/captures.hpp>
#include <pantile/check/expectation.hpp>
#include <pantile/check/follower.hpp>

#include <chrono>

namespace pantile::detail::checking {

class tracer final : public watcher {
 public:
  explicit tracer(double seconds) : seconds_(seconds) {}

  struct access {
    position who;
    mlir::Operation* op = nullptr;
    bool operator==(const access&) const = default;
  };

  struct uninitialized_read {
    access done;
    std::string memory_name;
  };

  std::optional<capturer> values;
  std::optional<follower> journey;
  error_analysis* analysis = nullptr;
  /// With `values`, stores to these are checked as they happen.
  std::map<const memory*, std::pair<const tensor*, const expectation*>> expectations;

  handler_table handlers() {
    handler_table table = standard_handlers();
    table.watch = this;
    add_tile_ops(table);
    if (values) values->add_to(table);
    if (journey) journey->add_to(table);
    if (analysis != nullptr) analysis->add_to(table);
    return table;
  }

  [[nodiscard]] std::optional<access> writer_of(const memory& storage, std::int64_t byte) const {
    if (storage.writers.empty() || storage.writers[byte] == 0) return std::nullopt;
    return writers_[storage.writers[byte]];
  }

  [[nodiscard]] const uninitialized_read* origin_of(lane garbage) const {
    const int number = state_of(garbage) - undefined - 1;
    return number >= 0 && number < std::ssize(origins_) ? &origins_[number] : nullptr;
  }

  /// Empty where the stage has no lanes or cores.
  [[nodiscard]] std::string describe(const position& place) const {
    return place.group < 0 || !name_of ? "" : name_of(place);
  }

  void on_pause() override {
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() > seconds_)
      refuse("it was still running after {:g} s; use a smaller shape, or allow more time", seconds_);
  }

  byte_state on_unwritten(const memory& source) override {
    mlir::Operation* op = runner->current_op();
    if (const auto known = states_.find(op); known != states_.end()) return known->second;
    if (undefined + origins_.size() == std::numeric_limits<byte_state>::max()) return undefined;
    origins_.push_back({{who, op}, source.name});
    return states_[op] = undefined + origins_.size();
  }

  void on_read(const memory& source, const traffic& moved) override {
    if (journey) journey->on_traffic(source, moved, true);
    if (analysis != nullptr) analysis->on_read(source, moved);
  }

  void on_write(memory& target, const traffic& moved) override {
    if (journey) journey->on_traffic(target, moved, false);
    if (analysis != nullptr) analysis->on_write(target, moved);
    if (target.is_private) return;
    target.writers.resize(target.bytes.size());
    std::fill_n(target.writers.begin() + moved.start, moved.values.size() * moved.type.bytes(),
                number_of({who, runner->current_op()}));
    if (const auto checked = expectations.find(&target); checked != expectations.end())
      check_store(*checked->second.first, *checked->second.second, moved);
  }

  void on_copy(const memory& target, std::int64_t start, std::int64_t count) override {
    if (journey) journey->on_copy(target, start, count);
  }

 private:
  std::uint32_t number_of(const access& now) {
    if (writers_[last_writer_] == now) return last_writer_;
    const auto [entry, is_new] =
        writer_numbers_.try_emplace({now.op, now.who.group, now.who.subgroup, now.who.lane}, writers_.size());
    if (is_new) writers_.push_back(now);
    return last_writer_ = entry->second;
  }

  void check_store(const tensor& target, const expectation& expected, const traffic& moved) {
    for (std::size_t index = 0; index < moved.values.size() && moved.type == target.type && target.strides.empty();
         ++index) {
      const std::int64_t element = (moved.start / moved.type.bytes()) + static_cast<std::int64_t>(index);
      if (element % target.pitch >= target.row_length()) continue;
      const std::int64_t position = (element / target.pitch * target.row_length()) + (element % target.pitch);
      if (expected.outcome_of(position, moved.values[index]) == bounds::outcome::wrong)
        values->note_wrong_store(&moved.values[index], element_at(expected.model, position));
    }
  }

  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<access> writers_{1};
  llvm::DenseMap<std::tuple<mlir::Operation*, std::int64_t, int, int>, std::uint32_t> writer_numbers_;
  std::uint32_t last_writer_ = 0;
  std::vector<uninitialized_read> origins_;
  llvm::DenseMap<mlir::Operation*, byte_state> states_;
};

}  // namespace pantile::detail::checking
