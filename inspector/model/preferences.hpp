// What the window remembers from one run to the next.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/json.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace inspector {

struct preferences {
  bool is_dark = true;
  float zoom = 1;  ///< Times the monitor's scale.
  bool wraps = false;
  bool is_unified = false;
  bool shows_passes = true;
  bool shows_origin = true;
  bool shows_pictures = true;
  /// Where the bars between panes stand. Second places give more room to a diff, and less to a pane that has little to
  /// show.
  float left_bar = 0.24F;
  std::array<float, 2> right_bar{0.52F, 0.76F};
  std::array<float, 2> passes_bar{0.76F, 1};
  std::array<float, 2> code_bar{0.72F, 0.87F};
  std::vector<std::string> recent;  ///< The latest first.

  bool operator==(const preferences&) const = default;

  void add_recent(const std::string& path) {
    constexpr std::size_t most = 8;
    std::erase(recent, path);
    recent.insert(recent.begin(), path);
    recent.resize(std::min(recent.size(), most));
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(preferences, is_dark, zoom, wraps, is_unified, shows_passes,
                                                shows_origin, shows_pictures, left_bar, right_bar, passes_bar, code_bar,
                                                recent)

/// Empty if the user has no home.
inline std::filesystem::path preferences_path() {
  for (const auto& [variable, folder] : {std::pair{"XDG_CONFIG_HOME", "pantile"}, {"HOME", ".config/pantile"}}) {
    if (const char* base = std::getenv(variable); base != nullptr && *base == '/')
      return std::filesystem::path(base) / folder / "inspector.json";
  }
  return {};
}

/// The defaults if there is no such file. A damaged one is refused.
inline preferences read_preferences(const std::filesystem::path& path) {
  if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return {};
  try {
    auto kept = nlohmann::json::parse(pantile::detail::read_file(path)).get<preferences>();
    kept.zoom = std::clamp(kept.zoom, 0.25F, 4.0F);
    kept.left_bar = std::clamp(kept.left_bar, 0.05F, 0.95F);
    for (auto* bar : {&kept.right_bar, &kept.passes_bar, &kept.code_bar}) {
      for (float& share : *bar) share = std::clamp(share, 0.05F, 1.0F);
    }
    return kept;
  } catch (const nlohmann::json::exception& problem) {
    pantile::detail::refuse("{}: it is damaged: {}", path.string(), problem.what());
  }
}

inline void write_preferences(const std::filesystem::path& path, const preferences& kept) {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(path.parent_path(), reported_by_the_write);
  pantile::detail::write_file(
      path, nlohmann::json(kept).dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

}  // namespace inspector
