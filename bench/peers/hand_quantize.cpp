// The symmetric recipe on tokens and on blocks, and requantizing, by hand.
#include <algorithm>
#include <cfloat>
#include <cstdint>

#include "peers/hand_loops.hpp"

namespace bench {
namespace {

using std::int64_t;
using std::int8_t;

constexpr int64_t block = 32;
constexpr int64_t eight_blocks = 8 * block;

// Magnitudes are compared as integers, among which NaN is the largest.
inline ints larger(ints a, ints b) { return _mm256_max_epi32(a, b); }

inline ints largest_of_32(const float* x) {
  const auto magnitude = [x](int at) {
    return _mm256_loadu_si256(reinterpret_cast<const ints*>(x + at)) & splat(0x7FFFFFFF);
  };
  return larger(larger(magnitude(0), magnitude(8)), larger(magnitude(16), magnitude(24)));
}

// One block to a lane.
inline ints largest_of_eight_blocks(const float* x) {
  const auto fold = [](ints a, ints b) {
    return larger(as_ints(_mm256_shuffle_ps(as_floats(a), as_floats(b), 0x88)),
                  as_ints(_mm256_shuffle_ps(as_floats(a), as_floats(b), 0xDD)));
  };
  const auto four = [&](const float* p) {
    return fold(fold(largest_of_32(p), largest_of_32(p + 32)), fold(largest_of_32(p + 64), largest_of_32(p + 96)));
  };
  const ints a = four(x), b = four(x + 128);
  return larger(_mm256_permute2x128_si256(a, b, 0x20), _mm256_permute2x128_si256(a, b, 0x31));
}

inline float largest_lane(ints v) {
  v = larger(v, _mm256_permute2x128_si256(v, v, 1));
  v = larger(v, _mm256_shuffle_epi32(v, 0x4E));
  return _mm256_cvtss_f32(as_floats(larger(v, _mm256_shuffle_epi32(v, 0xB1))));
}

// `values(at)` gives the eight values from there.
template <class Values>
inline ints codes_of_32(Values values, floats inverse) {
  const auto round = [&](int at) { return _mm256_cvtps_epi32(_mm256_mul_ps(values(at), inverse)); };
  return bytes_in_order(round(0), round(8), round(16), round(24));
}

inline auto floats_at(const float* x) {
  return [x](int at) { return _mm256_loadu_ps(x + at); };
}

// The scale keeps codes from falling under -8, so only the top is clamped.
inline ints as_nibbles(ints first, ints second) {
  const auto pairs = [](ints v) {
    const ints codes = _mm256_min_epi8(v, _mm256_set1_epi8(7)) & _mm256_set1_epi8(15);
    return _mm256_maddubs_epi16(codes, _mm256_set1_epi16(0x1001));
  };
  return _mm256_permute4x64_epi64(_mm256_packus_epi16(pairs(first), pairs(second)), 0xD8);
}

// Chooses for the next eight blocks before it writes these eight, which hides the divisions.
template <int Bits, bool NonTemporal>
void quantize_blocks(const float* x, int8_t* codes, float* scales, std::size_t count) {
  alignas(32) float inverses[2][8];
  const auto choose = [&](std::size_t i) {
    const ints largest = largest_of_eight_blocks(x + i);
    if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(largest, splat(0x7F7FFFFF))) != 0) refuse_non_finite();
    const floats one = _mm256_set1_ps(1), half_range = _mm256_set1_ps(Bits == 4 ? 7.5f : 127.5f);
    floats scale = _mm256_max_ps(_mm256_div_ps(as_floats(largest), half_range), _mm256_set1_ps(FLT_MIN));
    scale = _mm256_blendv_ps(scale, one, as_floats(_mm256_cmpeq_epi32(largest, splat(0))));
    _mm256_storeu_ps(scales + i / block, scale);
    _mm256_store_ps(inverses[i / eight_blocks % 2], _mm256_div_ps(one, scale));
  };
  choose(0);
  for (std::size_t i = 0; i < count; i += eight_blocks) {
    if (i + eight_blocks < count) choose(i + eight_blocks);
    const float* inverse = inverses[i / eight_blocks % 2];
    for (std::size_t at = i; at < i + eight_blocks; at += 2 * block, inverse += 2) {
      prefetch<NonTemporal, 4>(x + at + 1024);
      const ints first = codes_of_32(floats_at(x + at), _mm256_broadcast_ss(inverse));
      const ints second = codes_of_32(floats_at(x + at + block), _mm256_broadcast_ss(inverse + 1));
      if constexpr (Bits == 4) {
        store<NonTemporal>(codes + at / 2, as_nibbles(first, second));
      } else {
        store<NonTemporal>(codes + at, first);
        store<NonTemporal>(codes + at + block, second);
      }
    }
  }
}

