// A trace is what a compilation did: the IR after every pass, with the layout of each fragment and the source line
// of each op. It is a file of JSON lines, appended as passes run, so a crash leaves it readable. See
// docs/trace-format.md.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/json.hpp>
#include <pantile/core/layout.hpp>
#include <pantile/core/text.hpp>

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

namespace pantile::detail {

inline constexpr std::string_view trace_format = "pantile-trace";
inline constexpr int trace_version = 1;

/// An SSA value that holds registers `first` to `first + count` of a layout. Lines count from 1. A name with no `%`
/// is that of an attribute, such as the layout of the memory that the op writes.
struct traced_value {
  std::string name;
  int line = 0;
  int layout = 0;
  int first = 0;
  int count = 0;
  std::string element;  ///< As MLIR writes it; empty if the op does not tell.
};

struct traced_source {
  int line = 0;
  int file = 0;
  int source_line = 0;
};

struct traced_pass {
  std::string name;
  std::string language;  ///< "mlir", "llvm", "spirv", "ptx", "asm" or "text".
  double seconds = 0;
  int operations = 0;
  std::string text;
  std::string failure;  ///< Empty if the pass succeeded.
  std::vector<layout> layouts;
  std::vector<traced_value> values;
  std::vector<std::string> files;
  std::vector<traced_source> sources;
  /// What only some passes have, by kind. A reader skips the kinds that it does not know.
  std::map<std::string, nlohmann::json> attachments;

  /// Whether there is such a layout, with `count` registers from `first`.
  [[nodiscard]] bool has_registers(int number, int first, int count) const {
    return number >= 0 && number < std::ssize(layouts) && first >= 0 && count >= 1 &&
           count <= layouts[number].size(axis::slot) - first;
  }
};

struct trace {
  std::string program;
  std::string target;
  std::string shape;     ///< As on the command line.
  std::string schedule;  ///< What the user fixed of it.
  std::vector<traced_pass> passes;
  bool truncated = false;  ///< The file ends inside a record, which is left out.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(swizzle, bits, base, shift)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(traced_value, name, line, layout, first, count, element)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(traced_source, line, file, source_line)

inline void to_json(nlohmann::json& record, const layout& arrangement) {
  record = {{"rank", arrangement.rank()}, {"swizzle", arrangement.mixing()}, {"digits", nlohmann::json::array()}};
  for (const digit& each : arrangement.digits()) {
    record["digits"].push_back(
        {axis_names.at(static_cast<std::size_t>(each.along)), each.size, each.dimension, each.stride});
  }
}

/// Readers index by what a layout says, so it must cover its shape exactly and be of a size that can be drawn.
inline std::optional<layout> checked_layout(int rank, std::vector<digit> digits, swizzle mixing = {}) {
  constexpr std::int64_t most_places = 1 << 26;
  if (rank < 0 || rank > largest_rank || digits.size() > layout::most_digits) return std::nullopt;
  for (const int field : {mixing.bits, mixing.base, mixing.shift}) {
    if (field < 0 || field > 8) return std::nullopt;
  }
  layout result(rank, mixing);
  std::int64_t places = 1;
  for (const digit& each : digits) {
    places *= each.size;
    if (each.size < 1 || places > most_places || each.dimension < replicated || each.dimension >= rank ||
        (each.dimension != replicated && (each.stride < 1 || std::int64_t{each.stride} * each.size > most_places))) {
      return std::nullopt;
    }
    result = result.with(each.along, each.size, each.dimension, each.stride);
  }
  std::ranges::sort(digits, {}, &digit::stride);
  coordinates covered;
  covered.fill(1);
  for (const digit& each : digits) {
    if (each.dimension == replicated || each.size == 1) continue;
    if (each.stride != covered.at(each.dimension)) return std::nullopt;
    covered.at(each.dimension) *= each.size;
  }
  const bool permutes =
      mixing.shift >= mixing.bits && result.size(axis::address) % (1 << (mixing.base + mixing.bits)) == 0;
  return mixing.bits == 0 || permutes ? std::optional(result) : std::nullopt;
}

inline void from_json(const nlohmann::json& record, layout& arrangement) {
  std::vector<digit> digits;
  for (const auto& entry : record.at("digits")) {
    const auto* name = std::ranges::find(axis_names, entry.at(0).get<std::string>());
    if (name == axis_names.end()) refuse("a layout is malformed: it names an unknown axis");
    digits.push_back({static_cast<axis>(name - axis_names.begin()), entry.at(1), entry.at(2), entry.at(3)});
  }
  const auto checked = checked_layout(record.at("rank"), std::move(digits), record.at("swizzle").get<swizzle>());
  if (!checked) refuse("a layout is malformed");
  arrangement = *checked;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(traced_pass, name, language, seconds, operations, text, failure, layouts, values,
                                   files, sources, attachments)

class trace_writer {
 public:
  trace_writer(const std::filesystem::path& path, std::string_view program, std::string_view target,
               std::string_view shape = "", std::string_view schedule = "")
      : name_(path.string()), file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) {
    append({{"format", trace_format},
            {"version", trace_version},
            {"program", program},
            {"target", target},
            {"shape", shape},
            {"schedule", schedule}});
  }

  /// Goes on with a trace that exists, as a simulator does after the compiler.
  explicit trace_writer(const std::filesystem::path& path)
      : name_(path.string()), file_(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)) {}

