// A temporary file through which another program gets or gives data. It is deleted with its object.
#pragma once

#include <pantile/core/file.hpp>

namespace inspector {

struct scratch_file {
  std::string path = std::filesystem::temp_directory_path() / "pantile-inspector-XXXXXX";
  explicit scratch_file(std::string_view ending = "") {
    path += ending;
    if (!pantile::detail::descriptor(::mkostemps(path.data(), static_cast<int>(ending.size()), O_CLOEXEC)).is_open())
      pantile::detail::refuse("cannot make {}: {}", path, pantile::detail::last_system_error());
  }
  scratch_file(const scratch_file&) = delete;
  scratch_file& operator=(const scratch_file&) = delete;
  ~scratch_file() { ::unlink(path.c_str()); }
};

}  // namespace inspector
