// The distributions of the random initialisers, and the polynomials with which they are sampled.
#pragma once

#include "../platform/compiler.hpp"

namespace fewbits::detail {

enum class distribution_kind { uniform, normal, truncated_normal };

/// A sample is `location + spread * z`, where `z` is from the standard form of `kind`. All but normal samples are then
/// clamped to [`lowest`, `highest`]. The numbers are fp32 patterns.
struct distribution {
  distribution_kind kind = distribution_kind::uniform;
  u32 location = 0;
  u32 spread = 0;
  u32 lowest = 0;
  u32 highest = 0;
  u32 mass_below = 0;  // the standard normal's mass below, between and above the truncation bounds
  u32 mass = 0;
  u32 mass_above = 0;
};

// Minimax fits with the absolute errors shown, as fp32 patterns, highest power first. They are part of the frozen
// stream: changing a bit changes users' weights.
namespace polynomial {

/// -2 ln(1 + f) / f, for 1 + f in [sqrt(1/2), sqrt(2)]; 5e-8.
constexpr u32 logarithm[] = {0xBE377F2C, 0x3E944C0D, 0xBE98C10E, 0x3EA96870, 0xBECC5FCA,
                             0x3F0003DC, 0xBF2AABC0, 0x3F7FFFF9, 0xC0000000};
constexpr u32 root_of_half = 0x3F3504F3;
constexpr u32 minus_two_ln2 = 0xBFB17218;

/// sin(x pi / 4) / x and cos(x pi / 4) in powers of x^2, for x in [-1, 1]; 3e-9.
constexpr u32 sine[] = {0xB816CDDC, 0x3B232F63, 0xBDA55DDD, 0x3F490FDB};
constexpr u32 cosine[] = {0x366CE1B2, 0xB9AAE2BE, 0x3C81E0EE, 0xBE9DE9E6, 0x3F800000};

/// For p <= 1/2 and t = sqrt(-2 ln p), the standard normal has mass p above t - numerator(t) / denominator(t); 4e-8.
constexpr u32 quantile_numerator[] = {0x397CE808, 0x3E0F74BA, 0x40358F1E, 0x41155988, 0x404DC62E};
constexpr u32 quantile_denominator[] = {0x3CD0B3D6, 0x3F51E08E, 0x409841F5, 0x40B3D48D, 0x3F800000};

}  // namespace polynomial
}  // namespace fewbits::detail
