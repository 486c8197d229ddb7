// What ties lowered code to the IR that it came from. Each is an attachment, under its `kind`.
#pragma once

#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

/// Of a pass whose text is LLVM IR or the target's code.
struct origins_record {
  static constexpr std::string_view kind = "code.origins";
  /// For each line of the text, the line of its op in the last MLIR pass before this one, or 0.
  std::vector<int> lines;
};

/// The ops that have no layout themselves, but were made by lowering an op that defined a fragment.
struct lowered_record {
  static constexpr std::string_view kind = "code.fragments";
  /// Lines `line` to `last_line` help to compute a fragment. Its fields are those of a `traced_value`.
  struct run {
    int line = 0;
    int last_line = 0;
    int layout = 0;
    int first = 0;
    int count = 0;
    std::string element;
  };
  std::vector<run> runs;  ///< In order of their lines.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(origins_record, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(lowered_record::run, line, last_line, layout, first, count, element)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(lowered_record, runs)

inline void check_picture(const origins_record& record) {
  if (std::ranges::any_of(record.lines, [](int line) { return line < 0; })) refuse("a line is negative");
}

inline void check_picture(const lowered_record& record) {
  if (!std::ranges::is_sorted(record.runs, {}, &lowered_record::run::last_line)) refuse("its runs are out of order");
}

/// As `picture_in`, and also refuses a run that lies outside the pass's layouts.
inline std::optional<lowered_record> lowered_in(const traced_pass& pass) {
  auto record = picture_in<lowered_record>(pass);
  if (!record) return record;
  for (const lowered_record::run& each : record->runs) {
    if (!pass.has_registers(each.layout, each.first, each.count))
      refuse("{}: a fragment lies outside its layout", lowered_record::kind);
  }
  return record;
}

}  // namespace pantile::detail
