// Keeps compiled programs on disk, so that the same kernel is compiled once.
//
// An entry is a package without its constants' values, in a file that is named by a hash of all that went into it.
// Entries appear by renaming and never change, so any number of processes may share a folder. The cache only saves
// time: an entry that cannot be read or written is a miss.
#pragma once

#include <pantile/driver/compile.hpp>
#include <pantile/runtime/package_file.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <mlir/IR/Verifier.h>

#include <dlfcn.h>
#include <sys/stat.h>

namespace pantile::detail {

/// Tells builds apart by the files that hold pantile's code, MLIR's and LLVM's.
inline std::string build_identity() {
  std::string identity;
  const auto add = [&](const char* path) {
    if (struct stat file{}; path != nullptr && ::stat(path, &file) == 0)
      identity += fmt::format("{} {} {} {}.{}\n", file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                              file.st_mtim.tv_nsec);
  };
  add("/proc/self/exe");
  for (const void* code : {reinterpret_cast<const void*>(&build_identity), reinterpret_cast<const void*>(&mlir::verify),
                           reinterpret_cast<const void*>(&llvm::pruneCache)}) {
    Dl_info library{};
    if (::dladdr(code, &library) != 0 && std::string_view(library.dli_fname).find(".so") != std::string_view::npos)
      add(library.dli_fname);
  }
  return identity;
}

class compile_cache {
 public:
  /// With an empty `key`, or with no folder in the request, it holds nothing.
  compile_cache(const request& job, const std::string& key) {
    if (key.empty() || job.cache_folder.empty()) return;
    static const std::string build = build_identity();
    // LLVM's pruning removes only files with this prefix.
    file_ = std::filesystem::path(job.cache_folder) /
            ("llvmcache-" + llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(build + key)), true));
  }

  /// Its constants come back as temporaries; `adopt_constants` restores them.
  [[nodiscard]] std::optional<program> find() const {
    try {
      return file_.empty() ? std::nullopt : std::optional(read_package_file(file_));
    } catch (const error&) {
      return std::nullopt;
    }
  }

  void store(program contents) const {
    constexpr std::uint64_t most_bytes = 256 << 20;
    if (file_.empty()) return;
    forget_constants(contents);
    std::error_code unwritable;
    std::filesystem::create_directories(file_.parent_path(), unwritable);
    try {
      write_package_file(file_, contents);
    } catch (const error&) {
      return;
    }
    llvm::CachePruningPolicy policy;
    policy.MaxSizeBytes = most_bytes;
    llvm::pruneCache(file_.parent_path().string(), policy);
  }

 private:
  static void forget_constants(program& contents) {
    for (buffer_info& buffer : contents.buffers) {
      if (buffer.role == buffer_role::constant) buffer.role = buffer_role::temporary;
      buffer.contents = {};
    }
    for (program& candidate : contents.candidates) forget_constants(candidate);
  }

  std::filesystem::path file_;
};

}  // namespace pantile::detail
