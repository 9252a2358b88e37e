// The loops that a user would write to convert, narrow and repack.
#include <limits>
#include <stdexcept>

#include "peers/loops.hpp"

namespace bench {
namespace {

using std::int32_t;
using std::int64_t;
using std::uint16_t;
using std::uint8_t;

template <class In, class Out>
call cast(const workload& w) {
  return elementwise<In, Out>(w, [](In x) { return static_cast<Out>(x); });
}

// Collects the failures and tests once, since a loop with an early exit is not vectorised.
template <class In, class Out, class Failed>
call checked(const workload& w, Failed failed) {
  return over_buffers<In, Out>(w, [failed](const In* __restrict in, Out* __restrict out, int64_t count) {
    int64_t any = 0;
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<Out>(in[i]);
      any |= failed(in[i], out[i]);
    }
    if (any != 0) throw std::overflow_error("a value does not fit");
  });
}

void to_ggml(const uint8_t* __restrict in, uint8_t* __restrict out, int64_t count) {
  for (int64_t block = 0; block < count / 2; block += 16) {
    for (int64_t j = 0; j < 8; ++j) {
      const uint8_t first = in[block + j], second = in[block + 8 + j];
      out[block + 2 * j] = static_cast<uint8_t>((first & 0x0F) | second << 4);
      out[block + 2 * j + 1] = static_cast<uint8_t>(first >> 4 | (second & 0xF0));
    }
  }
}

void to_high_first(const uint8_t* in, uint8_t* out, int64_t count) {
  map(in, out, count / 2, [](uint8_t pair) { return static_cast<uint8_t>(pair << 4 | pair >> 4); });
}

int32_t saturated(int64_t x) {
  using limits = std::numeric_limits<int32_t>;
  return static_cast<int32_t>(std::min<int64_t>(std::max<int64_t>(x, limits::min()), limits::max()));
}

call with_noise(const workload& w) {
  return over_buffers<float, uint16_t>(
      w, [draws = static_cast<const uint16_t*>(w.scales)](const float* in, uint16_t* __restrict out, int64_t count) {
        for (int64_t i = 0; i < count; ++i) out[i] = stochastic_bf16(in[i], draws[i]);
      });
}

call prepare(const workload& w) {
  if (is(w, "convert", "f32", "bf16")) return elementwise<float, uint16_t>(w, [](float x) { return nearest_bf16(x); });
  if (is(w, "convert", "bf16", "f32")) return elementwise<uint16_t, float>(w, [](uint16_t x) { return from_bf16(x); });
  if (is(w, "convert", "f64", "bf16")) {
    return elementwise<double, uint16_t>(w, [](double x) { return nearest_bf16(static_cast<float>(x)); });
  }
  if (is(w, "convert", "f64", "f32")) return cast<double, float>(w);
  if (is(w, "convert", "f32", "f64")) return cast<float, double>(w);
  if (is(w, "convert", "i64", "i32")) return cast<int64_t, int32_t>(w);
  if (is(w, "convert", "i32", "i64")) return cast<int32_t, int64_t>(w);
  if (is(w, "saturate", "i64", "i32")) return elementwise<int64_t, int32_t>(w, [](int64_t x) { return saturated(x); });
  if (is(w, "checked", "i64", "i32")) return checked<int64_t, int32_t>(w, [](int64_t x, int32_t y) { return x ^ y; });
  if (is(w, "checked", "f64", "f32")) {
    return checked<double, float>(w, [](double x, float) -> int64_t {
      return std::fabs(x) > std::numeric_limits<float>::max() && std::fabs(x) <= std::numeric_limits<double>::max();
    });
  }
  if (is(w, "noise", "f32", "bf16")) return with_noise(w);
  if (is(w, "to_high_first", "u4", "u4")) return over_buffers<uint8_t, uint8_t>(w, to_high_first);
  if (is(w, "to_ggml", "u4", "u4")) return over_buffers<uint8_t, uint8_t>(w, to_ggml);
  return {};
}

const peer_list peers{{"plain loop", prepare}};

}  // namespace
}  // namespace bench
