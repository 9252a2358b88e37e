// References for 8-bit moments, one block at a time. They follow the formulas of docs/reference/numerics.md.
#pragma once

#include "../detail/describe/moments.hpp"
#include "update.hpp"

namespace fewbits::detail::spec {
namespace {

struct stored_moments {
  array first;
  array second;
  array scales;
};

template <class Moments>
stored_moments arrays_of(const Moments& moments) {
  return {array_of(moments.first), array_of(moments.second), array_of(moments.scales)};
}

/// A block's place, and its moments in fp32.
struct float_block {
  i64 number;
  i64 start;
  i64 length;
  float m[256];
  float v[256];
};

/// Calls `visit(block)` for each block, with only its place filled in.
template <class Visit>
status for_each_moment_block(i64 count, i64 row_length, Visit visit) {
  float_block place{};
  for (; place.start < count; place.start += place.length, ++place.number) {
    place.length = lesser<i64>(256, row_length - place.start % row_length);
    visit(place);
  }
  return {};
}

inline i64 pattern_of(float value) { return strict::bits(value); }
inline float float_with(i64 pattern) { return single_from(static_cast<u64>(pattern)); }
inline float whole_float(i64 value) { return strict::from_word(static_cast<i32>(value)); }
inline i64 gap_between(i64 lo, i64 hi) { return (hi - lo) / 255 + 1; }
inline i64 level_between(i64 lo, i64 hi, i64 code) { return lesser(lo + code * gap_between(lo, hi), hi); }
inline float root_of(i64 pattern) { return float_with(pattern / 2 + (127 << 22)); }

/// To the nearest integer, ties to even, for magnitudes up to 2^22.
inline i64 nearest_integer(float value) { return pattern_of(strict::add(value, 0x1.8p23F)) - pattern_of(0x1.8p23F); }

inline void decode_moment_block(const stored_moments& state, float_block& x) {
  const auto scale = [&](i64 k) { return static_cast<i64>(state.scales.pattern(3 * x.number + k)); };
  const i64 hi = lesser<i64>(scale(1), 0x7F7FFFFF);
  const i64 lo = lesser(scale(0), hi);
  const float unit = strict::div(float_with(lesser(scale(2), pattern_of(0x1p40F))), 127.0F);
  for (i64 k = 0; k < x.length; ++k) {
    const i64 level = level_between(lo, hi, state.second.integer(x.start + k));
    x.v[k] = float_with(level);
    x.m[k] = strict::mul(strict::mul(whole_float(state.first.integer(x.start + k)), unit), root_of(level));
  }
}

/// `dither_at(i)` has 16 bits. The first moments become ratios.
template <class Dither>
void encode_moment_block(float_block& x, const stored_moments& state, Dither dither_at) {
  i64 lo = INT64_MAX;
  i64 hi = 0;
  for (i64 k = 0; k < x.length; ++k) {
    if (!strict::is_finite(x.m[k]) || pattern_of(x.v[k]) > 0x7F7FFFFF) x.m[k] = x.v[k] = 0;
    lo = lesser(lo, pattern_of(x.v[k]));
    hi = greater(hi, pattern_of(x.v[k]));
  }
  lo = lesser(greater<i64>(greater(lo, hi - (32 << 23)), 1), hi);
  const float per_pattern = strict::div(16384.0F, whole_float(gap_between(lo, hi)));
  i64 ratio = pattern_of(0x1p-40F);
  for (i64 k = 0; k < x.length; ++k) {
    const i64 place = nearest_integer(strict::mul(whole_float(greater<i64>(pattern_of(x.v[k]) - lo, 0)), per_pattern));
    const i64 code = lesser<i64>((place + dither_at(x.start + k) / 4) / 16384, 255);
    state.second.set(x.start + k, static_cast<u64>(code));
    const i64 exact = pattern_of(strict::div(x.m[k], root_of(level_between(lo, hi, code))));
    const i64 size = lesser(exact & 0x7FFFFFFF, pattern_of(0x1p40F));
    x.m[k] = float_with((exact & 0x80000000) | size);
    ratio = greater(ratio, size);
  }
  for (i64 k = 0; k < x.length; ++k) {
    const i64 place = nearest_integer(strict::mul(x.m[k], strict::div(32512.0F, float_with(ratio))));
    const i64 code = (place + dither_at(x.start + k) % 256 + 32768) / 256 - 128;
    state.first.set(x.start + k, static_cast<u64>(code) & 0xFF);
  }
  const i64 scales[] = {lo, hi, ratio};
  for (i64 k = 0; k < 3; ++k) state.scales.set(3 * x.number + k, static_cast<u64>(scales[k]));
}

inline status moments_to_codes(const array& first, const array& second, const stored_moments& state,
                               const options& opts) {
  reference_call call(opts);
  checked_moments checked{};
  call.with(first, role::input).with(second, role::input);
  FEWBITS_TRY(call.with(state.first, role::output).with(state.second, role::output).check());
  FEWBITS_TRY(check_moments(state.scales.source, /*is_written=*/true, call, opts, checked));
  return for_each_moment_block(call.count, checked.row_length, [&](float_block& x) {
    for (i64 k = 0; k < x.length; ++k) {
      x.m[k] = first.single(x.start + k);
      x.v[k] = second.single(x.start + k);
    }
    encode_moment_block(x, state, [](i64 /*i*/) { return 0x8080; });
  });
}

inline status codes_to_moments(const stored_moments& state, const array& first, const array& second,
                               const options& opts) {
  reference_call call(opts);
  checked_moments checked{};
  call.with(state.first, role::input).with(state.second, role::input);
  FEWBITS_TRY(call.with(first, role::output).with(second, role::output).check());
  FEWBITS_TRY(check_moments(state.scales.source, /*is_written=*/false, call, opts, checked));
  return for_each_moment_block(call.count, checked.row_length, [&](float_block& x) {
    decode_moment_block(state, x);
    for (i64 k = 0; k < x.length; ++k) {
      first.set(x.start + k, strict::bits(x.m[k]));
      second.set(x.start + k, strict::bits(x.v[k]));
    }
  });
}

template <class Optimizer>
status step_quantized_adam(const array& gradients, const array& parameters, const stored_moments& state,
                           const Optimizer& optimizer, const options& opts) {
  reference_call call(opts);
  checked_moments checked{};
  call.with(gradients, role::input).with(parameters, role::update);
  FEWBITS_TRY(call.with(state.first, role::update).with(state.second, role::update).check());
  FEWBITS_TRY(check_moments(state.scales.source, /*is_written=*/true, call, opts, checked));
  FEWBITS_TRY(check_step(call, gradients, optimizer));
  const adam_formula<Optimizer> formula{call, gradients, parameters, optimizer};
  return for_each_moment_block(call.count, checked.row_length, [&](float_block& x) {
    decode_moment_block(state, x);
    for (i64 k = 0; k < x.length; ++k) formula.update(x.start + k, x.m[k], x.v[k]);
    encode_moment_block(x, state, [&](i64 i) { return 65535 - draw_of_step(call, 3, i); });
  });
}

}  // namespace
}  // namespace fewbits::detail::spec
