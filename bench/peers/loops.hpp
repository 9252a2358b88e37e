// The pieces that the plain loops share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "harness/registry.hpp"

namespace bench {

template <class To, class From>
To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline float from_bf16(std::uint16_t bits) { return bit_cast<float>(std::uint32_t{bits} << 16); }

inline std::uint16_t nearest_bf16(float x) {
  const auto bits = bit_cast<std::uint32_t>(x);
  return static_cast<std::uint16_t>(std::isnan(x) ? (bits >> 16) | 0x40 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline std::uint16_t stochastic_bf16(float x, std::uint16_t draw) {
  const auto bits = bit_cast<std::uint32_t>(x);
  return static_cast<std::uint16_t>((bits >> 16) + (draw < (bits & 0xFFFF) ? 1 : 0));
}

template <class Code>
Code to_code(float scaled, float zero_point, float lowest = -128, float highest = 127) {
  return static_cast<Code>(static_cast<int>(std::min(std::max(std::nearbyint(scaled) + zero_point, lowest), highest)));
}

inline std::int8_t stochastic_int8(float scaled, float zero_point, std::uint16_t draw) {
  const float magnitude = std::floor(std::fabs(scaled) + static_cast<float>(0xFFFF - draw) * 0x1p-16f);
  return to_code<std::int8_t>(std::copysign(magnitude, scaled), zero_point);
}

/// A call of `loop(in, out, count)` on the workload's buffers.
template <class In, class Out, class Loop>
call over_buffers(const workload& w, Loop loop) {
  return [loop, in = static_cast<const In*>(w.in), out = static_cast<Out*>(w.out), count = w.count]() mutable {
    loop(in, out, count);
  };
}

template <class In, class Out, class Function>
void map(const In* __restrict in, Out* __restrict out, std::int64_t count, Function function) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = function(in[i]);
}

/// A call that sets each output to `function` of its input.
template <class In, class Out, class Function>
call elementwise(const workload& w, Function function) {
  if (!w.spec->is_transposed) {
    return over_buffers<In, Out>(
        w, [function](const In* in, Out* out, std::int64_t count) { map(in, out, count, function); });
  }
  return over_buffers<In, Out>(
      w, [function, rows = w.rows, cols = w.cols](const In* __restrict in, Out* __restrict out, std::int64_t) {
        const Function local = function;
        const std::int64_t height = rows, width = cols;
        for (std::int64_t row = 0; row < height; ++row) {
          for (std::int64_t col = 0; col < width; ++col) out[row * width + col] = local(in[col * height + row]);
        }
      });
}

}  // namespace bench