// One loop measures the next row and writes this one, so memory is never idle.
template <bool NonTemporal>
void quantize_tokens(const float* x, int8_t* codes, float* scales, int64_t rows, int64_t length, int64_t stride) {
  ints largest = splat(0);
  for (int64_t i = 0; i < length; i += 32) largest = larger(largest, largest_of_32(x + i));
  for (int64_t row = 0; row < rows; ++row, x += length, codes += stride) {
    const float top = largest_lane(largest);
    if (!(top <= FLT_MAX)) refuse_non_finite();
    scales[row] = top == 0 ? 1 : std::max(top / 127.5f, FLT_MIN);
    const floats inverse = _mm256_set1_ps(1 / scales[row]);
    largest = splat(0);
    for (int64_t i = 0; i < length; i += 32) {
      if (row + 1 < rows) {
        prefetch<NonTemporal, 2>(x + length + i + 512);
        largest = larger(largest, largest_of_32(x + length + i));
      }
      store<NonTemporal>(codes + i, codes_of_32(floats_at(x + i), inverse));
    }
  }
}

// The values never leave the registers. The new codes have no zero point.
template <bool NonTemporal>
void requantize(const int8_t* in, int8_t* out, int64_t count, float scale, int zero_point, float new_scale) {
  const floats inverse = _mm256_set1_ps(1 / new_scale);
  for (int64_t i = 0; i < count; i += 32) {
    prefetch<NonTemporal, 1>(in + i + 2048);
    const auto values = [=](int at) {
      const ints codes = _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(in + i + at)));
      return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_sub_epi32(codes, splat(zero_point))), _mm256_set1_ps(scale));
    };
    store<NonTemporal>(out + i, codes_of_32(values, inverse));
  }
}

template <int Bits>
call in_blocks(const workload& w) {
  if (w.spec->group_cols != block || w.count % eight_blocks != 0) return {};
  return with_best_stores(w, [&w](auto non_temporal) {
    quantize_blocks<Bits, non_temporal>(static_cast<const float*>(w.in), static_cast<int8_t*>(w.out),
                                        static_cast<float*>(w.scales), static_cast<std::size_t>(w.count));
  });
}

call in_tokens(const workload& w) {
  return with_best_stores(w, [&w](auto non_temporal) {
    quantize_tokens<non_temporal>(static_cast<const float*>(w.in), static_cast<int8_t*>(w.out),
                                  static_cast<float*>(w.scales), w.rows, w.cols, w.out_stride);
  });
}

call prepare(const workload& w) {
  if (w.cols % 32 != 0) return {};
  if (is(w, "requantize", "i8", "i8") && is_flat(w)) {
    return with_best_stores(w, [&w](auto non_temporal) {
      requantize<non_temporal>(static_cast<const int8_t*>(w.in), static_cast<int8_t*>(w.out), w.count, w.scale,
                               w.zero_point, constants::requantized_scale);
    });
  }
  if (w.spec->group_rows != 1 || w.spec->has_zero_points) return {};
  if (is(w, "dynamic", "f32", "i8")) return w.spec->group_cols == 0 ? in_tokens(w) : in_blocks<8>(w);
  if (is(w, "dynamic", "f32", "i4")) return in_blocks<4>(w);
  return {};
}

const peer_list peers{{"hand loop", prepare}};

}  // namespace
}  // namespace bench
