#pragma once

#include <filesystem>

namespace apps {

/// For the Python package.
void simulate_command(const std::filesystem::path& folder);

}  // namespace apps
