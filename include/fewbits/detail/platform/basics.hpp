// Bit patterns of common floats, and replacements for std::min, std::bit_cast and the like. The standard ones would
// leave weak symbols in unoptimised builds (see FEWBITS_MEMBER).
#pragma once

#include <cstring>

#include "compiler.hpp"

namespace fewbits::detail {

/// The fp32 pattern of 2^`Exponent`.
template <int Exponent>
constexpr u32 power_of_two = static_cast<u32>(127 + Exponent) << 23;

constexpr u32 fp32_sign = 0x80000000;
constexpr u32 fp32_magnitude = 0x7FFFFFFF;
constexpr u32 fp32_infinity = 0x7F800000;
constexpr u32 fp32_largest = 0x7F7FFFFF;
constexpr u32 fp32_nan = 0x7FC00000;
constexpr u32 fp32_one = power_of_two<0>;
constexpr u64 fp64_sign = u64{1} << 63;
constexpr u64 fp64_infinity = u64{0x7FF} << 52;

/// 1.5 * 2^23, whose ulp is 1. Adding it to a number of magnitude under 2^22 rounds that to an integer. Subtracting
/// this pattern from the pattern of the sum then gives the integer.
constexpr u32 integer_magic = 0x4B400000;

namespace {

template <class T>
FEWBITS_ANYWHERE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FEWBITS_ANYWHERE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
FEWBITS_ANYWHERE constexpr T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

/// For `count` >= 0 and `divisor` > 0; cannot overflow.
FEWBITS_INLINE constexpr i64 divide_up(i64 count, i64 divisor) { return count == 0 ? 0 : (count - 1) / divisor + 1; }

FEWBITS_INLINE constexpr i64 round_up(i64 count, i64 multiple) { return divide_up(count, multiple) * multiple; }

/// For `count` >= 0 and a power of two.
FEWBITS_INLINE constexpr i64 align_down(i64 count, i64 power) { return count & -power; }
FEWBITS_INLINE constexpr i64 align_up(i64 count, i64 power) { return (count + power - 1) & -power; }

FEWBITS_INLINE constexpr u64 absolute(i64 value) {
  return value < 0 ? 0 - static_cast<u64>(value) : static_cast<u64>(value);
}

/// An integer that sorts as the fp32 value does, with -0 equal to +0.
FEWBITS_ANYWHERE constexpr i64 rank_of(u32 pattern) {
  return pattern >= fp32_sign ? -i64{pattern & fp32_magnitude} : i64{pattern};
}

/// Multiplies `product` by `factor`, and says whether the result fits 64 bits.
FEWBITS_INLINE bool multiply_fits(u64& product, u64 factor) {
  const bool fits = ((product | factor) >> 32) == 0 || factor == 0 || product <= UINT64_MAX / factor;
  product *= factor;
  return fits;
}

FEWBITS_INLINE void copy_bytes(void* to, const void* from, i64 count) {
  std::memcpy(to, from, static_cast<std::size_t>(count));
}

FEWBITS_INLINE void clear_bytes(void* to, i64 count) { std::memset(to, 0, static_cast<std::size_t>(count)); }

/// Reads a `T` at any alignment.
template <class T>
FEWBITS_ANYWHERE T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class To, class From>
FEWBITS_ANYWHERE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return read_as<To>(&from);
}

FEWBITS_ANYWHERE u64 address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Hides where a pointer came from. Compilers otherwise keep a register for each of its terms, or for each offset.
template <class T>
FEWBITS_INLINE T* opaque(T* pointer) {
#if FEWBITS_GNU
  __asm__("" : "+r"(pointer));
#endif
  return pointer;
}

/// Works around a bug of g++ 12 in functions that only store, in a loop over two arrays. It may address one array by an
/// offset from the other with a null base, take that for a null access, conclude that the function does nothing, and
/// drop its calls.
FEWBITS_INLINE void declare_stores() {
#if FEWBITS_GNU
  __asm__ volatile("" : : : "memory");
#endif
}

template <class T>
FEWBITS_INLINE byte* bytes_of(T* pointer) {
  return static_cast<byte*>(const_cast<void*>(static_cast<const void*>(pointer)));
}

/// Refers to a lambda, which must outlive it. The call stays out of line, and so does the lambda's stack frame.
template <class Result, class... Arguments>
class function_ref {
 public:
  template <class Function>
  FEWBITS_INLINE function_ref(const Function& function) : function_(&function), call_(&call<Function>) {}

  FEWBITS_INLINE Result operator()(Arguments... arguments) const { return call_(function_, arguments...); }

 private:
  template <class Function>
  FEWBITS_NOINLINE static Result call(const void* function, Arguments... arguments) {
    return (*static_cast<const Function*>(function))(arguments...);
  }

  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace
}  // namespace fewbits::detail
