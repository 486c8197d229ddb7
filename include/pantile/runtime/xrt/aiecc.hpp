// Builds a package's design with mlir-aie's aiecc: an xclbin and an instruction stream for each kernel.
#pragma once

#include <pantile/core/process.hpp>
#include <pantile/runtime/package.hpp>

namespace pantile::detail::xrt {

inline constexpr std::string_view least_mlir_aie = "1.4.5";

inline std::filesystem::path find_aiecc() { return find_tool("aiecc"); }

/// The program and the flags that are the same for every kernel. Refuses if there is no aiecc.
inline std::vector<std::string> aiecc_command() {
  if (find_aiecc().empty()) {
    refuse(
        "aiecc is not on the PATH; install mlir-aie {} or later, or use --emit aie and take the design to a machine "
        "that has it",
        least_mlir_aie);
  }
  // The first two choose Peano in releases whose default is Chess.
  std::vector<std::string> words{find_aiecc(), "--no-xchesscc", "--no-xbridge", "--get-npu-insts", "--get-xclbin"};
  const std::string more = environment("PANTILE_AIECC_FLAGS");
  for (const std::string_view flag : split(more, " \t\n")) words.emplace_back(flag);
  return words;
}

/// Works in a folder that it makes, and returns the names of the results there: NAME.mlir, and KERNEL.xclbin and
/// KERNEL.bin for each kernel.
inline std::vector<std::string> build_design(const program& contents, const std::filesystem::path& work) {
  const std::vector<std::string> command = aiecc_command();
  const auto file_name = [](const std::string& stem, std::string_view ending) {
    if (stem.empty() || stem.starts_with('-') || stem.find('/') != std::string::npos)
      refuse("'{}' cannot name a file", stem);
    return stem + std::string(ending);
  };
  std::vector<std::string> results{file_name(contents.name, ".mlir")};
  std::error_code problem;
  if (std::filesystem::create_directories(work, problem); problem)
    refuse("{}: cannot make it: {}", work.string(), problem.message());
  write_file(work / results.front(), contents.code);
  for (const kernel_info& kernel : contents.kernels) {
    const std::array names{file_name(kernel.name, ".xclbin"), file_name(kernel.name, ".bin")};
    if (std::ranges::find(results, names[0]) != results.end()) continue;  // It is launched several times.
    std::vector<std::string> words = command;
    words.insert(words.end(), {"--device-name=" + kernel.name, "--xclbin-name=" + names[0],
                               "--npu-insts-name=" + names[1], results.front()});
    if (!run_process(words, {.folder = work, .captures_output = false}).succeeded)
      refuse("aiecc failed; the design and its work are in {}", work.string());
    for (const std::string& name : names) {
      if (!std::filesystem::exists(work / name, problem))
        refuse("aiecc did not write {}; its work is in {}", name, work.string());
      results.push_back(name);
    }
  }
  return results;
}

/// A folder with a design's results. aiecc takes minutes, so they are kept in the cache, where a folder appears whole
/// by renaming. Without a cache they last as long as this object.
class built_design {
 public:
  explicit built_design(const program& contents) {
    namespace files = std::filesystem;
    std::error_code problem;
    const std::string key = fmt::format("{}\n{}\n{}\n{}", join(aiecc_command(), " "),
                                        files::last_write_time(find_aiecc(), problem).time_since_epoch().count(),
                                        contents.name, contents.code);
    const files::path cache = cache_folder();
    const files::path kept = cache / fmt::format("aiecc-{:016x}", std::hash<std::string>()(key));
    if (!cache.empty() && files::exists(kept / "key", problem) && read_file(kept / "key") == key) {
      folder_ = kept;
      return;
    }
    files::create_directories(cache, problem);
    const bool has_cache = !cache.empty() && ::access(cache.c_str(), W_OK) == 0;
    std::string work = (has_cache ? cache : files::temp_directory_path(problem)) / "aiecc-work-XXXXXX";
    if (::mkdtemp(work.data()) == nullptr) refuse("{}: cannot make it: {}", work, last_system_error());
    build_design(contents, work);
    write_file(files::path(work) / "key", key);
    if (has_cache) files::rename(work, kept, problem);
    is_temporary_ = !has_cache || problem;
    folder_ = is_temporary_ ? files::path(work) : kept;
  }
  built_design(const built_design&) = delete;
  built_design& operator=(const built_design&) = delete;
  ~built_design() {
    std::error_code ignored;
    if (is_temporary_) std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  bool is_temporary_ = false;
};

}  // namespace pantile::detail::xrt
