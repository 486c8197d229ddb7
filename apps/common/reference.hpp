// What the stock and benchmark kernels may compute: each element in f64, with the bound on its error. It shares nothing
// with the compiler.
#pragma once

#include <common/row_formulas.hpp>

namespace apps {

class reference {
 public:
  /// `sources` must outlive it.
  reference(std::string_view kernel, const std::vector<pantile::array>& sources, const pantile::extents& sizes,
            const bounds::precision& asked = {})
      : kernel_(kernel), sources_(sources), sizes_(sizes), asked_(asked) {}

  /// `signature` lists each argument's dimensions.
  static bool knows(std::string_view kernel, std::string_view signature) {
    constexpr std::string_view layer = "M,K N,K N M,N";
    constexpr std::array<std::pair<std::string_view, std::string_view>, 11> known{
        {{"broadcast_add", "M,N N M,N"},
         {"matmul", "M,K K,N M,N"},
         {"matmul_transposed", "M,K N,K M,N"},
         {"batch_matmul", "B,M,K B,K,N B,M,N"},
         {"linear", layer},
         {"linear_relu", layer},
         {"linear_gelu", layer},
         {"linear_gelu_tanh", layer},
         {"gated_feed_forward", "M,K N,K N,K M,N"},
         {"softmax", "M,N M,N"},
         {"depthwise_conv", "B,H,W,C KH,KW,C B,OH,OW,C"}}};
    if (const row_formulas::formula* by_rows = row_formulas::find(kernel)) return by_rows->signature == signature;
    return std::ranges::find(known, std::pair{kernel, signature}) != known.end();
  }

  /// Every element where that takes less than a second. Otherwise those where a sample of the rows crosses a sample of
  /// the columns, both ends included.
  [[nodiscard]] bounds::expected_values expected(const pantile::array& result) const {
    if (const row_formulas::formula* by_rows = row_formulas::find(kernel_)) return expected_rows(*by_rows, result);
    const std::int64_t width = result.shape().back();
    const std::int64_t height = result.size() / width;
    const std::int64_t budget = result.size() > 1 << 18 ? 1 << 26 : 1 << 28;
    const std::int64_t count = std::max<std::int64_t>(budget / (size("K") + (32 * size("KH") * size("KW")) + 96), 4);
    const std::int64_t square = std::max<std::int64_t>(std::llround(std::sqrt(count)), count / height);
    const std::vector<std::int64_t> columns = sample(width, kernel_ == "softmax" ? width : square);
    bounds::expected_values values{.roundoff = asked_.roundoff()};
    weight_cache weights;
    for (const std::int64_t row : sample(height, std::max<std::int64_t>(count / std::ssize(columns), 2))) {
      const std::vector<enclosure> elements = row_of_result(row, columns, weights);
      for (std::size_t index = 0; index < columns.size(); ++index) {
        values.elements.push_back(stored_as(elements[index], result.type()));
        values.positions.push_back((row * width) + columns[index]);
      }
    }
    return values;
  }

 private:
  using enclosure = bounds::enclosure;

  /// The columns of the weights of one batch, for each matrix of weights.
  struct weight_cache {
    std::int64_t batch = -1;
    std::array<std::vector<bounds::factor_line>, 2> lines;
  };

  /// One index from each of `count` equal parts.
  static std::vector<std::int64_t> sample(std::int64_t extent, std::int64_t count) {
    count = std::min(count, extent);
    std::mt19937_64 random(extent);
    std::vector<std::int64_t> indices;
    for (std::int64_t part = 0; part < count; ++part) {
      const std::int64_t first = part * extent / count;
      indices.push_back(first + static_cast<std::int64_t>(random() % (((part + 1) * extent / count) - first)));
    }
    indices.front() = 0;
    indices.back() = extent - 1;
    return indices;
  }

  [[nodiscard]] bounds::expected_values expected_rows(const row_formulas::formula& formula,
                                                      const pantile::array& result) const {
    const std::int64_t width = result.shape().size() > 1 ? result.shape().back() : 1;
    std::int64_t work = 1;
    for (const std::string_view dimension : pantile::detail::split(formula.work, " ")) work *= size(dimension);
    const row_formulas rows(sources_, sizes_, asked_);
    bounds::expected_values values{.roundoff = asked_.roundoff()};
    for (const std::int64_t row : sample(result.size() / width, std::max<std::int64_t>((1 << 22) / work, 4))) {
      std::int64_t position = row * width;
      for (const enclosure& each : (rows.*formula.compute)(row)) {
        values.elements.push_back(stored_as(each, result.type()));
        values.positions.push_back(position++);
      }
    }
    return values;
  }

