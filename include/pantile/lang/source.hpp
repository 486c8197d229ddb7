// A program as the compiler receives it from a kernel function or from the importer.
#pragma once

#include <pantile/core/extents.hpp>
#include <pantile/lang/builder.hpp>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace pantile::detail {

/// (base * scale + offset) / divisor, where `base` names an earlier size. The launch works it out.
struct derived_size {
  std::string base;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  std::int64_t divisor = 1;
};

struct program_source {
  std::string name;
  std::vector<std::string> argument_names;
  extents sizes;
  /// Declares the arguments and emits the kernels through `building()`. It runs once.
  std::function<void()> emit;
  std::map<std::string, derived_size, std::less<>> derived{};  ///< For some of the dynamic `sizes`.
  bool is_imported = false;
  std::map<std::size_t, std::vector<std::string>> assertions{};  ///< By the buffer; see `buffer_info`.
};

}  // namespace pantile::detail
