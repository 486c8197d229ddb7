// XRT, opened at run time. Its C interface has no hardware contexts, which an NPU needs, so these are the C++ functions
// of xrt_device.h, xrt_hw_context.h, xrt_kernel.h and xrt_bo.h, under their mangled names.
//
// Each of those classes holds one std::shared_ptr and nothing else. So an `object` stands for any of them: a
// constructor fills an empty one, and its own destructor lets go of it.
#pragma once

#include <pantile/runtime/shared_library.hpp>

#include <any>
#include <array>
#include <chrono>
#include <memory>

namespace pantile::detail::xrt {

using object = std::shared_ptr<void>;
using uuid = std::array<unsigned char, 16>;

inline constexpr std::uint32_t cacheable = 1U << 24U;
inline constexpr std::uint32_t host_only = 1U << 29U;
inline constexpr int to_device = 0;
inline constexpr int from_device = 1;
inline constexpr std::uint8_t shared_access = 1;
inline constexpr unsigned device_name_query = 5;
inline constexpr int completed = 4;
inline constexpr int timed_out = 8;

struct functions {
  /// The version of XRT that a caller was built against, which decides the form of some answers.
  using abi = std::array<unsigned, 3>;

  shared_library library{"XRT", {"libxrt_coreutil.so.2", "/opt/xilinx/xrt/lib/libxrt_coreutil.so.2"}};
  void (*open_device)(object*, unsigned) = library["_ZN3xrt6deviceC1Ej"];
  std::any (*query)(const object*, unsigned,
                    const abi&) = library["_ZNK3xrt6device12get_info_stdENS_4info6deviceERKNS_6detail3abiE"];
  void (*read_xclbin)(object*, const std::string&) =
      library["_ZN3xrt6xclbinC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"];
  /// xrt::uuid has a copy constructor of its own, so it is returned through a first argument.
  void (*register_xclbin)(uuid*, object*, const object&) = library["_ZN3xrt6device15register_xclbinERKNS_6xclbinE"];
  void (*open_context)(object*, const object&, const uuid&,
                       std::uint8_t) = library["_ZN3xrt10hw_contextC1ERKNS_6deviceERKNS_4uuidENS0_11access_modeE"];
  void (*open_kernel)(object*, const object&, const std::string&) =
      library["_ZN3xrt6kernelC1ERKNS_10hw_contextERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"];
  int (*group_of)(const object*, int) = library["_ZNK3xrt6kernel8group_idEi"];
  void (*new_buffer)(object*, const object&, std::size_t, std::uint32_t,
                     std::uint32_t) = library["_ZN3xrt2boC1ERKNS_6deviceEmNS0_5flagsEj"];
  void* (*map)(object*) = library["_ZN3xrt2bo3mapEv"];
  void (*sync)(object*, int, std::size_t, std::size_t) = library["_ZN3xrt2bo4syncE18xclBOSyncDirectionmm"];
  void (*new_run)(object*, const object&) = library["_ZN3xrt3runC1ERKNS_6kernelE"];
  void (*set_value)(object*, int, const void*, std::size_t) = library["_ZN3xrt3run16set_arg_at_indexEiPKvm"];
  void (*set_buffer)(object*, int, const object&) = library["_ZN3xrt3run16set_arg_at_indexEiRKNS_2boE"];
  void (*start)(object*) = library["_ZN3xrt3run5startEv"];
  int (*wait)(const object*, const std::chrono::milliseconds&) =
      library["_ZNK3xrt3run4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"];
};

/// Refuses if XRT is not installed.
inline const functions& api() {
  static const functions loaded;
  return loaded;
}

/// XRT reports by exceptions of its own. This turns them into refusals that say what was being done.
template <class Call>
auto attempt(std::string_view what, const Call& call) {
  try {
    return call();
  } catch (const error&) {
    throw;
  } catch (const std::exception& problem) {
    refuse("XRT cannot {}: {}", what, problem.what());
  }
}

/// The machine's first XRT device.
struct device {
  object handle;
  std::string name;

  device() {
    constexpr functions::abi version{2, 18, (2U << 16U) + 18};
    attempt("open an NPU", [&] {
      api().open_device(&handle, 0);
      name = std::any_cast<std::string>(api().query(&handle, device_name_query, version));
    });
  }

  /// The target whose designs it runs; empty if it is no NPU. The driver has named them in two ways.
  [[nodiscard]] std::string_view target() const {
    if (name.find("npu") == std::string::npos && name.find("NPU") == std::string::npos) return "";
    const bool is_first = name.find("npu1") != std::string::npos || name.find("Phoenix") != std::string::npos;
    return is_first ? "aie-npu1" : "aie-npu2";
  }
};

}  // namespace pantile::detail::xrt
