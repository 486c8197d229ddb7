// Each kernel of a program with its source ops, its bytes and its time, as an attachment of a trace.
//
// The pass plan has one with no times. A profiler adds another to the last pass.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

struct source_op {
  std::string file;
  int line = 0;
  std::string op;  ///< Its name, if the file is MLIR text.
};

struct profiled_kernel {
  std::string name;
  int launches = 0;
  std::int64_t bytes = 0;   ///< Of all the tensors that one launch takes. It is 0 if a size is not known.
  double microseconds = 0;  ///< Of all its launches together.
  /// In the order of their lines. Where equal kernels were merged, these are the first one's.
  std::vector<source_op> sources{};

  /// As "model.mlir:120-187".
  [[nodiscard]] std::string place() const {
    if (sources.empty()) return "";
    const source_op& first = sources.front();
    int last = first.line;
    for (const source_op& each : sources) last = each.file == first.file ? each.line : last;
    return fmt::format("{}:{}{}", std::filesystem::path(first.file).filename().string(), first.line,
                       last > first.line ? fmt::format("-{}", last) : "");
  }

  /// As "matmul, generic x3, erf". Plain arithmetic comes last, since nearly every kernel has some.
  [[nodiscard]] std::string ops() const {
    std::vector<std::string> parts;
    for (const bool is_plain : {false, true}) {
      for (auto each = sources.begin(); each != sources.end(); ++each) {
        if (each->op.empty() || each->op.starts_with("arith.") != is_plain ||
            std::ranges::find(sources, each->op, &source_op::op) != each)
          continue;
        const auto count = std::ranges::count(sources, each->op, &source_op::op);
        parts.push_back(each->op.substr(each->op.find('.') + 1) + (count > 1 ? fmt::format(" x{}", count) : ""));
      }
    }
    return join(parts, ", ");
  }
};

struct kernel_profile {
  static constexpr std::string_view kind = "kernel.profile";
  std::string device{};  ///< What the times were measured on. Empty if there are none.
  std::vector<profiled_kernel> kernels{};

  [[nodiscard]] double microseconds() const {
    double sum = 0;
    for (const profiled_kernel& each : kernels) sum += each.microseconds;
    return sum;
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(source_op, file, line, op)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(profiled_kernel, name, launches, bytes, microseconds, sources)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(kernel_profile, device, kernels)

inline void check_picture(const kernel_profile& profile) {
  for (const profiled_kernel& each : profile.kernels) {
    if (each.launches < 0 || each.bytes < 0 || each.microseconds < 0) refuse("a figure of {} is negative", each.name);
  }
}

/// The last that the trace has, which is the one with times if any is.
inline std::optional<kernel_profile> profile_in(const trace& recorded) {
  for (std::size_t pass = recorded.passes.size(); pass-- > 0;) {
    if (auto found = picture_in<kernel_profile>(recorded.passes[pass])) return found;
  }
  return std::nullopt;
}

/// To three digits, as "1.57 M".
inline std::string with_prefix(double count) {
  std::size_t power = 0;
  for (; count >= 999.5 && power < 5; ++power) count /= 1000;
  return fmt::format("{:.3g} {}", count, std::array{"", "k", "M", "G", "T", "P"}.at(power));
}

}  // namespace pantile::detail
