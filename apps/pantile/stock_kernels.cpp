#include "stock_kernels.hpp"

#include <pantile/kernels/attention.hpp>
#include <pantile/kernels/indexing.hpp>
#include <pantile/kernels/norms.hpp>
#include <pantile/kernels/quantised.hpp>

namespace apps {
namespace {

using namespace pantile;
using namespace pantile::kernels;

template <class... Parameters>
kernel_instance instance_of(void (*kernel)(Parameters...), const std::vector<std::string>& names) {
  kernel_instance instance{detail::emitter_of(kernel, detail::here()),
                           {detail::parameter_traits<Parameters>::describe()...}};
  for (std::size_t index = 0; index < names.size(); ++index) instance.arguments.at(index).name = names[index];
  return instance;
}

/// `pick` maps a value of an element type to the kernel for it. It is asked about the 8-bit floats, or about the rest.
template <bool OfFloat8 = false, class Pick>
std::map<element, kernel_instance> instances_of(const std::vector<std::string>& names, const Pick& pick) {
  std::map<element, kernel_instance> instances;
  for (const element type : detail::storable_elements) {
    detail::visit_element(type, [&]<class T>(T value) {
      if constexpr (detail::float8_element<T> == OfFloat8 && sizeof(T) <= sizeof(f32)) {
        if constexpr (std::invocable<Pick, T>) instances[type] = instance_of(pick(value), names);
      }
    });
  }
  return instances;
}

void derive_output_size(extents& sizes) {
  for (const auto& [output, image, filter] : {std::array{"OH", "H", "KH"}, std::array{"OW", "W", "KW"}}) {
    const std::int64_t length = sizes.find(image).value_or(dynamic);
    const std::int64_t taps = sizes.find(filter).value_or(dynamic);
    if (sizes.find(output).value_or(dynamic) != dynamic) continue;
    if (length != dynamic && taps > length)
      detail::refuse("the filter's {} is {}, larger than the image's {}, {}", filter, taps, image, length);
    sizes.set(output, length == dynamic || taps == dynamic ? dynamic : length - taps + 1);
  }
}

/// Sets `part` to `whole` / `divisor`, rounded up.
void derive_quotient(extents& sizes, std::string_view part, std::string_view whole, std::int64_t divisor) {
  const std::int64_t length = sizes.find(whole).value_or(dynamic);
  const std::int64_t wanted = length == dynamic ? dynamic : detail::divide_up(length, divisor);
  if (const std::int64_t given = sizes.find(part).value_or(dynamic);
      given != dynamic && wanted != dynamic && given != wanted)
    detail::refuse("{} is {}, but for {} = {} it must be {}", part, given, whole, length, wanted);
  if (wanted != dynamic || !sizes.find(part)) sizes.set(part, wanted);
}

void derive_half(extents& sizes) {
  if (sizes.find("D").value_or(0) % 2 == 1)
    detail::refuse("rope turns pairs, so D must be even, not {}", *sizes.find("D"));
  derive_quotient(sizes, "Half", "D", 2);
}

void derive_packing(extents& sizes) {
  derive_quotient(sizes, "K_bytes", "K", 2);
  derive_quotient(sizes, "Groups", "K", group_size);
}

std::vector<stock_kernel> make_stock_kernels() {
  const extents head_sizes{B{2}, M{256}, N{256}, D{64}};
  const std::vector<std::string> heads{"q", "k", "v", "o"};
  const std::vector<std::string> scaled{"x", "w", "scales", "y"};
  const extents product_sizes{M{512}, N{512}, K{512}};
  const extents matrix_sizes{M{512}, N{512}};
  const std::vector<std::string> factors{"a", "b", "y"};
  const std::vector<std::string> layer{"x", "w", "bias", "y"};
  return {
      {"broadcast_add", "y[M,N] = x[M,N] + bias[N]",
       instances_of({"x", "bias", "y"}, []<class T>(T) { return &broadcast_add<T>; }), matrix_sizes},
      {"matmul", "y[M,N] = a[M,K] * b[K,N]", instances_of(factors, []<class T>(T) { return &matmul<T>; }),
       product_sizes},
      {"matmul_transposed", "y[M,N] = a[M,K] * b[N,K]', in f32 or i32",
       instances_of(factors, []<class T>(T) { return &matmul_transposed<T>; }), product_sizes},
      {"batch_matmul", "y[B,M,N] = a[B,M,K] * b[B,K,N]",
       instances_of(factors, []<class T>(T) { return &batch_matmul<T>; }), extents{B{4}, M{128}, N{128}, K{128}}},
      {"linear", "y[M,N] = x[M,K] * w[N,K]' + bias[N]", instances_of(layer, []<class T>(T) { return &linear<T>; }),
       product_sizes},
      {"linear_relu", "relu of linear", instances_of(layer, []<class T>(T) { return &linear<T, activation::relu>; }),
       product_sizes},
      {"linear_gelu", "gelu of linear",
       instances_of(layer, []<floating_element T>(T) { return &linear<T, activation::gelu>; }), product_sizes},
      {"linear_gelu_tanh", "gelu of linear, by the tanh formula",
       instances_of(layer, []<floating_element T>(T) { return &linear<T, activation::gelu_tanh>; }), product_sizes},
      {"softmax", "y[M,N] = softmax of each row of x[M,N]",
       instances_of({"x", "y"}, []<floating_element T>(T) { return &softmax<T>; }), matrix_sizes},
      {"depthwise_conv", "y[B,OH,OW,C] = x[B,H,W,C] under filter[KH,KW,C], unpadded",
       instances_of({"x", "filter", "y"}, []<class T>(T) { return &depthwise_conv<T>; }),
       extents{B{1}, H{14}, W{14}, C{64}, KH{3}, KW{3}}, derive_output_size},
      {"conv2d", "y[B,OH,OW,N] = x[B,H,W,C] under filter[KH,KW,C,N], unpadded",
       instances_of({"x", "filter", "y"}, []<class T>(T) { return &conv2d<T>; }),
       extents{B{1}, H{6}, W{34}, C{64}, KH{3}, KW{3}, N{64}}, derive_output_size},
      {"attention", "o[B,M,D] = softmax(q[B,M,D] * k[B,N,D]' / sqrt(D)) * v[B,N,D]",
       instances_of(heads, []<floating_element T>(T) { return &attention<T>; }), head_sizes},
      {"causal_attention", "attention in which query m sees the keys 0 to m",
       instances_of(heads, []<floating_element T>(T) { return &causal_attention<T>; }), head_sizes},
      {"rope", "y[B,M,D] = x[B,M,D], turned by cos[M,Half] and sin[M,Half]",
       instances_of({"x", "cos", "sin", "y"}, []<floating_element T>(T) { return &rope<T>; }),
       extents{B{2}, M{256}, D{64}}, derive_half},
      {"rms_norm", "y[M,N] = x[M,N] / its row's root mean square * weight[N]",
       instances_of({"x", "weight", "y"}, []<floating_element T>(T) { return &rms_norm<T>; }), matrix_sizes},
      {"layer_norm", "y[M,N] = each row of x[M,N], standardised, * weight[N] + bias[N]",
       instances_of({"x", "weight", "bias", "y"}, []<floating_element T>(T) { return &layer_norm<T>; }), matrix_sizes},
      {"cross_entropy", "loss[M] = -log softmax(logits[M,N]) at labels[M] of i32",
       instances_of({"logits", "labels", "loss"}, []<floating_element T>(T) { return &cross_entropy<T>; }),
       matrix_sizes, nullptr, "N"},
      {"linear_w8", "y[M,N] = x[M,K] * w[N,K]' of i8 * scales[N]",
       instances_of(scaled, []<floating_element T>(T) { return &linear_w8<T>; }), product_sizes},
      {"linear_w4", "y[M,N] = x[M,K] * ((w[N,K_bytes] - 8) * scales[N,Groups])'",
       instances_of(scaled, []<floating_element T>(T) { return &linear_w4<T>; }), product_sizes, derive_packing},
      {"linear_fp8", "y[M,N] = x[M,K] * w[N,K]' * scales[N] of f32, in bf16",
       instances_of<true>(scaled, []<class T>(T) { return &linear_fp8<T>; }), product_sizes},
      {"transpose", "y[N,M] = x[M,N]'", instances_of({"x", "y"}, []<class T>(T) { return &transpose_matrix<T>; }),
       matrix_sizes},
      {"embedding", "y[M,N] = the rows ids[M] of table[V,N]",
       instances_of({"table", "ids", "y"}, []<class T>(T) { return &embedding<T>; }), extents{V{1000}, M{512}, N{512}},
       nullptr, "V"},
  };
}

}  // namespace

const std::vector<stock_kernel>& stock_kernels() {
  static const std::vector<stock_kernel> all = make_stock_kernels();
  return all;
}

}  // namespace apps
