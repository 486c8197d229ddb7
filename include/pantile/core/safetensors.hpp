// Reads the table of contents of safetensors files. The tensors stay where they are, in the files' mappings.
//
// A file is the length of its header as 8 little-endian bytes, the header, and the tensors' bytes. The header is JSON:
//
//   {"fc.weight": {"dtype": "F32", "shape": [10, 512], "data_offsets": [0, 20480]}, "__metadata__": {...}}
#pragma once

#include <pantile/core/json.hpp>
#include <pantile/core/mapped_file.hpp>

#include <cstring>
#include <map>

namespace pantile::detail {

class safetensors_files {
 public:
  struct tensor {
    std::string path;
    std::string type;  ///< As the format names it: "F32", "BF16", "I64", "BOOL" and so on.
    std::vector<std::uint64_t> shape;
    shared_bytes bytes;
  };

  std::map<std::string, tensor, std::less<>> tensors;
  std::vector<shared_bytes> files;

  safetensors_files() = default;

  /// Several files are the shards of one model. Refuses a damaged file, and a name that two of them have.
  explicit safetensors_files(std::span<const std::string> paths) {
    for (const std::string& path : paths) {
      files.push_back(map_file(path));
      concerning(path, [&] { add(path, files.back()); });
    }
  }

 private:
  void add(const std::string& path, const shared_bytes& file) {
    constexpr std::uint64_t longest_header = 100'000'000;
    std::uint64_t length = 0;
    if (file.size() <= sizeof length || file.view()[sizeof length] != '{') refuse("it is not a safetensors file");
    std::memcpy(&length, file.data(), sizeof length);
    if (length > std::min(longest_header, file.size() - sizeof length))
      refuse("it is truncated or damaged: its header has {} bytes, and the file has {}", length, file.size());
    const auto header = nlohmann::json::parse(file.view().substr(sizeof length, length), nullptr, false);
    if (!header.is_object()) refuse("it is damaged: its header is not JSON");
    refuse_outsize(header);
    const shared_bytes data = file.slice(sizeof length + length, std::string_view::npos);
    for (const auto& entry : header.items()) {
      if (entry.key() == "__metadata__") continue;
      const auto [known, is_new] = tensors.try_emplace(entry.key(), read_entry(path, entry.key(), entry.value(), data));
      if (!is_new) refuse("it has a tensor '{}', and so has {}", entry.key(), known->second.path);
    }
  }

  static tensor read_entry(const std::string& path, const std::string& name, const nlohmann::json& entry,
                           const shared_bytes& data) {
    const auto is_list = [&](const char* key) {
      return entry.contains(key) && entry[key].is_array() &&
             std::ranges::all_of(entry[key], [](const nlohmann::json& each) { return each.is_number_unsigned(); });
    };
    if (!is_list("shape") || !is_list("data_offsets") || entry["data_offsets"].size() != 2 ||
        !entry.contains("dtype") || !entry["dtype"].is_string())
      refuse("it is damaged: the tensor '{}' needs a dtype, a shape and two data_offsets", name);
    const auto [start, end] = entry["data_offsets"].get<std::array<std::uint64_t, 2>>();
    if (start > end || end > data.size())
      refuse("it is truncated or damaged: the tensor '{}' takes bytes {} to {} of its data, and there are {}", name,
             start, end, data.size());
    return {path, entry["dtype"], entry["shape"], data.slice(start, end - start)};
  }
};

}  // namespace pantile::detail
