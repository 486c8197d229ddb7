// pantile-inspector: shows what each pass of an MLIR compiler did, and where each element lives. It links no LLVM.
#include <common/program.hpp>

#include "options.hpp"

int main(int count, char** words) {
  inspector::options wanted;
  return apps::run_program("pantile-inspector", count, words, [&](CLI::App& app) {
    app.description("Shows the IR after each pass, and where each element of a fragment lives.");
    CLI::Option* file =
        app.add_option("FILE", wanted.file,
                       "A trace, a log or a folder of IR dumps, a .mlir file, a stock kernel, or - for standard input");
    app.add_option("--target", wanted.target, "For a kernel or a .mlir file; see 'pantile list'")
        ->capture_default_str();
    app.add_option("--shape", wanted.shape, "As for 'pantile compile'");
    app.add_option("--type", wanted.type, "As for 'pantile compile'");
    app.add_option("--schedule", wanted.schedule, "As for 'pantile compile'");
    app.add_option("--weights", wanted.weights, "As for 'pantile compile'")->allow_extra_args(false);
    app.add_flag("--simulate", wanted.simulates, "Run it on the target's model too, for an AIE timeline");
    app.add_flag("--check", wanted.checks, "Run the IR after each pass, as 'pantile check' does");
    app.add_option("--follow", wanted.follow, "Check, and follow an input element such as 'x[3,5]'");
    app.add_option("--grid", wanted.grid, "For checking a log");
    app.add_option("--block", wanted.block, "For checking a log");
    app.add_option("--compare", wanted.compare, "A trace or a log to compare with, pass by pass")->needs(file);

    app.add_option("--pass", wanted.pass, "The pass to open at: its name, or its number from 0")->needs(file);
    app.add_option("--line", wanted.line, "The line to select, counting from 1")->needs(file);
    app.add_option_function<std::array<int, 2>>(
           "--element", [&](const std::array<int, 2>& where) { wanted.element = where; },
           "ROW,COLUMN of the cell to pick")
        ->delimiter(',')
        ->needs(file);
    app.add_option("--tab", wanted.tab, "The tab to open")
        ->check(CLI::IsMember(
            {"layout", "access", "kernel", "plan", "profile", "ops", "times", "follow", "array", "dma", "timeline"}));
    app.add_flag("--diff", wanted.shows_diff, "Show the IR before and after the pass");
    app.add_flag("--hardware", wanted.shows_hardware, "Show layouts in the hardware's view");
    app.add_flag("--values", wanted.shows_values, "Label cells with their values, where the passes were checked");
    app.add_option("--theme", wanted.theme)->check(CLI::IsMember({"dark", "light"}));
    app.add_option("--size", wanted.size, "WIDTHxHEIGHT of the window")->delimiter('x')->check(CLI::Range(400, 8192));
    app.add_option("--scale", wanted.scale, "Of text and spacing; the monitor's by default")
        ->check(CLI::Range(0.5, 4.0));

    app.add_option("--screenshot", wanted.screenshot, "Save the window as a PNG and exit");
    app.add_option("--svg", wanted.svg, "Save the selected layout and exit; needs no display")->needs(file);
    app.add_option("--export", wanted.page,
                   "Save the passes, diffs and layouts as one HTML page and exit; needs no display")
        ->needs(file);
    app.add_option("--transcript", wanted.transcript, "Keep the text on screen, with its places, in this JSON file");
    return [&] {
      inspector::run(wanted);
      return apps::exit_done;
    };
  });
}
