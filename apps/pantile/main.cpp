// pantile: compiles, runs and checks the stock kernels and linalg files, and prints layouts.
#include <common/program.hpp>
#include <pantile/driver/ir_file.hpp>

#include "linkage/plugins.hpp"
#include "preflight.hpp"
#include "simulate_command.hpp"

namespace {

void add_kernel_options(CLI::App& command, apps::command_options& options) {
  command
      .add_option("KERNEL", options.kernel,
                  "A linalg file, a file of pantile's IR, or a stock kernel from 'pantile list'")
      ->required();
  command.add_option("--entry", options.entry, "The function to take from a file that has several");
  command.add_option("--weights", options.weights, "A safetensors file with weights that the linalg file only names")
      ->allow_extra_args(false);
  command.add_option("--target", options.target, "See 'pantile list'")->capture_default_str();
  command.add_option("--shape", options.shape,
                     "Extents, as M=512,N=512,K=512; M=dynamic is given at launch. A file's ? are D0, D1, ...");
  command.add_option("--type", options.type, "The element type of the inputs");
  command.add_option("--schedule", options.schedule, "As 'tile=M:128,N:128,K:32'; the rest is chosen");
  command.add_option("--strides", options.strides, "Of the tensors that are not dense, as 'x=1536,1 y=Pitch,1'");
  command.add_flag("--fast-math", options.fast_math, "Fuse multiply-adds, and let a GPU approximate division and exp");
  command.add_flag("--refuse-f64", options.refuses_f64,
                   "Refuse a file that computes in f64, which is otherwise done in f32");
  command.add_option("--trace", options.trace, "Record every pass in this file, for pantile-inspector");
  command
      .add_option("--insert", options.insertions,
                  "AFTER:PASS runs an upstream or a plugin's pass after one of pantile's")
      ->allow_extra_args(false);
  command.add_option("--plugin", options.plugins, "An MLIR pass plugin, whose passes --insert may then name")
      ->allow_extra_args(false);
}

/// A file of IR names its target, which holds unless the command line names one.
void take_target_of_file(const CLI::App& command, apps::command_options& options) {
  if (!command || command.count("--target") != 0) return;
  if (const std::string own = pantile::detail::target_of_ir_file(options.kernel); !own.empty()) options.target = own;
}

int dispatch(const std::string& command, const apps::command_options& options) {
  if (command == "detail-simulate") return apps::simulate_command(options.kernel), apps::exit_done;
  const apps::output_report written = apps::preflight(command, options);
  const auto status = [](bool is_right) { return is_right ? apps::exit_done : apps::exit_wrong_numbers; };
  if (command == "run") return status(apps::run_command(options));
  if (command == "tune") return status(apps::tune_command(options));
  if (command == "check") return status(apps::check_command(options));
  if (command == "report") return status(apps::report_command(options));
  if (command == "doctor") return status(apps::doctor_command());
  if (command == "detail-compile-library") apps::library_command(options);
  if (command == "list") apps::list_command();
  if (command == "compile") apps::compile_command(options);
  if (command == "profile") apps::profile_command(options);
  if (command == "resources") apps::resources_command(options);
  if (command == "passes") apps::passes_command(options);
  if (command == "opt") apps::opt_command(options);
  if (command == "verify") apps::verify_command(options);
  if (command == "layout") apps::layout_command(options);
  return apps::exit_done;
}

}  // namespace

