// From one group's range to its scale and zero point.
#pragma once

#include "../detail/element/functions.hpp"
#include "quantize.hpp"

namespace fewbits::detail::spec {
namespace {

/// How far a group reaches below and above zero.
struct reach {
  float depth;
  float height;
  bool is_finite;
};

/// For magnitudes.
inline bool is_below(float a, float b) { return strict::bits(a) < strict::bits(b); }
inline float larger(float a, float b) { return is_below(a, b) ? b : a; }
inline bool is_zero(float value) { return strict::bits(value) == 0; }
inline float peak_of(const reach& group) { return larger(group.depth, group.height); }
inline float single_of(i64 value) { return strict::to_single(strict::from_integer(value)); }

struct chosen {
  u64 scale;  // a pattern of the type that stores it
  i64 zero_point;
};

/// The nearest scale above zero that `stored` holds, or infinity.
inline float as_stored(float scale, const element_type& stored) {
  return single_from(recode(greater<u64>(encode(number_of(scale), stored), 1), stored, type_of<float>));
}

inline float neighbour(float scale, const element_type& stored, int steps) {
  const element_type& type = stored.bits == 64 ? type_of<float> : stored;
  return single_from(recode(encode(number_of(scale), type) + static_cast<u64>(steps), type, type_of<float>));
}

inline i64 affine_zero_point(float depth, float scale, const choice& rule) {
  if (rule.is_symmetric) return rule.middle;
  return clamped<i64>(rule.qmin + whole_number(strict::div(depth, scale), no_draw), rule.qmin, rule.qmax);
}

/// Whether the codes come within one step of both ends of the group.
inline bool covers(float scale, i64 zero_point, const reach& group, const choice& rule) {
  const float zero = single_of(zero_point);
  const bool is_float = rule.code_reach != 0;
  const float down =
      is_float ? single_from(rule.code_reach) : strict::add(strict::sub(zero, single_of(rule.qmin)), 1.0F);
  const float up = is_float ? single_from(rule.code_reach) : strict::add(strict::sub(single_of(rule.qmax), zero), 1.0F);
  return !is_below(strict::mul(down, scale), group.depth) && !is_below(strict::mul(up, scale), group.height);
}

/// The nearest scale under which a peak near FLT_MAX cannot pass it.
inline float with_headroom(float scale, float peak, const choice& rule, const element_type& stored) {
  if (rule.code_reach != 0) {
    return strict::is_finite(strict::mul(single_from(rule.divisor), scale)) ? scale : neighbour(scale, stored, -1);
  }
  while (strict::is_finite(scale)) {
    const float steps = larger(strict::div(peak, scale), strict::mul(peak, strict::div(1.0F, scale)));
    if (strict::is_finite(strict::mul(single_of(whole_number(steps, no_draw)), scale))) break;
    scale = single_from((strict::bits(scale) | 0xFFFF) + 1);
  }
  return scale;
}

/// `minmax` and `symmetric`.
inline chosen choose_affine(const reach& group, const choice& rule, const element_type& stored) {
  const float peak = peak_of(group);
  const float divisor = single_from(rule.divisor);
  const float width = rule.is_symmetric ? peak : strict::add(group.height, group.depth);
  float scale = strict::div(width, divisor);
  if (!strict::is_finite(width)) {
    const float half_width = strict::add(strict::mul(group.height, 0.5F), strict::mul(group.depth, 0.5F));
    scale = strict::mul(strict::div(half_width, divisor), 2.0F);
  }
  scale = single_from(is_zero(peak) ? rule.empty_scale : clamped(strict::bits(scale), rule.least_scale, fp32_largest));
  scale = as_stored(scale, stored);
  if (stored.bits == 16 && strict::is_finite(scale) &&
      !covers(scale, affine_zero_point(group.depth, scale, rule), group, rule))
    scale = neighbour(scale, stored, 1);
  if (strict::is_finite(scale) && is_below(0x1p126F, peak)) scale = with_headroom(scale, peak, rule, stored);
  return {encode(number_of(scale), stored), affine_zero_point(group.depth, scale, rule)};
}

inline chosen choose_executorch(reach group, const choice& rule, const element_type& stored) {
  const float threshold = single_from(0x387FDA40);  // 6.1e-5f
  const double qmin = strict::from_integer(rule.qmin);
  const double qmax = strict::from_integer(rule.qmax);
  double scale = strict::div(strict::add(strict::to_double(group.height), strict::to_double(group.depth)),
                             strict::sub(qmax, qmin));
  if (!strict::is_finite(strict::div(1.0F, strict::to_single(scale)))) scale = 0x1.999999999999ap-4;  // 0.1
  if (strict::is_less(scale, strict::to_double(threshold))) {
    const float full = strict::mul(threshold, single_from(rule.divisor));
    const float stretch = strict::div(threshold, strict::to_single(scale));
    group = {is_zero(group.height) ? full : strict::mul(group.depth, stretch),
             is_zero(group.depth) ? full : strict::mul(group.height, stretch), true};
    scale = strict::to_double(threshold);
  }
  if (const double least = strict::to_double(single_from(rule.least_scale)); strict::is_less(scale, least))
    scale = least;
  const double below = strict::div(strict::to_double(group.depth), scale);
  const double above = strict::div(strict::to_double(group.height), scale);
  const auto size_of = [](i64 code) { return strict::from_integer(static_cast<i64>(absolute(code))); };
  const bool is_from_min =
      strict::is_less(strict::sub(size_of(rule.qmin), below), strict::sub(size_of(rule.qmax), above));
  const float zero = strict::to_single(is_from_min ? strict::add(qmin, below) : strict::sub(qmax, above));
  const float rounded = as_stored(strict::to_single(scale), stored);
  return {stored.bits == 64 && strict::is_finite(rounded) ? strict::bits(scale) : encode(number_of(rounded), stored),
          clamped<i64>(whole_number(zero, no_draw), rule.qmin, rule.qmax)};
}

inline chosen choose_mx(const reach& group, const choice& rule) {
  if (!group.is_finite) return {type_of<e8m0fnu>.nan_code, 0};
  const number peak = number_of(peak_of(group));
  const number largest = number_of(single_from(rule.divisor));
  // Subnormal peaks are far under the least scale, so only normal ones need their exponents compared.
  const int exponent =
      peak.exponent - largest.exponent + (rule.rounds_up && peak.significand > largest.significand ? 1 : 0);
  return {static_cast<u64>(greater(exponent + 127, 0)), 0};
}

inline chosen choose_nvfp4(const reach& group, const choice& rule) {
  if (!group.is_finite) return {type_of<e4m3fn>.nan_code, 0};
  const float scale = strict::div(strict::div(peak_of(group), 6.0F), single_from(rule.tensor_scale));
  return {encode(number_of(larger(scale, 0x1p-6F)), type_of<e4m3fn>, no_draw, true), 0};
}

inline chosen choose(const reach& group, const checked_choice& how, const scheme_arguments& scheme) {
  if (scheme.family == scheme_family::mx) return choose_mx(group, how.rule);
  if (scheme.family == scheme_family::nvfp4) return choose_nvfp4(group, how.rule);
  if (how.method == recipe::executorch) return choose_executorch(group, how.rule, scheme.scale_type);
  return choose_affine(group, how.rule, scheme.scale_type);
}

}  // namespace
}  // namespace fewbits::detail::spec
