#include "generated_kernel.hpp"

namespace support {
namespace {

using namespace pantile;
using namespace pantile::dims;
using P = dim<"P">;
using Z0 = dim<"Z0">;
using Z1 = dim<"Z1">;
using value = tile<f32, M, N>;

value combine(step_kind kind, const value& x, const value& y) {
  switch (kind) {
    case step_kind::add: return x + y;
    case step_kind::subtract: return x - y;
    case step_kind::multiply: return x * y;
    case step_kind::maximum: return max(x, y);
    case step_kind::minimum: return min(x, y);
    case step_kind::choose: return select(x < y, x, -y);
    case step_kind::rounded: return cast<f32>(cast<f16>(x));
    case step_kind::relu: return relu(x);
    case step_kind::absolute: return abs(x);
    case step_kind::sigmoid: return sigmoid(x);
    case step_kind::silu: return silu(x);
    case step_kind::tanh: return tanh(x);
    case step_kind::gelu: return gelu(x);
    case step_kind::gelu_tanh: return gelu_tanh(x);
    default: return sqrt(abs(x) + 1);
  }
}

/// The steps that loop over K, which are the only ones that depend on the operands' types.
template <class A, class B>
struct factors {
  in<A, M, K> a;
  in<A, K, M> at;
  in<B, K, N> b;
  in<B, N, K> bt;

  value operator()(const step& next, const std::vector<value>& done, const range<M>& m, const range<N>& n) const {
    const auto left = [&](const range<K>& k) {
      return next.transposes_a ? transpose<M, K>(load(at, k, m)) : load(a, m, k);
    };
    const auto right = [&](const range<K>& k) {
      return next.transposes_b ? transpose<K, N>(load(bt, n, k)) : load(b, k, n);
    };
    if (next.kind == step_kind::row_sum) {
      return broadcast(
          fold<K>(zeros<f32>(m), [&](auto k, auto total) { return total + sum<K>(cast<f32>(left(k)) + 1); }), m, n);
    }
    if (next.kind == step_kind::column_peak) {
      return broadcast(
          fold<K>(full<f32>(-1000, n), [&](auto k, auto peak) { return max(peak, max<K>(cast<f32>(right(k)) - 300)); }),
          m, n);
    }
    using wide = std::conditional_t<floating_element<A>, f32, i32>;
    const auto start = next.starts_at_first ? cast<wide>(done[next.first]) : zeros<wide>(m, n);
    const auto product = [&](const range<K>& k, const tile<wide, M, N>& total) {
      return next.offsets_operands ? mma(left(k) + 1, right(k) + 1, total) : mma(left(k), right(k), total);
    };
    if (!next.carries_unused) return cast<f32>(fold<K>(start, product));
    return cast<f32>(std::get<1>(fold<K>(std::tuple{zeros<f32>(n), start}, [&](auto k, auto unused, auto total) {
      return std::tuple{unused + 1, product(k, total)};
    })));
  }
};

struct program_body {
  const recipe& plan;
  std::function<value(const step&, const std::vector<value>&, const range<M>&, const range<N>&)> over_k;
  in<f32, M, N> c;
  in<f16, N, M> ct;
  in<bf16, M> row;
  in<f16, N> column;
  in<f16, N, P> v;
  out<f32, M, N> y;
  out<f32, Z0, Z1> z;
  decltype(temporary<f32, M, N>()) earlier = temporary<f32, M, N>();

  [[nodiscard]] value one_step(const step& next, const std::vector<value>& done, const range<M>& m,
                               const range<N>& n) const {
    switch (next.kind) {
      case step_kind::matrix: return load(c, m, n);
      case step_kind::transposed_matrix: return transpose<M, N>(cast<f32>(load(ct, n, m)));
      case step_kind::shifted_matrix: return load(c, (2 * m) - 3, n + 2);
      case step_kind::row_vector: return broadcast(cast<f32>(load(row, m)), m, n);
      case step_kind::column_vector: return cast<f32>(broadcast(load(column, n), m, n));
      case step_kind::coordinates: return cast<f32>(coordinate(m - n));
      case step_kind::earlier_result: return load(earlier, m, n);
      default:
        return next.kind < step_kind::add ? over_k(next, done, m, n)
                                          : combine(next.kind, done[next.first], done[next.second]);
    }
  }

