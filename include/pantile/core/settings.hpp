// The settings that come from the environment.
#pragma once

#include <cstdlib>
#include <string>

namespace pantile::detail {

/// Empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Where compiled programs are kept. Empty if they are not.
inline std::string cache_folder() {
  if (const std::string chosen = environment("PANTILE_CACHE"); !chosen.empty()) return chosen == "off" ? "" : chosen;
  if (const std::string base = environment("XDG_CACHE_HOME"); !base.empty()) return base + "/pantile/compiled";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/pantile/compiled";
}

}  // namespace pantile::detail
