// Packages on disk. docs/formats.md describes the format; every version that was released must stay readable.
#pragma once

#include <pantile/core/json.hpp>
#include <pantile/core/mapped_file.hpp>
#include <pantile/runtime/package_validation.hpp>

#include <nlohmann/json.hpp>

#include <numeric>
#include <unordered_map>

namespace pantile {
namespace detail {

inline constexpr std::string_view package_magic = "pantile-package ";
inline constexpr int package_version = 2;
inline constexpr std::array<std::string_view, 4> role_names{"input", "output", "temporary", "constant"};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(tuning_info, device, shape, microseconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(extent_term, extent, number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(stride_info, extent, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(extent_info, name, size, limit, base, scale, offset, divisor, others,
                                                is_stride)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(tensor_map_info, buffer, box, swizzle_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(grid_axis, extent, tile, grain, overhead)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(kernel_info, name, schedule, buffers, tensor_maps, grid, cluster,
                                                persistent, threads, shared_bytes, registers, is_alternative, up_to,
                                                strided_alignment)

/// 64-bit FNV-1a. It catches damage, not forgery: a package is a program, and is trusted like one.
inline std::string checksum_of(std::span<const shared_bytes> pieces) {
  std::uint64_t total = 0xcbf29ce484222325;
  for (const shared_bytes& piece : pieces) {
    visit_chunks(piece, [&](std::string_view chunk) {
      std::uint64_t hash = total;
      for (const char byte : chunk) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
      total = hash;
    });
  }
  return fmt::format("{:016x}", total);
}

inline std::string checksum_of(std::string_view bytes) { return checksum_of(std::array{shared_bytes(bytes, nullptr)}); }

inline std::string first_line_for(std::string_view checksum) {
  return fmt::format("{}{} {}\n", package_magic, package_version, checksum);
}

/// Lays out blobs without copying them. Equal ones are placed once, since candidates share their constants.
class blob_layout {
 public:
  std::vector<shared_bytes> pieces;  ///< The blobs, with padding between.

  nlohmann::json add(const shared_bytes& blob) {
    const std::size_t start = blob.empty() ? 0 : round_up(size_, constant_alignment);
    const auto [entry, is_new] = offsets_.try_emplace(blob.view(), start);
    if (is_new && !blob.empty()) {
      pieces.emplace_back(std::string(start - size_, '\0'));
      pieces.push_back(blob);
      size_ = start + blob.size();
    }
    return {{"offset", entry->second}, {"bytes", blob.size()}};
  }

  nlohmann::json add(const std::string& blob) { return add(shared_bytes(blob, nullptr)); }

 private:
  /// Only the start of a blob is read, unless another starts the same way.
  struct hash_of_start {
    std::size_t operator()(std::string_view blob) const {
      return std::hash<std::string_view>()(blob.substr(0, 4096)) + blob.size();
    }
  };
  struct same_bytes {
    bool operator()(std::string_view left, std::string_view right) const {
      return left.size() == right.size() && (left.data() == right.data() || left == right);
    }
  };

  std::unordered_map<std::string_view, std::size_t, hash_of_start, same_bytes> offsets_;
  std::size_t size_ = 0;
};

inline nlohmann::json encode_manifest(const program& contents, blob_layout& blobs) {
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
                                   {"least_pitch", buffer.least_pitch},
                                   {"needs_clearing", buffer.needs_clearing},
                                   {"updated", buffer.is_updated},
                                   {"scalar", buffer.is_scalar},
                                   {"by_value", buffer.is_by_value},
                                   {"strides", buffer.strides},
                                   {"assertions", buffer.assertions},
                                   {"contents", blobs.add(buffer.contents)}});
  }
  manifest["tuning"] = contents.tuning;
  manifest["imported"] = contents.is_imported;
  return manifest;
}

/// All of a package after its first line, in pieces that refer to `contents`.
inline std::vector<shared_bytes> package_body(const program& contents) {
  blob_layout blobs;
  nlohmann::json manifest = encode_manifest(contents, blobs);
  manifest["candidates"] = nlohmann::json::array();
  for (const program& candidate : contents.candidates)
    manifest["candidates"].push_back(encode_manifest(candidate, blobs));
  std::string line = manifest.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const std::int64_t before = std::ssize(first_line_for(checksum_of("")));
  line.resize(round_up(before + std::ssize(line) + 1, constant_alignment) - before, ' ');
  line.back() = '\n';
  blobs.pieces.emplace(blobs.pieces.begin(), std::move(line));
  return std::move(blobs.pieces);
}

/// Gives a package to `sink` piece by piece, and copies no constant.
inline void write_package(const program& contents, const byte_sink& sink) {
  const std::vector<shared_bytes> body = package_body(contents);
  sink(first_line_for(checksum_of(body)));
  for (const shared_bytes& piece : body) visit_chunks(piece, sink);
}

/// Replaces `path` whole or not at all.
inline void write_package_file(const std::filesystem::path& path, const program& contents) {
  pending_file(path, [&](const byte_sink& sink) { write_package(contents, sink); }).commit();
}

/// It copies the constants, so it is for small packages.
inline std::string encode_package(const program& contents) {
  std::string bytes;
  write_package(contents, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

inline program decode_manifest(const nlohmann::json& manifest, const shared_bytes& blobs, std::int64_t version) {
  const auto blob = [&](const nlohmann::json& span) {
    const auto offset = span.at("offset").get<std::size_t>();
    const auto bytes = span.at("bytes").get<std::size_t>();
    if (offset > blobs.size() || bytes > blobs.size() - offset) refuse("it is damaged: a section runs past its end");
    return bytes == 0 ? shared_bytes() : blobs.slice(offset, bytes);
  };
  program contents;
  manifest.at("name").get_to(contents.name);
  manifest.at("target").get_to(contents.target);
  manifest.at("instruction_set").get_to(contents.instruction_set);
  manifest.at("extents").get_to(contents.extents);
  manifest.at("kernels").get_to(contents.kernels);
  manifest.at("tuning").get_to(contents.tuning);
  contents.code = blob(manifest.at("code")).view();
  contents.model = blob(manifest.at("model")).view();
  contents.is_imported = manifest.value("imported", false);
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
                                .contents = blob(entry.at("contents")),
                                .is_updated = entry.value("updated", false),
                                .is_scalar = entry.value("scalar", false),
                                .is_by_value = entry.value("by_value", false),
                                .strides = entry.value("strides", std::vector<stride_info>()),
                                .least_pitch = entry.value("least_pitch", 0),
                                .assertions = entry.value("assertions", std::vector<std::string>())});
  }
  // In version 1 a CPU kernel finds its pointers in a table of all the program's buffers, and constants are not
  // aligned.
  if (version == 1 && contents.target == "cpu") {
    for (buffer_info& buffer : contents.buffers) buffer.contents = private_copy(buffer.contents);
    for (kernel_info& kernel : contents.kernels) {
      kernel.buffers.resize(contents.buffers.size());
      std::iota(kernel.buffers.begin(), kernel.buffers.end(), 0);
    }
  }
  validate(contents);
  return contents;
}

/// Splits off the first line, without its end.
inline std::pair<std::string_view, shared_bytes> split_line(const shared_bytes& bytes) {
  const std::string_view line = bytes.view().substr(0, bytes.view().find('\n'));
  return {line, bytes.slice(std::min(line.size() + 1, bytes.size()), std::string_view::npos)};
}

/// `body` is all after a package's first line. The program's constants share its memory.
inline program decode_body(const shared_bytes& body, std::int64_t version) {
  const auto [line, blobs] = split_line(body);
  try {
    const auto manifest = nlohmann::json::parse(line);
    refuse_outsize(manifest);
    program contents = decode_manifest(manifest, blobs, version);
    for (const auto& entry : manifest.at("candidates"))
      contents.candidates.push_back(decode_manifest(entry, blobs, version));
    return contents;
  } catch (const nlohmann::json::exception& problem) {
    refuse("it is damaged: {}", problem.what());
  }
}

/// The program's constants share the memory of `file`.
inline program decode_package(const shared_bytes& file) {
  if (!file.view().starts_with(package_magic)) refuse("it is not a pantile package");
  const auto [line, body] = split_line(file);
  const auto words = split(line, " ");
  const std::int64_t version = words.size() > 1 ? parse_integer(words[1]).value_or(0) : 0;
  if (version > package_version) {
    refuse("it has format version {}, and this pantile reads up to {}; use a newer one", version, package_version);
  }
  if (version < 1 || words.size() != 3 || words[2] != checksum_of(std::array{body})) {
    refuse("it is truncated or damaged: its checksum does not match");
  }
  return decode_body(body, version);
}

inline program decode_package(std::string_view file) { return decode_package(private_copy({file, nullptr})); }

inline program read_package_file(const std::filesystem::path& path) {
  const shared_bytes file = map_file(path);
  return concerning(path.string(), [&] { return decode_package(file); });
}

}  // namespace detail

/// Writes `compiled` to `path`, which is replaced whole or not at all. Throws `error` if it cannot be written.
inline void save_package(const std::filesystem::path& path, const package& compiled) {
  detail::write_package_file(path, compiled.detail_contents());
}

/// Reads a package of any released format version. Throws `error` if the file is unreadable, damaged or too new.
///
/// A file of 16 MiB or more is mapped. While the package is in use, replace such a file by renaming another onto it, as
/// `save_package` does, and do not write into it.
inline package load_package(const std::filesystem::path& path) { return package(detail::read_package_file(path)); }

}  // namespace pantile