  [[nodiscard]] std::int64_t size(std::string_view name) const { return sizes_.find(name).value_or(1); }
  [[nodiscard]] bool is_integer() const { return !pantile::detail::is_floating(sources_.front().type()); }

  [[nodiscard]] std::vector<enclosure> read(std::size_t input, std::int64_t start, std::int64_t count,
                                            std::int64_t stride = 1) const {
    std::vector<enclosure> elements(count);
    for (std::int64_t index = 0; index < count; ++index)
      elements[index] = bounds::exactly(sources_[input].get(start + (index * stride)));
    return elements;
  }

  [[nodiscard]] enclosure dot(const bounds::factor_line& a, const bounds::factor_line& b, double start = 0) const {
    if (is_integer()) return integer_dot(a, b, bounds::exactly(start), 32);
    bounds::bounded_sum sum;
    sum.add(bounds::exactly(start));
    sum.add_products(a, b);
    return sum.total();
  }

  std::vector<enclosure> row_of_result(std::int64_t row, const std::vector<std::int64_t>& columns,
                                       weight_cache& weights) const {
    std::vector<enclosure> elements;
    if (kernel_ == "softmax") {
      elements = read(0, row * size("N"), size("N"));
      bounds::softmax(elements);
    } else if (kernel_ == "broadcast_add") {
      for (const std::int64_t column : columns)
        elements.push_back(bounds::exactly(sources_[0].get((row * size("N")) + column) + sources_[1].get(column)));
    } else if (kernel_ == "depthwise_conv") {
      for (const std::int64_t channel : columns) elements.push_back(convolution(row, channel));
    } else {
      elements = layer(row, columns, weights);
    }
    return elements;
  }

  std::vector<enclosure> layer(std::int64_t row, const std::vector<std::int64_t>& columns,
                               weight_cache& weights) const {
    const std::int64_t k = size("K");
    const std::int64_t n = size("N");
    const bool is_gated = kernel_ == "gated_feed_forward";
    const bool is_transposed = kernel_ != "matmul" && kernel_ != "batch_matmul";
    if (const std::int64_t batch = row / size("M"); batch != weights.batch) {
      weights = {batch};
      for (std::size_t which = 0; which < (is_gated ? 2U : 1U); ++which) {
        for (const std::int64_t column : columns) {
          weights.lines.at(which).emplace_back(
              is_transposed ? read(1 + which, column * k, k) : read(1, (batch * k * n) + column, k, n), asked_);
        }
      }
    }
    const bounds::factor_line x(read(0, row * k, k), asked_);
    const bool has_bias = kernel_.starts_with("linear");
    std::vector<enclosure> elements(columns.size());
    for (std::size_t index = 0; index < columns.size(); ++index)
      elements[index] = dot(x, weights.lines[0][index], has_bias ? sources_[2].get(columns[index]) : 0);
    for (std::size_t index = 0; is_gated && index < columns.size(); ++index)
      elements[index] = bounds::functions::silu(elements[index]) * dot(x, weights.lines[1][index]);
    const auto relu = [](const enclosure& each) { return maximum(each, bounds::exactly(0)); };
    if (kernel_ == "linear_relu") std::ranges::transform(elements, elements.begin(), relu);
    if (kernel_ == "linear_gelu") std::ranges::transform(elements, elements.begin(), bounds::functions::gelu);
    if (kernel_ == "linear_gelu_tanh") std::ranges::transform(elements, elements.begin(), bounds::functions::gelu_tanh);
    return elements;
  }

  /// Pixels past an edge are zeros.
  [[nodiscard]] enclosure convolution(std::int64_t pixel, std::int64_t channel) const {
    const std::int64_t channels = size("C");
    const std::int64_t column = pixel % size("OW");
    const std::int64_t row = pixel / size("OW") % size("OH");
    const std::int64_t image = pixel / size("OW") / size("OH");
    const std::int64_t height = size("H");
    const std::int64_t width = size("W");
    const std::int64_t taps_across = size("KW");
    std::vector<enclosure> window(size("KH") * taps_across, bounds::exactly(0));
    for (std::int64_t tap = 0; tap < std::ssize(window); ++tap) {
      const std::int64_t down = row + (tap / taps_across);
      const std::int64_t across = column + (tap % taps_across);
      if (down < height && across < width)
        window[tap] =
            bounds::exactly(sources_[0].get((((((image * height) + down) * width) + across) * channels) + channel));
    }
    return dot({window, {}}, {read(1, channel, std::ssize(window), channels), {}});
  }

  std::string kernel_;
  const std::vector<pantile::array>& sources_;
  pantile::extents sizes_;
  bounds::precision asked_;
};

}  // namespace apps
