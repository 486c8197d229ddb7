// Whole-file input and output. An output appears complete or not at all.
#pragma once

#include <pantile/core/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>

namespace pantile::detail {

inline std::string last_system_error() { return std::generic_category().message(errno); }

class descriptor {
 public:
  explicit descriptor(int number) : number_(number) {}
  descriptor(const descriptor&) = delete;
  descriptor& operator=(const descriptor&) = delete;
  ~descriptor() { close(); }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }
  bool close() { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

  [[nodiscard]] bool write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) bytes.remove_prefix(written);
    }
    return true;
  }

  [[nodiscard]] bool read_to_end(std::string& bytes) const {
    std::array<char, 65536> block{};
    while (true) {
      const ssize_t count = ::read(number_, block.data(), block.size());
      if (count == 0) return true;
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) bytes.append(block.data(), count);
    }
  }

 private:
  int number_;
};

/// Throws a refusal that names `path` if it cannot be read.
inline std::string read_file(const std::filesystem::path& path) {
  const descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.is_open() && ::fstat(file.number(), &status) == 0 && S_ISCHR(status.st_mode)) {
    refuse("{}: cannot read it: it is a device, not a file", path.string());
  }
  std::string bytes;
  bytes.reserve(status.st_size);
  if (!file.is_open() || !file.read_to_end(bytes)) refuse("{}: cannot read it: {}", path.string(), last_system_error());
  return bytes;
}

/// Takes the pieces of an output in order, and throws if it cannot.
using byte_sink = std::function<void(std::string_view)>;
/// Gives an output to a sink piece by piece, so that a large one is never whole in memory.
using byte_source = std::function<void(const byte_sink&)>;

/// Bytes on their way to `path`. Until `commit`, whatever was there stays; so a command with several outputs can
/// prepare them all before it replaces any.
class pending_file {
 public:
  pending_file(std::filesystem::path path, std::string_view bytes)
      : pending_file(std::move(path), byte_source([bytes](const byte_sink& sink) { sink(bytes); })) {}

  pending_file(std::filesystem::path path, const byte_source& source) : path_(std::move(path)) {
    struct stat status{};
    const bool exists = ::stat(path_.c_str(), &status) == 0;
    // Pipes and devices cannot be replaced, and a link should keep pointing at its file.
    const bool in_place = exists && !S_ISREG(status.st_mode);
    if (!in_place) {
      static std::atomic<unsigned> serial;
      std::error_code unresolved;
      if (auto real = std::filesystem::canonical(path_, unresolved); !unresolved) path_ = std::move(real);
      draft_ = path_.parent_path() / fmt::format(".pantile-{}-{}.part", ::getpid(), serial++);
    }
    descriptor file(in_place ? ::open(path_.c_str(), O_WRONLY | O_CLOEXEC)
                             : ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file.is_open()) draft_.clear();
    if (file.is_open() && exists && !in_place) ::fchmod(file.number(), status.st_mode & 0777U);
    if (!file.is_open()) give_up();
    try {
      source([&](std::string_view piece) {
        if (!file.write(piece)) give_up();
      });
    } catch (...) {
      discard();
      throw;
    }
    if (!file.close()) give_up();
  }
  pending_file(const pending_file&) = delete;
  pending_file& operator=(const pending_file&) = delete;
  ~pending_file() { discard(); }

  void commit() {
    if (!draft_.empty() && ::rename(draft_.c_str(), path_.c_str()) != 0) give_up();
    draft_.clear();
  }

 private:
  void discard() {
    if (!draft_.empty()) ::unlink(draft_.c_str());
    draft_.clear();
  }

  [[noreturn]] void give_up() {
    const std::string cause = last_system_error();
    discard();
    refuse("{}: cannot write it: {}", path_.string(), cause);
  }

  std::filesystem::path path_;
  std::filesystem::path draft_;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  pending_file(path, bytes).commit();
}

}  // namespace pantile::detail
