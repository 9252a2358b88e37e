// The checksum's inputs, made from integer bits, so that no flag or floating-point mode can change them.
#pragma once

#include <cstdint>
#include <cstring>
#include <fewbits/fewbits.hpp>

#include "operations.hpp"

namespace checksum {
namespace {

namespace fb = fewbits;
#ifdef CHECKSUM_REFERENCE
namespace ops = fewbits::reference;
#else
namespace ops = fewbits;
#endif

// Odd lengths: every row has a tail, and packed rows start in the middle of a byte.
constexpr int rows = 13;
constexpr int cols = 157;
constexpr int count = rows * cols;
constexpr fb::stochastic rng{0x0123456789ABCDEF, 7, 0xFFFFFFFFD};

struct inputs {
  float wild[count];     // Any bit pattern: NaN, infinity, subnormals.
  double wide[count];    // Around fp32's range and past both ends.
  float weights[count];  // Finite; many ties; one row of subnormals.
  float ties[count];     // For f16, normal and subnormal.
  float untied[count];   // `wild`, less those.
  float scales[cols];    // Normal, not powers of two.
  std::int64_t ids[count];
  std::int32_t zero_points[cols];
  std::uint16_t noise[count];
};

inline std::uint64_t next(std::uint64_t& state) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state ^ (state >> 32);
}

inline void set_bits(float& value, std::uint64_t bits) {
  const auto low = static_cast<std::uint32_t>(bits);
  std::memcpy(&value, &low, sizeof value);
}

inline void fill(inputs& in) {
  constexpr std::uint32_t edges[] = {0,          0x80000000, 1,          0x807FFFFF, 0x00800000, 0x7F7FFFFF,
                                     0x7F800000, 0xFF800000, 0x7F800001, 0xFFFFFFFF, 0x3F808000, 0x33000000};
  std::uint64_t state = 1;
  for (int i = 0; i < count; ++i) {
    const std::uint64_t wild = i % 7 == 0 ? edges[i / 7 % 12] : next(state);
    set_bits(in.wild[i], wild);
    set_bits(in.ties[i], (wild & 0x8FFFF000) | 0x30000000);
    set_bits(in.untied[i], (wild >> 23 & 0xFF) > 100 && (wild >> 23 & 0xFF) < 143 ? wild | 1 : wild);
    const std::uint64_t exponent = i % 101 == 0 ? 0x7FF : 860 + next(state) % 300;
    const std::uint64_t wide = (next(state) & 0x800FFFFFFFFFFFFF) | exponent << 52;
    std::memcpy(&in.wide[i], &wide, sizeof wide);
    const std::uint64_t fraction = next(state) & (i % 2 == 0 ? 0x807FFFFF : 0x80780000);
    set_bits(in.weights[i], i / cols == 5 ? fraction : fraction | (119 + next(state) % 11) << 23);
    in.ids[i] = static_cast<std::int64_t>(next(state)) / (std::int64_t{1} << (i < 900 ? 33 : 30));
    in.noise[i] = static_cast<std::uint16_t>(next(state));
  }
  for (int i = 0; i < cols; ++i) {
    set_bits(in.scales[i], (next(state) & 0x7FFFFF) | (120 + next(state) % 4) << 23);
    in.zero_points[i] = static_cast<std::int32_t>(next(state) % 15) - 7;
  }
}

template <class T, std::size_t N>
fb::view<T> flat(T (&array)[N]) {
  return fb::view<T>(array, N);
}

template <class T>
fb::view<T> matrix(T* data) {
  return fb::view<T>(data, {rows, cols});
}

template <class Output>
void keep(const char* name, fb::status result, const Output& output) {
  record(name, result, fb::errc::ok, &output, sizeof output);
}

}  // namespace
}  // namespace checksum
