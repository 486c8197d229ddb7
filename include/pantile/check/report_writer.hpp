// Records the verdicts as they come: for the caller, who may be in another process, and in the trace.
#pragma once

#include <pantile/check/kernel_checker.hpp>
#include <pantile/driver/printing.hpp>
#include <pantile/runtime/random_array.hpp>
#include <pantile/trace/check_records.hpp>

namespace pantile::detail::checking {

/// Nothing for a value whose elements no array holds.
inline std::optional<values_record::value> encode_capture(const placed_capture& source, printed_ir& printed) {
  const capture& held = source.held;
  const auto* type = std::ranges::find(storable_elements, held.type, [](element each) { return number_type(each); });
  if (type == storable_elements.end() && held.type.is_real()) return std::nullopt;
  const element stored = type != storable_elements.end() ? *type : held.type.bits() < 8 ? element::i8 : element::i32;
  const std::size_t count = held.parts.begin()->second.lanes.size();
  values_record::value record{printed.name_of(held.value), printed.line_of(held.value), source.place,
                              std::string(name_of(stored))};
  for (const auto& [subgroup, lane_number] : llvm::make_first_range(held.parts)) {
    record.subgroups = std::max(record.subgroups, subgroup + 1);
    record.lanes = std::max(record.lanes, lane_number + 1);
  }
  record.shape = interpreter::shape_of(held.value);
  if (std::cmp_not_equal(record.count(), count)) record.shape = {static_cast<std::int64_t>(count)};
  const std::size_t digits = 2 * bytes_of(stored);
  record.marks.assign(count * record.subgroups * record.lanes, values_record::absent);
  record.numbers.assign(record.marks.size() * digits, '0');
  const auto put = [&](std::string& text, std::size_t position, lane value) {
    text.resize(record.numbers.size(), '0');
    const std::uint64_t bits = is_marked(value) ? 0 : held.type.to_bits(value);
    for (std::size_t digit = 0; digit < digits; ++digit)
      text[(position * digits) + (digit ^ 1U)] = llvm::hexdigit(bits >> (4 * digit) & 0xfU, true);
  };
  for (const auto& [owner, part] : held.parts) {
    const std::size_t first = count * ((std::max(owner.first, 0) * record.lanes) + std::max(owner.second, 0));
    for (const auto& [index, value] : llvm::enumerate(part.lanes)) {
      put(record.numbers, first + index, value);
      if (!is_marked(value)) record.marks[first + index] = values_record::plain;
    }
    for (const auto& [index, value] : part.expected) {
      put(record.expected, first + index, value);
      record.marks[first + index] = values_record::wrong;
    }
  }
  if (record.marks.find_first_not_of(values_record::plain) == std::string::npos) record.marks.clear();
  return record;
}

/// A trace keeps about a million elements for each pass, and those of wrong values first.
inline values_record encode_captures(const std::vector<placed_capture>& values, printed_ir& printed) {
  std::int64_t room = 1 << 20;
  values_record record;
  for (const bool takes_wrong : {true, false}) {
    for (const placed_capture& each : values) {
      const auto& parts = each.held.parts;
      const std::int64_t count = std::ssize(parts) * std::ssize(parts.begin()->second.lanes);
      if (llvm::any_of(parts, [](const auto& part) { return !part.second.expected.empty(); }) != takes_wrong ||
          count > room)
        continue;
      if (auto encoded = encode_capture(each, printed)) record.values.push_back(std::move(*encoded));
      room -= count;
    }
  }
  return record;
}

inline journey_record::hop encode_hop(const hop& step, printed_ir& printed) {
  const std::string value = step.value ? printed.name_of(step.value) : "";
  const std::string text = fmt::format(
      "{} {}{}{}{}", step.op == nullptr ? "a DMA" : name_and_place(step.op), step.action,
      value.empty() ? ""
                    : fmt::format(", as {} {} of {}", step.who.lane < 0 ? "element" : "register", step.index, value),
      step.agent_name.empty() ? "" : ", in " + step.agent_name,
      step.repeats == 0 ? "" : fmt::format(" (and {} more like it)", step.repeats));
  return {text,
          step.op == nullptr ? 0 : printed.line_of(step.op),
          value,
          std::max(step.who.subgroup, 0),
          std::max(step.who.lane, 0),
          static_cast<int>(step.index)};
}

/// A check goes through the passes once for each kind of input that it tries.
struct check_round {
  input_kind kind = input_kind::normal;
  /// Only the first pass and this one are run, and nothing is traced. That tells cheaply whether to run them all.
  std::optional<std::size_t> last_only{};

  [[nodiscard]] bool skips(std::size_t pass) const { return last_only && pass != 0 && pass != *last_only; }
};

class report_writer {
 public:
  [[nodiscard]] const check_report& report() const { return report_; }
  [[nodiscard]] bool is_traced() const { return trace_.has_value(); }

  /// `trace` has just been started, or is empty.
  void restart(const std::string& trace, std::string followed_element) {
    report_ = {};
    trace_.reset();
    if (!trace.empty()) trace_.emplace(trace);
    followed_ = std::move(followed_element);
    post();
  }

