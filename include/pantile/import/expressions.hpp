// What one element of a tensor is, as a formula of its indices. Equal formulas are stored once, and operands come
// before their users, so every traversal is a loop and no file can exhaust the stack.
//
// Values are f32, i32, i64 or boolean. Narrower types are widened exactly when read. An operation on f16 or bf16 is
// done in f32 and rounded at once, so its result has the same bits whether it is stored or computed again where it is
// read.
#pragma once

#include <pantile/import/arithmetic_rules.hpp>

#include <set>

namespace pantile::detail::importer {

enum class formula : std::uint32_t {};
using formulas = std::vector<formula>;

enum class form : std::uint8_t {
  constant,  ///< `number` holds the bits of a double.
  position,  ///< The value of an index.
  inside,    ///< Whether an index is from 0 to below the size `number`.
  extent,    ///< The dynamic size `number`.
  read,      ///< An element of the tensor `number`.
  gather,    ///< The same, at the positions that its operands give.
  carried,   ///< The value `number` that a reduction carries.
  convert,   ///< The operand, rounded or wrapped to `narrow`.
  bit_cast,  ///< The bits that the operand has as the element type `number`, taken as a `narrow`.
  apply,
  across,  ///< The operand, combined by `what` over a tile of the loop `number`.
  matmul,  ///< The last operand, plus the products of the other two over a tile of the loop `number`.
};

struct expression {
  form kind = form::constant;
  element type = element::f32;
  element narrow = type;  ///< Of a float: a type that holds it exactly. An operation rounds its result to that.
  operation what = operation::add;
  std::int64_t number = 0;
  formulas operands;
  index_list indices;
  [[nodiscard]] bool reads_memory() const { return kind == form::read || kind == form::gather; }
  auto operator<=>(const expression&) const = default;
};

class expression_pool : public index_space {
 public:
  const expression& operator[](formula each) const { return *record_of(each).value; }
  [[nodiscard]] place place_of(formula each) const { return record_of(each).where; }
  [[nodiscard]] int depth_of(formula each) const { return record_of(each).depth; }
  /// Whether an integer may differ from what unbounded arithmetic would give.
  [[nodiscard]] bool may_wrap(formula each) const {
    return !record_of(each).span.is_within(values_of((*this)[each].type));
  }
  [[nodiscard]] interval range(formula each) const {
    return may_wrap(each) ? values_of((*this)[each].type) : record_of(each).span;
  }

  [[nodiscard]] std::optional<double> constant_in(formula each) const {
    const expression& found = (*this)[each];
    return found.kind == form::constant ? std::optional(std::bit_cast<double>(found.number)) : std::nullopt;
  }

  [[nodiscard]] std::optional<index> index_in(formula each) const {
    if ((*this)[each].kind == form::position) return (*this)[each].indices.front();
    if ((*this)[each].type != element::i32 || !constant_in(each) || may_wrap(each)) return std::nullopt;
    return index{.constant = static_cast<std::int64_t>(*constant_in(each))};
  }

  [[nodiscard]] bool is_application(formula each, operation what) const {
    return (*this)[each].kind == form::apply && (*this)[each].what == what;
  }

  /// The smallest type that can stand for the value in memory or in a matrix unit.
  [[nodiscard]] element narrowest(formula each) const {
    if ((*this)[each].type == element::f32) return (*this)[each].narrow;
    if ((*this)[each].type == element::i64) return element::i64;
    for (const element type : {element::i8, element::u8, element::i16}) {
      if (range(each).is_within(values_of(type))) return type;
    }
    return element::i32;
  }

  /// Whether a float loses nothing by becoming f16 or bf16.
  [[nodiscard]] bool fits(formula each, element half) const {
    const expression& value = (*this)[each];
    if (value.type != element::f32) return false;
    if (const auto number = constant_in(each)) return rounded(*number, half) == *number || std::isnan(*number);
    const bool is_byte =
        value.kind == form::convert && value.narrow == element::f32 && range(value.operands[0]).is_within({-256, 256});
    return value.narrow == half || (!is_float8(half) && (is_byte || is_float8(value.narrow)));
  }

