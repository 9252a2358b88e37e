// Converting single values. This header has no intrinsics, and is quick to compile.
#pragma once

#include "detail/element/convert.hpp"
#include "options.hpp"

namespace fewbits {

/// What `convert` gives for one value of any float type, rounded to nearest. A packed type holds it as its first
/// element. There is no status to report to, so only `overflow::saturate` changes what overflow gives.
template <class To, class From>
static To value_cast(From value, overflow on_overflow = overflow::unchecked) {
  constexpr bool are_floats =
      detail::format<detail::storage_t<From>>::is_float && detail::format<detail::storage_t<To>>::is_float;
  static_assert(are_floats, "fewbits: value_cast takes float types");
  std::uint64_t pattern = 0;
  if constexpr (are_floats) {
    std::memcpy(&pattern, &value, sizeof value);
    pattern = detail::from_fp64(detail::to_fp64(pattern, detail::type_of<From>), detail::type_of<To>,
                                on_overflow == overflow::saturate);
  }
  To result{};
  std::memcpy(static_cast<void*>(&result), &pattern, sizeof result);
  return result;
}

/// `value_cast<bf16>`: one rounding to nearest, from any float type.
template <class From>
static bf16 to_bf16(From value) {
  if constexpr (std::is_same_v<From, float>) {
    const auto bits = detail::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & detail::fp32_magnitude) > detail::fp32_infinity;
    const std::uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);  // ties to even, as in `from_fp64`
    return bf16{static_cast<std::uint16_t>((is_nan ? bits | detail::fp32_nan : rounded) >> 16)};
  } else {
    return value_cast<bf16>(value);
  }
}

/// `value_cast<float>`, which is exact from every type but fp64.
template <class From>
static float to_float(From value) {
  if constexpr (std::is_same_v<From, bf16>) {
    const std::uint32_t bits = std::uint32_t{value.bits} << 16;
    const bool is_nan = (bits & detail::fp32_magnitude) > detail::fp32_infinity;
    return detail::bit_cast<float>(is_nan ? bits | detail::fp32_nan : bits);
  } else {
    return value_cast<float>(value);
  }
}

}  // namespace fewbits
