// A program's schedule may have sections, each for one kernel or for launches up to some size:
//
//   tf32=1 | kernel=1 tile=M:64,N:64 | up_to=M:16 tile=M:64,N:32
//
// A section's fields are added to those of the first, which serves wherever no other does.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/runtime/package.hpp>

namespace pantile::detail {

inline std::string format_sections(std::string first, std::span<const kernel_schedule> sections) {
  for (const auto& [kernel, up_to, schedule] : sections) {
    first += fmt::format(" | {}{}{}", kernel ? fmt::format("kernel={} ", *kernel) : "",
                         up_to.count > 0 ? fmt::format("up_to={} ", format_extents(up_to, ':')) : "", schedule.text);
  }
  return first;
}

/// The last of them is the first section of the text, which has no condition. Each has all its fields.
inline std::vector<kernel_schedule> parse_sections(std::string_view text) {
  const std::size_t bar = std::min(text.find('|'), text.size());
  const std::string first(trimmed(text.substr(0, bar)));
  std::vector<kernel_schedule> sections;
  for (const std::string_view section : split(text.substr(bar), "|")) {
    kernel_schedule& next = sections.emplace_back(kernel_schedule{.schedule = first});
    for (const std::string_view field : split_fields(section, ';')) {
      const std::size_t equals = std::min(field.find('='), field.size());
      const std::string_view name = trimmed(field.substr(0, equals));
      const std::string_view value = trimmed(field.substr(std::min(equals + 1, field.size())));
      if (name == "up_to") {
        next.up_to = concerning("schedule", [&] { return parse_extents(value); });
      } else if (name != "kernel") {
        next.schedule.text += fmt::format("{}{}", next.schedule.text.empty() ? "" : " ", field);
      } else if (const auto number = parse_integer(value); number && *number >= 0 && *number < largest_extent) {
        next.kernel = static_cast<int>(*number);
      } else {
        refuse("the schedule's kernel must be a position from 0, not '{}'", value);
      }
    }
  }
  sections.push_back({.schedule = first});
  return sections;
}

}  // namespace pantile::detail
