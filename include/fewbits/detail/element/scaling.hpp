// The fp32 multiplication or division that quantizes one value. It gives the same code under any compiler flags and in
// any floating-point mode.
//
// A GPU's instructions name their own rounding mode. On a CPU, setting the mode would cost more than the work. So this
// computes in fp64, where no operand or result is subnormal, and rounds to fp32 with integer operations. A product of
// two 24-bit significands is exact in fp64. Their quotient is not, but its relative distance from a tie of fp32 is at
// least 2^-49, so an error of a few ulps of fp64 is harmless.
#pragma once

#include "convert.hpp"

namespace fewbits::detail {
namespace {

/// `a * b` or `a / b` for any operands. Compilers may assume that no double is NaN or infinite, so those cases are
/// handled on the patterns.
template <bool Divides>
FEWBITS_PURE FEWBITS_CONSTEXPR u32 scaled_slowly(u32 a, u32 b) {
  const u32 sign = (a ^ b) & fp32_sign;
  const u32 x = a & fp32_magnitude, y = b & fp32_magnitude;
  if (x > fp32_infinity || y > fp32_infinity) return fp32_nan;
  // Dividing by 0 or by infinity is multiplying by the other.
  const u32 factor = Divides ? fp32_infinity - y : y;
  if (x == fp32_infinity || factor == fp32_infinity) return x == 0 || factor == 0 ? fp32_nan : sign | fp32_infinity;
  if (factor == 0) return sign;
  const auto left = from_pattern<double>(converted<float, double>(x));
  const auto right = from_pattern<double>(converted<float, double>(y));
  return sign | single_pattern<double>(same_bits<u64>(Divides ? left / right : left * right));
}

/// `a * b` or `a / b`; which NaN comes out is up to the processor. If `a` or the result is outside fp32's normal range,
/// the result may be inexact, but it is then under 2^-64 or over 2^127, and gives the right code. Allowing that leaves
/// only one branch, on `b`, which a compiler can hoist out of a loop.
template <bool Divides>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR u32 scaled_pattern(u32 a, u32 b) {
  if (is_compile_time()) return scaled_slowly<Divides>(a, b);
  const auto x = from_pattern<float>(a), y = from_pattern<float>(b);
#ifdef __CUDA_ARCH__
  return pattern_of(Divides ? strict::div(x, y) : strict::mul(x, y));
#else
  constexpr u32 least = power_of_two<-62>, most = power_of_two<62>;
  if (FEWBITS_RARELY((b & fp32_magnitude) - least > most - least)) return scaled_slowly<Divides>(a, b);
  const u64 exact = pattern_of(Divides ? double{x} / double{y} : double{x} * double{y});
  return pattern_of(static_cast<float>(from_pattern<double>(shifted_to_nearest(exact, 52 - 23) << (52 - 23))));
#endif
}

/// A magnitude, or 0 for NaN. It uses a mask because g++ would compile `?:` to a branch.
FEWBITS_ANYWHERE constexpr u32 magnitude_unless_nan(u32 v) {
  return v & fp32_magnitude & (0U - ((v & fp32_magnitude) <= fp32_infinity));
}

/// The nearest integer, though magnitudes from 2^30 up may be clamped. NaN gives 0.
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR i32 nearest_integer(u32 v) {
#ifdef __CUDA_ARCH__
  if (!is_compile_time()) return strict::to_word(from_pattern<float>(v));
#endif
  const auto magnitude = from_pattern<float>(lesser(magnitude_unless_nan(v), power_of_two<30>));
  const auto whole = static_cast<i32>(magnitude);
  // The fraction is exact. Ties go to even: an odd `whole` rounds up from a half, an even one only above it.
  const auto fraction = static_cast<i32>(same_bits<u32>(magnitude - static_cast<float>(whole)) & fp32_magnitude);
  const i32 sign = static_cast<i32>(v) >> 31;
  return ((whole + (fraction + (whole & 1) > i32{power_of_two<-1>})) ^ sign) - sign;
}

}  // namespace
}  // namespace fewbits::detail
