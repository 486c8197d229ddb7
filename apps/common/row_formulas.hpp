// What the stock kernels for attention, norms, quantised weights and indexing may compute, a row of the result at a
// time. Each element comes with the bound on its error. It shares nothing with the compiler.
#pragma once

#include <common/arrays.hpp>
#include <pantile/check/bounds/sums.hpp>

#include <map>

namespace apps {

class row_formulas {
 public:
  using enclosure = bounds::enclosure;
  using row = std::vector<enclosure>;

  struct formula {
    std::string_view signature;  ///< Each argument's dimensions.
    row (row_formulas::*compute)(std::int64_t) const;
    std::string_view work;  ///< The dimensions whose product is about the terms in a row.
  };

  /// Null for a kernel that has none here.
  static const formula* find(std::string_view kernel) {
    constexpr std::string_view heads = "B,M,D B,N,D B,N,D B,M,D";
    constexpr std::string_view scaled = "M,K N,K N M,N";
    static const std::map<std::string_view, formula> all{
        {"attention", {heads, &row_formulas::attention<false>, "N D"}},
        {"causal_attention", {heads, &row_formulas::attention<true>, "N D"}},
        {"rope", {"B,M,D M,Half M,Half B,M,D", &row_formulas::rope, "D"}},
        {"rms_norm", {"M,N N M,N", &row_formulas::norm<false>, "N"}},
        {"layer_norm", {"M,N N N M,N", &row_formulas::norm<true>, "N"}},
        {"cross_entropy", {"M,N M M", &row_formulas::cross_entropy, "N"}},
        {"linear_w8", {scaled, &row_formulas::scaled_linear, "N K"}},
        {"linear_fp8", {scaled, &row_formulas::scaled_linear, "N K"}},
        {"linear_w4", {"M,K N,K_bytes N,Groups M,N", &row_formulas::linear_w4, "N K"}},
        {"transpose", {"M,N N,M", &row_formulas::transpose, "M"}},
        {"embedding", {"V,N M M,N", &row_formulas::embedding, "N"}},
        {"conv2d", {"B,H,W,C KH,KW,C,N B,OH,OW,N", &row_formulas::conv2d, "KH KW C N"}}};
    const auto found = all.find(kernel);
    return found == all.end() ? nullptr : &found->second;
  }

  /// `sources` must outlive it.
  row_formulas(const std::vector<pantile::array>& sources, const pantile::extents& sizes,
               const bounds::precision& asked)
      : sources_(sources), sizes_(sizes), asked_(asked) {}

 private:
  using line = bounds::factor_line;

  [[nodiscard]] std::int64_t size(std::string_view name) const { return sizes_.find(name).value_or(1); }
  [[nodiscard]] bounds::float_format format() const { return bounds::format_of(sources_.front().type()); }
  [[nodiscard]] enclosure at(std::size_t input, std::int64_t position) const {
    return bounds::exactly(sources_[input].get(position));
  }

  static row tabulate(std::int64_t count, const std::function<enclosure(std::int64_t)>& element) {
    row elements(count);
    for (std::int64_t index = 0; index < count; ++index) elements[index] = element(index);
    return elements;
  }

  [[nodiscard]] row read(std::size_t input, std::int64_t start, std::int64_t count, std::int64_t stride = 1) const {
    return tabulate(count, [&](std::int64_t index) { return at(input, start + (index * stride)); });
  }

  /// The weights' lines are the same for every row, so each is made once.
  const line& weights(std::int64_t number, const std::function<row()>& make) const {
    auto found = lines_.find(number);
    if (found == lines_.end()) found = lines_.try_emplace(number, make(), asked_).first;
    return found->second;
  }

  [[nodiscard]] enclosure dot(const line& a, const line& b) const {
    if (!pantile::detail::is_floating(sources_.front().type())) return integer_dot(a, b, bounds::exactly(0), 32);
    bounds::bounded_sum sum;
    sum.add_products(a, b);
    return sum.total();
  }

  static enclosure sum_of_all(const row& terms) {
    bounds::bounded_sum sum;
    for (const enclosure& each : terms) sum.add(each);
    return sum.total();
  }

  static enclosure rsqrt(const enclosure& x) {
    return bounds::functions::fast_quotient(bounds::exactly(1), bounds::functions::sqrt(x));
  }

  /// Replaces scores by exp(score - peak), and returns the peak. One pass reaches that through a factor for each rise
  /// of its running peak, which the extra ulp allow for.
  static enclosure exponentiate(row& scores) {
    enclosure peak = bounds::exactly(std::numeric_limits<float>::lowest());
    for (const enclosure& each : scores) peak = maximum(peak, each);
    for (enclosure& each : scores) {
      const enclosure distance = minimum(each - peak, bounds::exactly(0));
      each = widened(bounds::functions::exp(distance), 32, bounds::f32_format);
    }
    return peak;
  }

