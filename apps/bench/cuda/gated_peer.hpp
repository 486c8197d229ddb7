// The gated feed-forward layer as one would build it on cuBLASLt: two matmuls, and one fused elementwise kernel.
#pragma once

#include "cublaslt.hpp"
#include "ptx_kernel.hpp"

namespace apps {

class gated_peer {
 public:
  gated_peer(const pantile::extents& sizes, const std::vector<const void*>& tensors, const stopwatch& clock)
      : bytes_(2 * sizes.find("M").value_or(1) * sizes.find("N").value_or(1)),
        gate_(bytes_),
        up_(bytes_),
        first_(matmul(sizes), {tensors[0], tensors[1], gate_.pointer()}, clock),
        second_(matmul(sizes), {tensors[0], tensors[2], up_.pointer()}, clock),
        combine_(silu_times(), {gate_.pointer(), up_.pointer()}, tensors[3], bytes_, clock.stream()) {}

  void launch() const {
    first_.launch();
    second_.launch();
    combine_();
  }

 private:
  static matmul_problem matmul(const pantile::extents& sizes) {
    return {.kernel = "matmul_transposed",
            .operands = pantile::element::bf16,
            .result = pantile::element::bf16,
            .sizes = sizes};
  }

  /// With the hardware's fastest exponential and division.
  static std::string silu_times() {
    std::string ptx;
    for (int word = 0; word < 4; ++word) {
      for (int half = 0; half < 2; ++half) {
        ptx += fmt::format(
            "{1} %x, %a{0}, {2}; {1} %y, %b{0}, {2}; mul.f32 %t, %x, 0fBFB8AA3B; ex2.approx.ftz.f32 %t, %t;\n"
            "add.f32 %t, %t, 0f3F800000; div.approx.ftz.f32 %x, %x, %t; mul.f32 %half{3}, %x, %y;\n",
            word, half == 0 ? "shl.b32" : "and.b32", half == 0 ? "16" : "0xffff0000", half);
      }
      ptx += fmt::format("cvt.rn.bf16x2.f32 %a{}, %half1, %half0;\n", word);
    }
    return ptx;
  }

  std::size_t bytes_;
  device_array gate_;
  device_array up_;
  cublaslt_matmul first_;
  cublaslt_matmul second_;
  ptx_kernel combine_;
};

}  // namespace apps
