// The random stream, one block at a time.
#pragma once

#include "../detail/describe/randomness.hpp"
#include "elements.hpp"

namespace fewbits::detail::spec {
namespace {

struct block {
  u32 words[4];
};

/// Philox4x32 (Salmon et al. 2011), with `seed` as the key, and `position` and then `stream` as the counter.
inline block philox(u64 seed, u64 stream, u64 position, int rounds) {
  const auto low = [](u64 word) { return static_cast<u32>(word); };
  const auto high = [](u64 word) { return static_cast<u32>(word >> 32); };
  block x{{low(position), high(position), low(stream), high(stream)}};
  u32 key[] = {low(seed), high(seed)};
  for (int round = 0; round < rounds; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
    const u64 first = u64{0xD2511F53} * x.words[0];
    const u64 second = u64{0xCD9E8D57} * x.words[2];
    x = {{high(second) ^ x.words[1] ^ key[0], low(second), high(first) ^ x.words[3] ^ key[1], low(first)}};
  }
  return x;
}

/// The row-major position in the global tensor of a checked call's element `i`.
inline u64 global_position(const checked_call& made, i64 i) {
  const within* const box = made.list->box;
  if (box == nullptr) return static_cast<u64>(i);
  const std::size_t rank = box->global_shape.size();
  const dims local = box->has_shape ? box->shape : shape_of(made);
  // With another rank, the box is a flat range or a single element.
  const dims indices = local.size() == rank ? indices_of(i, local) : dims(i);
  u64 position = 0;
  for (std::size_t d = 0; d < rank; ++d) {
    position = position * static_cast<u64>(box->global_shape[d]) + static_cast<u64>(box->offsets[d] + indices[d]);
  }
  return position;
}

inline status check_draws(const checked_call& made, random_source& checked) {
  return made.has(option::draws) ? check_randomness<option::rounding>(*made.list, made, checked) : status{};
}

inline status check_draws(const checked_call& made) {
  random_source checked{};
  return check_draws(made, checked);
}

inline int draw_from(u64 seed, u64 stream, const checked_call& made, i64 i) {
  const u64 g = made.list->random->offset + global_position(made, i);
  const block x = philox(seed, stream, g / 8, made.list->rounds == generator::philox7 ? 7 : 10);
  return static_cast<int>(x.words[g % 8 / 2] >> (g % 2 * 16) & 0xFFFF);
}

/// Element `i`'s draw, or `no_draw`.
inline int draw_at(const checked_call& made, i64 i) {
  if (made.list->own_draws != nullptr) return static_cast<int>(array_of(made.list->own_draws->draws).pattern(i));
  return made.list->random == nullptr ? no_draw
                                      : draw_from(made.list->random->seed, made.list->random->stream, made, i);
}

}  // namespace
}  // namespace fewbits::detail::spec
