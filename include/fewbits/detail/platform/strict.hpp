// Scalar IEEE 754 operations, rounded once each, that no compiler flag can fuse, reorder, approximate or move out of
// a `default_float_mode` scope.
#pragma once

#include "basics.hpp"

#if !FEWBITS_GNU
#include <cmath>
#endif

namespace fewbits::detail::strict {
namespace {

#ifdef __CUDA_ARCH__
#include "strict_ptx.inc"
#else

/// Returns `value`, about which the compiler then knows nothing.
template <class T>
FEWBITS_INLINE T opaque(T value) {
#if FEWBITS_GNU && FEWBITS_X86_TARGETS
  __asm__ volatile("" : "+x"(value));
  return value;
#elif FEWBITS_GNU && defined(__aarch64__)
  __asm__ volatile("" : "+w"(value));
  return value;
#else
  const volatile T copy = value;
  return copy;
#endif
}

template <class T>
FEWBITS_INLINE T add(T a, T b) {
  return opaque<T>(opaque(a) + opaque(b));
}

template <class T>
FEWBITS_INLINE T sub(T a, T b) {
  return opaque<T>(opaque(a) - opaque(b));
}

template <class T>
FEWBITS_INLINE T mul(T a, T b) {
  return opaque<T>(opaque(a) * opaque(b));
}

template <class T>
FEWBITS_INLINE T div(T a, T b) {
  return opaque<T>(opaque(a) / opaque(b));
}

FEWBITS_INLINE float to_single(double value) { return opaque(static_cast<float>(opaque(value))); }
FEWBITS_INLINE double to_double(float value) { return opaque(static_cast<double>(opaque(value))); }

FEWBITS_INLINE float from_word(i32 value) {
  const volatile i32 copy = value;
  return opaque(static_cast<float>(copy));
}

/// Rounds once to fp64. It takes a signed integer because compilers expand an unsigned conversion into arithmetic,
/// which they may then reorder.
FEWBITS_INLINE double from_integer(i64 value) {
  const volatile i64 copy = value;
  return opaque(static_cast<double>(copy));
}

FEWBITS_INLINE double sqrt(double value) {
#if FEWBITS_GNU && FEWBITS_X86_TARGETS
  // Unoptimised builds call the C library for the builtin, and MinGW's uses the x87, whose mode is not ours.
#ifdef __AVX__
  __asm__ volatile("vsqrtsd %0, %0, %0" : "+x"(value));
#else
  __asm__ volatile("sqrtsd %0, %0" : "+x"(value));
#endif
  return value;
#elif FEWBITS_GNU
  return opaque(__builtin_sqrt(opaque(value)));
#else
  return opaque(std::sqrt(opaque(value)));
#endif
}

/// Through fp64, which gives the same result and has no fast estimate for a compiler to prefer.
FEWBITS_INLINE float sqrt(float value) { return to_single(sqrt(to_double(value))); }

/// Hides that `pattern` is a float's. Under -ffast-math, clang would conclude that it is not infinity's or a NaN's.
template <class Word>
FEWBITS_INLINE Word opaque_pattern(Word pattern) {
#if FEWBITS_GNU
  __asm__("" : "+r"(pattern));
  return pattern;
#else
  return opaque(pattern);
#endif
}

#endif

FEWBITS_ANYWHERE u32 bits(float value) { return opaque_pattern(bit_cast<u32>(opaque(value))); }
FEWBITS_ANYWHERE u64 bits(double value) { return opaque_pattern(bit_cast<u64>(opaque(value))); }

// These test the bits, since -ffast-math assumes that every value is finite.
FEWBITS_ANYWHERE bool is_finite(float value) { return (bits(value) & fp32_magnitude) < fp32_infinity; }
FEWBITS_INLINE bool is_nan(float value) { return (bits(value) & fp32_magnitude) > fp32_infinity; }
FEWBITS_INLINE bool is_finite(double value) { return (bits(value) & ~fp64_sign) < fp64_infinity; }
FEWBITS_INLINE bool is_nan(double value) { return (bits(value) & ~fp64_sign) > fp64_infinity; }

#ifndef __CUDA_ARCH__
/// `a * b + c`, rounded once. Some C libraries' `fmaf` rounds twice.
inline float fma(float a, float b, float c) {
  const double product = mul(to_double(a), to_double(b));  // exact
  const double addend = to_double(c);
  const double sum = add(product, addend);
  const double addend_part = sub(sum, product);
  const double error = add(sub(product, sub(sum, addend_part)), sub(addend, addend_part));
  u64 pattern = bits(sum);
  // An inexact sum is rounded to odd, so that it cannot land on a tie of fp32 and be rounded twice.
  if (is_finite(sum) && bits(error) << 1 != 0) pattern = (pattern - ((pattern ^ bits(error)) >> 63)) | 1;
  return to_single(bit_cast<double>(pattern));
}
#endif

}  // namespace
}  // namespace fewbits::detail::strict
