// The tables of the kernels for fp8, fp6 and fp4. The compiler derives them from each type's row in format.hpp.
#pragma once

#include "../traits/format.hpp"

namespace fewbits::detail {
namespace {

/// The bf16 pattern of the magnitude `code` of a `T`, times 2^`lift`.
template <class T>
constexpr int bf16_pattern_of(int code, int lift) {
  using row = format<T>;
  constexpr int one = 1 << row::mantissa_bits;
  constexpr int past_largest = static_cast<int>(row::max_code) + 1;
  if (code == 0) return 0;
  if (code >= past_largest) return (row::has_infinity && code == past_largest ? fp32_infinity : fp32_nan) >> 16;
  for (; code < one; code *= 2) --lift;
  return (code + (127 - row::bias + lift) * one) << (7 - row::mantissa_bits);
}

/// How many magnitudes of `T` are infinity or NaN.
template <class T>
constexpr i32 special_codes = static_cast<i32>(format<T>::magnitude_mask - format<T>::max_code);

/// Whether tables of 16 entries are enough for `T`. A type with a longer mantissa, or with many NaNs,
/// takes the arithmetic in 32-bit lanes.
template <class T>
constexpr bool fits_byte_tables() {
  using row = format<T>;
  if constexpr (!is_small_float<T>) {
    return false;
  } else if constexpr (row::bits == 4) {
    return row::mantissa_bits == 1 && !row::has_nan;
  } else {
    return row::mantissa_bits >= 2 && row::magnitude_bits >= 5 && special_codes<T> + (1 << row::mantissa_bits) < 15;
  }
}

/// For fp4, the two bytes of each code's bf16 pattern.
///
/// Wider types have too many codes for that. But a normal number's pattern is its magnitude plus a constant, shifted
/// left, and only a few codes need other constants. Adding `special_codes` turns the magnitudes round so that those
/// come first: infinity and NaN, then zero and the subnormals. Where NaN is in the place of -0, it is put before them.
/// The tables hold the part of each constant that shifts into the pattern's low byte, and the part for its high byte.
struct decoding_tables {
  byte low[16];
  byte high[16];
};

template <class T>
constexpr decoding_tables decoding_tables_for(int lift) {
  using row = format<T>;
  constexpr int magnitudes = 1 << row::magnitude_bits;
  decoding_tables tables{};
  for (int index = 0; index < 16; ++index) {
    int low_bits = 8;
    int entry = bf16_pattern_of<T>(index % 8, lift) | index / 8 << 15;
    if constexpr (row::bits > 4) {
      const int turned = row::has_negative_zero ? index : greater(index - 1, 0);
      const bool is_lone_nan = !row::has_negative_zero && index == 0;
      const int code = is_lone_nan ? magnitudes : (turned + magnitudes - special_codes<T>) % magnitudes;
      low_bits = row::mantissa_bits + 1;
      entry = ((bf16_pattern_of<T>(code, lift) >> (8 - low_bits)) - turned) & 0xFFFF;
    }
    tables.low[index] = static_cast<byte>(entry & ((1 << low_bits) - 1));
    tables.high[index] = static_cast<byte>(entry >> low_bits);
  }
  return tables;
}

/// The bits of a bf16 pattern that give its place in a cell. Then 16 cells cover `T`'s subnormals, or all of fp4, and
/// the code changes at most once in each of those.
template <class T>
constexpr int cell_bits = lesser(8 - format<T>::mantissa_bits, 6);

/// The nearest magnitude of `T` to the number whose bf16 pattern is `distance` above that of half the least subnormal.
template <class T>
constexpr int code_at_distance(int distance) {
  constexpr int mantissa = format<T>::mantissa_bits;
  const int binade = lesser(distance / 128, mantissa + 1);
  const int in_256ths = (distance - 128 * binade + 128) << binade;
  return lesser((in_256ths + 127 + in_256ths / 256 % 2) / 256, static_cast<int>(format<T>::max_code));
}

/// For each of the first 16 cells, the code at its start, and the last place that has that code.
struct rounding_tables {
  byte first_code[16];
  byte last_place[16];
};

template <class T>
constexpr rounding_tables rounding_tables_for() {
  constexpr int places = 1 << cell_bits<T>;
  rounding_tables tables{};
  for (int cell = 0; cell < 16; ++cell) {
    const int code = code_at_distance<T>(cell * places);
    int last = 0;
    while (last + 1 < places && code_at_distance<T>(cell * places + last + 1) == code) ++last;
    tables.first_code[cell] = static_cast<byte>(code);
    tables.last_place[cell] = static_cast<byte>(last);
  }
  return tables;
}

}  // namespace
}  // namespace fewbits::detail
