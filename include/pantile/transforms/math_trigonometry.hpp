// The sine and cosine of any f32. The angle is reduced by Payne and Hanek's method: it is multiplied, as an integer, by
// just those bits of 2 / pi that bear on its quadrant and on its place in that quadrant.
#pragma once

#include <pantile/transforms/math_builder.hpp>

#include <numbers>

namespace pantile::detail::soft_math {

/// An angle as quadrant * pi / 2 + rest, with |rest| <= pi / 4. The quadrant counts modulo 4.
struct reduced_angle {
  value quadrant;
  double_word rest;
};

/// The 96 bits of 2 / pi that begin `offset` bits into the table, the highest word first. `offset` is below 160.
inline llvm::SmallVector<value> bits_of_two_over_pi(const value& offset) {
  constexpr std::array<double, 8> table{0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                        0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  llvm::SmallVector<value> words;
  for (std::size_t number = 0; number < 4; ++number) words.push_back(value(table.at(number)).like(offset));
  for (int first = 1; first <= 4; ++first) {
    const value is_reached = offset > (32 * first) - 1;
    for (auto [number, word] : llvm::enumerate(words)) word = is_reached.choose(table.at(first + number), word);
  }
  const value shift = offset & 31;
  const value complement = 31 - shift;
  for (std::size_t number = 0; number < 3; ++number) {
    const value upper = words[number] << shift;
    words[number] = upper | ((words[number + 1] >> 1) >> complement);
  }
  words.pop_back();
  return words;
}

/// For a finite x >= 0.
inline reduced_angle reduce_angle(const value& x) {
  const value bits = x.bits();
  const value significand = ((bits & 0x7fffff) | 0x800000).widened();
  const llvm::SmallVector<value> window = bits_of_two_over_pi((bits >> 23) - 120);
  // Quarter turns in fixed point, with 2 bits before the point and 62 after. Whole turns overflow and are lost.
  value turns = (significand * window[2].widened()) >> 32;
  turns = turns + (significand * window[1].widened());
  turns = turns + ((significand * window[0].widened()) << 32);
  const value upper = (turns >> 32).narrowed();
  const value lower = turns.narrowed();
  const value quadrant = (upper + 0x20000000) >> 30;
  // The signed fraction is converted in three pieces, each of which a float holds exactly.
  const value fraction = upper - (quadrant << 30);
  const value first = (fraction & -64).to_f32() * 0x1p-30;
  const value middle_bits = (fraction & 63) << 18;
  const double_word leading = two_sum(first, (middle_bits | (lower >> 14)).to_f32() * 0x1p-48);
  const double_word whole = fast_two_sum(leading.high, multiply_add((lower & 0x3fff).to_f32(), 0x1p-62, leading.low));
  const double_word rest = whole * split(std::numbers::pi / 2);
  const value is_small = x < std::numbers::pi / 4;
  return {is_small.choose(0, quadrant), {is_small.choose(x, rest.high), is_small.choose(0, rest.low)}};
}

/// sin(x + quarters * pi / 2), for x >= 0.
inline value shifted_sine(const value& x, int quarters) {
  const auto [quadrant, rest] = reduce_angle(x);
  const value square = rest.high * rest.high;
  // (sin(r) - r) / r^3 and (cos(r) - 1) / r^2, in r^2.
  const value odd = polynomial(square, {-0.166666552, 0.00833218917, -0.000195182918});
  const value even = polynomial(square, {-0.5, 0.0416666456, -0.00138873106, 2.44325638e-05});
  const value sine = rest.high + multiply_add(rest.high * square, odd, rest.low);
  const value cosine = 1 + multiply_add(square, even, -(rest.high * rest.low));
  const value turned = quadrant + quarters;
  const value unsigned_result = (turned & 1).equals(0).choose(sine, cosine);
  const value result = with_sign(unsigned_result, (turned & 2) << 30);
  return (x < infinity).choose(result, not_a_number);
}

inline value sin(const value& x) {
  const value of_size = shifted_sine(abs(x), 0);
  return with_sign(of_size, sign_bit(x));
}

inline value cos(const value& x) { return shifted_sine(abs(x), 1); }

}  // namespace pantile::detail::soft_math
