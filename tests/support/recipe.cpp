#include "recipe.hpp"

#include <pantile/runtime/random_array.hpp>

namespace support {
namespace {

using bounds::enclosure;
using bounds::exactly;
using pantile::element;
using pantile::detail::input_kind;

struct matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<enclosure> elements;

  enclosure operator()(std::int64_t row, std::int64_t column) const {
    const bool is_outside = row < 0 || row >= rows || column < 0 || column >= columns;
    return is_outside ? exactly(0) : elements[(row * columns) + column];
  }
};

template <class At>
matrix matrix_of(std::int64_t rows, std::int64_t columns, const At& at) {
  return {rows, columns, tabulate(rows, columns, at).enclosures};
}

/// The rows of a matmul's operand, each along K.
template <class At>
std::vector<bounds::factor_line> lines_of(std::int64_t count, std::int64_t k, const At& at) {
  std::vector<bounds::factor_line> lines;
  lines.reserve(count);
  for (std::int64_t line = 0; line < count; ++line)
    lines.emplace_back(matrix_of(1, k, [&](auto /*row*/, auto along) { return at(line, along); }).elements,
                       bounds::precision());
  return lines;
}

enclosure dot(const bounds::factor_line& a, const bounds::factor_line& b, const enclosure& start) {
  bounds::bounded_sum sum;
  sum.add(start);
  sum.add_products(a, b);
  return sum.total();
}

enclosure combine(step_kind kind, const enclosure& x, const enclosure& y) {
  namespace functions = bounds::functions;
  switch (kind) {
    case step_kind::add: return x + y;
    case step_kind::subtract: return x - y;
    case step_kind::multiply: return x * y;
    case step_kind::maximum: return maximum(x, y);
    case step_kind::minimum: return minimum(x, y);
    case step_kind::choose: return selected(compared(x, y, {.less = true}), x, -y);
    case step_kind::rounded: return stored_as(x, element::f16);
    case step_kind::relu: return maximum(x, exactly(0));
    case step_kind::absolute: return absolute(x);
    case step_kind::sigmoid: return functions::sigmoid(x);
    case step_kind::silu: return functions::silu(x);
    case step_kind::tanh: return functions::tanh(x);
    case step_kind::gelu: return functions::gelu(x);
    case step_kind::gelu_tanh: return functions::gelu_tanh(x);
    default: return functions::sqrt(absolute(x) + exactly(1));
  }
}

class generator {
 public:
  explicit generator(unsigned seed)
      : random_(seed),
        data_(seed),
        kind_(std::array{input_kind::ties, input_kind::normal, input_kind::extreme}.at(seed / 3 % 3)) {}

  recipe run(bool uses_whole_language) {
    constexpr std::array<std::array<element, 2>, 8> types{{{element::f16, element::f16},
                                                           {element::f16, element::f16},
                                                           {element::bf16, element::bf16},
                                                           {element::f32, element::f32},
                                                           {element::i8, element::i8},
                                                           {element::u8, element::i8},
                                                           {element::i8, element::u8},
                                                           {element::i16, element::i16}}};
    const auto [left, right] = types.at(below(types.size()));
    plan_ = {
        .left_type = left, .right_type = right, .m = draw_size(), .n = draw_size(), .k = draw_size(), .p = draw_size()};
    for (const char dimension : {'M', 'N', 'K'}) {
      if (below(5) == 0) plan_.dynamic_dimensions += dimension;
    }
    plan_.uses_whole_language = uses_whole_language;
    plan_.ending = static_cast<finale>(
        below(static_cast<std::size_t>(uses_whole_language ? finale::end : finale::row_running_sums)));
    if (plan_.ending == finale::whole_rows) std::erase(plan_.dynamic_dimensions, 'N');
    a_ = {draw_input(left, plan_.m, plan_.k), draw_input(left, plan_.k, plan_.m)};
    b_ = {draw_input(right, plan_.k, plan_.n), draw_input(right, plan_.n, plan_.k)};
    c_ = {draw_input(element::f32, plan_.m, plan_.n), draw_input(element::f16, plan_.n, plan_.m)};
    row_ = draw_input(element::bf16, 1, plan_.m);
    column_ = draw_input(element::f16, 1, plan_.n);
    const matrix v = draw_input(element::f16, plan_.n, plan_.p);
    if (uses_whole_language) draw_extras(), draw_strides();
    earlier_ = draw_steps(plan_.first_kernel);
    plan_.results.push_back(tabulate(plan_.m, plan_.n, earlier_));
    plan_.results.push_back(finish(draw_steps(plan_.second_kernel), v));
    return plan_;
  }