  void add(std::string_view pass, stage_verdict found, mlir::Operation* module = nullptr) {
    mention_unchecked_passes(report_.passes.size(), found);
    report_.passes.push_back({std::string(pass), found.result, found.text});
    std::optional<printed_ir> printed;
    if (module != nullptr && (trace_ || !found.hops.empty())) printed.emplace(module);
    journey_record journey{followed_};
    for (const hop& each : found.hops)
      report_.passes.back().journey.push_back(journey.hops.emplace_back(encode_hop(each, *printed)).text);
    last_ = {{verdict_record::kind, record_of(found, printed && found.op != nullptr ? printed->line_of(found.op) : 0)}};
    if (trace_ && !found.values.empty()) last_[values_record::kind] = encode_captures(found.values, *printed);
    if (!followed_.empty() && found.result != verdict::not_checked) last_[journey_record::kind] = journey;
    attach(report_.passes.size() - 1, last_);
    post();
  }

  /// For a pass that left the IR as it was.
  void repeat(std::string_view pass) {
    pass_verdict same = report_.passes.back();
    same.pass = pass;
    if (same.result != verdict::not_checked)
      std::tie(same.result, same.detail) = std::pair(verdict::right, "it changes nothing");
    last_[verdict_record::kind] = record_of({same.result, same.detail}, 0);
    report_.passes.push_back(std::move(same));
    attach(report_.passes.size() - 1, last_);
    post();
  }

  void revise(std::size_t number, stage_verdict found) {
    mention_unchecked_passes(number, found);
    std::tie(report_.passes[number].result, report_.passes[number].detail) = std::pair(found.result, found.text);
    attach(number, {{verdict_record::kind, record_of(found, 0)}});
    post();
  }

  void attach(std::size_t pass, const nlohmann::json& attachments) {
    if (trace_) trace_->attach(pass, attachments);
  }

  /// In the caller's process: all that was written down, in whichever process.
  [[nodiscard]] check_report collect() const {
    const std::string message = box_.get();
    check_report posted;
    for (const auto& each : message.empty() ? nlohmann::json::array() : nlohmann::json::parse(message))
      posted.passes.push_back({each[0], each[1], each[2], each[3]});
    return posted;
  }

 private:
  /// A fault shows in the first pass that is run after it came in.
  void mention_unchecked_passes(std::size_t number, stage_verdict& found) const {
    std::size_t first = number;
    while (first > 0 && report_.passes[first - 1].result == verdict::not_checked) --first;
    if (found.result != verdict::wrong || first == number) return;
    found.text += fmt::format("\nthe fault may have come in as early as pass {}, {}, which was not checked", first,
                              report_.passes[first].pass);
  }

  static verdict_record record_of(const stage_verdict& found, int line) {
    return {std::string(verdict_names.at(static_cast<std::size_t>(found.result))), found.text, line};
  }

  void post() const {
    nlohmann::json all = nlohmann::json::array();
    for (const pass_verdict& each : report_.passes) all.push_back({each.pass, each.result, each.detail, each.journey});
    box_.put(all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  memory_file box_;
  check_report report_;
  std::optional<trace_writer> trace_;
  std::string followed_;
  nlohmann::json last_;
};

inline stage_verdict not_checked(std::string reason) { return {verdict::not_checked, std::move(reason)}; }
inline stage_verdict after_wrong_pass() { return not_checked("it comes after a wrong pass"); }

/// Adds a kernel's verdict to that of its pass. The first that is wrong speaks for all, or else the first not checked.
inline void merge(stage_verdict& all, stage_verdict one) {
  const auto weight = [](verdict result) { return std::array{0, 3, 2, 1}.at(static_cast<std::size_t>(result)); };
  if (weight(one.result) > weight(all.result))
    std::tie(all.result, all.text, all.op) = std::tuple(one.result, one.text, one.op);
  std::ranges::move(one.values, std::back_inserter(all.values));
  std::ranges::move(one.hops, std::back_inserter(all.hops));
}

/// Finds "x[3,5]" among some tensors. Returns the tensor's number and the element's row-major position.
inline std::pair<std::size_t, std::int64_t> find_element(std::string_view text, const inputs_record& known) {
  const std::string_view name = text.substr(0, text.rfind('['));
  const auto found = std::ranges::find(known.inputs, name, &inputs_record::input::name);
  if (found == known.inputs.end()) {
    refuse("cannot follow '{}': write an element as x[3,5], of one of {}", text,
           detail::join(llvm::map_range(known.inputs, [](const auto& each) { return each.name; }), ", "));
  }
  const auto indices = split(text.substr(name.size()), "[], ");
  std::int64_t position = 0;
  bool is_inside = indices.size() == found->shape.size();
  for (const auto& [word, size] : llvm::zip(indices, found->shape)) {
    const std::int64_t index = parse_integer(word).value_or(-1);
    is_inside &= index >= 0 && index < size;
    if (is_inside) position = (position * size) + index;
  }
  if (!is_inside) refuse("cannot follow '{}': the shape of {} is {}", text, name, format_shape(found->shape));
  return {found - known.inputs.begin(), position};
}

}  // namespace pantile::detail::checking