  template <bool IsCausal>
  [[nodiscard]] row attention(std::int64_t query) const {
    const std::int64_t head = size("D");
    const std::int64_t first_key = query / size("M") * size("N");
    const std::int64_t keys = IsCausal ? std::min((query % size("M")) + 1, size("N")) : size("N");
    const line q(read(0, query * head, head), asked_);
    const enclosure scale = rsqrt(bounds::exactly(static_cast<double>(head)));
    row shares =
        tabulate(keys, [&](auto key) { return dot(q, {read(1, (first_key + key) * head, head), asked_}) * scale; });
    exponentiate(shares);
    const enclosure total = sum_of_all(shares);
    // They are rounded to the values' type, while the running peak may still be lower.
    for (enclosure& each : shares) each = widened(each, 0.5, format());
    // A key that is masked is multiplied by zero, if it shares a tile with one that is not.
    shares.resize(size("N"), bounds::exactly(0));
    const line p(shares, asked_);
    return tabulate(head, [&](std::int64_t column) {
      row values = read(2, (first_key * head) + column, size("N"), head);
      const enclosure with_masked = dot(p, {values, asked_});
      std::fill(values.begin() + keys, values.end(), bounds::exactly(0));
      enclosure sum = IsCausal ? dot(p, {values, asked_}) : with_masked;
      sum.include(with_masked);
      return selected(compared(total, bounds::exactly(0), {.equal = true}), sum * bounds::exactly(0),
                      bounds::functions::fast_quotient(sum, total));
    });
  }

  [[nodiscard]] row rope(std::int64_t token) const {
    const std::int64_t half = size("Half");
    const row x = read(0, token * 2 * half, 2 * half);
    return tabulate(2 * half, [&](std::int64_t column) {
      const std::int64_t angle = (token % size("M") * half) + (column % half);
      const enclosure other = column < half ? -x[column + half] : x[column - half];
      return sum_of_all({product_of(x[column], at(1, angle)), product_of(other, at(2, angle))});
    });
  }

  template <bool IsCentred>
  [[nodiscard]] row norm(std::int64_t number) const {
    const std::int64_t length = size("N");
    const auto mean = [&](const row& terms) {
      return bounds::functions::fast_quotient(sum_of_all(terms), bounds::exactly(static_cast<double>(length)));
    };
    row x = read(0, number * length, length);
    if (IsCentred) x = tabulate(length, [&, centre = mean(x)](auto column) { return x[column] - centre; });
    const row squares =
        tabulate(length, [&](auto column) { return rounded(square_of(x[column]), bounds::f32_format); });
    const enclosure share = rsqrt(mean(squares) + bounds::exactly(1e-5F));
    return tabulate(length, [&](std::int64_t column) {
      const enclosure scaled = product_of(x[column] * share, at(1, column));
      return sum_of_all({scaled, IsCentred ? at(2, column) : bounds::exactly(0)});
    });
  }

  /// The result is a vector, so each row is one element.
  [[nodiscard]] row cross_entropy(std::int64_t number) const {
    const auto label = static_cast<std::int64_t>(sources_[1].get(number));
    if (label < 0 || label >= size("N")) return {bounds::exactly(0)};
    row logits = read(0, number * size("N"), size("N"));
    const enclosure chosen = logits[label];
    const enclosure peak = exponentiate(logits);
    const enclosure logarithm = bounds::functions::monotonic(std::log, sum_of_all(logits), 0);
    return {(peak - chosen) + bounds::functions::approximated(logarithm, bounds::f32_format)};
  }

  [[nodiscard]] row scaled_linear(std::int64_t number) const {
    const std::int64_t k = size("K");
    const line x(read(0, number * k, k), asked_);
    return tabulate(size("N"), [&](std::int64_t column) {
      return dot(x, weights(column, [&] { return read(1, column * k, k); })) * at(2, column);
    });
  }

  [[nodiscard]] row linear_w4(std::int64_t number) const {
    const line x(read(0, number * size("K"), size("K")), asked_);
    const auto unpack = [&](std::int64_t column) {
      return tabulate(size("K"), [&](std::int64_t k) {
        const auto pair = static_cast<int>(sources_[1].get((column * size("K_bytes")) + (k / 2)));
        const int weight = (k % 2 == 0 ? pair % 16 : pair / 16) - 8;
        return rounded(product_of(bounds::exactly(weight), at(2, (column * size("Groups")) + (k / 128))), format());
      });
    };
    return tabulate(size("N"),
                    [&](std::int64_t column) { return dot(x, weights(column, [&] { return unpack(column); })); });
  }

  [[nodiscard]] row transpose(std::int64_t number) const { return read(0, number, size("M"), size("N")); }

  [[nodiscard]] row embedding(std::int64_t number) const {
    const auto id = static_cast<std::int64_t>(sources_[1].get(number));
    return id >= 0 && id < size("V") ? read(0, id * size("N"), size("N")) : row(size("N"), bounds::exactly(0));
  }

  /// Pixels past an edge are zeros.
  [[nodiscard]] row conv2d(std::int64_t pixel) const {
    const std::int64_t channels = size("C");
    const std::int64_t terms = size("KH") * size("KW") * channels;
    const std::int64_t image = pixel / size("OW") / size("OH");
    const line window(
        tabulate(terms,
                 [&](std::int64_t term) {
                   const std::int64_t down = (pixel / size("OW") % size("OH")) + (term / channels / size("KW"));
                   const std::int64_t across = (pixel % size("OW")) + (term / channels % size("KW"));
                   if (down >= size("H") || across >= size("W")) return bounds::exactly(0);
                   return at(0, (((((image * size("H")) + down) * size("W")) + across) * channels) + (term % channels));
                 }),
        asked_);
    return tabulate(size("N"), [&](std::int64_t filter) {
      return dot(window, weights(filter, [&] { return read(1, filter, terms, size("N")); }));
    });
  }

  const std::vector<pantile::array>& sources_;
  pantile::extents sizes_;
  bounds::precision asked_;
  mutable std::map<std::int64_t, line> lines_;
};

}  // namespace apps