  [[nodiscard]] value evaluate(const std::vector<step>& steps, const range<M>& m, const range<N>& n) const {
    std::vector<value> done;
    for (const step& next : steps) {
      const value result = one_step(next, done, m, n);
      done.push_back(next.scale == 1 ? result : result * next.scale);
    }
    return done.back();
  }

  template <class Kept, class Reduced>
  void reduce() const {
    parallel<Kept>([&](auto kept) {
      const auto both =
          fold<Reduced>(std::tuple{zeros<f32>(kept), full<f32>(100, kept)}, [&](auto along, auto total, auto least) {
            const std::tuple ranges{kept, along};
            const value last = evaluate(plan.second_kernel, std::get<range<M>>(ranges), std::get<range<N>>(ranges));
            return std::tuple{total + sum<Reduced>(abs(last) / 64), min(least, min<Reduced>(last + 5))};
          });
      store(z, std::get<0>(both), 0, kept + 0);
      store(z, std::get<1>(both), 1, kept + 0);
    });
  }

  void emit() const {
    parallel<M, N>([&](auto m, auto n) {
      const value last = evaluate(plan.first_kernel, m, n);
      store(y, last, m, n);
      store(earlier, last, m, n);
    });
    if (plan.ending == finale::row_reductions) return reduce<M, N>();
    if (plan.ending == finale::column_reductions) return reduce<N, M>();
    if (plan.ending == finale::transposed_store) {
      return parallel<M, N>([&](auto m, auto n) { store(z, evaluate(plan.second_kernel, m, n), n + 0, m + 0); });
    }
    parallel<M, P>([&](auto m, auto p) {
      const auto total = fold<N>(zeros<f32>(m, p), [&](auto n, auto acc) {
        return mma(cast<f16>(evaluate(plan.second_kernel, m, n)), load(v, n, p), acc);
      });
      store(z, total, m + 0, p + 0);
    });
  }
};

template <class A, class B>
detail::request request_as(const recipe& plan, const options& settings) {
  const auto size = [&](char name, std::int64_t known) {
    return plan.dynamic_dimensions.find(name) == std::string::npos ? known : dynamic;
  };
  const auto& z_shape = plan.results[1].shape;
  const extents sizes{M{size('M', plan.m)}, N{size('N', plan.n)}, K{size('K', plan.k)}, P{plan.p},
                      Z0{z_shape[0]},       Z1{z_shape[1]}};
  const auto program = [&](in<A, M, K> a, in<A, K, M> at, in<B, K, N> b, in<B, N, K> bt, in<f32, M, N> c,
                           in<f16, N, M> ct, in<bf16, M> row, in<f16, N> column, in<f16, N, P> v, out<f32, M, N> y,
                           out<f32, Z0, Z1> z) {
    program_body{plan, factors<A, B>{a, at, b, bt}, c, ct, row, column, v, y, z}.emit();
  };
  return request_for(program, sizes, settings);
}

}  // namespace

detail::request request_of(const recipe& plan, const options& settings) {
  if (plan.right_type == element::u8) return request_as<i8, u8>(plan, settings);
  switch (plan.left_type) {
    case element::f16: return request_as<f16, f16>(plan, settings);
    case element::bf16: return request_as<bf16, bf16>(plan, settings);
    case element::f32: return request_as<f32, f32>(plan, settings);
    case element::i8: return request_as<i8, i8>(plan, settings);
    case element::u8: return request_as<u8, i8>(plan, settings);
    default: return request_as<i16, i16>(plan, settings);
  }
}

}  // namespace support
