// The emulated device's memory. It knows the exact bounds of every allocation, so a stray access is an error.
#pragma once

#include <pantile/core/error.hpp>

#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <new>

namespace pantile::detail::xe_model {

inline std::byte* host_pointer(std::uint64_t address) { return std::bit_cast<std::byte*>(address); }

class device_memory {
 public:
  /// Fresh memory reads as NaN in every floating-point type.
  static constexpr int poison = 0xff;

  std::uint64_t allocate(std::size_t bytes) {
    // The gap keeps an access just past one allocation from landing in the next.
    block fresh{{static_cast<std::byte*>(::operator new(bytes + gap, alignment)), {}}, bytes};
    std::memset(fresh.start.get(), poison, bytes);
    const auto address = std::bit_cast<std::uint64_t>(fresh.start.get());
    blocks_.emplace(address, std::move(fresh));
    return address;
  }

  /// Makes the first `bytes` of an allocation a fresh one. They must be no more than it was made with.
  void renew(std::uint64_t address, std::size_t bytes) {
    blocks_.at(address).bytes = bytes;
    std::memset(host_pointer(address), poison, bytes);
  }

  [[nodiscard]] bool holds(std::uint64_t address, std::uint64_t bytes) const {
    auto found = blocks_.upper_bound(address);
    if (found == blocks_.begin()) return false;
    --found;
    return bytes <= found->second.bytes && address - found->first <= found->second.bytes - bytes;
  }

 private:
  static constexpr std::align_val_t alignment{256};
  static constexpr std::size_t gap = 4096;

  struct release {
    void operator()(std::byte* start) const { ::operator delete(start, alignment); }
  };
  struct block {
    std::unique_ptr<std::byte, release> start;
    std::size_t bytes = 0;
  };

  std::map<std::uint64_t, block> blocks_;
};

}  // namespace pantile::detail::xe_model
