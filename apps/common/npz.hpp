// NumPy's .npz files: zip archives with one .npy file for each array.
#pragma once

#include <pantile/runtime/npy.hpp>

#include <minizip/unzip.h>

namespace apps {

class npz_file {
 public:
  explicit npz_file(std::string path) : path_(std::move(path)) {
    if (::access(path_.c_str(), R_OK) != 0)
      pantile::detail::refuse("{}: cannot read it: {}", path_, pantile::detail::last_system_error());
    archive_.reset(::unzOpen64(path_.c_str()));
    if (!archive_) pantile::detail::refuse("{}: it is empty, truncated or no .npz file", path_);
    int status = ::unzGoToFirstFile(archive_.get());
    for (; status == UNZ_OK; status = ::unzGoToNextFile(archive_.get())) {
      std::array<char, 1024> name{};
      require(::unzGetCurrentFileInfo64(archive_.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0));
      const std::string_view entry = name.data();
      if (entry.ends_with(suffix)) names_.emplace_back(entry.substr(0, entry.size() - suffix.size()));
    }
    if (status != UNZ_END_OF_LIST_OF_FILE) require(status);
  }

  /// As they were given to numpy.savez.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  [[nodiscard]] pantile::detail::npy_file read(const std::string& name) const {
    constexpr int case_sensitive = 1;
    require(::unzLocateFile(archive_.get(), (name + std::string(suffix)).c_str(), case_sensitive));
    require(::unzOpenCurrentFile(archive_.get()));
    std::string bytes;
    std::array<char, 65536> block{};
    while (const int count = ::unzReadCurrentFile(archive_.get(), block.data(), block.size())) {
      require(std::min(count, UNZ_OK));
      bytes.append(block.data(), count);
    }
    require(::unzCloseCurrentFile(archive_.get()));  // This compares the checksum.
    return {fmt::format("{}[{}]", path_, name), std::move(bytes)};
  }

 private:
  static constexpr std::string_view suffix = ".npy";

  void require(int status) const {
    if (status != UNZ_OK) pantile::detail::refuse("{}: the archive is damaged (zip error {})", path_, status);
  }

  std::string path_;
  std::unique_ptr<void, int (*)(void*)> archive_{nullptr, ::unzClose};
  std::vector<std::string> names_;
};

}  // namespace apps
