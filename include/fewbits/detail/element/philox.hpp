// Philox4x32 (Salmon et al. 2011), one block at a time. The constants are the paper's.
#pragma once

#include "../platform/compiler.hpp"

namespace fewbits::detail {
namespace {

constexpr u32 philox_multipliers[2] = {0xD2511F53, 0xCD9E8D57};

/// Word `k` of a round's key. Each round adds the leading 32 bits of the fractions of the golden ratio and of sqrt(3).
constexpr u32 philox_key(u64 seed, int round, int k) {
  return static_cast<u32>(seed >> 32 * k) + static_cast<u32>(round) * (k == 0 ? 0x9E3779B9 : 0xBB67AE85);
}

/// A counter, or the block that it gives.
struct philox_words {
  u64 low;
  u64 high;
};

constexpr philox_words philox_block(u64 seed, philox_words x, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const u64 first = u64{philox_multipliers[0]} * static_cast<u32>(x.low);
    const u64 second = u64{philox_multipliers[1]} * static_cast<u32>(x.high);
    x = {second << 32 | ((second ^ x.low) >> 32 ^ philox_key(seed, round, 0)),
         first << 32 | ((first ^ x.high) >> 32 ^ philox_key(seed, round, 1))};
  }
  return x;
}

}  // namespace
}  // namespace fewbits::detail
