// What the hand-written AVX2 loops share. They are what an expert gets without the library: its bytes, but no check of
// an argument and no loop for a tail.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <stdexcept>
#include <type_traits>

#include "harness/registry.hpp"

namespace bench {

using ints = __m256i;
using floats = __m256;

inline ints splat(int value) { return _mm256_set1_epi32(value); }
inline ints as_ints(floats v) { return _mm256_castps_si256(v); }
inline floats as_floats(ints v) { return _mm256_castsi256_ps(v); }

inline ints bytes_in_order(ints a, ints b, ints c, ints d) {
  const ints bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

template <bool NonTemporal>
void store(void* to, ints v) {
  if constexpr (NonTemporal) {
    _mm256_stream_si256(static_cast<ints*>(to), v);
  } else {
    _mm256_storeu_si256(static_cast<ints*>(to), v);
  }
}

template <bool NonTemporal, int Lines>
void prefetch(const void* from) {
  for (int line = 0; NonTemporal && line < Lines; ++line)
    __builtin_prefetch(static_cast<const char*>(from) + 64 * line);
}

[[noreturn]] inline void refuse_non_finite() { throw std::domain_error("a value is not finite"); }

/// A call of `loop(non_temporal)`, whose argument is true, as a type, if the workload is too large for the cache.
template <class Loop>
call with_best_stores(const workload& w, Loop loop) {
  constexpr std::size_t non_temporal_bytes = std::size_t{16} << 20;
  if (w.in_bytes + w.out_bytes < non_temporal_bytes) return [loop] { loop(std::false_type{}); };
  return [loop] {
    loop(std::true_type{});
    _mm_sfence();
  };
}

}  // namespace bench
