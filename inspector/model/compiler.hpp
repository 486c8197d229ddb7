// Runs the `pantile` program.
#pragma once

#include <pantile/core/process.hpp>

#include "document.hpp"
#include "scratch_file.hpp"

namespace inspector {

using pantile::detail::process_outcome;

struct compile_request {
  std::string kernel;  ///< A stock kernel's name, or the absolute path of a .mlir file.
  std::string target;
  std::string shape;
  std::string type;
  std::string schedule;
  bool simulates = false;  ///< Run it on the target's model too, which for AIE records a timeline.
  bool checks = false;     ///< Run the IR after each pass instead, for verdicts and values.
  std::string follow{};
  bool is_log = false;  ///< The file is a log, which can only be checked.
  std::string grid{};
  std::string block{};
  std::vector<std::string> weights{};  ///< For a .mlir file.

  [[nodiscard]] bool is_file() const { return kernel.starts_with('/'); }
};

/// What `pantile list` prints.
struct catalogue {
  struct entry {
    std::string name;
    std::string description;
    std::vector<std::string> types;
  };
  std::vector<entry> kernels;
  std::vector<entry> targets;

  static catalogue read(std::string_view text) {
    catalogue result;
    std::string_view section;
    for (const std::string_view line : pantile::detail::split(text, "\n")) {
      if (indent_of(line) == 0) section = line;
      if (indent_of(line) == 0 || (section != "Kernels" && section != "Targets")) continue;
      entry& added = (section == "Kernels" ? result.kernels : result.targets).emplace_back();
      added.name = between(trimmed(line), "", " ");
      // Columns are two or more spaces apart, and a kernel's last one has its types.
      const std::string_view rest = trimmed(line).substr(added.name.size());
      const std::size_t cut = std::min(section == "Kernels" ? rest.rfind("  ") : rest.size(), rest.size());
      added.description = trimmed(rest.substr(0, cut));
      for (const std::string_view type : pantile::detail::split(rest.substr(cut), " ")) added.types.emplace_back(type);
    }
    return result;
  }

  [[nodiscard]] const entry* kernel(std::string_view name) const {
    const auto found = std::ranges::find(kernels, name, &entry::name);
    return found == kernels.end() ? nullptr : &*found;
  }
};

class compiler {
 public:
  /// The `pantile` beside this program, or else the one on the PATH.
  static std::string usual_program() {
    std::error_code unknown;
    const auto beside = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / "pantile";
    return !unknown && ::access(beside.c_str(), X_OK) == 0 ? beside.string() : "pantile";
  }

  explicit compiler(std::string program = usual_program()) : program_(std::move(program)) {}

  [[nodiscard]] catalogue list(const std::stop_token& stop = {}) const {
    const process_outcome outcome = run({program_, "list"}, stop);
    if (!outcome.succeeded) refuse("'{} list' failed: {}", program_, outcome.output);
    return catalogue::read(outcome.output);
  }

  /// A target's passes in order, as `--stop-after` names them.
  [[nodiscard]] std::vector<std::string> pass_labels(const std::string& target,
                                                     const std::stop_token& stop = {}) const {
    const process_outcome outcome = run({program_, "passes", "--target=" + target}, stop);
    if (!outcome.succeeded) refuse("{}", outcome.output);
    std::vector<std::string> labels;
    for (const std::string_view line : pantile::detail::split(outcome.output, "\n"))
      labels.emplace_back(between(line, "", " "));
    return labels;
  }

  struct result {
    shared_document whole;  ///< Null if it was refused before it had a plan.
    process_outcome outcome;
  };

  [[nodiscard]] result compile(const compile_request& request, const std::stop_token& stop = {}) const {
    const scratch_file trace;
    std::vector<std::string> words{program_,
                                   request.checks      ? "check"
                                   : request.simulates ? "run"
                                                       : "compile",
                                   "--trace=" + trace.path};
    if (request.simulates && !request.checks) words.emplace_back("--device=model");
    result made{nullptr, run(with_request(std::move(words), request), stop)};
    // The trace is no file of the user's.
    const std::string written = "wrote " + trace.path;
    if (std::string& output = made.outcome.output; contains(output, written)) {
      output.erase(output.find(written), written.size() + 1);
      output.erase(output.find_last_not_of('\n') + 1);
    }
    // The verdicts are in the trace, so of their table only the last line is kept.
    if (std::string& output = made.outcome.output; request.checks && made.outcome.succeeded)
      output =
          between(std::string_view(output).substr(output.rfind('\n', output.find(" right, none wrong")) + 1), "", "\n");
    const std::string bytes = pantile::detail::read_file(trace.path);
    if (bytes.empty()) return made;
    // A schedule that is refused ends the trace at the planner, and is not worth losing the last result for.
    if (auto recorded = pantile::detail::decode_trace(bytes);
        !recorded.passes.empty() && recorded.passes.back().name != "plan")
      made.whole = std::make_shared<document>(std::move(recorded));
    return made;
  }

 private:
  static process_outcome run(std::vector<std::string> words, const std::stop_token& stop) {
    return pantile::detail::run_process(std::move(words),
                                        {.stop = stop, .advice = "put it beside pantile-inspector or on the PATH"});
  }

  /// `words` with the request's options and its kernel after them.
  static std::vector<std::string> with_request(std::vector<std::string> words, const compile_request& request) {
    for (const auto& [option, value] : {std::pair{"target", request.target},
                                        {"shape", request.shape},
                                        {"type", request.type},
                                        {"schedule", request.schedule},
                                        {"follow", request.checks ? request.follow : ""},
                                        {"grid", request.grid},
                                        {"block", request.block}}) {
      if (!value.empty()) words.push_back(fmt::format("--{}={}", option, value));
    }
    for (const std::string& path : request.weights) {
      if (request.is_file()) words.push_back("--weights=" + path);
    }
    if (request.kernel.starts_with('-')) refuse("'{}' is not a kernel", request.kernel);
    words.push_back(request.kernel);
    return words;
  }

  std::string program_;
};

}  // namespace inspector
