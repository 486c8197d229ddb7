// Attachments of a trace's passes as structs. Each has a `kind`, and a `check_picture` that refuses a damaged one.
#pragma once

#include <pantile/trace/trace.hpp>

#include <optional>

namespace pantile::detail {

template <class Picture>
std::string encode_picture(const Picture& picture) {
  return nlohmann::json(picture).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Nothing if the pass has no such attachment. A damaged one is refused.
template <class Picture>
std::optional<Picture> picture_in(const traced_pass& pass) {
  const auto found = pass.attachments.find(std::string(Picture::kind));
  if (found == pass.attachments.end()) return std::nullopt;
  return concerning(Picture::kind, [&] {
    try {
      auto picture = found->second.template get<Picture>();
      check_picture(picture);
      return picture;
    } catch (const nlohmann::json::exception& problem) {
      refuse("{}", problem.what());
    }
  });
}

}  // namespace pantile::detail
