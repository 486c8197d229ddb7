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

/// The arguments of a program that uses the whole language.
struct extras {
  in<i64, M> ids;
  in<i4, M, N> packed;
  in<f8e4m3, N> bytes;
  in<bool, N> flags;
  tile<f32> scale;
  tile<i32> limit;
};

/// The steps that loop over K, which are the only ones that depend on the operands' types.
template <class A, class B>
struct factors {
  in<A, M, K> a;
  in<A, K, M> at;
  in<B, K, N> b;
  in<B, N, K> bt;
  const extras* more = nullptr;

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
    const auto add_up = [&](auto k, auto total) { return total + sum<K>(cast<f32>(left(k))); };
    if (next.kind == step_kind::bounded_sum)
      return broadcast(fold_below<K>(load(more->ids, m), zeros<f32>(m), add_up), m, n);
    if (next.kind == step_kind::causal_sum)
      return broadcast(fold_below<K>(m + more->limit, zeros<f32>(m), add_up), m, n);
    if (next.kind == step_kind::best_position) return broadcast(cast<f32>(std::get<1>(argmax<K>(right))), m, n);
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
  const extras* more = nullptr;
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
      case step_kind::gathered: return load(c, load(more->ids, m), n);
      case step_kind::divided: return load(c, m / 3, (n - 4) % 7);
      case step_kind::padded: return load_or(-3, c, m - 1, n + 2);
      case step_kind::nibbles: return cast<f32>(load(more->packed, m, n));
      case step_kind::small_floats: return broadcast(load(more->bytes, n) * more->scale, m, n);
      case step_kind::hashed: return cast<f32>((cast<i64>(coordinate(m - n)) * hash_factor) >> 60);
      case step_kind::guarded_product:
        return when(more->limit > 0, done[next.first],
                    [&](const value& /*first*/) { return over_k(next, done, m, n); });
      case step_kind::flagged: return select(load(more->flags, n), done[next.first], done[next.second]);
      case step_kind::floored: return floor(clamp(4 * done[next.first], -5, 5));
      default:
        return next.kind < step_kind::add || next.kind > step_kind::count
                   ? over_k(next, done, m, n)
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

  template <class Kept, class Summed>
  void store_running_sums() const {
    parallel<Kept>([&](auto kept) {
      fold<Summed>(zeros<f32>(kept), [&](auto along, auto before) {
        const std::tuple ranges{kept, along};
        const auto& m = std::get<range<M>>(ranges);
        const auto& n = std::get<range<N>>(ranges);
        const value last = evaluate(plan.second_kernel, m, n);
        store(z, before + cumsum<Summed>(last), m + 0, n + 0);
        return before + sum<Summed>(last);
      });
    });
  }

  void finish_further() const {
    const auto last = [&](const range<M>& m, const range<N>& n) { return evaluate(plan.second_kernel, m, n); };
    if (plan.ending == finale::row_running_sums) return store_running_sums<M, N>();
    if (plan.ending == finale::column_running_sums) return store_running_sums<N, M>();
    if (plan.ending == finale::whole_rows) {
      return parallel<M>([&](auto m) {
        whole<N>([&](auto n) {
          const value row = last(m, n);
          store(z, row - max<N>(row), m + 0, n + 0);
        });
      });
    }
    if (plan.ending == finale::update_in_place) {
      parallel<M, N>([&](auto m, auto n) { store(earlier, load(earlier, m, n) - last(m, n), m, n); });
      return parallel<M, N>([&](auto m, auto n) { store(z, load(earlier, m, n), m + 0, n + 0); });
    }
    const auto totals = temporary<f32, Z0, Z1>();
    parallel<M, N>([&](auto m, auto n) { atomic_add(totals, last(m, n), m % 3, n + 0); });
    parallel<Z0, Z1>([&](auto row, auto column) { store(z, load(totals, row, column), row, column); });
  }

  void emit() const {
    parallel<M, N>([&](auto m, auto n) {
      const value last = evaluate(plan.first_kernel, m, n);
      store(y, last, m, n);
      store(earlier, last, m, n);
    });
    if (plan.ending > finale::second_product) return finish_further();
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
  const auto whole_program = [&](in<A, M, K> a, in<A, K, M> at, in<B, K, N> b, in<B, N, K> bt, in<f32, M, N> c,
                                 in<f16, N, M> ct, in<bf16, M> row, in<f16, N> column, in<f16, N, P> v, in<i64, M> ids,
                                 in<i4, M, N> packed, in<f8e4m3, N> bytes, in<bool, N> flags, tile<f32> scale,
                                 tile<i32> limit, out<f32, M, N> y, out<f32, Z0, Z1> z) {
    const extras more{ids, packed, bytes, flags, scale, limit};
    program_body{plan, factors<A, B>{a, at, b, bt, &more}, c, ct, row, column, v, y, z, &more}.emit();
  };
  options strided = settings;
  strided.strides = plan.strides;
  return plan.uses_whole_language ? request_for(whole_program, sizes, strided) : request_for(program, sizes, settings);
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
