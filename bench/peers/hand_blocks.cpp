// Q8_0 and Q4_0 by hand, one block at a time, as ggml's AVX2 loop for activations goes. That loop multiplies by
// 127 / absmax and rounds ties to even. This one takes as many operations, and gives the bytes of ggml's files.
#include <cmath>
#include <cstdint>
#include <cstring>

#include "peers/hand_loops.hpp"

namespace bench {
namespace {

constexpr int block = 32;

template <class Merge>
inline float reduced(floats a, floats b, floats c, floats d, Merge merge) {
  floats all = merge(merge(a, b), merge(c, d));
  all = merge(all, _mm256_permute2f128_ps(all, all, 1));
  all = merge(all, _mm256_permute_ps(all, 0x4E));
  return _mm256_cvtss_f32(merge(all, _mm256_permute_ps(all, 0xB1)));
}

template <int Bits>
void encode(const float* x, std::uint8_t* out, std::int64_t count) {
  const auto larger = [](floats a, floats b) { return _mm256_max_ps(a, b); };
  const auto smaller = [](floats a, floats b) { return _mm256_min_ps(a, b); };
  const auto size = [](floats v) { return as_floats(as_ints(v) & splat(0x7FFFFFFF)); };
  for (const float* const end = x + count; x < end; x += block, out += 2 + block * Bits / 8) {
    const floats a = _mm256_loadu_ps(x), b = _mm256_loadu_ps(x + 8);
    const floats c = _mm256_loadu_ps(x + 16), d = _mm256_loadu_ps(x + 24);
    float scale = 0;
    if constexpr (Bits == 8) {
      scale = reduced(size(a), size(b), size(c), size(d), larger) / 127;
    } else {
      // The sum has the sign of the larger magnitude. The data have no block in which the two tie.
      const float high = reduced(a, b, c, d, larger), low = reduced(a, b, c, d, smaller);
      scale = std::copysign(high > -low ? high : -low, high + low) / -8;
    }
    const auto unit = _cvtss_sh(scale, 0);
    std::memcpy(out, &unit, 2);
    const floats inverse = _mm256_set1_ps(scale != 0 ? 1 / scale : 0);
    const auto code = [&](floats value) {
      const floats v = _mm256_mul_ps(value, inverse);
      if constexpr (Bits == 8) return _mm256_cvtps_epi32(as_floats(as_ints(v) | splat(1)));
      return _mm256_cvttps_epi32(_mm256_add_ps(v, _mm256_set1_ps(8.5F)));
    };
    const ints codes = bytes_in_order(code(a), code(b), code(c), code(d));
    if constexpr (Bits == 8) {
      store<false>(out + 2, codes);
    } else {
      const ints nibbles = _mm256_min_epu8(codes, _mm256_set1_epi8(15));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 2),
                       _mm256_castsi256_si128(nibbles) | _mm_slli_epi16(_mm256_extracti128_si256(nibbles, 1), 4));
    }
  }
}

template <int Bits>
call encoding(const workload& w) {
  return [&w] { encode<Bits>(static_cast<const float*>(w.in), static_cast<std::uint8_t*>(w.out), w.count); };
}

call prepare(const workload& w) {
  if (is(w, "encode", "f32", "q8_0")) return encoding<8>(w);
  if (is(w, "encode", "f32", "q4_0")) return encoding<4>(w);
  return {};
}

const peer_list peers{{"hand loop", prepare}};

}  // namespace
}  // namespace bench
