#include "preflight.hpp"

#include <pantile/core/mapped_file.hpp>
#include <pantile/targets/cpu/object_files.hpp>

#include "compilation.hpp"

namespace apps {
namespace {

using namespace pantile::detail;

void note_idle_flags(std::string_view command, const command_options& options) {
  const command_options usual;
  if (options.candidates != usual.candidates && !target_named(options.target).keeps_candidates) {
    print_note(fmt::format("--candidates does nothing for {}, whose packages hold one schedule", options.target));
  } else if (options.candidates != usual.candidates && options.emit != "package") {
    print_note(fmt::format("--candidates does nothing with --emit {}; only a package holds several", options.emit));
  }
  if (command == "run" && options.seed != usual.seed && !options.inputs.empty())
    print_note("--seed does nothing, since --in gives the inputs");
  if (command == "verify" && !options.schedule.empty() && !options.target.starts_with("xe-"))
    print_note(fmt::format("--schedule does nothing when IR is verified for {}", options.target));
}

/// The names before colons, up to the bracket that closes the list that `text` starts in.
std::vector<std::string> names_in_list(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t next = 0, depth = 1; next < text.size() && depth > 0; ++next) {
    if (text[next] == '"') next = std::min(text.find('"', next + 1), text.size() - 1);
    if (text.substr(next).starts_with("//")) next = std::min(text.find('\n', next), text.size() - 1);
    if (text[next] == '(') ++depth;
    if (text[next] == ')') --depth;
    if (text[next] == '%') names.emplace_back(trimmed(text.substr(next + 1, text.find(':', next) - next - 1)));
  }
  return names;
}

input_names input_buffers_in(std::string_view text) {
  constexpr std::string_view opening = "pantile.buffer input \"";
  input_names known;
  for (std::size_t at = text.find(opening); at != std::string_view::npos; at = text.find(opening, at)) {
    at += opening.size();
    known.names.emplace_back(text.substr(at, text.find('"', at) - at));
  }
  return known;
}

}  // namespace

output_report preflight(std::string_view command, const command_options& options) {
  note_idle_flags(command, options);
  path_list inputs;
  if (command == "verify" || command == "opt" || names_file(options.kernel))
    inputs.push_back({options.kernel.ends_with(".log") ? "the log" : "the input", options.kernel});
  add_paths(inputs, "--in", options.inputs);
  add_paths(inputs, "--weights", options.weights);
  add_paths(inputs, "--plugin", options.plugins);

  path_list outputs;
  const bool has_file = !options.output.empty() && options.output != "-";
  if (has_file) outputs.push_back({"-o", options.output});
  if (has_file && options.emit == "object" && options.target == "cpu")
    outputs.push_back({"the header", cpu::header_path_for(options.output)});
  add_paths(outputs, "--out", options.outputs);
  const std::string usual_trace = environment("PANTILE_TRACE");
  const bool compiles = !options.kernel.empty() && command != "verify" && command != "resources";
  if (!options.trace.empty()) outputs.push_back({"--trace", options.trace});
  if (options.trace.empty() && !usual_trace.empty() && compiles) outputs.push_back({"PANTILE_TRACE", usual_trace});
  return {inputs, outputs, !has_file && command != "run" && command != "check"};
}

input_names argument_names_in(const std::string& path, std::string_view entry) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown)) return {.is_imported = true};  // A pipe can be read only once.
  if (entry.starts_with('@')) entry.remove_prefix(1);
  const shared_bytes file = map_file(path);
  const std::string_view text = file.view();
  if (holds_pantile_ir(path)) return input_buffers_in(text);
  constexpr std::string_view keyword = ".func ";
  for (std::size_t at = text.find(keyword); at != std::string_view::npos; at = text.find(keyword, at + 1)) {
    const std::size_t bracket = text.find('(', at);
    if (bracket == std::string_view::npos) break;
    const std::size_t line = text.rfind('\n', at) + 1;
    if (text.substr(line, at - line).find("//") != std::string_view::npos) continue;
    // As "func", "private", "name".
    const auto words = split(text.substr(at + 1, bracket - at - 1), " \t\r\n@\"");
    if (entry.empty() ? words.size() > 1 && words[1] != "private" : words.back() == entry)
      return {names_in_list(text.substr(bracket + 1)), true};
  }
  return {.is_imported = true};
}

}  // namespace apps
