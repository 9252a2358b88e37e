// Adjusts a chosen scale under which a group's largest values would dequantize to infinity in their own type, as can
// happen near the top of f16's range.
#pragma once

#include "recipes.hpp"

namespace fewbits::detail::spec {
namespace {

/// Quantizes and dequantizes the minimum and the maximum of one group.
struct round_trip {
  const group_range& group;
  const code_limits& rule;
  const element_type& values;
  const element_type& code;
  float tensor_scale;
  bool has_draws;

  /// How many steps from the zero point the code of `v` lies. A draw of 0 goes farthest.
  [[nodiscard]] float steps(float v, i64 zero_point) const {
    const int draw = has_draws ? 0 : no_draw;
    if (code.is_float) {
      return single_from(recode(encode(number_of(v), code, draw, /*saturates=*/true), code, type_of<float>) &
                         fp32_magnitude);
    }
    const i64 whole = clamped<i64>(whole_number(v, draw) + zero_point, rule.qmin, rule.qmax);
    return single_of(static_cast<i64>(absolute(whole - zero_point)));
  }

  [[nodiscard]] float most_steps(float scale, i64 zero_point) const {
    const float minmax[] = {single_from(strict::bits(group.neg_min) | fp32_sign), group.maximum};
    float most = 0;
    for (const float x : minmax) {
      most = larger(most, steps(strict::div(x, strict::mul(tensor_scale, scale)), zero_point));
      most = larger(most, steps(strict::mul(x, strict::div(strict::div(1.0F, tensor_scale), scale)), zero_point));
    }
    return most;
  }

  [[nodiscard]] bool stays_finite(float scale, i64 zero_point) const {
    const float back = strict::mul(most_steps(scale, zero_point), strict::mul(tensor_scale, scale));
    return !overflows(number_of(back), values, no_draw) && strict::is_finite(back);
  }
};

/// The largest scale that `stored` holds for which `steps * scale` is at most `limit`, by bisection over its patterns.
inline float largest_scale(float steps, float limit, const element_type& stored) {
  const element_type& type = stored.bits == 64 ? type_of<float> : stored;
  const auto value = [&](u64 pattern) { return single_from(recode(pattern, type, type_of<float>)); };
  u64 found = 0;
  for (u64 bit = u64{1} << (type.magnitude_bits - 1); bit != 0; bit /= 2) {
    if (found + bit <= type.max_code && !is_below(limit, strict::mul(steps, value(found + bit)))) found += bit;
  }
  return value(found);
}

/// Returns `qparams` if the round trip stays finite, and otherwise nearby ones under which it does.
inline chosen kept_finite(chosen qparams, const round_trip& trip, const scheme_arguments& scheme) {
  const element_type& stored = *scheme.scale_type;
  const auto scale_of = [&](u64 pattern) { return single_from(recode(pattern, stored, type_of<float>)); };
  if (scheme.family != scheme_family::affine) {
    const float least = scheme.family == scheme_family::mx ? 0x1p-126F : follows_nvidia(scheme) ? 0 : 0x1p-6F;
    while (is_below(least, scale_of(qparams.scale)) && !trip.stays_finite(scale_of(qparams.scale), 0)) --qparams.scale;
    return qparams;
  }
  while (has_powers(scheme) && !trip.stays_finite(scale_of(qparams.scale), qparams.zero_point))
    qparams.zero_point = affine_zero_point(trip.group.neg_min, scale_of(--qparams.scale), trip.rule);
  const float first = scale_of(qparams.scale);
  if (trip.stays_finite(first, qparams.zero_point)) return qparams;
  const auto lowered_for = [&](i64 zero_point) {
    float lower = first;
    while (!trip.stays_finite(lower, zero_point))
      lower = largest_scale(trip.most_steps(lower, zero_point), largest_single(trip.values), stored);
    return lower;
  };
  float scale = lowered_for(qparams.zero_point);
  const chosen lowered{encode(number_of(scale), stored), qparams.zero_point};
  const bool is_near_enough = reaches_minmax(scale, qparams.zero_point, trip.group, trip.rule);
  if (is_near_enough && !is_below(scale, trip.rule.least_scale)) return lowered;
  for (u64 pattern = (strict::bits(first) >> 16) + 1; pattern <= type_of<bf16>.max_code; ++pattern) {
    scale = single_from(pattern << 16);
    if (is_below(strict::mul(first, 2.0F), scale) || overflows(number_of(scale), stored, no_draw)) break;
    const i64 zero_point = affine_zero_point(trip.group.neg_min, scale, trip.rule);
    if (trip.stays_finite(scale, zero_point)) return {encode(number_of(scale), stored), zero_point};
  }
  if (is_near_enough) return lowered;
  const float half_neg_min = strict::mul(trip.group.neg_min, 0.5F);
  const float half_width = strict::add(half_neg_min, strict::mul(trip.group.maximum, 0.5F));
  const i64 balanced = affine_zero_point(half_neg_min, strict::div(half_width, trip.rule.divisor), trip.rule);
  return {encode(number_of(lowered_for(balanced)), stored), balanced};
}

}  // namespace
}  // namespace fewbits::detail::spec
