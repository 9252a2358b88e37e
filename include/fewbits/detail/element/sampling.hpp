// Turns random 32-bit words into an initialiser's values, with the same arithmetic as kernels/distributions.inc. On a
// CPU, the caller must have set the default floating-point mode.
#pragma once

#include <utility>

#include "../traits/distributions.hpp"
#include "patterns.hpp"
#include "philox.hpp"

namespace fewbits::detail::sampling {
namespace {

using strict::add;
using strict::mul;

FEWBITS_ANYWHERE float number(u32 pattern) { return from_pattern<float>(pattern); }
FEWBITS_ANYWHERE float flipped(float x, u32 sign) { return number(strict::bits(x) ^ (sign & fp32_sign)); }

/// A polynomial, by Horner's rule. The coefficients are a template argument because device code may read a host's array
/// only in a constant expression.
template <const auto& Coefficients, std::size_t Last = sizeof(Coefficients) / sizeof(u32) - 1>
FEWBITS_ANYWHERE float evaluate(float x) {
  const float term = number(std::integral_constant<u32, Coefficients[Last]>::value);
  if constexpr (Last == 0) {
    return term;
  } else {
    return add(mul(evaluate<Coefficients, Last - 1>(x), x), term);
  }
}

/// sqrt(-2 ln p), for the pattern of a normal number up to 1.
FEWBITS_ANYWHERE float radius(u32 p) {
  const i32 exponent = static_cast<i32>(p - polynomial::root_of_half) >> 23;
  const float fraction = strict::sub(number(p - (static_cast<u32>(exponent) << 23)), 1.0F);
  return strict::sqrt(add(mul(fraction, evaluate<polynomial::logarithm>(fraction)),
                          mul(strict::from_word(exponent), number(polynomial::minus_two_ln2))));
}

FEWBITS_ANYWHERE float over_two_to_31(u32 word) { return mul(strict::from_word(static_cast<i32>(word)), 0x1p-31F); }
/// A uniform number above 0, so that it has a logarithm.
FEWBITS_ANYWHERE float open_unit(u32 word) { return over_two_to_31(word >> 1 | 1); }

FEWBITS_ANYWHERE u32 scaled_and_shifted(float z, const distribution& dist) {
  return strict::bits(add(number(dist.location), mul(number(dist.spread), z)));
}

/// Maps floats to integers in the same order, and back.
FEWBITS_ANYWHERE constexpr i32 in_order(u32 x) { return static_cast<i32>(x >= fp32_sign ? x ^ fp32_magnitude : x); }

FEWBITS_ANYWHERE u32 bounded(u32 x, const distribution& dist) {
  return static_cast<u32>(
      in_order(static_cast<u32>(clamped(in_order(x), in_order(dist.lowest), in_order(dist.highest)))));
}

/// The Box-Muller transform. The low word gives the radius and the high word the angle. The two results are fp32
/// patterns, with the first in the low word.
FEWBITS_ANYWHERE u64 normal_pair(u64 words, const distribution& dist) {
  const auto turn = static_cast<u32>(words >> 32);
  const float length = flipped(radius(strict::bits(open_unit(static_cast<u32>(words)))), turn);
  const float angle = over_two_to_31(turn << 2);
  const float square = mul(angle, angle);
  const float sine = mul(angle, evaluate<polynomial::sine>(square));
  const float cosine = evaluate<polynomial::cosine>(square);
  // The top two bits count quarter turns.
  const bool is_odd = (turn >> 30 & 1) != 0;
  return u64{scaled_and_shifted(mul(length, is_odd ? cosine : sine), dist)} << 32 |
         scaled_and_shifted(mul(length, is_odd ? flipped(sine, fp32_sign) : cosine), dist);
}

/// A standard normal within the bounds, by the inverse of its distribution function in the nearer tail.
FEWBITS_ANYWHERE float truncated_normal(u32 word, const distribution& dist) {
  const u32 below = strict::bits(add(number(dist.mass_below), mul(open_unit(word), number(dist.mass))));
  const u32 above = strict::bits(add(number(dist.mass_above), mul(open_unit(~word), number(dist.mass))));
  const float t = radius(lesser(below, above));
  const float shortfall =
      strict::div(evaluate<polynomial::quantile_numerator>(t), evaluate<polynomial::quantile_denominator>(t));
  return flipped(strict::sub(t, shortfall), below - above);
}

/// For every kind but the normal.
FEWBITS_ANYWHERE u32 bounded_value(u32 word, const distribution& dist) {
  const bool is_uniform = dist.kind == distribution_kind::uniform;
  return bounded(scaled_and_shifted(is_uniform ? over_two_to_31(word >> 8 << 7) : truncated_normal(word, dist), dist),
                 dist);
}

FEWBITS_ANYWHERE u64 value_pair(u64 words, const distribution& dist) {
  if (dist.kind == distribution_kind::normal) return normal_pair(words, dist);
  return u64{bounded_value(static_cast<u32>(words >> 32), dist)} << 32 | bounded_value(static_cast<u32>(words), dist);
}

/// Element `index` of a random tensor, as an fp32 pattern.
FEWBITS_ANYWHERE u32 value(u64 seed, u64 stream, u64 index, const distribution& dist) {
  const philox_words block = philox_block(seed, {index / 4, stream}, 10);
  const u64 words = index % 4 < 2 ? block.low : block.high;
  const u64 shift = 32 * (index % 2);
  if (dist.kind == distribution_kind::normal) return static_cast<u32>(normal_pair(words, dist) >> shift);
  return bounded_value(static_cast<u32>(words >> shift), dist);
}

}  // namespace
}  // namespace fewbits::detail::sampling