  /// Whether an operation only picks among operands that `half` holds, or changes their signs, and so needs no
  /// rounding.
  [[nodiscard]] bool stays_within(const expression& value, element half) const {
    using enum operation;
    return has(std::array{select, minimum, maximum, negate, absolute, copysign}, value.what) &&
           std::ranges::all_of(value.operands, [&](formula each) {
             return (*this)[each].type == element::boolean || fits(each, half);
           });
  }

  formula constant(element type, double value) {
    const interval span = is_floating(type) ? converted_bounds({value, value}, type) : interval{value, value};
    return intern({.type = type, .number = std::bit_cast<std::int64_t>(value)}, span);
  }

  formula position(const index& of) {
    if (of.terms.empty()) return constant(element::i32, static_cast<double>(of.constant));
    return intern({.kind = form::position, .type = element::i32, .indices = {of}}, span_of(of));
  }

  formula inside(const index& of, size limit) {
    limit = resolved(limit);
    const interval span = span_of(of);
    if (span.is_within({0, limit.is_static() ? static_cast<double>(limit.value - 1) : 0}))
      return constant(element::boolean, 1);
    if (span.most < 0 || span.least >= static_cast<double>(bound(limit))) return constant(element::boolean, 0);
    return intern({.kind = form::inside, .type = element::boolean, .number = limit.value, .indices = {of}}, {0, 1});
  }

  formula size_value(size of) {
    of = resolved(of);
    if (of.is_static()) return constant(element::i32, static_cast<double>(of.value));
    if (is_pair(of))
      return apply(operation::multiply,
                   {convert(size_value(parts_of_pair(of)[0]), element::i64), size_value(parts_of_pair(of)[1])});
    return intern({.kind = form::extent, .type = element::i32, .number = of.value}, {1, largest_extent});
  }

  formula carried(std::int64_t slot, element type) {
    const element wide = type == element::boolean ? type : accumulator_of(type);
    return intern({.kind = form::carried, .type = wide, .narrow = type, .number = slot}, values_of(type));
  }

  formula convert(formula value, element type) {
    const expression& from = (*this)[value];
    const element wide = accumulator_of(type);
    if (type == element::i64 && from.type != element::f32 && from.type != element::boolean) {
      if (from.type == type) return value;
      if (const auto number = constant_in(value)) return constant(type, *number);
    }
    if (from.type == element::i32 && wide == element::i32) {
      if (range(value).is_within(values_of(type))) return value;
      const bool is_superseded = from.kind == form::convert && bytes_of(from.narrow) >= bytes_of(type) &&
                                 (*this)[from.operands[0]].type == element::i32;
      if (is_superseded) return convert(from.operands[0], type);
    }
    if (const auto number = constant_in(value); number && is_floating(type))
      return constant(wide, rounded(*number, type));
    if (from.type == element::f32 && (type == element::f32 || from.narrow == type)) return value;
    const bool wraps = !is_floating(from.type) && from.type != element::boolean && wide == element::i32;
    return intern({.kind = form::convert, .type = wide, .narrow = type, .operands = {value}},
                  wraps ? values_of(type) : converted_bounds(range(value), type));
  }

  formula bit_cast(formula value, element from, element to) {
    return intern({.kind = form::bit_cast,
                   .type = accumulator_of(to),
                   .narrow = to,
                   .number = static_cast<std::int64_t>(from),
                   .operands = {value}},
                  values_of(to));
  }

