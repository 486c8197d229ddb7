// Read-only bytes that their copies share. A model's weights pass from the importer through the IR into a package as
// these, and so exist once in memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace pantile::detail {

class shared_bytes {
 public:
  shared_bytes() = default;

  explicit shared_bytes(std::string bytes) {
    auto held = std::make_shared<const std::string>(std::move(bytes));
    view_ = *held;
    owner_ = std::move(held);
  }

  /// `view` must stay valid for as long as `owner` lives. `is_mapped` says that it lies in a read-only mapping of a
  /// file.
  shared_bytes(std::string_view view, std::shared_ptr<const void> owner, bool is_mapped = false)
      : view_(view), owner_(std::move(owner)), is_mapped_(is_mapped) {}

  [[nodiscard]] const char* data() const { return view_.data(); }
  [[nodiscard]] std::size_t size() const { return view_.size(); }
  [[nodiscard]] bool empty() const { return view_.empty(); }
  [[nodiscard]] std::string_view view() const { return view_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return std::as_bytes(std::span(view_)); }
  [[nodiscard]] shared_bytes slice(std::size_t offset, std::size_t count) const {
    return {view_.substr(offset, count), owner_, is_mapped_};
  }
  [[nodiscard]] bool is_mapped() const { return is_mapped_; }

  friend bool operator==(const shared_bytes& left, const shared_bytes& right) { return left.view_ == right.view_; }

 private:
  std::string_view view_;
  std::shared_ptr<const void> owner_;
  bool is_mapped_ = false;
};

}  // namespace pantile::detail