int main(int count, char** words) {
  apps::command_options options;
  return apps::run_program("pantile", count, words, [&](CLI::App& app) {
    app.description("Compiles tiled kernels for Intel Xe, AMD AIE, NVIDIA Hopper and CPUs.");
    app.require_subcommand(1);
    app.add_subcommand("list", "Show the kernels, the targets and the devices found");
    app.add_subcommand("doctor", "Try each target on this machine, and say how to get what is missing");

    CLI::App* compile = app.add_subcommand("compile", "Compile a kernel");
    add_kernel_options(*compile, options);
    compile
        ->add_option("--emit", options.emit,
                     "package, kernel, tile, or by target xegpu, spirv, resources, aie, host, estimate, xclbin, ptx, "
                     "llvm, object")
        ->capture_default_str();
    compile
        ->add_option("--stop-after", options.stop_after,
                     "Write the IR after this pass: a name from 'pantile passes', or a position from 1")
        ->excludes("--emit");
    compile->add_option("-o,--output", options.output, "Where to write it; text goes to standard output by default");
    compile->add_option("--name", options.name, "The name of the program and its symbols; its function's by default");
    compile->add_option("--candidates", options.candidates,
                        "Keep this many schedules in the package, for 'pantile-bench tune'");

    CLI::App* library = app.add_subcommand("detail-compile-library")->group("");
    add_kernel_options(*library, options);
    library->add_option("--output", options.output)->required();
    library->add_option("--name", options.name)->required();
    library->add_option("--argument", options.argument_names)->allow_extra_args(false);
    app.add_subcommand("detail-simulate")->group("")->add_option("FOLDER", options.kernel)->required();

    CLI::App* tune =
        app.add_subcommand("tune", "Compile a kernel's best schedules, time them on this GPU, and save the fastest");
    add_kernel_options(*tune, options);
    tune->add_option("-o,--output", options.output, "Where to write the package")->required();
    tune->add_option("--name", options.name, "The name of the program and its symbols; its function's by default");
    tune->add_option("--candidates", options.candidates, "How many schedules to try; 16 by default");
    tune->add_option("--at", options.launch_shape, "The dynamic extents to tune for, as M=128");

    CLI::App* run = app.add_subcommand("run", "Compile and run a kernel; without --in and --out, check it too");
    add_kernel_options(*run, options);
    run->add_option("--device", options.device, "model, opencl, cuda, npu or host; hardware where there is some");
    run->add_option("--in", options.inputs, "A .npy file for the next input, or a .npz of inputs by name")
        ->allow_extra_args(false);
    run->add_option("--out", options.outputs, "A .npy file for the next output")->allow_extra_args(false);
    run->add_option("--seed", options.seed, "For the random inputs");

    CLI::App* profile =
        app.add_subcommand("profile", "List a program's kernels with their source ops, bytes and times");
    add_kernel_options(*profile, options);
    profile->add_option("--in", options.inputs, "A .npy file for the next input, or a .npz of inputs by name")
        ->allow_extra_args(false);
    profile->add_option("--rounds", options.rounds, "How many runs to take the median of")
        ->check(CLI::Range(1, 10000))
        ->capture_default_str();
    profile->add_option("-o,--output", options.output, "Also write the list to this file, as JSON");

    CLI::App* check = app.add_subcommand("check", "Run the IR after each pass, and name the first that goes wrong");
    add_kernel_options(*check, options);
    check->get_option("KERNEL")->description("As for 'compile', or a log from --mlir-print-ir-after-all");
    check->add_option("--in", options.inputs, "A .npy file for the next input, or a .npz of inputs by name")
        ->allow_extra_args(false);
    check->add_option("--seed", options.seed, "For the random inputs");
    check->add_option("--grid", options.grid, "X,Y,Z workgroups, for a log that does not give them");
    check->add_option("--block", options.block, "X,Y,Z threads in a workgroup, for a log that does not give them");
    check->add_option("--follow", options.follow, "An input element, as 'x[3,5]', whose way to record");
    check->add_option("--time-limit", options.seconds, "Seconds; a pass whose IR runs for longer is not checked")
        ->check(CLI::PositiveNumber)
        ->capture_default_str();

    CLI::App* report =
        app.add_subcommand("report", "Compile, run, check and time every stock kernel on this machine's device");
    report->add_option("--target", options.target, "See 'pantile list'")->required();
    report->add_option("--device", options.device, "By default the target's hardware");
    report->add_option("-o,--output", options.output, "Where to write the report")->required();
    report->add_option("--only", options.entry, "Just this stock kernel");
    report->add_option("--type", options.type, "Just this element type");
    report->add_option("--shape", options.shape, "With --only, its extents");

    app.add_subcommand("resources", "Show the registers, spills and main loop that ocloc makes of an Xe package")
        ->add_option("PACKAGE", options.kernel)
        ->required();

    CLI::App* passes = app.add_subcommand("passes", "List a target's passes, in order");
    passes->add_option("--target", options.target, "See 'pantile list'")->capture_default_str();

    CLI::App* opt = app.add_subcommand("opt", "Run some passes, pantile's or upstream's, on a file of IR");
    opt->add_option("FILE", options.kernel, "As 'compile --emit kernel' or '--stop-after' writes it, or any MLIR")
        ->required();
    opt->add_option("--passes", options.passes, "As 'cse,plan{tile=M:64},build-tile-ir'")->required();
    opt->add_option("--target", options.target, "By default the file's own, or else cpu");
    opt->add_option("--schedule", options.schedule, "For the pass plan");
    opt->add_option("--trace", options.trace, "Record every pass in this file, for pantile-inspector");
    opt->add_option("--plugin", options.plugins, "An MLIR pass plugin")->allow_extra_args(false);
    opt->add_option("-o,--output", options.output, "Where to write the IR; standard output by default");

    CLI::App* verify = app.add_subcommand("verify", "Check XeGPU or AIE IR from anywhere against the hardware's rules");
    verify->add_option("FILE", options.kernel)->required();
    verify->add_option("--target", options.target, "See 'pantile list'")->required();
    verify->add_option("--schedule", options.schedule, "What the IR does not tell, as 'registers=256'");

    CLI::App* layout =
        app.add_subcommand("layout", "Show which lane holds each element of a matrix instruction's operand");
    layout->add_option("--target", options.target, "See 'pantile list'")->capture_default_str();
    layout->add_option("--operand", options.operand)->required()->check(CLI::IsMember({"a", "b", "c"}));
    layout->add_option("--type", options.type, "The operands' element type, or tf32");
    layout->add_option("--format", options.format)
        ->check(CLI::IsMember({"text", "svg", "json"}))
        ->capture_default_str();
    layout->add_option("-o,--output", options.output, "Where to write it; standard output by default");

    return [=, &app, &options] {
      if (!options.plugins.empty()) apps::prepare_for_plugins(words);
      for (const CLI::App* command : {compile, tune, run, profile, check, opt}) take_target_of_file(*command, options);
      return dispatch(app.get_subcommands().front()->get_name(), options);
    };
  });
}