  /// Beside an i64, an i32 becomes one.
  formula apply(operation what, formulas operands) {
    if (std::ranges::any_of(operands, [&](formula each) { return (*this)[each].type == element::i64; })) {
      for (formula& each : operands) each = (*this)[each].type == element::i32 ? convert(each, element::i64) : each;
    }
    if (const auto simpler = simplified(what, operands)) return *simpler;
    const bool compares = what >= operation::less && what <= operation::not_equal;
    const element type = compares ? element::boolean : (*this)[operands.back()].type;
    element narrow = type;
    for (const element half : {element::f16, element::bf16}) {
      if (what == operation::select && fits(operands[1], half) && fits(operands[2], half)) narrow = half;
    }
    const interval a = range(operands[what == operation::select ? 1 : 0]);
    const interval b = range(operands.back());
    return intern({.kind = form::apply, .type = type, .narrow = narrow, .what = what, .operands = operands},
                  type == element::i32   ? integer_bounds(what, a, b)
                  : type == element::f32 ? float_bounds(what, a, b)
                                         : values_of(type));
  }

  /// The result of an operation to which the file gives the type `type`. A float is rounded to that.
  formula typed(formula value, element type) {
    expression copy = (*this)[value];
    if (copy.type != element::f32 || !is_floating(type)) return value;
    const bool is_rounded = copy.narrow != element::f32 && !stays_within(copy, copy.narrow);
    if (copy.kind != form::apply || is_rounded) return convert(value, type);
    if (copy.what == operation::divide && bytes_of(type) == 2 && fits(copy.operands[0], type)) {
      if (const auto divisor = constant_in(copy.operands[1]); divisor && may_multiply_for(*divisor, type)) {
        copy.what = operation::multiply;
        copy.operands[1] = constant(element::f32, rounded(1 / *divisor, element::f32));
        return convert(apply(copy.what, copy.operands), type);
      }
    }
    copy.narrow = type;
    return intern(copy, converted_bounds(range(value), type));
  }

  /// `kind` is `across` or `matmul`.
  formula over(form kind, variable loop, operation combiner, const formulas& operands) {
    const element type = (*this)[operands.back()].type;
    return intern({kind, type, type, combiner, static_cast<std::int64_t>(loop), operands}, values_of(type));
  }

  /// Whether it is a product of which one factor does not have all the axes of the other, as in a matmul.
  [[nodiscard]] bool is_outer_product(formula value) const {
    if (!is_application(value, operation::multiply)) return false;
    const std::set<variable> left = variables_in({(*this)[value].operands[0]});
    const std::set<variable> right = variables_in({(*this)[value].operands[1]});
    return !std::ranges::includes(left, right) && !std::ranges::includes(right, left);
  }

  /// Whether two matmuls of halves have one operand in common, and their others are alike.
  [[nodiscard]] bool share_a_factor(formula one, formula other) const {
    if (!is_outer_product(one) || !is_outer_product(other) || (*this)[one].narrow != element::f32 ||
        (*this)[other].narrow != element::f32)
      return false;
    const auto are_alike = [&](formula left, formula right) {
      return (*this)[left].kind == form::read && (*this)[right].kind == form::read &&
             (*this)[left].narrow == (*this)[right].narrow && bytes_of((*this)[left].narrow) == 2 &&
             variables_in({left}) == variables_in({right});
    };
    const formulas& first = (*this)[one].operands;
    const formulas& second = (*this)[other].operands;
    return are_alike(first[0], second[0]) && are_alike(first[1], second[1]) &&
           (first[0] == second[0] || first[1] == second[1]);
  }

  /// An operation without the rounding of its result to a half.
  formula unrounded(formula value) { return apply((*this)[value].what, (*this)[value].operands); }

  /// The same bits as `value`, in a form that no sum takes for its product. A matrix unit or an fma would add the
  /// product unrounded, which is wrong if something else sees it rounded.
  formula kept_from_fusing(formula value) {
    const expression& product = (*this)[value];
    if (!is_application(value, operation::multiply) || product.narrow != element::f32) return value;
    const formula opposite = apply(operation::negate, {product.operands[0]});
    return apply(operation::negate, {apply(operation::multiply, {opposite, product.operands[1]})});
  }

