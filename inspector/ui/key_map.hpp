// Keys and what they do. The key reference is drawn from the same table, so it cannot fall behind.
#pragma once

#include "toolkit.hpp"

namespace inspector {

class key_map {
 public:
  /// The keys of a global section work with nothing open, too.
  void section(std::string_view title, bool is_global = false) { sections_.push_back({title, is_global}); }

  /// `action` is told which of the keys it was.
  void bind(std::vector<std::string_view> keys, std::string_view meaning, std::function<void(int)> action) {
    sections_.back().bindings.push_back({std::move(keys), meaning, std::move(action)});
  }

  void press(std::string_view key, bool has_panes) const {
    for (const group& each : sections_) {
      for (const binding& bound : each.bindings) {
        const auto found = std::ranges::find(bound.keys, key);
        if (found != bound.keys.end() && (has_panes || each.is_global))
          bound.action(static_cast<int>(found - bound.keys.begin()));
      }
    }
  }

  void draw(toolkit& kit) const {
    // Two columns, so that they fit a small screen.
    ImGui::Columns(ImGui::GetContentRegionAvail().x > toolkit::letters(140) ? 2 : 1, "keys", false);
    for (const group& each : sections_) {
      if (&each == &sections_[sections_.size() / 2]) ImGui::NextColumn();
      ImGui::Dummy({1, kit.scale});
      kit.text(each.title, kit.colours().accent);
      for (const binding& bound : each.bindings) {
        kit.text(fmt::format("  {:<20}", pantile::detail::join(bound.keys, "  ")), kit.colours().op);
        ImGui::SameLine();
        kit.text(bound.meaning);
      }
    }
    ImGui::Columns();
  }

 private:
  struct binding {
    std::vector<std::string_view> keys;
    std::string_view meaning;
    std::function<void(int)> action;
  };
  struct group {
    std::string_view title;
    bool is_global = false;
    std::vector<binding> bindings;
  };

  std::vector<group> sections_;
};

}  // namespace inspector
