// Plans choosing parameters, alone or together with quantizing.
#pragma once

#include "../run/choose.hpp"
#include "../run/fused.hpp"
#include "../run/ranges.hpp"
#include "quantize.hpp"

namespace fewbits::detail {
namespace {

/// `in` is no float type for ranges.
FEWBITS_INLINE void set_constants(const element_type& in, const element_type& code, const scheme_arguments& scheme,
                                  const checked_recipe& how, const options& opts, recipe_constants& rule) {
  const qrange codes = how.codes;
  const bool is_symmetric = how.method == recipe::symmetric;
  rule.to_qparams = qparam_rule_for(code, true, opts, scheme);
  rule.is_symmetric = is_symmetric;
  rule.is_executorch = how.method == recipe::executorch;
  rule.allows_draws = how.allows_draws;
  rule.reports_non_finite = how.on_non_finite == non_finite::error;
  rule.qmin = static_cast<i32>(codes.qmin);
  rule.qmax = static_cast<i32>(codes.qmax);
  rule.middle = static_cast<i32>((codes.qmin + codes.qmax + 1) / 2);
  const i64 count = codes.qmax - codes.qmin;
  // Under 2^24 the conversion is exact, so the compiler may do it.
  const u32 steps = code.bits <= 16 ? bit_cast<u32>(static_cast<float>(static_cast<i32>(count)))
                                    : strict::bits(strict::to_single(strict::from_integer(count)));
  rule.divisor = code.is_float ? fp32_pattern_of(code, code.max_code) : steps - (is_symmetric ? 1U << 23 : 0);
  rule.code_reach = code.is_float ? fp32_pattern_of(code, code.max_code + 1) : 0;
  // Integers are spaced as a float type whose subnormals reach up to 2^23.
  rule.code_normal = static_cast<u32>(127 + (code.is_float ? code.min_exponent : 23)) << 23;
  rule.code_digits = static_cast<u32>(code.is_float ? code.mantissa_bits : 23);
  const element_type& stored = *scheme.scale_type;
  rule.least_scale = power_of_two<-126>;
  rule.empty_scale = fp32_one;
  if (scheme.family == scheme_family::nvfp4) {
    rule.least_scale = follows_nvidia(scheme) ? 0 : power_of_two<format<e4m3fn>::min_exponent>;
  } else if (scheme.family == scheme_family::mx) {
    // MXINT8's step is a 64th of its scale, and must be a normal number.
    rule.empty_scale = code.is_float ? power_of_two<-126> / 2 : power_of_two<-120>;
    if (!code.is_float) rule.divisor = bit_cast<u32>(127.0F / 64);
  }
  if (opts.least_scale != nullptr) {
    rule.least_scale =
        greater(rule.least_scale, strict::bits(strict::to_single(opts.least_scale->value)) & fp32_magnitude);
    rule.empty_scale = rule.least_scale;
  }
  rule.stored_unit = stored.bits <= 16 ? 1U << (23 - stored.mantissa_bits) : 1;
  rule.stored_largest = stored.bits == 16 ? largest_in_fp32(stored) : fp32_largest;
  rule.stores_f16 = stored.mantissa_bits == format<f16>::mantissa_bits;
  // From 2^22 codes on, half a step is less than fp32's own error.
  rule.avoids_clipping = must_avoid_clipping(scheme, opts) && count < (1 << 22);
  rule.rounds_up = rounds_scales_up(scheme) || rule.avoids_clipping;
  rule.infers_value_type = lacks_value_type(in, opts);
  rule.largest_value = largest_in_fp32(value_type_for(in, opts));
  // A value comes back within a step, and a step is at most twice the peak unless `min_scale` raised it.
  const u32 quarter = (rule.infers_value_type ? largest_pattern<f16> : rule.largest_value) - (2U << 23);
  rule.safe_absmax = rule.least_scale > quarter ? 0 : quarter;
}

FEWBITS_INLINE status take_ranges(fast_path& /*path*/, const scheme_arguments& /*arrays*/,
                                  const element_type& /*values*/, checked_scheme& /*scheme*/) {
  return needs_general_path;
}

inline status take_ranges(general_path& path, const scheme_arguments& arrays, const element_type& values,
                          checked_scheme& scheme) {
  FEWBITS_TRY(check_scheme_for_ranges(arrays, path, scheme));
  FEWBITS_TRY(check_ranges(path.layouts[0], largest_in_fp32(values)));
  view_as_floats(path);
  return {};
}

/// Checks a scheme that is to be chosen from `in`, which is no float type for ranges.
template <bool MayBeRanges = true, class Path>
FEWBITS_INLINE status check_scheme_to_choose(Path& path, const scheme_arguments& arrays, const element_type& in,
                                             const options& opts, checked_scheme& scheme) {
  return !MayBeRanges || in.is_float ? check_scheme(arrays, path, true, scheme)
                                     : take_ranges(path, arrays, value_type_for(in, opts), scheme);
}

/// Ranges are measured as their floats.
template <class In>
using measured_as = std::conditional_t<std::is_same_v<In, range>, float, In>;

/// The kernel for each value of `non_finite`: `skip`, and the others.
struct measure_kernels {
  measure_kernel* skipping;
  measure_kernel* other;