 private:
  /// The standard distributions differ between libraries, and a seed must mean one program everywhere, if not the same
  /// data.
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool coin() { return below(2) == 0; }

  std::int64_t draw_size() {
    constexpr std::array sizes{1, 2, 7, 16, 31, 32, 50, 64, 70, 97, 100, 128, 136, 192};
    return sizes.at(below(sizes.size()));
  }

  matrix draw_input(element type, std::int64_t rows, std::int64_t columns) {
    const input_kind kind = kind_ == input_kind::extreme && coin() ? input_kind::ties : kind_;
    const auto& drawn = plan_.sources.emplace_back(pantile::detail::random_array(type, {rows, columns}, data_, kind));
    return matrix_of(rows, columns,
                     [&](auto row, auto column) { return exactly(drawn.get((row * columns) + column)); });
  }

  void draw_extras() {
    pantile::array ids(element::i64, {1, plan_.m});
    for (std::int64_t m = 0; m < plan_.m; ++m)
      ids.set(m, static_cast<double>(below(plan_.m + 4)) - 2 + (below(10) == 0 ? 0x1p32 : 0));
    plan_.sources.push_back(ids);
    ids_ = matrix_of(1, plan_.m, [&](auto /*row*/, auto m) { return exactly(ids.get(m)); });
    packed_ = draw_input(element::u8, plan_.m, (plan_.n + 1) / 2);
    bytes_ = draw_input(element::f8e4m3, 1, plan_.n);
    flags_ = draw_input(element::boolean, 1, plan_.n);
    scale_ = draw_input(element::f32, 1, 1)(0, 0);
    limit_ = static_cast<std::int64_t>(below(90)) - 30;
    plan_.sources.push_back(array_of(element::i32, {}, {static_cast<double>(limit_)}));
  }

  /// For a, bt, c and the two results.
  void draw_strides() {
    for (const int argument : {0, 3, 4, 15, 16}) {
      const std::array<std::string, 5> kinds{"256,1", "201,1", "1,193", fmt::format("Pitch{},1", argument),
                                             "Row,Column"};
      if (const std::size_t kind = below(16); kind < kinds.size())
        plan_.strides += fmt::format("{}={} ", argument, kinds.at(kind));
    }
  }

  /// Steps that nothing uses stay in, as they do in real kernels.
  matrix draw_steps(std::vector<step>& steps) {
    std::vector<matrix> done;
    const std::size_t length = 3 + below(6);
    while (done.size() < length) {
      const auto kinds = static_cast<std::size_t>(done.size() < 2 ? step_kind::add : step_kind::count);
      const bool wants_product = done.size() < 3 && below(3) == 0;
      const bool joins = done.size() + 1 == length || (done.size() >= 2 && coin());
      step next{.kind = wants_product ? step_kind::product
                        : joins       ? static_cast<step_kind>(static_cast<std::size_t>(step_kind::add) + below(6))
                                      : static_cast<step_kind>(below(kinds)),
                .first = done.empty() ? 0 : done.size() - 1,
                .second = done.empty() ? 0 : below(done.size()),
                .transposes_a = below(4) == 0,
                .transposes_b = coin(),
                .offsets_operands = below(4) == 0,
                .starts_at_first = !done.empty() && pantile::detail::is_floating(plan_.left_type) && coin(),
                .carries_unused = below(4) == 0};
      if (plan_.uses_whole_language && below(3) == 0) {
        constexpr auto first = static_cast<std::size_t>(step_kind::gathered);
        next.kind = static_cast<step_kind>(
            first +
            below(static_cast<std::size_t>(done.empty() ? step_kind::guarded_product : step_kind::end) - first));
      }
      if (next.kind == step_kind::earlier_result && earlier_.elements.empty()) continue;
      done.push_back(evaluate(next, done));
      steps.push_back(next);
    }
    return done.back();
  }

