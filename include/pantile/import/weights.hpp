// Keeps a file's weights in memory once. MLIR's parser needs a text whole, and copies each constant twice more, so long
// hexadecimal strings are decoded here first and the parser sees only a stand-in:
//
//   dense<"0x0000803F...">        becomes   dense_resource<pantile_weights_0>
//   w: "0x040000000000803F..."    becomes   w: "0x01000000" and the text pantile_weights_1, in hexadecimal
//
// After parsing, each of those resources is pointed at its decoded bytes.
#pragma once

#include <pantile/core/mapped_file.hpp>
#include <pantile/core/text.hpp>

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinDialect.h>
#include <mlir/IR/DialectResourceBlobManager.h>

namespace pantile::detail::importer {

/// A blob that keeps `bytes` alive.
inline mlir::AsmResourceBlob blob_of(const shared_bytes& bytes, std::size_t alignment) {
  return mlir::UnmanagedAsmResourceBlob::allocateWithAlign(
      {bytes.data(), bytes.size()}, alignment,
      [bytes](void* /*start*/, std::size_t /*count*/, std::size_t /*alignment*/) {});
}

/// The blob's bytes, which then outlive its context without being copied.
inline shared_bytes share(mlir::AsmResourceBlob& blob) {
  if (blob.getData().empty()) return {};
  const auto owner = std::make_shared<const mlir::AsmResourceBlob>(std::move(blob));
  shared_bytes bytes({owner->getData().data(), owner->getData().size()}, owner);
  blob = blob_of(bytes, owner->getDataAlignment());
  return bytes;
}

class text_weights {
 public:
  /// Returns `text` with stand-ins for its long strings. Every line stays where it is.
  std::string extract(const shared_bytes& text) {
    constexpr std::string_view opening = "\"0x";
    std::string rest;
    for (std::size_t next = 0;;) {
      const std::size_t quote = text.view().find(opening, next);
      rest += text.view().substr(next, quote - next);
      if (quote == std::string_view::npos) return rest;
      next = quote + opening.size();
      const shared_bytes digits = up_to_quote(text.slice(next, std::string_view::npos));
      const std::string_view after = text.view().substr(next + digits.size());
      if (digits.size() >= least_digits && !after.empty() && replace(rest, digits, after)) {
        next += digits.size() + 1;
      } else {
        rest += opening;
      }
    }
  }

  /// Call it once the text from `extract` has been parsed.
  void restore(mlir::MLIRContext& context) const {
    auto& blobs = mlir::DenseResourceElementsHandle::getManagerInterface(&context).getBlobManager();
    std::vector<std::pair<llvm::StringRef, std::size_t>> found;
    blobs.getBlobMap([&](const auto& entries) {
      for (const auto& entry : entries) {
        const mlir::AsmResourceBlob* blob = entry.second.getBlob();
        llvm::StringRef label =
            blob == nullptr ? entry.first() : llvm::StringRef(blob->getData().data(), blob->getData().size());
        std::size_t number = 0;
        if (label.consume_front(prefix) && !label.getAsInteger(10, number) && number < decoded_.size())
          found.emplace_back(entry.first(), number);
      }
    });
    for (const auto& [key, number] : found) blobs.update(key, blob_of(decoded_[number], alignof(std::max_align_t)));
  }

 private:
  static constexpr std::size_t least_digits = 32 << 10;
  static constexpr std::string_view prefix = "pantile_weights_";

  static shared_bytes up_to_quote(const shared_bytes& text) {
    std::size_t length = 0;
    visit_chunks_while(text, [&](std::string_view chunk) {
      const std::size_t quote = chunk.find('"');
      length += std::min(quote, chunk.size());
      return quote == std::string_view::npos;
    });
    return text.slice(0, length);
  }

  /// Adds a stand-in to `before`, unless the string is left to the parser.
  bool replace(std::string& before, const shared_bytes& digits, std::string_view after) {
    constexpr std::string_view dense = "dense<";
    constexpr std::size_t type_length = 512;
    const std::string label = fmt::format("{}{}", prefix, decoded_.size());
    if (before.ends_with(dense)) {
      // A dense attribute packs its booleans into bits, and a resource does not. A global's type comes before it.
      const std::string_view near =
          std::string_view(before).substr(before.size() - std::min(before.size(), type_length));
      const auto has_booleans = [](std::string_view text) { return text.find("xi1>") != std::string_view::npos; };
      if (has_booleans(near) || has_booleans(after.substr(0, type_length)) || !decode(digits)) return false;
      before.replace(before.size() - dense.size(), dense.size(), "dense_resource<" + label);
      return true;
    }
    // Only a resource has a string after a colon. Its first four bytes give its alignment.
    constexpr std::size_t alignment_digits = 8;
    if (!trimmed(before).ends_with(':') || !decode(digits.slice(alignment_digits, std::string_view::npos)))
      return false;
    before += fmt::format("\"0x01000000{}\"", llvm::toHex(label));
    return true;
  }

  /// Returns false, and keeps nothing, if the digits are not pairs of hexadecimal ones.
  bool decode(const shared_bytes& digits) {
    if (digits.size() % 2 != 0) return false;
    unsigned all = 0;
    shared_bytes bytes = make_aligned_bytes(digits.size() / 2, [&](char* start) {
      visit_chunks(digits, [&](std::string_view chunk) {
        char* next = start;
        unsigned seen = 0;
        for (const char *pair = chunk.data(), *end = pair + chunk.size(); pair != end; pair += 2) {
          const unsigned value = (llvm::hexDigitValue(pair[0]) << 4U) | llvm::hexDigitValue(pair[1]);
          seen |= value;
          *next++ = static_cast<char>(value);
        }
        start = next;
        all |= seen;
      });
    });
    // What is no digit has the value -1.
    if (all > 0xff) return false;
    decoded_.push_back(std::move(bytes));
    return true;
  }

  std::vector<shared_bytes> decoded_;
};

}  // namespace pantile::detail::importer
