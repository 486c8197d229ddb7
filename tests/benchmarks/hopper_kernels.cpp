// Writes the packages that hopper_kernels.py times on a GPU host: kernels as users spell them, at the shapes of real
// models, with no schedule.
//
//   hopper-kernels FOLDER [PATTERN [SCHEDULE | COUNT]...]
//
// Each case gets a folder, named by its kernel and its sizes. PATTERN chooses among those names. For fitting the cost
// model, a SCHEDULE adds a package with that schedule, and a COUNT that many of the planner's runners-up.
#include <pantile/kernels/attention.hpp>
#include <pantile/kernels/indexing.hpp>
#include <pantile/kernels/norms.hpp>
#include <pantile/kernels/quantised.hpp>
#include <pantile/pantile.hpp>
#include <pantile/runtime.hpp>

#include <regex>

#include "user_kernels.hpp"

namespace {

using namespace user;
using kernels::V;

/// One query for each head, with sums in place of products.
void decode_by_sums(in<bf16, B, D> q, in<bf16, B, S, D> k, in<bf16, B, S, E> v, out<bf16, B, E> o) {
  parallel<B, E>([&](auto b, auto e) {
    const std::tuple start{full<f32>(lowest, b), zeros<f32>(b), zeros<f32>(b, e)};
    const auto row = fold<S>(start, [&](auto j, auto top, auto mass, auto acc) {
      const auto dots = fold<D>(zeros<f32>(b, j), [&](auto d, auto so_far) {
        return so_far + sum<D>(cast<f32>(load(k, b, j, d)) * load(q, b, d));
      });
      const auto scores = dots * rsqrt(cast<f32>(extent<D>()));
      const auto higher = max(top, max<S>(scores));
      const auto weights = exp(scores - higher);
      const auto decay = exp(top - higher);
      return std::tuple{higher, (mass * decay) + sum<S>(weights), (acc * decay) + sum<S>(weights * load(v, b, j, e))};
    });
    store(o, cast<bf16>(std::get<2>(row) / std::get<1>(row)), b, e);
  });
}

void row_sums(in<f32, M, N> x, out<f32, M> y) {
  parallel<M>([&](auto m) {
    store(y, fold<N>(zeros<f32>(m), [&](auto n, auto acc) { return acc + sum<N>(load(x, m, n)); }), m);
  });
}

void column_sums(in<bf16, M, N> x, out<f32, N> y) {
  parallel<N>([&](auto n) {
    store(y, fold<M>(zeros<f32>(n), [&](auto m, auto acc) { return acc + sum<M>(cast<f32>(load(x, m, n))); }), n);
  });
}

class suite_writer {
 public:
  explicit suite_writer(std::span<char*> words)
      : folder_(words[0]),
        pattern_(words.size() > 1 ? words[1] : ""),
        variants_(words.subspan(std::min<std::size_t>(words.size(), 2))) {}

  /// `launch` has the sizes that are dynamic.
  void add(const std::string& kind, auto kernel, const extents& sizes, const extents& launch = {},
           const std::string& setting = "") const {
    extents all = sizes;
    for (const auto& entry : launch) all.set(entry.name(), entry.size);
    const std::filesystem::path folder = folder_ / fmt::format("{} {}", kind, detail::format_extents(all));
    if (!std::regex_search(folder.filename().string(), pattern_)) return;
    std::filesystem::create_directories(folder);
    const auto save = [&](const package& compiled, bool is_default) {
      const std::string schedule = compiled.detail_contents().kernels.front().schedule;
      save_package(folder / (is_default ? "default" : schedule), compiled);
    };
    save(compile(kernel, sizes, nv::sm90, {.schedule = setting}), true);
    for (const std::string variant : variants_) {
      const auto count = detail::parse_integer(variant);
      const package compiled = compile(
          kernel, sizes, nv::sm90,
          {.schedule = setting + ' ' + (count ? "" : variant), .candidates = static_cast<int>(count.value_or(0) + 1)});
      if (!count) save(compiled, false);
      for (const detail::program& each : compiled.detail_contents().candidates) save(package(each), false);
    }
  }