  [[nodiscard]] FEWBITS_INLINE measure_kernel* under(non_finite handling) const {
    return handling == non_finite::skip ? skipping : other;
  }
};

template <class In, unsigned OptionMask>
FEWBITS_INLINE measure_kernels measuring(isa target) {
  constexpr reading if_skipping = (OptionMask & option::on_non_finite) != 0 ? reading::finite : reading::all;
  return {FEWBITS_KERNEL(target, measure<In, if_skipping>), FEWBITS_KERNEL(target, measure<In, reading::all>)};
}

/// The second pass of `quantize_dynamic`.
template <unsigned Draws, class Source>
FEWBITS_INLINE status quantize_chosen(general_path& path, const options& opts, const draw_source& random,
                                      const coding_request<Source>& request, qrange codes) {
  coding<Source> plan;
  FEWBITS_TRY(plan_coding(path, opts, request, codes, plan));
  path.may_fail = false;
  return run_coding<Draws>(path, random, plan);
}

/// The general route of `quantize_dynamic`.
template <unsigned Draws, class Source>
status choose_and_quantize(general_path& path, const options& opts, const draw_source& random,
                           const checked_scheme& scheme, const coding_request<Source>& request, qrange codes,
                           function_ref<status, const follower*> choose_with) {
  if constexpr (std::is_same_v<Source, array_source>) {
    if (can_follow(path, scheme)) {
      coding<Source> plan;
      FEWBITS_TRY(plan_coding(path, opts, request, codes, plan));
      FEWBITS_TRY(choose_order(path, false, plan.source, full_cache_size));
      path.stores_non_temporal = path.layouts[1].bits >= 8;
      const auto quantize = [&](const pass& over, i64 groups) {
        // The table must not read ahead, into parameters that are still to be chosen.
        coding<Source> so_far = plan;
        so_far.source.scheme.groups.groups = groups;
        static_cast<void>(pass_function(coding_worker<Draws>(path, random, so_far))(over));
        fence_non_temporal();
      };
      const follower follow = quantize;
      FEWBITS_TRY(choose_with(&follow));
      clear_padding(path.operands[1].source, path.layouts[1]);
      return {};
    }
  }
  FEWBITS_TRY(choose_with(nullptr));
  return quantize_chosen<Draws>(path, opts, random, request, codes);
}

/// `Source` is void for a call that only chooses.
template <unsigned OptionMask, class Source>
struct choice_planner {
  static constexpr bool is_quick = OptionMask == 0 && std::is_same_v<Source, array_source>;
  scheme_arguments arrays;
  const element_type* in;  // no float type for ranges
  const element_type* code;
  conversion_kernel* store_scales;
  conversion_kernel* store_zero_points;
  fused_kernels fused;
  measure_kernels measure;
  recipe_kernel* choose;
  std::conditional_t<std::is_void_v<Source>, bool, coding_request<Source>> request;

