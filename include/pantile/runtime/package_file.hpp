// Packages on disk. docs/formats.md describes the format; every version that was released must stay readable.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/json.hpp>
#include <pantile/runtime/package.hpp>
#include <pantile/runtime/shapes.hpp>

#include <nlohmann/json.hpp>

#include <unordered_map>

namespace pantile {
namespace detail {

inline constexpr std::string_view package_magic = "pantile-package ";
inline constexpr int package_version = 1;
inline constexpr std::array<std::string_view, 4> role_names{"input", "output", "temporary", "constant"};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(tuning_info, device, shape, microseconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(extent_info, name, size, limit, base, scale, offset, divisor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(tensor_map_info, buffer, box, swizzle_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(grid_axis, extent, tile, grain, overhead)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(kernel_info, name, schedule, buffers, tensor_maps, grid, cluster, persistent,
                                   threads, shared_bytes, registers)

/// 64-bit FNV-1a. It catches damage, not forgery: a package is a program, and is trusted like one.
inline std::string checksum_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

/// Holds equal blobs once, since candidates share their constants.
class blob_store {
 public:
  nlohmann::json add(std::string_view blob) {
    const auto [entry, is_new] = offsets_.try_emplace(blob, bytes_.size());
    if (is_new) bytes_ += blob;
    return {{"offset", entry->second}, {"bytes", blob.size()}};
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::unordered_map<std::string_view, std::size_t> offsets_;
  std::string bytes_;
};

inline nlohmann::json encode_manifest(const program& contents, blob_store& blobs) {
  nlohmann::json manifest{{"name", contents.name},
                          {"target", contents.target},
                          {"instruction_set", contents.instruction_set},
                          {"extents", contents.extents},
                          {"kernels", contents.kernels},
                          {"code", blobs.add(contents.code)},
                          {"model", blobs.add(contents.model)},
                          {"buffers", nlohmann::json::array()}};
  for (const buffer_info& buffer : contents.buffers) {
    manifest["buffers"].push_back({{"name", buffer.name},
                                   {"role", role_names.at(static_cast<std::size_t>(buffer.role))},
                                   {"type", name_of(buffer.type)},
                                   {"dimensions", buffer.dimensions},
                                   {"base_alignment", buffer.base_alignment},
                                   {"row_alignment", buffer.row_alignment},
                                   {"needs_clearing", buffer.needs_clearing},
                                   {"contents", blobs.add(buffer.contents.view())}});
  }
  manifest["tuning"] = contents.tuning;
  return manifest;
}

inline std::string encode_package(const program& contents) {
  blob_store blobs;
  nlohmann::json manifest = encode_manifest(contents, blobs);
  manifest["candidates"] = nlohmann::json::array();
  for (const program& candidate : contents.candidates)
    manifest["candidates"].push_back(encode_manifest(candidate, blobs));
  const std::string body =
      manifest.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n' + blobs.bytes();
  return fmt::format("{}{} {}\n", package_magic, package_version, checksum_of(body)) + body;
}

/// Checks all that the runtime relies on to stay within its own tables.
inline void validate(const program& contents) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) refuse("it is damaged: {}", what);
  };
  const auto within = [](std::int64_t index, const auto& table) { return index >= 0 && index < std::ssize(table); };
  const auto is_alignment = [](int bytes) { return bytes <= 256 && std::has_single_bit(static_cast<unsigned>(bytes)); };
  for (const extent_info& extent : contents.extents) {
    require(is_identifier(extent.name) && extent.limit <= largest_extent, "bad extent");
    require(extent.size == dynamic || (extent.size >= 1 && extent.size <= largest_extent), "bad extent");
    const auto is_small = [](std::int64_t value) { return value >= -largest_extent && value <= largest_extent; };
    require(extent.base < &extent - contents.extents.data() && is_small(extent.scale) && is_small(extent.offset) &&
                extent.divisor >= 1,
            "bad derived extent");
  }
  require(std::ranges::is_partitioned(contents.buffers, &buffer_info::is_argument), "buffers out of order");
  for (const buffer_info& buffer : contents.buffers) {
    require(is_alignment(buffer.base_alignment) && is_alignment(buffer.row_alignment), "bad alignment");
    std::vector<std::int64_t> shape;
    for (const int dimension : buffer.dimensions) {
      require(within(dimension, contents.extents), "a buffer names no extent");
      shape.push_back(contents.extents[dimension].size);
    }
    require(buffer.role != buffer_role::constant || std::ssize(buffer.contents) == checked_bytes(buffer.type, shape),
            "a constant has the wrong size");
  }
  for (const kernel_info& kernel : contents.kernels) {
    require(kernel.cluster >= 1 && kernel.cluster <= 16 && kernel.threads >= 1 && kernel.threads <= 1024 &&
                kernel.shared_bytes >= 0 && kernel.shared_bytes <= 1 << 30,
            "bad launch sizes");
    for (const int buffer : kernel.buffers) require(within(buffer, contents.buffers), "a kernel names no buffer");
    for (const grid_axis& axis : kernel.grid)
      require(within(axis.extent, contents.extents) && axis.tile >= 1 && axis.grain >= 1 && axis.overhead >= 0,
              "bad grid");
    for (const tensor_map_info& map : kernel.tensor_maps) {
      require(within(map.buffer, contents.buffers) && map.box.size() >= 2 && map.box.size() <= 5 &&
                  map.box.size() == contents.buffers[map.buffer].dimensions.size(),
              "bad tensor map");
    }
  }
}

inline program decode_manifest(const nlohmann::json& manifest, std::string_view blobs) {
  const auto blob = [&](const nlohmann::json& span) {
    const auto offset = span.at("offset").get<std::size_t>();
    const auto bytes = span.at("bytes").get<std::size_t>();
    if (offset > blobs.size() || bytes > blobs.size() - offset) refuse("it is damaged: a section runs past its end");
    return std::string(blobs.substr(offset, bytes));
  };
  program contents;
  manifest.at("name").get_to(contents.name);
  manifest.at("target").get_to(contents.target);
  manifest.at("instruction_set").get_to(contents.instruction_set);
  manifest.at("extents").get_to(contents.extents);
  manifest.at("kernels").get_to(contents.kernels);
  manifest.at("tuning").get_to(contents.tuning);
  contents.code = blob(manifest.at("code"));
  contents.model = blob(manifest.at("model"));
  for (const auto& entry : manifest.at("buffers")) {
    const auto* role = std::ranges::find(role_names, entry.at("role").get<std::string>());
    const auto type = element_named(entry.at("type").get<std::string>());
    if (role == role_names.end() || !type) refuse("it is damaged: a buffer has an unknown role or type");
    contents.buffers.push_back({.name = entry.at("name"),
                                .role = static_cast<buffer_role>(role - role_names.begin()),
                                .type = *type,
                                .dimensions = entry.at("dimensions"),
                                .base_alignment = entry.at("base_alignment"),
                                .row_alignment = entry.at("row_alignment"),
                                .needs_clearing = entry.at("needs_clearing"),
                                .contents = shared_bytes(blob(entry.at("contents")))});
  }
  validate(contents);
  return contents;
}

inline program decode_package(std::string_view file) {
  const auto take_line = [&] {
    const std::string_view line = file.substr(0, file.find('\n'));
    file.remove_prefix(std::min(line.size() + 1, file.size()));
    return line;
  };
  if (!file.starts_with(package_magic)) refuse("it is not a pantile package");
  const auto words = split(take_line(), " ");
  const std::int64_t version = words.size() > 1 ? parse_integer(words[1]).value_or(0) : 0;
  if (version > package_version) {
    refuse("it has format version {}, and this pantile reads up to {}; use a newer one", version, package_version);
  }
  if (version < 1 || words.size() != 3 || words[2] != checksum_of(file)) {
    refuse("it is truncated or damaged: its checksum does not match");
  }
  try {
    const auto manifest = nlohmann::json::parse(take_line());
    refuse_outsize(manifest);
    program contents = decode_manifest(manifest, file);
    for (const auto& entry : manifest.at("candidates")) contents.candidates.push_back(decode_manifest(entry, file));
    return contents;
  } catch (const nlohmann::json::exception& problem) {
    refuse("it is damaged: {}", problem.what());
  }
}

}  // namespace detail

inline void save_package(const std::filesystem::path& path, const package& compiled) {
  detail::write_file(path, detail::encode_package(compiled.detail_contents()));
}

inline package load_package(const std::filesystem::path& path) {
  const std::string file = detail::read_file(path);
  return package(detail::concerning(path.string(), [&] { return detail::decode_package(file); }));
}

}  // namespace pantile
