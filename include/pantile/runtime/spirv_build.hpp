// What Intel's drivers must be told when they build an Xe package's SPIR-V, through OpenCL or Level Zero.
#pragma once

#include <pantile/runtime/package.hpp>

namespace pantile::detail {

/// The register file's mode is an option of the whole build. By default a division may be off by 2.5 ulp, and a square
/// root by 3.
inline std::string spirv_build_options(int registers) {
  return fmt::format("-cl-intel-{}-GRF-per-thread -cl-fp32-correctly-rounded-divide-sqrt", registers);
}

inline void require_xe(const package& compiled, std::string_view interface) {
  if (!compiled.target().starts_with("xe-"))
    refuse("{} was compiled for {}, not for {}", compiled.name(), compiled.target(), interface);
}

/// Refuses a tensor that does not fit in what is left of the memory that it starts in.
inline void require_room(const buffer_info& tensor, std::size_t held, std::size_t needed) {
  if (held == 0) refuse("the pointer for {} is not unified shared memory of this context", tensor.name);
  if (held < needed) refuse("the buffer for {} has {} bytes, and needs {}", tensor.name, held, needed);
}

}  // namespace pantile::detail
