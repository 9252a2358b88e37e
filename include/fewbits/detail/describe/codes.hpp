// Checks the options that concern codes and recipes, and gathers what the kernels need of them.
#pragma once

#include "randomness.hpp"
#include "schemes.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_INLINE status check_codes(const element_type& code, const options& list, code_rule& rule) {
  const qrange codes = list.codes == nullptr ? qrange{code.lowest, code.highest} : *list.codes;
  if (list.codes != nullptr) {
    if (codes.qmin >= codes.qmax) return codes.qmin == codes.qmax ? errc::empty_range : errc::reversed_range;
    if (codes.qmin < code.lowest || codes.qmax > code.highest) return errc::range_outside_type;
  }
  rule = {static_cast<i32>(codes.qmin), static_cast<i32>(codes.qmax), list.scaling == arithmetic::divide,
          list.on_non_finite == non_finite::error};
  return {};
}

/// What measuring does with NaN and infinities. Only block formats have a scale that can stand for them.
inline status check_non_finite(const options& list, scheme_family family, non_finite& result) {
  result = family == scheme_family::mx ? non_finite::allow : non_finite::error;
  if ((list.given & option::on_non_finite) != 0) result = list.on_non_finite;
  return result == non_finite::allow && family == scheme_family::affine ? errc::invalid_option : errc::ok;
}

struct checked_choice {
  choice rule;
  recipe method;
  non_finite on_non_finite;
  scheme_family family;
  element_type values;  // in which the groups must come back finite
  element_type code;
  bool has_draws;
};

inline status check_recipe(const element_type& code, const element_type& zero_points, const options& list,
                           checked_choice& result) {
  choice& rule = result.rule;
  const bool has_zero_points = zero_points.bits != 0;
  result.method = code.is_float || !has_zero_points ? recipe::symmetric : recipe::minmax;
  if ((list.given & option::rule) != 0) result.method = list.rule;
  rule.is_symmetric = result.method == recipe::symmetric;
  if (code.is_float) {
    rule.divisor = fp32_pattern_of(code, code.max_code);
    rule.code_reach = fp32_pattern_of(code, code.max_code + 1);
    return rule.is_symmetric ? errc::ok : errc::invalid_option;
  }
  rule.middle = static_cast<i32>((i64{rule.qmin} + rule.qmax + 1) / 2);
  const float steps = strict::to_single(strict::from_integer(i64{rule.qmax} - rule.qmin));
  rule.divisor = strict::bits(rule.is_symmetric ? strict::mul(steps, 0.5F) : steps);
  const i64 lowest = rule.is_symmetric ? rule.middle : rule.qmin;
  const i64 highest = rule.is_symmetric ? rule.middle : rule.qmax;
  if (lowest >= zero_points.lowest && highest <= zero_points.highest) return {};
  return has_zero_points ? errc::zero_point_type : errc::missing_zero_points;
}

/// `in` is the type of the values, and no float type for ranges.
FEWBITS_NOINLINE inline status check_choice(const element_type& in, const element_type& code,
                                            const scheme_arguments& scheme, const options& list,
                                            checked_choice& result) {
  code_rule codes{};
  FEWBITS_TRY(check_codes(code, list, codes));
  result.family = scheme.family;
  result.values = in.is_float ? in : value_type_with(list.origin_mantissa_bits);
  result.code = code;
  result.has_draws = (list.given & option::draws) != 0;
  choice& rule = result.rule;
  rule = {};
  rule.qmin = codes.qmin;
  rule.qmax = codes.qmax;
  FEWBITS_TRY(check_recipe(code, scheme.zero_point_type, list, result));
  rule.least_scale = power_of_two<-126>;
  rule.empty_scale = fp32_one;
  if (list.least_scale != nullptr) {
    const u32 least = strict::bits(strict::to_single(list.least_scale->value));
    if (least > fp32_largest && strict::bits(list.least_scale->value) << 1 != 0) return errc::invalid_min_scale;
    rule.empty_scale = rule.least_scale = greater(rule.least_scale, least & fp32_magnitude);
  }
  const element_type& stored = scheme.scale_type;
  rule.stored_unit = stored.bits == 16 ? 1U << (23 - stored.mantissa_bits) : 1;
  rule.stored_largest = largest_in_fp32(stored);
  rule.stores_f16 = stored.mantissa_bits == format<f16>::mantissa_bits;
  rule.tensor_scale = strict::bits(scheme.tensor_scale);
  rule.rounds_up = scheme.rule == mx_rule::ceil;
  return check_non_finite(list, scheme.family, result.on_non_finite);
}

/// The caller's draws must survive the writing of chosen parameters.
inline status check_noise_apart(const random_source& random, const checked_scheme& scheme) {
  const bool is_overwritten =
      random.is_callers && (overlaps(random.places, scheme.scales) ||
                            (scheme.has_zero_points && overlaps(random.places, scheme.zero_points)));
  return is_overwritten ? errc::overlap : errc::ok;
}

/// Checks ranges that are about to be used or added to. `largest` is that of the values' type.
FEWBITS_NOINLINE inline status check_ranges(const layout& ranges, u32 largest = fp32_largest) {
  if (ranges.count == 0) return {};
  // Floats in the order of these integers, with -0 equal to +0.
  const auto order = [](u32 bits) { return bits >= fp32_sign ? -i64{bits & fp32_magnitude} : i64{bits}; };
  row_cursor row(ranges, 0);
  for (i64 i = 0; i < ranges.count; ++i, row.advance(1)) {
    const byte* pair = byte_at(ranges, row.offset());
    const i64 lo = order(read_as<u32>(pair));
    const i64 hi = order(read_as<u32>(pair + 4));
    if (const u64 peak = greater(absolute(lo), absolute(hi)); peak > largest) {
      return {peak > fp32_largest ? errc::non_finite : errc::out_of_range, static_cast<u64>(i)};
    }
    if (lo > hi) return {errc::reversed_range, static_cast<u64>(i)};
  }
  return {};
}

/// Checks `measure_ranges`' output, and that the job's one input is apart from it.
inline status check_range_array(const tensor& ranges, const job& work, bool adds, const grouping& by, grid& groups,
                                layout& result) {
  FEWBITS_TRY(check_tensor(ranges, true, result));
  if (work.count == 0 && result.count == 0) groups.groups = 0;
  if (result.count != groups.groups) return errc::range_count;
  if (!suits_grid(ranges, groups.groups, by, work.shape)) return errc::range_shape;
  FEWBITS_TRY(check_apart(work, result, true));
  return adds ? check_ranges(result) : status{};
}

/// Checks a scheme that is chosen from the job's one input, which is ranges.
inline status check_scheme_for_ranges(const scheme_arguments& scheme, const job& work, const checked_choice& how,
                                      checked_scheme& result) {
  // Each range is a group of its own, so the grid has their shape.
  result.by = scheme.by.kind == grouping_kind::tensor ? scheme.by : describe_grouping(by_block{0, 1});
  result.groups = make_grid(1, work.count, 2, 1, 2);
  const status arrays = check_arrays(scheme, work, true, result);
  if (arrays.code == errc::scale_count) return errc::range_count;
  return arrays.ok() ? check_ranges(work.layouts[0], largest_in_fp32(how.values)) : arrays;
}

}  // namespace
}  // namespace fewbits::detail