  /// The roots and all that they are made of, operands first.
  [[nodiscard]] std::set<formula> parts_of(formulas pending) const {
    std::set<formula> found;
    while (!pending.empty()) {
      const formula next = pending.back();
      pending.pop_back();
      if (found.insert(next).second) std::ranges::copy((*this)[next].operands, std::back_inserter(pending));
    }
    return found;
  }

  [[nodiscard]] std::set<variable> variables_in(const formulas& roots) const {
    std::set<variable> found;
    for (const formula part : parts_of(roots)) {
      for (const index& each : (*this)[part].indices) {
        for (const auto& term : each.terms) found.insert(term.first);
      }
    }
    return found;
  }

  [[nodiscard]] bool varies_with(formula value, const variables& loops) const {
    return std::ranges::any_of(variables_in({value}), [&](variable each) { return has(loops, each); });
  }

  /// A positive number times some dynamic sizes.
  struct size_product {
    std::int64_t factor = 1;
    std::vector<size> sizes{};
  };

  /// Exporters work out the shape of a reshape so, with a division for the size that it infers.
  [[nodiscard]] std::optional<size_product> size_product_in(formula value) const {
    constexpr int deepest = 8;
    const expression& each = (*this)[value];
    if (is_floating(each.type) || each.type == element::boolean || depth_of(value) > deepest) return std::nullopt;
    if (const auto number = constant_in(value); number >= 1 && number <= largest_extent)
      return size_product{static_cast<std::int64_t>(*number)};
    if (each.kind == form::extent) {
      const size_rule rule = rule_of({each.number});
      const bool is_multiple = rule.offset == 0 && rule.divisor == 1;
      return size_product{is_multiple ? rule.scale : 1, {resolved({is_multiple ? rule.base : each.number})}};
    }
    if (each.kind == form::convert && each.narrow == element::i64) return size_product_in(each.operands[0]);
    const bool multiplies = is_application(value, operation::multiply);
    if (!multiplies && !is_application(value, operation::divide)) return std::nullopt;
    std::optional<size_product> left = size_product_in(each.operands[0]);
    const std::optional<size_product> right = size_product_in(each.operands[1]);
    if (!left || !right ||
        (multiplies ? left->factor * right->factor > largest_extent : left->factor % right->factor != 0))
      return std::nullopt;
    left->factor = multiplies ? left->factor * right->factor : left->factor / right->factor;
    for (const size other : right->sizes) {
      const auto found = std::ranges::find(left->sizes, other);
      if (!multiplies && found == left->sizes.end()) return std::nullopt;
      multiplies ? left->sizes.push_back(other) : (void)left->sizes.erase(found);
    }
    return left;
  }

  /// Whether it is worked out from sizes and constants alone.
  [[nodiscard]] bool is_of_sizes(formula value) const {
    const std::set<formula> parts = parts_of({value});
    const auto count = [&](form kind) {
      return std::ranges::count(parts, kind, [&](formula part) { return (*this)[part].kind; });
    };
    return count(form::extent) > 0 &&
           count(form::extent) + count(form::constant) + count(form::apply) + count(form::convert) == std::ssize(parts);
  }

  [[nodiscard]] bool uses_carried(formula value) const { return record_of(value).uses_carried; }

 protected:
  formula intern(const expression& value, interval span) {
    const auto [entry, is_new] = numbers_.try_emplace(value, static_cast<formula>(records_.size()));
    if (!is_new) return entry->second;
    record made{&entry->first, span, where, 0, value.kind == form::carried};
    for (const formula operand : value.operands) {
      made.depth = std::max(made.depth, depth_of(operand) + 1);
      made.uses_carried |= uses_carried(operand);
    }
    records_.push_back(made);
    return entry->second;
  }