  [[nodiscard]] enclosure a(const step& next, std::int64_t m, std::int64_t k) const {
    return next.transposes_a ? a_[1](k, m) : a_[0](m, k);
  }
  [[nodiscard]] enclosure b(const step& next, std::int64_t n, std::int64_t k) const {
    return next.transposes_b ? b_[1](n, k) : b_[0](k, n);
  }

  matrix evaluate(step& next, const std::vector<matrix>& done) const {
    matrix result = next.kind == step_kind::product || (next.kind == step_kind::guarded_product && limit_ > 0)
                        ? matmul(next, done)
                        : matrix_of(plan_.m, plan_.n, [&](auto m, auto n) { return element_of(next, done, m, n); });
    // A mask stays a mask, and does not make all else tiny.
    const double ceiling = pantile::detail::is_floating(plan_.left_type) ? 1e3 : 1e10;
    for (const enclosure& each : result.elements) {
      while (std::abs(each.value) < ceiling && std::abs(each.value) * next.scale > 4) next.scale /= 2;
    }
    for (enclosure& each : result.elements) each = each * exactly(next.scale);
    return result;
  }

  [[nodiscard]] matrix matmul(const step& next, const std::vector<matrix>& done) const {
    const enclosure offset = exactly(next.offsets_operands ? 1 : 0);
    const auto left =
        lines_of(plan_.m, plan_.k, [&](auto m, auto k) { return stored_as(a(next, m, k) + offset, plan_.left_type); });
    const auto right =
        lines_of(plan_.n, plan_.k, [&](auto n, auto k) { return stored_as(b(next, n, k) + offset, plan_.right_type); });
    return matrix_of(plan_.m, plan_.n, [&](auto m, auto n) {
      if (!pantile::detail::is_floating(plan_.left_type))
        return stored_as(integer_dot(left[m], right[n], exactly(0), 32), element::f32);
      return dot(left[m], right[n], next.starts_at_first ? done[next.first](m, n) : exactly(0));
    });
  }

  [[nodiscard]] enclosure further_element_of(const step& next, const std::vector<matrix>& done, std::int64_t m,
                                             std::int64_t n) const {
    const auto id = static_cast<std::int64_t>(ids_(0, m).value);
    bounds::bounded_sum total;
    std::int64_t best = 0;
    switch (next.kind) {
      case step_kind::gathered: return c_[0](id, n);
      case step_kind::divided: return c_[0](m / 3, (n + 3) % 7);
      case step_kind::padded: return m < 1 || n + 2 >= plan_.n ? exactly(-3) : c_[0](m - 1, n + 2);
      case step_kind::nibbles:
        return exactly(static_cast<std::int8_t>(static_cast<int>(packed_(m, n / 2).value) << (n % 2 == 0 ? 4 : 0)) >>
                       4);
      case step_kind::small_floats: return bytes_(0, n) * scale_;
      case step_kind::hashed:
        return exactly(static_cast<double>(static_cast<std::int64_t>((m - n) * hash_factor) >> 60));
      case step_kind::bounded_sum:
      case step_kind::causal_sum:
        for (std::int64_t k = 0; k < std::min(plan_.k, next.kind == step_kind::bounded_sum ? id : m + limit_); ++k)
          total.add(a(next, m, k));
        return total.total();
      case step_kind::best_position:
        for (std::int64_t k = 1; k < plan_.k; ++k) best = b(next, n, k).value > b(next, n, best).value ? k : best;
        return exactly(static_cast<double>(best));
      case step_kind::guarded_product: return done[next.first](m, n);
      case step_kind::flagged: return done[flags_(0, n).value != 0 ? next.first : next.second](m, n);
      default:
        return map_ends(minimum(maximum(done[next.first](m, n) * exactly(4), exactly(-5)), exactly(5)),
                        [](double x) { return std::floor(x); });
    }
  }