 private:
  std::filesystem::path folder_;
  std::regex pattern_;
  std::span<char*> variants_;
};

void add_attention(const suite_writer& suite) {
  for (const auto [heads, length, size] :
       {std::array{64, 4096, 128}, {64, 4096, 64}, {192, 1024, 64}, {32, 2000, 128}}) {
    const extents sizes{B{heads}, Q{length}, S{length}, D{size}, E{size}};
    suite.add("attention", attention<bf16, false>, sizes);
    suite.add("causal_attention", attention<bf16, true>, sizes);
  }
  const extents stock{B{32}, M{8192}, N{8192}, D{128}};
  suite.add("attention", kernels::attention<bf16>, stock);
  suite.add("causal_attention", kernels::causal_attention<bf16>, stock);
  suite.add("attention", attention<bf16, false>, {B{512}, Q{1}, S{4096}, D{128}, E{128}});
  suite.add("decode_by_sums", decode_by_sums, {B{512}, S{4096}, D{128}, E{128}});
}

void add_streaming(const suite_writer& suite) {
  for (const auto [rows, columns] : {std::array{16384, 4096}, {65536, 768}, {4096, 14336}}) {
    suite.add("rms_norm", rms_norm<bf16>, {M{rows}, N{columns}});
    suite.add("layer_norm", layer_norm<bf16>, {M{rows}, N{columns}});
  }
  for (const auto [rows, columns] : {std::array{4, 128256}, {8192, 50257}, {1024, 128256}})
    suite.add("softmax", kernels::softmax<bf16>, {M{rows}, N{columns}});
  for (const auto [rows, columns] : {std::array{16384, 4096}, {151296, 197}})
    suite.add("softmax in_three_passes", softmax<bf16>, {M{rows}, N{columns}});
  suite.add("cross_entropy", kernels::cross_entropy<bf16>, {M{4096}, N{32000}});
  suite.add("rope", rope<bf16>, {B{128}, S{4096}, D{128}, Half{64}});
  suite.add("row_sums", row_sums, {M{1}, N{1 << 28}});
  suite.add("column_sums", column_sums, {M{16384}, N{4096}});
  suite.add("transpose", transposed<bf16>, {M{8192}, N{8192}});
  suite.add("transpose", transposed<bf16>, {M{4096}, N{11008}});
  suite.add("broadcast_add", kernels::broadcast_add<bf16>, {M{100000}, N{333}});
  suite.add("embedding", kernels::embedding<bf16>, {V{128256}, M{8192}, N{4096}});
  for (const auto [side, channels, taps] : {std::array{56, 128, 3}, {56, 96, 7}, {14, 384, 7}}) {
    const int padded = side + taps - 1;
    suite.add("depthwise_conv", kernels::depthwise_conv<bf16>,
              {B{32}, H{padded}, W{padded}, C{channels}, KH{taps}, KW{taps}, kernels::OH{side}, kernels::OW{side}});
  }
}

void add_products(const suite_writer& suite) {
  for (const auto [side, channels] : {std::array{56, 128}, {28, 256}, {14, 512}})
    suite.add("conv3x3", conv3x3<bf16>, {B{32}, H{side}, W{side}, C{channels}, F{channels}, KH{3}, KW{3}});
  for (const int rows : {1, 16, 100, 333, 1024, 3000, 8192})
    suite.add("linear dynamic", kernels::linear<bf16>, {M{dynamic}, N{6144}, K{4096}}, {M{rows}});
  suite.add("linear", kernels::linear<bf16>, {M{333}, N{5120}, K{5120}});
  suite.add("linear", kernels::linear<bf16>, {M{256}, N{256}, K{65536}});
  suite.add("weight_gradient", weight_gradient<bf16>, {M{65536}, N{1024}, K{1024}});
  suite.add("matmul_f32", kernels::matmul<f32>, {M{2048}, N{2048}, K{2048}});
  for (const int rows : {16, 2048}) suite.add("linear_w8", w8a16_linear, {M{rows}, N{8192}, K{8192}});
  suite.add("linear_w4", kernels::linear_w4<bf16>, {M{16}, N{8192}, K{8192}});
  suite.add("linear_fp8", kernels::linear_fp8<f8e4m3>, {M{4096}, N{4096}, K{4096}});
  suite.add("linear_fp8 fp8=1", kernels::linear_fp8<f8e4m3>, {M{4096}, N{4096}, K{4096}}, {}, "fp8=1");
  suite.add("swiglu", swiglu<bf16>, {M{2048}, N{11008}, K{4096}});
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count < 2) throw std::runtime_error("usage: hopper-kernels FOLDER [PATTERN [SCHEDULE | COUNT]...]");
    const suite_writer suite(std::span(words, count).subspan(1));
    add_attention(suite);
    add_streaming(suite);
    add_products(suite);
    return 0;
  } catch (const std::exception& problem) {
    (void)std::fprintf(stderr, "%s\n", problem.what());
    return 1;
  }
}
