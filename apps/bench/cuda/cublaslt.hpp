// cuBLASLt as a peer, opened at run time. It gets its fused epilogue, a workspace and the best of its candidates.
#pragma once

#include <pantile/runtime/package.hpp>

#include <map>

#include "stopwatch.hpp"

namespace apps {

struct cublaslt_library {
  using handle = void*;
  struct candidate {
    std::array<std::uint64_t, 8> algorithm;
    std::size_t workspace_bytes;
    int state;
    float waves;
    std::array<int, 4> reserved;
  };

  pantile::detail::shared_library library{
      "cuBLASLt", {"libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so", "/usr/local/cuda/lib64/libcublasLt.so"}};
  std::size_t (*version)() = library["cublasLtGetVersion"];
  int (*create)(handle*) = library["cublasLtCreate"];
  int (*create_matmul)(handle*, int, int) = library["cublasLtMatmulDescCreate"];
  int (*set_matmul)(handle, int, const void*, std::size_t) = library["cublasLtMatmulDescSetAttribute"];
  int (*create_matrix)(handle*, int, std::uint64_t, std::uint64_t,
                       std::int64_t) = library["cublasLtMatrixLayoutCreate"];
  int (*create_preference)(handle*) = library["cublasLtMatmulPreferenceCreate"];
  int (*set_preference)(handle, int, const void*, std::size_t) = library["cublasLtMatmulPreferenceSetAttribute"];
  int (*candidates)(handle, handle, handle, handle, handle, handle, handle, int, candidate*,
                    int*) = library["cublasLtMatmulAlgoGetHeuristic"];
  int (*multiply)(handle, handle, const void*, const void*, handle, const void*, handle, const void*, const void*,
                  handle, void*, handle, const void*, void*, std::size_t, void*) = library["cublasLtMatmul"];
};

struct matmul_problem {
  std::string kernel;  ///< The stock kernel to match.
  pantile::element operands;
  pantile::element result;
  pantile::extents sizes;
};

/// It is column-major, so it computes the transpose of our result: weights times inputs.
class cublaslt_matmul {
 public:
  /// The stock kernels that it has an equal for, with its number for each one's epilogue.
  static const std::map<std::string, int, std::less<>>& epilogues() {
    static const std::map<std::string, int, std::less<>> table{
        {"matmul", 1}, {"matmul_transposed", 1}, {"linear", 4}, {"linear_relu", 6}, {"linear_gelu_tanh", 36}};
    return table;
  }

  static const cublaslt_library& calls() {
    static const cublaslt_library library;
    return library;
  }

  cublaslt_matmul(const matmul_problem& problem, std::vector<const void*> tensors, const stopwatch& clock)
      : tensors_(std::move(tensors)), stream_(clock.stream()) {
    const int type = type_number(problem.operands);
    const bool is_float = pantile::detail::is_floating(problem.operands);
    one_ = is_float ? std::bit_cast<int>(1.0F) : 1;
    const auto size = [&](std::string_view name) { return problem.sizes.find(name).value_or(1); };
    const int is_transposed = problem.kernel == "matmul" ? 0 : 1;
    // Numbers from cublas_api.h and cublasLt.h.
    constexpr int compute_f32 = 68;
    constexpr int compute_i32 = 72;
    constexpr int first_transposed = 3;
    constexpr int epilogue = 7;
    constexpr int bias_pointer = 8;
    check(calls().create(&context_));
    check(calls().create_matmul(&matmul_, is_float ? compute_f32 : compute_i32,
                                type_number(pantile::detail::accumulator_of(problem.operands))));
    check(calls().set_matmul(matmul_, first_transposed, &is_transposed, sizeof(int)));
    check(calls().set_matmul(matmul_, epilogue, &epilogues().at(problem.kernel), sizeof(int)));
    if (tensors_.size() == 4)
      check(calls().set_matmul(matmul_, bias_pointer, static_cast<const void*>(&tensors_[2]), sizeof(void*)));
    const std::int64_t leading = size(is_transposed != 0 ? "K" : "N");
    check(calls().create_matrix(&weights_, type, leading, size(is_transposed != 0 ? "N" : "K"), leading));
    check(calls().create_matrix(&inputs_, type, size("K"), size("M"), size("K")));
    check(calls().create_matrix(&result_, type_number(problem.result), size("N"), size("M"), size("N")));
    choose_fastest(clock);
  }

  void launch() const { launch(best_); }

 private:
  static constexpr std::size_t workspace_bytes = std::size_t{128} << 20U;

  static void check(int status) {
    if (status != 0) pantile::detail::refuse("cuBLASLt cannot compute this matmul (status {})", status);
  }

  static int type_number(pantile::element type) { return pantile::detail::info_of(type).cuda_type; }

  void launch(const cublaslt_library::candidate& choice) const {
    constexpr int zero = 0;
    void* result = const_cast<void*>(tensors_.back());
    check(calls().multiply(context_, matmul_, &one_, tensors_[1], weights_, tensors_[0], inputs_, &zero, result,
                           result_, result, result_, choice.algorithm.data(), workspace_.pointer(), workspace_bytes,
                           stream_));
  }

  void choose_fastest(const stopwatch& clock) {
    constexpr int most_workspace = 1;
    cublaslt_library::handle preference = nullptr;
    check(calls().create_preference(&preference));
    check(calls().set_preference(preference, most_workspace, &workspace_bytes, sizeof workspace_bytes));
    std::array<cublaslt_library::candidate, 16> found{};
    int count = 0;
    check(calls().candidates(context_, matmul_, weights_, inputs_, result_, result_, preference, found.size(),
                             found.data(), &count));
    check(count > 0 ? 0 : -1);
    std::vector<stopwatch::work> variants;
    variants.reserve(count);
    for (int index = 0; index < count; ++index) variants.emplace_back([&, index] { launch(found.at(index)); });
    const std::vector<timing> times = clock.compare(variants, 9);
    best_ = found.at(std::ranges::min_element(times, {}, &timing::median) - times.begin());
  }

  std::vector<const void*> tensors_;
  driver::opaque stream_;
  device_array workspace_{workspace_bytes};
  int one_ = 1;
  cublaslt_library::handle context_ = nullptr;
  cublaslt_library::handle matmul_ = nullptr;
  cublaslt_library::handle weights_ = nullptr;
  cublaslt_library::handle inputs_ = nullptr;
  cublaslt_library::handle result_ = nullptr;
  cublaslt_library::candidate best_{};
};

}  // namespace apps
