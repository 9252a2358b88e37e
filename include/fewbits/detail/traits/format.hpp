// The table of element types: `format<T>` says what the bits of a `T` mean. Kernels and references derive everything
// else from it, so a new type needs one FEWBITS_FORMAT row here (docs/internals/extending.md has the other steps).
//
// Throughout the library, a "pattern" is a value's bits, held in an unsigned integer.
#pragma once

#include <type_traits>

#include "../../types.hpp"
#include "../platform/basics.hpp"

namespace fewbits::detail {

/// Which patterns of a float format are not finite numbers.
enum class specials {
  ieee,       // an exponent of all ones is an infinity or a NaN, as in IEEE 754
  top_nan,    // no infinities; exponent and mantissa of all ones are NaN (e4m3fn)
  zero_nan,   // no infinities and no -0, whose pattern is the only NaN (the fnuz types)
  none,       // every pattern is finite (fp6 and fp4)
  power_nan,  // only powers of two, with no sign, zero or subnormals; all ones is NaN (e8m0fnu)
};

/// A float whose bits are, from the top, a sign (except under `power_nan`), `Exponent` bits of exponent and `Mantissa`
/// bits of mantissa. A normal value is 1.mantissa * 2^(exponent - `Bias`).
///
/// `Bits` is the room that an element takes in memory, which may be more than its fields need: fp6 takes a byte. Types
/// of under 8 bits are packed.
template <int Bits, int Exponent, int Mantissa, int Bias, specials Specials>
struct float_format {
  static constexpr bool is_float = true;
  static constexpr bool is_integer = false;
  static constexpr int bits = Bits;
  static constexpr int mantissa_bits = Mantissa;
  static constexpr int magnitude_bits = Exponent + Mantissa;  // all but the sign
  static constexpr int bias = Bias;
  static constexpr bool has_infinity = Specials == specials::ieee;
  static constexpr bool has_nan = Specials != specials::none;
  static constexpr bool is_signed = Specials != specials::power_nan;
  static constexpr bool has_negative_zero = is_signed && Specials != specials::zero_nan;
  static constexpr u64 magnitude_mask = (u64{1} << magnitude_bits) - 1;
  /// The pattern of the largest finite value. The next one up is infinity or NaN, where the format has them.
  static constexpr u64 max_code = has_infinity                                 ? magnitude_mask - (u64{1} << Mantissa)
                                  : Specials == specials::zero_nan || !has_nan ? magnitude_mask
                                                                               : magnitude_mask - 1;
  /// The pattern that the library writes for NaN, or 0 if the format has none.
  static constexpr u64 nan_code = !has_nan ? 0 : max_code + 1 + (has_infinity ? (u64{1} << Mantissa) / 2 : 0);
  /// The unbiased exponents of the smallest normal value and of the largest finite one.
  static constexpr int min_exponent = (is_signed ? 1 : 0) - Bias;
  static constexpr int max_exponent = static_cast<int>(max_code >> Mantissa) - Bias;
};

/// An integer of `Bits` bits, in two's complement if it is `Signed`. Types of under 8 bits are packed.
template <int Bits, bool Signed>
struct integer_format {
  static constexpr bool is_float = false;
  static constexpr bool is_integer = true;
  static constexpr int bits = Bits;
  static constexpr bool is_signed = Signed;
  /// The range of values. That of uint64 stops at INT64_MAX, which is already beyond every code type.
  static constexpr i64 highest = INT64_MAX >> (Signed || Bits == 64 ? 64 - Bits : 63 - Bits);
  static constexpr i64 lowest = Signed ? -highest - 1 : 0;
};

/// A type without a row is neither a float nor an integer.
template <class T>
struct format {
  static constexpr bool is_float = false;
  static constexpr bool is_integer = false;
  static constexpr bool is_signed = false;
  static constexpr int bits = 8 * static_cast<int>(sizeof(T));
};

// A row has the C++ type, its name as text, and its format.
#define FEWBITS_FORMAT(type, text, ...)       \
  template <>                                 \
  struct format<type> : __VA_ARGS__ {         \
    static constexpr const char* name = text; \
  }

// float_format<bits in memory, exponent bits, mantissa bits, exponent bias, non-finite patterns>
FEWBITS_FORMAT(double, "fp64", float_format<64, 11, 52, 1023, specials::ieee>);
FEWBITS_FORMAT(float, "fp32", float_format<32, 8, 23, 127, specials::ieee>);
FEWBITS_FORMAT(bf16, "bf16", float_format<16, 8, 7, 127, specials::ieee>);
FEWBITS_FORMAT(f16, "f16", float_format<16, 5, 10, 15, specials::ieee>);
FEWBITS_FORMAT(e4m3fn, "e4m3fn", float_format<8, 4, 3, 7, specials::top_nan>);
FEWBITS_FORMAT(e5m2, "e5m2", float_format<8, 5, 2, 15, specials::ieee>);
FEWBITS_FORMAT(e4m3fnuz, "e4m3fnuz", float_format<8, 4, 3, 8, specials::zero_nan>);
FEWBITS_FORMAT(e5m2fnuz, "e5m2fnuz", float_format<8, 5, 2, 16, specials::zero_nan>);
FEWBITS_FORMAT(e2m3fn, "e2m3fn", float_format<8, 2, 3, 1, specials::none>);
FEWBITS_FORMAT(e3m2fn, "e3m2fn", float_format<8, 3, 2, 3, specials::none>);
FEWBITS_FORMAT(e2m1x2, "e2m1", float_format<4, 2, 1, 1, specials::none>);
FEWBITS_FORMAT(e8m0fnu, "e8m0fnu", float_format<8, 8, 0, 127, specials::power_nan>);

// integer_format<bits, whether it is signed>
FEWBITS_FORMAT(int2x4, "int2", integer_format<2, true>);
FEWBITS_FORMAT(uint2x4, "uint2", integer_format<2, false>);
FEWBITS_FORMAT(int4x2, "int4", integer_format<4, true>);
FEWBITS_FORMAT(uint4x2, "uint4", integer_format<4, false>);
FEWBITS_FORMAT(std::int8_t, "int8", integer_format<8, true>);
FEWBITS_FORMAT(std::uint8_t, "uint8", integer_format<8, false>);
FEWBITS_FORMAT(std::int16_t, "int16", integer_format<16, true>);
FEWBITS_FORMAT(std::uint16_t, "uint16", integer_format<16, false>);
FEWBITS_FORMAT(std::int32_t, "int32", integer_format<32, true>);
FEWBITS_FORMAT(std::uint32_t, "uint32", integer_format<32, false>);
FEWBITS_FORMAT(std::int64_t, "int64", integer_format<64, true>);
FEWBITS_FORMAT(std::uint64_t, "uint64", integer_format<64, false>);

#undef FEWBITS_FORMAT

/// How a group's codes stand for values. All but the first are in weights.hpp.
enum class mapping {
  integer_zero,  // (code - zero point) * scale, with an integer for the zero point
  float_zero,    // the same with a float
  offset,        // code * scale + offset
  book,          // book[code] * scale
};

/// Stands for `Code` under a mapping other than `integer_zero`, so that a kernel's code type also tells it the mapping.
template <class Code, mapping Mapping>
struct mapped_code {};

template <class Code, mapping Mapping>
struct format<mapped_code<Code, Mapping>> : format<Code> {};

template <class Code>
inline constexpr bool is_mapped = false;
template <class Code, mapping Mapping>
inline constexpr bool is_mapped<mapped_code<Code, Mapping>> = true;

/// An integer code of up to 16 bits, widened to 32. With this compute type, one kernel of runtime.hpp serves all of
/// them.
struct lane_code {
  i32 value;
};

template <>
struct format<lane_code> : integer_format<32, true> {};

/// Whether fp32 holds every code, and its difference from any zero point, exactly.
template <class Code>
constexpr bool is_small_integer = format<Code>::is_integer &&
                                  (format<Code>::bits <= 16 || std::is_same_v<Code, lane_code>);

/// The unsigned integer that holds `Bits` bits.
template <int Bits>
using unsigned_of = std::conditional_t<Bits <= 8, std::uint8_t,
                                       std::conditional_t<Bits == 16, u16, std::conditional_t<Bits == 32, u32, u64>>>;

// This is a function because, after a failed assertion in a class, clang reports an error for each use of the class.
template <class T, class Named>
static constexpr bool check_storage() {
  static_assert(sizeof(Named) == sizeof(T), "fewbits: storage_traits must name a type of the same size");
  static_assert(!std::is_same_v<T, char> && !std::is_same_v<T, wchar_t>,
                "fewbits: char and wchar_t are signed on only some platforms: use a type such as int8_t or uint8_t");
  return true;
}

template <class T, bool = std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8>
struct storage {
  using type = typename storage_traits<T>::type;
  static_assert(check_storage<T, type>());
};

// `long` and `long long` are different types that share a row.
template <class T>
struct storage<T, true> {
  using bits = unsigned_of<8 * static_cast<int>(sizeof(T))>;
  using type = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<bits>, bits>;
  static_assert(check_storage<T, type>());
};

/// The type whose row describes `T`: for example `bf16` for `c10::BFloat16`, by way of `storage_traits`.
template <class T>
using storage_t = typename storage<std::remove_cv_t<T>>::type;

/// Types that hold unquantized values.
template <class T>
constexpr bool is_value_type = format<T>::is_float&& format<T>::bits >= 16;

template <class T>
constexpr bool is_scale_type = is_value_type<T> || std::is_same_v<T, e8m0fnu>;

/// fp8, fp6 and fp4. e8m0fnu, which has no sign, is only a scale.
template <class T>
constexpr bool is_small_float = format<T>::bits <= 8 && (format<T>::is_float) && format<T>::is_signed;

/// Types that `quantize` can produce.
template <class T>
constexpr bool is_code_type = format<T>::is_float
                                  ? is_small_float<T>
                                  : format<T>::is_integer && (format<T>::bits <= 16 || std::is_same_v<T, i32>);

/// The fp32 pattern of the value whose pattern in `T` is `Code`. That value must be positive and normal.
template <class T, u64 Code>
constexpr u32 fp32_pattern =
    (static_cast<u32>(Code) << (23 - format<T>::mantissa_bits)) + power_of_two<-format<T>::bias>;

/// The fp32 pattern of the largest finite `T`.
template <class T>
constexpr u32 largest_pattern = fp32_pattern<T, format<T>::max_code>;

}  // namespace fewbits::detail
