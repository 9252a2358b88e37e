// Turns a workload into the arguments of a fewbits call. They are built inside the timed call, as a user's would be.
#pragma once

#include <cstddef>
#include <cstdint>
#include <fewbits/fewbits.hpp>

#include "harness/workload.hpp"

namespace bench {
namespace {

namespace fb = fewbits;
using std::int8_t;
using std::uint8_t;

inline const char* outcome(fb::status status) { return status.ok() ? nullptr : fb::message(status); }

inline fb::isa isa_of(const workload& w) { return static_cast<fb::isa>(w.isa); }

constexpr fb::stochastic random_rounding{constants::seed};
constexpr fb::step step{constants::step};
constexpr fb::adamw adamw_settings{constants::learning_rate, constants::beta1, constants::beta2, constants::epsilon,
                                   constants::weight_decay};

template <class T>
fb::view<const T> flat_input(const workload& w) {
  return fb::view<const T>(static_cast<const T*>(w.in), w.count);
}

template <class T>
fb::view<const T> matrix_input(const workload& w) {
  const auto* data = static_cast<const T*>(w.in);
  if (w.spec->is_transposed) return fb::view<const T>(data, {w.rows, w.cols}, {1, w.rows});
  return fb::view<const T>(data, {w.rows, w.cols});
}

template <class T>
fb::view<const T> input(const workload& w) {
  return w.scales == nullptr && !w.spec->is_transposed ? flat_input<T>(w) : matrix_input<T>(w);
}

template <class T>
fb::view<T> output(const workload& w) {
  return fb::view<T>(static_cast<T*>(w.out), w.count);
}

template <class T = float>
fb::view<T> scales(const workload& w) {
  return fb::view<T>(static_cast<T*>(w.scales), w.groups);
}

inline fb::view<int8_t> zero_points(const workload& w) {
  return fb::view<int8_t>(static_cast<int8_t*>(w.zero_points), w.groups);
}

/// The matrix as the second of four column shards, moved by the case's shard offset.
inline auto within_wider(const workload& w) {
  const std::int64_t offset = w.spec->shard_offset;
  return fb::within({w.rows, 4 * w.cols + offset}, {0, w.cols + offset});
}

struct two_threads {
  void operator()(std::size_t count, fb::task task) const {
    const auto call = [](const void* context, std::size_t i) { (*static_cast<const fb::task*>(context))(i); };
    run_on_two_threads(count, call, &task);
  }
};

// Schemes. Those that end in _zp have zero points.
inline int channel_axis(const workload& w) { return w.spec->group_rows == 1 ? 0 : 1; }
inline int block_axis(const workload& w) { return w.spec->group_rows == 1 ? 1 : 0; }
inline std::int64_t block_size(const workload& w) { return w.spec->group_rows * w.spec->group_cols; }

inline auto tensor(const workload& w) { return fb::per_tensor{w.scale, w.zero_point}; }
inline auto channels(const workload& w) { return fb::per_channel(scales(w), channel_axis(w)); }
inline auto channels_zp(const workload& w) { return fb::per_channel(scales(w), zero_points(w), channel_axis(w)); }
inline auto tokens(const workload& w) { return fb::per_token(scales(w)); }
inline auto tokens_zp(const workload& w) { return fb::per_token(scales(w), zero_points(w)); }
inline auto blocks(const workload& w) { return fb::per_block(scales(w), block_axis(w), block_size(w)); }
inline auto blocks_zp(const workload& w) {
  return fb::per_block(scales(w), zero_points(w), block_axis(w), block_size(w));
}
inline auto tiles(const workload& w) { return fb::per_tile(scales(w), w.spec->group_rows, w.spec->group_cols); }
inline auto mx(const workload& w) { return fb::mx(scales<fb::e8m0fnu>(w)); }
inline auto nvfp4(const workload& w) { return fb::nvfp4(scales<fb::e4m3fn>(w), -1, 1.0F); }

// The calls that several files time.
template <class From, class To>
const char* convert(const workload& w) {
  return outcome(fb::convert(input<From>(w), output<To>(w), isa_of(w)));
}

template <class Value, class Code, auto Scheme, auto... Options>
const char* quantize(const workload& w) {
  return outcome(fb::quantize(input<Value>(w), output<Code>(w), Scheme(w), isa_of(w), Options...));
}

template <class Code, class Value, auto Scheme>
const char* dequantize(const workload& w) {
  return outcome(fb::dequantize(input<Code>(w), output<Value>(w), Scheme(w), isa_of(w)));
}

template <class Value, class Code, auto Scheme, auto... Options>
const char* quantize_dynamic(const workload& w) {
  auto scheme = Scheme(w);
  return outcome(fb::quantize_dynamic(input<Value>(w), output<Code>(w), scheme, isa_of(w), Options...));
}

template <class... Options>
const char* adamw_with(const workload& w, const Options&... options) {
  const auto state = [&](int index) {
    return fb::view<fb::bf16>(static_cast<fb::bf16*>(w.out) + index * w.count, w.count);
  };
  return outcome(
      fb::adam_step(input<fb::bf16>(w), state(0), state(1), state(2), adamw_settings, step, isa_of(w), options...));
}

}  // namespace
}  // namespace bench
