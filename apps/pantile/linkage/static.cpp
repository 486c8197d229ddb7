#include <pantile/core/file.hpp>

#include "plugins.hpp"

void apps::prepare_for_plugins(char** words) {
  const auto shared = std::filesystem::read_symlink("/proc/self/exe").replace_filename("pantile-shared");
  ::execv(shared.c_str(), words);
  pantile::detail::refuse("plugins need {}, which cannot be started: {}", shared.string(),
                          pantile::detail::last_system_error());
}
