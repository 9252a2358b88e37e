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

/// The product in AES's field, whose modulus is x^8 + x^4 + x^3 + x + 1.
constexpr unsigned field_product(unsigned a, unsigned b) {
  unsigned product = 0;
  for (; b != 0; b >>= 1, a = a < 0x80 ? a << 1 : a << 1 ^ 0x11B) product ^= (b & 1U) * a;
  return product;
}

/// AES's substitution (FIPS 197, 5.1.1): the inverse, which is the 254th power, and then an affine map of its bits.
inline unsigned substituted(unsigned x) {
  unsigned inverse = 1;
  for (int k = 1; k < 8; ++k) inverse = field_product(inverse, x = field_product(x, x));
  unsigned result = 0x63;
  for (unsigned bit = 0; bit < 8; ++bit) {
    for (unsigned from = bit + 4; from <= bit + 8; ++from) result ^= (inverse >> from % 8 & 1U) << bit;
  }
  return result;
}

/// ARS4x32 with 7 rounds (Salmon et al. 2011), with `seed` as the key, and `position` and then `stream` as the counter.
inline block ars7(u64 seed, u64 stream, u64 position) {
  struct substitutes {
    byte of[256];
  };
  static const substitutes box = [] {
    substitutes table{};
    for (unsigned x = 0; x < 256; ++x) table.of[x] = static_cast<byte>(substituted(x));
    return table;
  }();
  u64 key[] = {seed, 0};
  u64 state[] = {position ^ key[0], stream ^ key[1]};
  for (int round = 1; round <= 7; ++round) {
    const auto shifted = [&](unsigned row, unsigned column) -> unsigned {
      const unsigned k = row % 4 + 4 * ((column + row) % 4);
      return box.of[state[k / 8] >> 8 * (k % 8) & 0xFF];
    };
    u64 next[] = {key[0] += 0x9E3779B97F4A7C15, key[1] += 0xBB67AE8584CAA73B};
    for (unsigned k = 0; k < 16; ++k) {
      const auto below = [&](unsigned rows) { return shifted(k + rows, k / 4); };
      const unsigned mixed = field_product(below(0), 2) ^ field_product(below(1), 3) ^ below(2) ^ below(3);
      next[k / 8] ^= u64{round < 7 ? mixed : below(0)} << 8 * (k % 8);
    }
    copy_bytes(state, next, sizeof state);
  }
  return bit_cast<block>(state);
}

/// The row-major position in the global tensor of a checked call's element `i`.
inline u64 global_position(const reference_call& call, i64 i) {
  const within* const box = call.opts->box;
  if (box == nullptr) return static_cast<u64>(i);
  const std::size_t rank = box->global_shape.size();
  const dims local = box->has_shape ? box->shape : shape_of(call);
  // With another rank, the box is a flat range or a single element.
  const dims indices = local.size() == rank ? indices_of(i, local) : dims(i);
  u64 position = 0;
  for (std::size_t d = 0; d < rank; ++d) {
    position = position * static_cast<u64>(box->global_shape[d]) + static_cast<u64>(box->offsets[d] + indices[d]);
  }
  return position;
}

inline status check_draws(const reference_call& call, random_source& checked) {
  return call.has(option::draws) ? check_randomness<option::rounding>(*call.opts, call, checked) : status{};
}

inline status check_draws(const reference_call& call) {
  random_source checked{};
  return check_draws(call, checked);
}

inline int draw_from(u64 seed, u64 stream, const reference_call& call, i64 i) {
  const u64 g = call.opts->random->offset + global_position(call, i);
  const generator engine = call.opts->engine;
  const block x = engine == generator::ars7 ? ars7(seed, stream, g / 8)
                                            : philox(seed, stream, g / 8, engine == generator::philox7 ? 7 : 10);
  return static_cast<int>(x.words[g % 8 / 2] >> (g % 2 * 16) & 0xFFFF);
}

/// Element `i`'s draw, or `no_draw`.
inline int draw_at(const reference_call& call, i64 i) {
  if (call.opts->own_draws != nullptr) return static_cast<int>(array_of(call.opts->own_draws->draws).pattern(i));
  return call.opts->random == nullptr ? no_draw
                                      : draw_from(call.opts->random->seed, call.opts->random->stream, call, i);
}

}  // namespace
}  // namespace fewbits::detail::spec
