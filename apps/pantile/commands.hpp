// The commands of `pantile`. Each throws pantile::error on failure.
#pragma once

#include <string>
#include <vector>

namespace apps {

struct command_options {
  std::string kernel;
  std::string entry;
  std::string target = "cpu";
  std::string shape;
  std::string launch_shape;
  std::string type;
  std::string schedule;
  std::string strides;
  std::string trace;
  std::vector<std::string> insertions;
  std::vector<std::string> plugins;
  std::string emit = "package";
  std::string stop_after;
  std::string passes;
  std::string output;
  std::string name;
  int candidates = 1;
  bool fast_math = false;
  bool refuses_f64 = false;
  std::string device;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  unsigned seed = 0;
  std::string grid;
  std::string block;
  std::string follow;
  double seconds = 60;
  std::string operand;
  std::string format = "text";
  std::vector<std::string> argument_names;
  std::vector<std::string> weights;
  int rounds = 9;
};

void list_command();
void compile_command(const command_options& options);
/// Returns false if a candidate gives wrong numbers.
bool tune_command(const command_options& options);
/// Returns false if the numbers were checked and are wrong.
bool run_command(const command_options& options);
/// Returns false if a pass is wrong.
bool check_command(const command_options& options);
/// Returns false if a kernel gives wrong numbers, or fails on the device.
bool report_command(const command_options& options);
void profile_command(const command_options& options);
void resources_command(const command_options& options);
/// Returns false if a target gives wrong numbers, or fails through a fault of ours.
bool doctor_command();
/// For the Python package. `kernel` is the library.
void library_command(const command_options& options);
void passes_command(const command_options& options);
void opt_command(const command_options& options);
void verify_command(const command_options& options);
void layout_command(const command_options& options);

}  // namespace apps
