// Storage types. They hold a bit pattern and have no arithmetic: `convert` and `value_cast` move values in and out.
#pragma once

#include <cstdint>

#include "detail/platform/compiler.hpp"

namespace fewbits {

/// bfloat16: the high half of an fp32 number.
struct bf16 {
  std::uint16_t bits;
};

/// IEEE 754 binary16.
struct f16 {
  std::uint16_t bits;
};

/// fp8 with no infinity; 0x7F and 0xFF are NaN.
struct e4m3fn {
  std::uint8_t bits;
};

/// fp8 with IEEE infinities and NaNs: the high byte of an fp16 number.
struct e5m2 {
  std::uint8_t bits;
};

/// fp8 with no infinity and no -0; 0x80 is NaN.
struct e4m3fnuz {
  std::uint8_t bits;
};

/// fp8 with no infinity and no -0; 0x80 is NaN.
struct e5m2fnuz {
  std::uint8_t bits;
};

/// fp6 in the low bits of a byte; every pattern is finite.
struct e2m3fn {
  std::uint8_t bits;
};

/// fp6 in the low bits of a byte; every pattern is finite.
struct e3m2fn {
  std::uint8_t bits;
};

/// The power of two 2^(bits - 127), which scales MX blocks; 0xFF is NaN.
struct e8m0fnu {
  std::uint8_t bits;
};

// Packed types keep their first element in the low bits. Views of them count elements, not bytes.

/// Two fp4 numbers; every pattern is finite.
struct e2m1x2 {
  std::uint8_t bits;
};

/// Two integers from -8 to 7.
struct int4x2 {
  std::uint8_t bits;
};

/// Two integers from 0 to 15.
struct uint4x2 {
  std::uint8_t bits;
};

/// Four integers from -2 to 1.
struct int2x4 {
  std::uint8_t bits;
};

/// Four integers from 0 to 3.
struct uint2x4 {
  std::uint8_t bits;
};

/// The least and the greatest value of a group of elements. Measured ranges always include zero.
struct range {
  float lo;
  float hi;
};

/// What `measure_error` finds. The energies are sums of squares, from which reports can be merged.
struct error_report {
  double max_error = 0;
  double rms_error = 0;
  double snr_db = 0;          ///< Infinite if there is no error.
  std::uint64_t clipped = 0;  ///< Elements that quantizing clamped.
  std::uint64_t count = 0;    ///< Elements that were compared.
  double signal_energy = 0;
  double noise_energy = 0;

  FEWBITS_MEMBER constexpr error_report() = default;
};

/// Specialise this to admit a foreign element type: `type` names the fewbits type with the same size and bits.
template <class T>
struct storage_traits {
  using type = T;
};

#if defined(__FLT16_MANT_DIG__) && !defined(__CUDACC__) && !defined(FEWBITS_PORTABLE) && \
    (defined(__clang__) || defined(__SSE2__) || __GNUC__ >= 13)
template <>
struct storage_traits<decltype(__extension__ static_cast<_Float16>(0))> {
  using type = f16;
};
#endif

#ifdef __STDCPP_BFLOAT16_T__
/// This is std::bfloat16_t, named without its header.
template <>
struct storage_traits<decltype(0.0BF16)> {
  using type = bf16;
};
#endif

}  // namespace fewbits
