// Bit casts between an element and its pattern. They work in constant expressions too, where the compiler has a builtin
// for that.
#pragma once

#include "../platform/strict.hpp"
#include "../traits/format.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_ANYWHERE constexpr bool is_compile_time() {
#if FEWBITS_CONSTANT_BITS
  return __builtin_is_constant_evaluated();
#else
  return false;
#endif
}

template <class T>
using pattern_for = unsigned_of<8 * static_cast<int>(sizeof(T))>;

template <class To, class From>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR To same_bits(const From& from) {
#if FEWBITS_CONSTANT_BITS
  if constexpr (std::is_trivially_copyable_v<To> && std::is_trivially_copyable_v<From>) {
    return __builtin_bit_cast(To, from);
  } else
#endif
  {
    To result{};
    std::memcpy(static_cast<void*>(&result), static_cast<const void*>(&from), sizeof result);
    return result;
  }
}

template <class T>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR pattern_for<T> pattern_of(const T& value) {
  const auto pattern = same_bits<pattern_for<T>>(value);
#if defined(__CUDA_ARCH__) || (defined(__clang__) && __FINITE_MATH_ONLY__)
  if constexpr (std::is_floating_point_v<T>) {
    if (!is_compile_time()) return strict::opaque_pattern(pattern);
  }
#endif
  return pattern;
}

template <class T, class Word>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR T from_pattern(Word pattern) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    if (!is_compile_time()) return same_bits<T>(strict::opaque_pattern(static_cast<u32>(pattern)));
  }
#endif
  return same_bits<T>(static_cast<pattern_for<T>>(pattern));
}

}  // namespace
}  // namespace fewbits::detail
