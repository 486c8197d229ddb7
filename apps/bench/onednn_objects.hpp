// What the peers that call oneDNN's C interface share.
#pragma once

#include <pantile/core/error.hpp>

#include <memory>
#include <vector>

namespace apps {

/// Owns the library's objects, and destroys the last made first.
class onednn_objects {
 public:
  onednn_objects() = default;
  onednn_objects(const onednn_objects&) = delete;
  onednn_objects& operator=(const onednn_objects&) = delete;

 protected:
  using destructor = int (*)(void*);

  /// dnnl_exec_arg_t
  struct argument {
    int role;
    void* memory;
  };

  ~onednn_objects() {
    while (!owned_.empty()) owned_.pop_back();
  }

  static void check(int status) {
    if (status != 0) pantile::detail::refuse("oneDNN gave status {}", status);
  }

  template <class Create, class... Arguments>
  void* own(destructor destroy, Create create, Arguments... arguments) {
    void* handle = nullptr;
    check(create(&handle, arguments...));
    return owned_.emplace_back(handle, destroy).get();
  }

 private:
  std::vector<std::unique_ptr<void, destructor>> owned_;
};

}  // namespace apps
