// The reference for each recipe: from one group's range to its scale and zero point.
#pragma once

#include "../detail/element/functions.hpp"
#include "quantize.hpp"

namespace fewbits::detail::spec {
namespace {

/// A group's range, widened to include zero, so that neither number is negative.
struct group_range {
  float neg_min;
  float maximum;
  bool is_finite;
};

/// For magnitudes.
inline bool is_below(float a, float b) { return strict::bits(a) < strict::bits(b); }
inline float larger(float a, float b) { return is_below(a, b) ? b : a; }
inline bool is_zero(float value) { return strict::bits(value) == 0; }
/// The absmax.
inline float absmax_of(const group_range& group) { return larger(group.neg_min, group.maximum); }
inline float single_of(i64 value) { return strict::to_single(strict::from_integer(value)); }

/// One group's qparams.
struct chosen {
  u64 scale;       // a pattern of the type that stores it
  i64 zero_point;  // or such a pattern, for a float one or an offset
};

/// The codes that a group's range is mapped to, and the limits on its scale.
struct code_limits {
  i64 qmin;
  i64 qmax;
  bool is_symmetric;
  float divisor;     // the scale is the absmax over this if symmetric, and otherwise the width over it
  float code_reach;  // for float codes, the value one ulp past the largest; otherwise 0
  float least_scale;
  float empty_scale;  // for a group of zeros
  bool avoids_clipping;
};

inline code_limits grading_of(const element_type& code, const scheme_arguments& scheme, const checked_recipe& how,
                              const options& opts) {
  code_limits rule{
      how.codes.qmin,
      how.codes.qmax,
      /*is_symmetric=*/how.method == recipe::symmetric,
      /*divisor=*/0,
      /*code_reach=*/0,
      /*least_scale=*/0x1p-126F,
      /*empty_scale=*/1,
      /*avoids_clipping=*/must_avoid_clipping(scheme, opts) && how.codes.qmax - how.codes.qmin < (1 << 22)};
  rule.divisor = strict::div(single_of(rule.qmax - rule.qmin), rule.is_symmetric ? 2.0F : 1.0F);
  if (code.is_float) {
    number largest = decode(code.max_code, code);
    rule.divisor = single_from(encode(largest, type_of<float>));
    ++largest.significand;
    rule.code_reach = single_from(encode(largest, type_of<float>));
  }
  if (opts.least_scale != nullptr) {
    const float wanted = strict::to_single(opts.least_scale->value);
    if (!number_of(wanted).is_negative) rule.least_scale = larger(rule.least_scale, wanted);
    rule.empty_scale = rule.least_scale;
  }
  return rule;
}

/// The nearest scale above zero that `stored` holds, or infinity. For e8m0 it is the next one up.
inline float as_stored(float scale, const element_type& stored) {
  if (stored.bits == 8) {
    float power = 0x1p-126F;
    while (is_below(power, scale)) power = strict::mul(power, 2.0F);
    return power;
  }
  return single_from(recode(greater<u64>(encode(number_of(scale), stored), 1), stored, type_of<float>));
}

inline float neighbour(float scale, const element_type& stored, int steps) {
  const element_type& type = stored.bits == 64 ? type_of<float> : stored;
  return single_from(recode(encode(number_of(scale), type) + static_cast<u64>(steps), type, type_of<float>));
}

inline i64 affine_zero_point(float neg_min, float scale, const code_limits& rule) {
  if (rule.is_symmetric) return (rule.qmin + rule.qmax + 1) / 2;
  return clamped<i64>(rule.qmin + whole_number(strict::div(neg_min, scale), no_draw), rule.qmin, rule.qmax);
}

/// Whether the codes come within one step of the group's minimum and maximum.
inline bool reaches_minmax(float scale, i64 zero_point, const group_range& group, const code_limits& rule) {
  const float zero = single_of(zero_point);
  const bool is_float = !is_zero(rule.code_reach);
  const float down = is_float ? rule.code_reach : strict::add(strict::sub(zero, single_of(rule.qmin)), 1.0F);
  const float up = is_float ? rule.code_reach : strict::add(strict::sub(single_of(rule.qmax), zero), 1.0F);
  return !is_below(strict::mul(down, scale), group.neg_min) && !is_below(strict::mul(up, scale), group.maximum);
}

/// The nearest scale under which an absmax near FLT_MAX does not dequantize to infinity.
inline float with_headroom(float scale, float absmax, const code_limits& rule, const element_type& stored) {
  if (!is_zero(rule.code_reach)) {
    return strict::is_finite(strict::mul(rule.divisor, scale)) ? scale : neighbour(scale, stored, -1);
  }
  while (strict::is_finite(scale)) {
    const float steps = larger(strict::div(absmax, scale), strict::mul(absmax, strict::div(1.0F, scale)));
    if (strict::is_finite(strict::mul(single_of(whole_number(steps, no_draw)), scale))) break;
    scale = single_from((strict::bits(scale) | 0xFFFF) + 1);
  }
  return scale;
}

/// The least scale under which the minimum and the maximum lie within the codes, or infinity.
inline float scale_without_clipping(const group_range& group, i64 zero_point, const code_limits& rule) {
  if (!is_zero(rule.code_reach)) return strict::div(absmax_of(group), rule.divisor);
  const auto side = [](float end, i64 steps) { return is_zero(end) ? 0 : strict::div(end, single_of(steps)); };
  return larger(side(group.neg_min, zero_point - rule.qmin), side(group.maximum, rule.qmax - zero_point));
}

/// If the minimum or the maximum is clipped, takes the better zero point on either side of the exact one, and raises
/// the scale to suit.
inline void stop_clipping(const group_range& group, const code_limits& rule, const element_type& stored, float& scale,
                          i64& zero_point) {
  if (!is_below(scale, scale_without_clipping(group, zero_point, rule))) return;
  i64 best = zero_point;
  if (!rule.is_symmetric) {
    best = lesser(rule.qmin + static_cast<i64>(strict::div(group.neg_min, scale)), rule.qmax - 1);
    if (is_below(scale_without_clipping(group, best + 1, rule), scale_without_clipping(group, best, rule))) ++best;
  }
  const float needed = larger(scale, scale_without_clipping(group, best, rule));
  if (!strict::is_finite(needed)) return;
  zero_point = best;
  scale = as_stored(needed, stored);
  if (is_below(scale, needed)) scale = neighbour(scale, stored, 1);
}

/// `minmax` and `symmetric`.
inline chosen choose_affine(const group_range& group, const code_limits& rule, const element_type& stored) {
  const float absmax = absmax_of(group);
  const float width = rule.is_symmetric ? absmax : strict::add(group.maximum, group.neg_min);
  float scale = strict::div(width, rule.divisor);
  if (!strict::is_finite(width)) {
    const float half_width = strict::add(strict::mul(group.maximum, 0.5F), strict::mul(group.neg_min, 0.5F));
    scale = strict::mul(strict::div(half_width, rule.divisor), 2.0F);
  }
  scale = is_zero(absmax) ? rule.empty_scale
                          : larger(single_from(lesser(strict::bits(scale), fp32_largest)), rule.least_scale);
  scale = as_stored(scale, stored);
  if (stored.bits == 16 && strict::is_finite(scale) &&
      !reaches_minmax(scale, affine_zero_point(group.neg_min, scale, rule), group, rule))
    scale = neighbour(scale, stored, 1);
  if (stored.bits > 8 && strict::is_finite(scale) && is_below(0x1p126F, absmax))
    scale = with_headroom(scale, absmax, rule, stored);
  i64 zero_point = affine_zero_point(group.neg_min, scale, rule);
  if (rule.avoids_clipping && !is_below(0x1p126F, absmax)) stop_clipping(group, rule, stored, scale, zero_point);
  return {encode(number_of(scale), stored), zero_point};
}

inline chosen choose_executorch(group_range group, const code_limits& rule, const element_type& stored) {
  const float threshold = single_from(0x387FDA40);  // 6.1e-5f
  const double qmin = strict::from_integer(rule.qmin);
  const double qmax = strict::from_integer(rule.qmax);
  double scale = strict::div(strict::add(strict::to_double(group.maximum), strict::to_double(group.neg_min)),
                             strict::sub(qmax, qmin));
  if (!strict::is_finite(strict::div(1.0F, strict::to_single(scale)))) scale = 0x1.999999999999ap-4;  // 0.1
  if (strict::is_less(scale, strict::to_double(threshold))) {
    const float full = strict::mul(threshold, rule.divisor);
    const float stretch = strict::div(threshold, strict::to_single(scale));
    group = {is_zero(group.maximum) ? full : strict::mul(group.neg_min, stretch),
             is_zero(group.neg_min) ? full : strict::mul(group.maximum, stretch), /*is_finite=*/true};
    scale = strict::to_double(threshold);
  }
  if (const double least = strict::to_double(rule.least_scale); strict::is_less(scale, least)) scale = least;
  const double below = strict::div(strict::to_double(group.neg_min), scale);
  const double above = strict::div(strict::to_double(group.maximum), scale);
  const auto size_of = [](i64 code) { return strict::from_integer(static_cast<i64>(absolute(code))); };
  const bool is_from_min =
      strict::is_less(strict::sub(size_of(rule.qmin), below), strict::sub(size_of(rule.qmax), above));
  const float zero = strict::to_single(is_from_min ? strict::add(qmin, below) : strict::sub(qmax, above));
  const float rounded = as_stored(strict::to_single(scale), stored);
  return {stored.bits == 64 && strict::is_finite(rounded) ? strict::bits(scale) : encode(number_of(rounded), stored),
          clamped<i64>(whole_number(zero, no_draw), rule.qmin, rule.qmax)};
}

inline chosen choose_mx(const group_range& group, const code_limits& rule, bool rounds_up) {
  if (!group.is_finite) return {type_of<e8m0fnu>.nan_code, 0};
  const number absmax = number_of(absmax_of(group));
  const bool is_integer = is_zero(rule.code_reach);
  const number largest = number_of(is_integer ? 127.0F / 64 : rule.divisor);
  // A subnormal absmax is far under the least scale, so only a normal one needs its exponent compared.
  const int exponent =
      absmax.exponent - largest.exponent + (rounds_up && absmax.significand > largest.significand ? 1 : 0);
  return {static_cast<u64>(clamped(exponent + 127, is_integer ? 7 : 0, 254)), 0};
}

inline chosen choose_nvfp4(const group_range& group, float tensor_scale, bool may_be_subnormal, bool rounds_up) {
  if (!group.is_finite) return {type_of<e4m3fn>.nan_code, 0};
  const float scale = strict::div(strict::div(absmax_of(group), 6.0F), tensor_scale);
  const auto value_of = [](u64 code) { return single_from(recode(code, type_of<e4m3fn>, type_of<float>)); };
  u64 pattern =
      encode(number_of(larger(scale, may_be_subnormal ? 0 : 0x1p-6F)), type_of<e4m3fn>, no_draw, /*saturates=*/true);
  if (rounds_up && is_below(value_of(pattern), scale) && pattern < type_of<e4m3fn>.max_code) ++pattern;
  const float step = strict::mul(tensor_scale, value_of(pattern));
  return {is_below(step, 0x1p-126F) ? 0 : pattern, 0};
}

inline chosen choose(const group_range& group, recipe method, const code_limits& rule, const scheme_arguments& scheme) {
  if (scheme.family == scheme_family::mx)
    return choose_mx(group, rule, rounds_scales_up(scheme) || rule.avoids_clipping);
  if (scheme.family == scheme_family::nvfp4)
    return choose_nvfp4(group, single_from(scheme.tensor_scale), follows_nvidia(scheme), rule.avoids_clipping);
  if (method == recipe::executorch) return choose_executorch(group, rule, *scheme.scale_type);
  return choose_affine(group, rule, *scheme.scale_type);
}

}  // namespace
}  // namespace fewbits::detail::spec