 private:
  struct record {
    const expression* value = nullptr;
    interval span;
    place where;
    int depth = 0;
    bool uses_carried = false;
  };

  [[nodiscard]] const record& record_of(formula each) const { return records_[static_cast<std::size_t>(each)]; }

  bool may_multiply_for(double divisor, element half) {
    const auto [entry, is_new] = reciprocals_.try_emplace({std::bit_cast<std::int64_t>(divisor), half});
    if (is_new) entry->second = has_exact_reciprocal(static_cast<float>(divisor), half);
    return entry->second;
  }

  /// Constants, and what index and size arithmetic needs. The identities of floats fail on NaNs and signed zeros.
  std::optional<formula> simplified(operation what, const formulas& operands) {
    using enum operation;
    const formula left = operands.front();
    const formula right = operands.back();
    if (what == select) {
      if (const auto condition = constant_in(left)) return operands[*condition != 0 ? 1 : 2];
      return operands[1] == right ? std::optional(right) : std::nullopt;
    }
    if ((*this)[left].type == element::f32 && constant_in(left) && constant_in(right)) {
      if (const auto result = exact_result(what, *constant_in(left), *constant_in(right)))
        return constant(element::f32, rounded(*result, element::f32));
    }
    if (what == both && (*this)[left].type == element::boolean && constant_in(right) == 1) return left;
    if (what == both && (*this)[left].type == element::boolean && constant_in(left) == 1) return right;
    if ((*this)[left].type == element::i64 && (what == less || what == greater_equal) && constant_in(right) == 0 &&
        size_product_in(left))
      return constant(element::boolean, what == less ? 0 : 1);
    return (*this)[left].type == element::i32 ? on_integers(what, left, right) : std::nullopt;
  }

  std::optional<formula> on_integers(operation what, formula left, formula right) {
    using enum operation;
    if (what >= less && what <= not_equal) return decided(what, left, right);
    if (what == minimum || what == maximum) {
      if (left == right || range(left).least >= range(right).most) return what == maximum ? left : right;
      if (range(left).most <= range(right).least) return what == maximum ? right : left;
    }
    if ((what == multiply || what == divide) && constant_in(right) == 1) return left;
    if ((what == add || what == subtract) && constant_in(right) == 0) return left;
    return on_indices(what, left, right);
  }

  std::optional<formula> on_indices(operation what, formula left, formula right) {
    using enum operation;
    const std::optional<index> first = index_in(left);
    const std::optional<index> second = index_in(right);
    if (!first || !second) return std::nullopt;
    std::optional<index> result;
    if (what == add || what == subtract) result = add_multiple(*first, what == add ? 1 : -1, *second);
    if (what == multiply && first->terms.empty()) result = add_multiple({}, first->constant, *second);
    if (what == multiply && second->terms.empty()) result = add_multiple({}, second->constant, *first);
    return result ? std::optional(position(*result)) : std::nullopt;
  }

  std::optional<formula> decided(operation what, formula left, formula right) {
    using enum operation;
    const bool can_be_less = left != right && range(left).least < range(right).most;
    const bool can_be_greater = left != right && range(left).most > range(right).least;
    const bool can_be_equal = range(left).least <= range(right).most && range(right).least <= range(left).most;
    std::set<bool> outcomes;
    if (can_be_less) outcomes.insert(what == less || what == less_equal || what == not_equal);
    if (can_be_greater) outcomes.insert(what == greater || what == greater_equal || what == not_equal);
    if (can_be_equal) outcomes.insert(what == less_equal || what == greater_equal || what == equal);
    if (outcomes.size() != 1) return std::nullopt;
    return constant(element::boolean, *outcomes.begin() ? 1 : 0);
  }

  std::map<expression, formula> numbers_;
  std::vector<record> records_;
  std::map<std::pair<std::int64_t, element>, bool> reciprocals_;
};

}  // namespace pantile::detail::importer
