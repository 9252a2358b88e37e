// Philox4x32 (Salmon et al. 2011), one block at a time. The constants are the paper's.
#pragma once

#include "../platform/compiler.hpp"

namespace fewbits::detail {
namespace {

constexpr u32 philox_multipliers[2] = {0xD2511F53, 0xCD9E8D57};

/// Word `k` of a round's key. Each round adds the leading 32 bits of the fractions of the golden ratio and of sqrt(3).
FEWBITS_HOST_DEVICE constexpr u32 philox_key(u64 seed, int round, int k) {
  return static_cast<u32>(seed >> 32 * k) + static_cast<u32>(round) * (k == 0 ? 0x9E3779B9 : 0xBB67AE85);
}

/// A counter, or the block that it gives.
struct philox_words {
  u64 low;
  u64 high;
};

/// `rounds` is 7 or 10.
FEWBITS_ANYWHERE constexpr philox_words philox_block(u64 seed, philox_words counter, int rounds) {
  constexpr u64 first_multiplier = philox_multipliers[0], second_multiplier = philox_multipliers[1];
  auto a = static_cast<u32>(counter.low), b = static_cast<u32>(counter.low >> 32);
  auto c = static_cast<u32>(counter.high), d = static_cast<u32>(counter.high >> 32);
  FEWBITS_UNROLL
  for (int round = 0; round < 10; ++round) {
    if (round == 7 && rounds == 7) break;
    const u64 first = first_multiplier * a, second = second_multiplier * c;
    a = static_cast<u32>(second >> 32) ^ b ^ philox_key(seed, round, 0);
    b = static_cast<u32>(second);
    c = static_cast<u32>(first >> 32) ^ d ^ philox_key(seed, round, 1);
    d = static_cast<u32>(first);
  }
  return {u64{b} << 32 | a, u64{d} << 32 | c};
}

}  // namespace
}  // namespace fewbits::detail
