// The random draws at an index of the stream, under any generator. Each 128-bit block of a generator is eight draws.
#pragma once

#include "../../options.hpp"
#include "ars.hpp"
#include "philox.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 block_draws = 8;

/// Block number `block` of a stream. It is a template so that only files that call it compute the table of ARS.
template <class Word>
FEWBITS_ANYWHERE constexpr philox_words stream_block(u64 seed, u64 stream, u64 block, generator engine) {
  if (engine != generator::ars7) return philox_block(seed, {block, stream}, engine == generator::philox7 ? 7 : 10);
  ars_keys keys{};
  make_ars_keys(seed, stream, static_cast<u32>(block >> 32), /*flips=*/0, keys);
  Word words[4] = {};
  ars_block(keys, static_cast<Word>(block), words);
  return {u64{words[1]} << 32 | words[0], u64{words[3]} << 32 | words[2]};
}

FEWBITS_ANYWHERE constexpr int draw_in(const philox_words& block, int k) {
  return static_cast<int>((k < 4 ? block.low : block.high) >> 16 * (k & 3) & 0xFFFF);
}

/// The eight draws from `index` on. Unless it starts a block, they come from two.
template <class Word>
FEWBITS_ANYWHERE constexpr philox_words eight_draws(u64 seed, u64 stream, u64 index, generator engine) {
  const philox_words first = stream_block<Word>(seed, stream, index / block_draws, engine);
  const int skipped = 16 * static_cast<int>(index % block_draws);
  if (skipped == 0) return first;
  const philox_words next = stream_block<Word>(seed, stream, (index + block_draws) / block_draws, engine);
  const auto joined = [bits = skipped % 64](u64 low, u64 high)
                          FEWBITS_HOT { return low >> bits | high << 1 << (63 - bits); };
  const u64 middle = skipped < 64 ? first.high : next.low;
  return {joined(skipped < 64 ? first.low : first.high, middle), joined(middle, skipped < 64 ? next.low : next.high)};
}

}  // namespace
}  // namespace fewbits::detail
