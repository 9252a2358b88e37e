// Stochastic fp32 to bf16 with ARS-7, by hand. The draws never leave the registers.
#include <cstdint>

#include "peers/hand_loops.hpp"

#ifdef __AES__
namespace bench {
namespace {

constexpr int rounds = 7;
constexpr std::int64_t step = 64;

template <bool Last>
ints aes_round(ints state, ints key) {
#ifdef __VAES__
  return Last ? _mm256_aesenclast_epi128(state, key) : _mm256_aesenc_epi128(state, key);
#else
  const auto half = [narrow_key = _mm256_castsi256_si128(key)](__m128i v) {
    return Last ? _mm_aesenclast_si128(v, narrow_key) : _mm_aesenc_si128(v, narrow_key);
  };
  return _mm256_set_m128i(half(_mm256_extracti128_si256(state, 1)), half(_mm256_castsi256_si128(state)));
#endif
}

ints round_key(std::uint64_t seed, std::uint64_t round) {
  const std::uint64_t low = seed + round * 0x9E3779B97F4A7C15, high = round * 0xBB67AE8584CAA73B;
  return _mm256_broadcastsi128_si256(_mm_set_epi64x(static_cast<long long>(high), static_cast<long long>(low)));
}

template <bool NonTemporal>
void round_to_bf16(const float* x, std::uint16_t* y, std::int64_t count, std::uint64_t seed) {
  ints keys[rounds + 1];
  for (std::uint64_t r = 0; r <= rounds; ++r) keys[r] = round_key(seed, r);
  ints counter = _mm256_set_epi64x(0, 1, 0, 0);
  for (std::int64_t i = 0; i < count; i += step) {
    prefetch<NonTemporal, 4>(x + i + 512);
    ints draws[4];
    for (ints& each : draws) {
      each = counter ^ keys[0];
      counter = _mm256_add_epi64(counter, _mm256_set_epi64x(0, 2, 0, 2));
    }
    for (int r = 1; r < rounds; ++r) {
      for (ints& each : draws) each = aes_round<false>(each, keys[r]);
    }
    // Adding a draw's complement carries exactly when the draw is under the bits that are dropped.
    for (ints& each : draws) each = ~aes_round<true>(each, keys[rounds]);
    floats nan = _mm256_setzero_ps();
    for (int j = 0; j < 4; ++j) {
      // Loaded in the order that unpack and pack use, so nothing crosses the 128-bit lanes.
      const auto* quarter = reinterpret_cast<const __m128i*>(x + i + 16 * j);
      const ints a = _mm256_loadu2_m128i(quarter + 2, quarter), b = _mm256_loadu2_m128i(quarter + 3, quarter + 1);
      nan = _mm256_or_ps(nan, _mm256_cmp_ps(as_floats(a), as_floats(b), _CMP_UNORD_Q));
      const ints low = _mm256_srli_epi32(_mm256_add_epi32(a, _mm256_unpacklo_epi16(draws[j], splat(0))), 16);
      const ints high = _mm256_srli_epi32(_mm256_add_epi32(b, _mm256_unpackhi_epi16(draws[j], splat(0))), 16);
      store<NonTemporal>(y + i + 16 * j, _mm256_packus_epi32(low, high));
    }
    if (_mm256_movemask_ps(nan) != 0) refuse_non_finite();
  }
}

call prepare(const workload& w) {
  if (!is(w, "stochastic", "f32", "bf16") || !w.spec->uses_ars7 || w.count % step != 0) return {};
  return with_best_stores(w, [&w](auto non_temporal) {
    round_to_bf16<non_temporal>(static_cast<const float*>(w.in), static_cast<std::uint16_t*>(w.out), w.count,
                                constants::seed);
  });
}

const peer_list peers{{"hand loop", prepare}};

}  // namespace
}  // namespace bench
#endif
