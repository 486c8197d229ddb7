// What is checked of a command line before any work is done.
#pragma once

#include <common/inputs.hpp>
#include <common/outputs.hpp>

#include "commands.hpp"

namespace apps {

/// Refuses outputs that would destroy something, and notes the flags that will do nothing. Keep the result until
/// `command` has run.
output_report preflight(std::string_view command, const command_options& options);

/// The names that a file's text gives its program's arguments. There are none in bytecode.
input_names argument_names_in(const std::string& path, std::string_view entry);

}  // namespace apps