  [[nodiscard]] enclosure element_of(const step& next, const std::vector<matrix>& done, std::int64_t m,
                                     std::int64_t n) const {
    bounds::bounded_sum total;
    enclosure peak = exactly(-1000);
    switch (next.kind) {
      case step_kind::matrix: return c_[0](m, n);
      case step_kind::transposed_matrix: return c_[1](n, m);
      case step_kind::shifted_matrix: return c_[0]((2 * m) - 3, n + 2);
      case step_kind::row_vector: return row_(0, m);
      case step_kind::column_vector: return column_(0, n);
      case step_kind::coordinates: return exactly(static_cast<double>(m - n));
      case step_kind::earlier_result: return earlier_(m, n);
      case step_kind::row_sum:
        for (std::int64_t k = 0; k < plan_.k; ++k) total.add(a(next, m, k) + exactly(1));
        return total.total();
      case step_kind::column_peak:
        for (std::int64_t k = 0; k < plan_.k; ++k) peak = maximum(peak, b(next, n, k) - exactly(300));
        return peak;
      default:
        return next.kind > step_kind::count ? further_element_of(next, done, m, n)
                                            : combine(next.kind, done[next.first](m, n), done[next.second](m, n));
    }
  }

  [[nodiscard]] expected_output finish_further(const matrix& last) const {
    return tabulate(plan_.ending == finale::atomic_totals ? 3 : plan_.m, plan_.n, [&](auto m, auto n) {
      if (plan_.ending == finale::update_in_place) return earlier_(m, n) - last(m, n);
      bounds::bounded_sum total;
      enclosure peak = last(m, 0);
      for (std::int64_t column = 0; column < plan_.n; ++column) {
        peak = maximum(peak, last(m, column));
        if (plan_.ending == finale::row_running_sums && column <= n) total.add(last(m, column));
      }
      for (std::int64_t row = 0; row < plan_.m; ++row) {
        if (plan_.ending == finale::atomic_totals ? row % 3 == m
                                                  : plan_.ending == finale::column_running_sums && row <= m)
          total.add(last(row, n));
      }
      return plan_.ending == finale::whole_rows ? last(m, n) - peak : total.total();
    });
  }

  [[nodiscard]] expected_output finish(const matrix& last, const matrix& v) const {
    if (plan_.ending > finale::second_product) return finish_further(last);
    if (plan_.ending == finale::transposed_store)
      return tabulate(plan_.n, plan_.m, [&](auto n, auto m) { return last(m, n); });
    if (plan_.ending == finale::second_product) {
      const auto left = lines_of(plan_.m, plan_.n, [&](auto m, auto n) { return stored_as(last(m, n), element::f16); });
      const auto right = lines_of(plan_.p, plan_.n, [&](auto p, auto n) { return v(n, p); });
      return tabulate(plan_.m, plan_.p, [&](auto m, auto p) { return dot(left[m], right[p], exactly(0)); });
    }
    const bool by_rows = plan_.ending == finale::row_reductions;
    const std::int64_t length = by_rows ? plan_.n : plan_.m;
    return tabulate(2, by_rows ? plan_.m : plan_.n, [&](auto which, auto kept) {
      bounds::bounded_sum total;
      enclosure least = exactly(100);
      for (std::int64_t along = 0; along < length; ++along) {
        const enclosure value = by_rows ? last(kept, along) : last(along, kept);
        total.add(absolute(value) * exactly(1.0 / 64));
        least = minimum(least, value + exactly(5));
      }
      return which == 0 ? total.total() : least;
    });
  }

  std::mt19937 random_;
  std::mt19937 data_;
  input_kind kind_;
  recipe plan_;
  std::array<matrix, 2> a_;
  std::array<matrix, 2> b_;
  std::array<matrix, 2> c_;
  matrix row_;
  matrix column_;
  matrix earlier_;
  matrix ids_;
  matrix packed_;
  matrix bytes_;
  matrix flags_;
  enclosure scale_;
  std::int64_t limit_ = 0;
};

}  // namespace

std::string recipe::describe() const {
  std::string text =
      fmt::format("{} x {}, M={} N={} K={} P={}, dynamic '{}', ending {}, strides '{}'", name_of(left_type),
                  name_of(right_type), m, n, k, p, dynamic_dimensions, static_cast<int>(ending), strides);
  for (const auto* steps : {&first_kernel, &second_kernel}) {
    text += "; steps";
    for (const step& each : *steps)
      text += fmt::format(" {}({},{})", static_cast<int>(each.kind), each.first, each.second);
  }
  return text;
}

recipe generate_recipe(unsigned seed, bool uses_whole_language) { return generator(seed).run(uses_whole_language); }

}  // namespace support