  template <class Path>
  FEWBITS_INLINE status operator()(Path& path, const options& opts) const {
    constexpr unsigned draws = draw_features<OptionMask>;
    checked_recipe how{};
    draw_source random;
    checked_scheme scheme{};
    FEWBITS_TRY(check_codes(*code, opts, how.codes));
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(check_recipe(*code, arrays, opts, how));
    how.allows_draws = std::is_void_v<Source> || (opts.given & option::draws) != 0;
    FEWBITS_TRY(check_scheme_to_choose<std::is_void_v<Source>>(path, arrays, *in, opts, scheme));
    if constexpr ((OptionMask & option::own_draws) != 0) FEWBITS_TRY(check_noise_apart(random, scheme));
    recipe_constants rule;
    set_constants(*in, *code, arrays, how, opts, rule);
    const storing stores{store_scales, store_zero_points,
                         arrays.by.kind == grouping_kind::tensor ? arrays.scale_type : nullptr,
                         how.method == recipe::executorch && arrays.scales.bits == 64, arrays.zero_points.bits != 0};
    if constexpr (std::is_same_v<Path, fast_path>) {
      return run_fused_choosing<draws>(path, scheme, fused, rule, stores, random);
    } else {
      const auto choose_with = [&](const follower* follow) {
        FEWBITS_TRY(choose_all(path, scheme, measure.under(how.on_non_finite), choose, rule, stores, follow));
        if (stores.has_zero_points) clear_padding(arrays.zero_points, scheme.zero_points);
        return status{};
      };
      if constexpr (std::is_void_v<Source>) {
        return choose_with(nullptr);
      } else {
        return choose_and_quantize<draws>(path, opts, random, scheme, request, how.codes, choose_with);
      }
    }
  }
};

template <class Scheme, unsigned OptionMask>
constexpr recipe_kind recipe_kind_for = family_of<Scheme> == scheme_family::mx      ? recipe_kind::mx
                                        : family_of<Scheme> == scheme_family::nvfp4 ? recipe_kind::nvfp4
                                        : (OptionMask& option::rule) != 0           ? recipe_kind::any_affine
                                                                                    : recipe_kind::affine;

// These two are null where `store_parameters` needs no kernel.

template <class Scheme>
FEWBITS_INLINE conversion_kernel* scale_storer([[maybe_unused]] isa target) {
  if constexpr (is_per_tensor<Scheme> || format<scale_of<Scheme>>::bits == 32) {
    return nullptr;
  } else {
    return FEWBITS_KERNEL(target, store_scales<scale_of<Scheme>>);
  }
}

template <class Scheme>
FEWBITS_INLINE conversion_kernel* zero_point_storer([[maybe_unused]] isa target) {
  if constexpr (is_per_tensor<Scheme> || !has_zero_points<Scheme>) {
    return nullptr;
  } else {
    return FEWBITS_KERNEL(target, resize_integers<zero_point_of<Scheme>>);
  }
}

/// Makes the calls that are surveyed. It is in survey.hpp, which comes with weights.hpp.
template <class In, class Code, bool Quantizes>
struct scale_search;

/// `choose_qparams`, and `quantize_dynamic`, which `Quantizes`. `In` is a type of values, or `range`.
template <class In, class Code, bool Quantizes, class Scheme, unsigned OptionMask>
FEWBITS_INLINE auto plan_choosing(isa target, const Scheme& scheme) {
  using value = measured_as<In>;
  constexpr recipe_kind kind = recipe_kind_for<Scheme, OptionMask>;
  constexpr unsigned quantizing = OptionMask & ~option::on_non_finite;
  choice_planner<planner_options<OptionMask>, std::conditional_t<Quantizes, source_for<Scheme>, void>> planner{
      describe_scheme(scheme),
      &type_of<In>,
      &type_of<Code>,
      scale_storer<Scheme>(target),
      zero_point_storer<Scheme>(target),
      {},
      measuring<value, OptionMask>(target),
      FEWBITS_KERNEL(target, choose<kind>),
      {}};
  if constexpr (!std::is_same_v<In, range>) {
    // A per_tensor scheme may keep its scale in any type.
    constexpr bool is_narrow =
        (family_of<Scheme> == scheme_family::affine && format<scale_of<Scheme>>::bits <= 16) || is_per_tensor<Scheme>;
    // Integer codes reach further on one side, which matters to draws, and once a scale is rounded to 16 bits.
    constexpr bool needs_minmax =
        has_zero_points<Scheme> || (format<Code>::is_integer && (is_narrow || is_stochastic<OptionMask>));
    constexpr unsigned features = features_for<quantizing> | (has_zero_points<Scheme> ? feature::zero_points : 0) |
                                  (needs_minmax ? feature::minmax : 0) | (is_narrow ? feature::narrow_scales : 0) |
                                  (format<Code>::bits > 16 ? feature::large_codes : 0);
    using written = std::conditional_t<Quantizes, Code, void>;
    if constexpr (kind == recipe_kind::nvfp4 || (kind != recipe_kind::mx && scheme_traits<Scheme>::has_blocks))
      planner.fused.for_16 = FEWBITS_KERNEL(target, fused<In, written, features, kind, 16>);
    if constexpr (kind != recipe_kind::nvfp4 && !is_per_tensor<Scheme>)
      planner.fused.for_32 = FEWBITS_KERNEL(target, fused<In, written, features, kind, 32>);
    if constexpr (family_of<Scheme> == scheme_family::affine)
      planner.fused.for_long = FEWBITS_KERNEL(target, fused<In, written, features, kind, 0>);
    if constexpr (family_of<Scheme> == scheme_family::affine && Quantizes && planner_options<OptionMask> == 0)
      planner.fused.for_one = FEWBITS_KERNEL(target, fused<In, written, features, kind, 1>);
  }
  if constexpr (Quantizes) planner.request = request_quantizing<In, Code, quantizing>(target, scheme);
  return planner;
}

}  // namespace
}  // namespace fewbits::detail