  /// Written first, so that a pass that never returns is still named.
  void begin(std::string_view pass) { append({{"begin", pass}}); }
  void finish(const traced_pass& pass) { append(pass); }
  /// Adds to the record of a pass that has finished.
  void attach(std::size_t pass, const nlohmann::json& attachments) {
    append({{"attach", pass}, {"attachments", attachments}});
  }

 private:
  void append(const nlohmann::json& record) {
    // File names need not be UTF-8.
    const std::string line = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
    if (!file_.is_open() || !file_.write(line)) refuse("{}: cannot write the trace: {}", name_, last_system_error());
  }

  std::string name_;
  descriptor file_;
};

inline traced_pass decode_pass(const nlohmann::json& record) {
  auto pass = record.get<traced_pass>();
  for (const traced_value& value : pass.values) {
    if (!pass.has_registers(value.layout, value.first, value.count)) refuse("a value lies outside its layout");
  }
  for (const traced_source& source : pass.sources) {
    if (source.file < 0 || source.file >= std::ssize(pass.files)) refuse("a source line names no file");
  }
  return pass;
}

inline void add_attachments(trace& recorded, const nlohmann::json& record) {
  const auto pass = record.at("attach").get<std::int64_t>();
  if (pass < 0 || pass >= std::ssize(recorded.passes)) refuse("it adds to a pass that there is not");
  for (const auto& [kind, attachment] : record.at("attachments").items())
    recorded.passes[pass].attachments[kind] = attachment;
}

inline trace decode_trace(std::string_view file) {
  file = without_byte_order_mark(file);
  auto lines = split(file, "\r\n");
  const auto header = lines.empty() ? nlohmann::json() : nlohmann::json::parse(lines.front(), nullptr, false);
  if (!header.is_object() || !header.contains("format") || header["format"] != trace_format) {
    refuse("it is not a pantile trace");
  }
  trace result;
  refuse_outsize(header);
  if (!file.ends_with('\n') && !nlohmann::json::accept(lines.back())) {
    result.truncated = true;
    lines.pop_back();
  }
  std::string unfinished;
  std::size_t number = 0;
  try {
    if (const int version = header.at("version"); version > trace_version) {
      refuse("it has format version {}, and this pantile reads up to {}; use a newer one", version, trace_version);
    }
    header.at("program").get_to(result.program);
    header.at("target").get_to(result.target);
    result.shape = header.value("shape", "");
    result.schedule = header.value("schedule", "");
    for (number = 1; number < lines.size(); ++number) {
      concerning(fmt::format("record {} is damaged", number + 1), [&] {
        const auto record = nlohmann::json::parse(lines[number]);
        refuse_outsize(record);
        if (record.contains("attach")) return add_attachments(result, record);
        unfinished = record.value("begin", "");
        if (unfinished.empty()) result.passes.push_back(decode_pass(record));
      });
    }
  } catch (const nlohmann::json::exception& problem) {
    refuse("record {} is damaged: {}", number + 1, problem.what());
  }
  if (!unfinished.empty() && !result.truncated) {
    traced_pass& pass = result.passes.emplace_back();
    pass.name = unfinished;
    pass.failure = "the compiler stopped during this pass";
  }
  return result;
}

inline trace read_trace(const std::filesystem::path& path) {
  const std::string file = read_file(path);
  return concerning(path.string(), [&] { return decode_trace(file); });
}

}  // namespace pantile::detail
