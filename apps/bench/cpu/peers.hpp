// OpenBLAS and oneDNN 2, opened at run time, on the stock f32 matmuls. Both get the same plain row-major tensors as
// pantile does, so whatever any of the three packs counts in its time.
#pragma once

#include <pantile/runtime/shared_library.hpp>

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "../onednn_objects.hpp"

namespace apps {

/// y = a * b + bias, where b is stored as N x K if it is transposed.
struct host_matmul {
  int m = 0;
  int n = 0;
  int k = 0;
  bool is_transposed = false;
  bool has_relu = false;
  const float* a = nullptr;
  const float* b = nullptr;
  const float* bias = nullptr;  ///< May be null.
  float* y = nullptr;
};

class openblas_matmul {
 public:
  openblas_matmul(const host_matmul& problem, int threads) : problem_(problem) { calls().set_threads(threads); }

  [[nodiscard]] static std::string description() { return calls().configuration(); }

  void launch() const {
    constexpr int row_major = 101;
    constexpr int as_is = 111;
    constexpr int transposed = 112;
    const host_matmul& p = problem_;
    calls().sgemm(row_major, as_is, p.is_transposed ? transposed : as_is, p.m, p.n, p.k, 1, p.a, p.k, p.b,
                  p.is_transposed ? p.k : p.n, 0, p.y, p.n);
    if (p.bias != nullptr) finish(p);
  }

 private:
  struct library {
    static pantile::detail::shared_library open() {
      // These would keep it from choosing its own best kernels.
      ::unsetenv("OPENBLAS_CORETYPE");
      ::unsetenv("OPENBLAS_L2_SIZE");
      return {"OpenBLAS", {"libopenblas.so.0"}};
    }
    pantile::detail::shared_library found = open();
    void (*sgemm)(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*,
                  int) = found["cblas_sgemm"];
    void (*set_threads)(int) = found["openblas_set_num_threads"];
    const char* (*configuration)() = found["openblas_get_config"];
  };

  static const library& calls() {
    static const library table;
    return table;
  }

  /// A BLAS has no epilogue, so its user makes one pass over the result. It is vectorised whatever the build's flags.
#if defined(__x86_64__)
  [[gnu::target("avx2")]]
#endif
  static void finish(host_matmul p) {
    using floats = float __attribute__((vector_size(32)));
    for (float* row = p.y; row < p.y + std::ptrdiff_t{p.m} * p.n; row += p.n) {
      int column = 0;
      for (; column + 8 <= p.n; column += 8) {
        floats sums;
        floats bias;
        std::memcpy(&sums, row + column, sizeof sums);
        std::memcpy(&bias, p.bias + column, sizeof bias);
        sums += bias;
        if (p.has_relu) sums = sums > 0 ? sums : floats{};
        std::memcpy(row + column, &sums, sizeof sums);
      }
      for (; column < p.n; ++column) {
        const float sum = row[column] + p.bias[column];
        row[column] = p.has_relu && sum < 0 ? 0 : sum;
      }
    }
  }

