// A folder that lasts for one test.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/process.hpp>

namespace support {

struct scratch_folder : pantile::detail::temporary_folder {
  std::filesystem::path operator/(std::string_view name) const { return path() / name; }
};

}  // namespace support