  host_matmul problem_;
};

/// The matmul primitive, made once, with the bias and the ReLU fused.
class onednn_matmul : onednn_objects {
 public:
  onednn_matmul(const host_matmul& p, int threads) {
    constexpr int cpu_engine = 1;
    constexpr unsigned in_order = 1;
    constexpr int relu = 0x1f;
    // The primitive plans for the threads that there are when it is made.
    api_.set_threads(threads);
    void* engine = own(api_.destroy_engine, api_.create_engine, cpu_engine, std::size_t{0});
    stream_ = own(api_.destroy_stream, api_.create_stream, engine, in_order);
    const auto tensor = [&](int role, const float* data, std::array<std::int64_t, 2> shape, bool is_transposed) {
      constexpr int f32 = 3;
      const std::array<std::int64_t, 2> strides{is_transposed ? 1 : shape[1], is_transposed ? shape[0] : 1};
      record described{};
      if (data == nullptr) return described;
      check(api_.describe_memory(&described, 2, shape.data(), f32, strides.data()));
      arguments_.push_back({role, own(api_.destroy_memory, api_.create_memory, &described, engine, data)});
      return described;
    };
    const record source = tensor(1, p.a, {p.m, p.k}, false);
    const record weights = tensor(33, p.b, {p.k, p.n}, p.is_transposed);
    const record bias = tensor(41, p.bias, {1, p.n}, false);
    const record result = tensor(17, p.y, {p.m, p.n}, false);
    record operation{};
    check(api_.describe_matmul(&operation, &source, &weights, &bias, &result));
    void* post_ops = own(api_.destroy_post_ops, api_.create_post_ops);
    if (p.has_relu) check(api_.append_eltwise(post_ops, 1, relu, 0, 0));
    void* attributes = own(api_.destroy_attributes, api_.create_attributes);
    check(api_.set_post_ops(attributes, post_ops));
    void* plan = own(api_.destroy_plan, api_.create_plan, &operation, attributes, engine, nullptr);
    primitive_ = own(api_.destroy_primitive, api_.create_primitive, plan);
    constexpr int implementation_name = 8;
    const char* name = "";
    check(api_.query(plan, implementation_name, 0, static_cast<void*>(&name)));
    const int* version = api_.version();
    description_ = fmt::format("{}.{}.{} {}", version[0], version[1], version[2], name);
  }

  [[nodiscard]] const std::string& description() const { return description_; }

  void launch() const {
    check(api_.execute(primitive_, stream_, static_cast<int>(arguments_.size()), arguments_.data()));
    check(api_.wait(stream_));
  }

 private:
  /// Room for any of the library's descriptors, whose fields only it reads. All zeros is an absent tensor.
  using record = std::array<std::int64_t, 512>;

  struct library {
    pantile::detail::shared_library found{"oneDNN 2", {"libdnnl.so.2"}};
    void (*set_threads)(int) = found["omp_set_num_threads"];
    const int* (*version)() = found["dnnl_version"];
    int (*create_engine)(void**, int, std::size_t) = found["dnnl_engine_create"];
    int (*create_stream)(void**, void*, unsigned) = found["dnnl_stream_create"];
    int (*describe_memory)(record*, int, const std::int64_t*, int,
                           const std::int64_t*) = found["dnnl_memory_desc_init_by_strides"];
    int (*create_memory)(void**, const record*, void*, const void*) = found["dnnl_memory_create"];
    int (*describe_matmul)(record*, const record*, const record*, const record*,
                           const record*) = found["dnnl_matmul_desc_init"];
    int (*create_post_ops)(void**) = found["dnnl_post_ops_create"];
    int (*append_eltwise)(void*, float, int, float, float) = found["dnnl_post_ops_append_eltwise"];
    int (*create_attributes)(void**) = found["dnnl_primitive_attr_create"];
    int (*set_post_ops)(void*, void*) = found["dnnl_primitive_attr_set_post_ops"];
    int (*create_plan)(void**, const record*, void*, void*, void*) = found["dnnl_primitive_desc_create"];
    int (*query)(void*, int, int, void*) = found["dnnl_primitive_desc_query"];
    int (*create_primitive)(void**, void*) = found["dnnl_primitive_create"];
    int (*execute)(void*, void*, int, const argument*) = found["dnnl_primitive_execute"];
    int (*wait)(void*) = found["dnnl_stream_wait"];
    destructor destroy_engine = found["dnnl_engine_destroy"];
    destructor destroy_stream = found["dnnl_stream_destroy"];
    destructor destroy_memory = found["dnnl_memory_destroy"];
    destructor destroy_post_ops = found["dnnl_post_ops_destroy"];
    destructor destroy_attributes = found["dnnl_primitive_attr_destroy"];
    destructor destroy_plan = found["dnnl_primitive_desc_destroy"];
    destructor destroy_primitive = found["dnnl_primitive_destroy"];
  };

  library api_;
  std::vector<argument> arguments_;
  void* stream_ = nullptr;
  void* primitive_ = nullptr;
  std::string description_;
};

}  // namespace apps
