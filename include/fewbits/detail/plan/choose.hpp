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
                                  const checked_recipe& how, const options& list, recipe_constants& rule) {
  const qrange codes = how.codes;
  const bool is_symmetric = how.method == recipe::symmetric;
  rule.to_entries = entry_rule_for(code, true, list, scheme);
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
  if (list.least_scale != nullptr) {
    rule.least_scale =
        greater(rule.least_scale, strict::bits(strict::to_single(list.least_scale->value)) & fp32_magnitude);
    rule.empty_scale = rule.least_scale;
  }
  rule.stored_unit = stored.bits <= 16 ? 1U << (23 - stored.mantissa_bits) : 1;
  rule.stored_largest = stored.bits == 16 ? largest_in_fp32(stored) : fp32_largest;
  rule.stores_f16 = stored.mantissa_bits == format<f16>::mantissa_bits;
  // From 2^22 codes on, half a step is less than fp32's own error.
  rule.covers = must_cover(scheme, list) && count < (1 << 22);
  rule.rounds_up = rounds_scales_up(scheme) || rule.covers;
  rule.infers_value_type = lacks_value_type(in, list);
  rule.largest_value = largest_in_fp32(value_type_for(in, list));
  // A value comes back within a step, and a step is at most twice the peak unless `min_scale` raised it.
  const u32 quarter = (rule.infers_value_type ? largest_pattern<f16> : rule.largest_value) - (2U << 23);
  rule.safe_peak = rule.least_scale > quarter ? 0 : quarter;
}

FEWBITS_INLINE status take_ranges(direct& /*work*/, const scheme_arguments& /*arrays*/, const element_type& /*values*/,
                                  checked_scheme& /*scheme*/) {
  return declined;
}

inline status take_ranges(job& work, const scheme_arguments& arrays, const element_type& values,
                          checked_scheme& scheme) {
  FEWBITS_TRY(check_scheme_for_ranges(arrays, work, scheme));
  FEWBITS_TRY(check_ranges(work.layouts[0], largest_in_fp32(values)));
  view_as_floats(work);
  return {};
}

/// Checks a scheme that is to be chosen from `in`, which is no float type for ranges.
template <bool MayBeRanges = true, class Route>
FEWBITS_INLINE status check_scheme_to_choose(Route& work, const scheme_arguments& arrays, const element_type& in,
                                             const options& list, checked_scheme& scheme) {
  return !MayBeRanges || in.is_float ? check_scheme(arrays, work, true, scheme)
                                     : take_ranges(work, arrays, value_type_for(in, list), scheme);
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

template <class In, unsigned Given>
FEWBITS_INLINE measure_kernels measuring(isa set) {
  constexpr reading if_skipping = (Given & option::on_non_finite) != 0 ? reading::finite : reading::all;
  return {FEWBITS_KERNEL(set, measure<In, if_skipping>), FEWBITS_KERNEL(set, measure<In, reading::all>)};
}

/// The second pass of `quantize_dynamic`.
template <unsigned Draws, class Source>
FEWBITS_INLINE status quantize_chosen(job& work, const options& list, const draw_source& random,
                                      const coding_request<Source>& request, qrange codes) {
  coding<Source> plan;
  FEWBITS_TRY(plan_coding(work, list, request, codes, plan));
  work.may_fail = false;
  return run_coding<Draws>(work, random, plan);
}

/// The general route of `quantize_dynamic`.
template <unsigned Draws, class Source>
status choose_and_quantize(job& work, const options& list, const draw_source& random, const checked_scheme& scheme,
                           const coding_request<Source>& request, qrange codes,
                           function_ref<status, const follower*> choose_with) {
  if constexpr (std::is_same_v<Source, array_source>) {
    if (can_follow(work, scheme)) {
      coding<Source> plan;
      FEWBITS_TRY(plan_coding(work, list, request, codes, plan));
      FEWBITS_TRY(arrange(work, false, plan.source, full_window));
      work.bypasses_cache = work.layouts[1].bits >= 8;
      const auto quantize = [&](const pass& over, i64 groups) {
        // The table must not read ahead, into parameters that are still to be chosen.
        coding<Source> so_far = plan;
        so_far.source.scheme.groups.groups = groups;
        static_cast<void>(worker(coding_worker<Draws>(work, random, so_far))(over));
        finish_bypassing();
      };
      const follower follow = quantize;
      FEWBITS_TRY(choose_with(&follow));
      clear_padding(work.operands[1].source, work.layouts[1]);
      return {};
    }
  }
  FEWBITS_TRY(choose_with(nullptr));
  return quantize_chosen<Draws>(work, list, random, request, codes);
}

/// `Source` is void for a call that only chooses.
template <unsigned Given, class Source>
struct choice_planner {
  static constexpr bool is_quick = Given == 0 && std::is_same_v<Source, array_source>;
  scheme_arguments arrays;
  const element_type* in;  // no float type for ranges
  const element_type* code;
  conversion_kernel* store_scales;
  conversion_kernel* store_zero_points;
  fused_kernels fused;
  measure_kernels measure;
  recipe_kernel* choose;
  std::conditional_t<std::is_void_v<Source>, bool, coding_request<Source>> request;

  template <class Route>
  FEWBITS_INLINE status operator()(Route& work, const options& list) const {
    constexpr unsigned draws = drawing<Given>;
    checked_recipe how{};
    draw_source random;
    checked_scheme scheme{};
    FEWBITS_TRY(check_codes(*code, list, how.codes));
    FEWBITS_TRY(plan_draws<Given>(work, list, random));
    FEWBITS_TRY(check_recipe(*code, arrays, list, how));
    how.allows_draws = std::is_void_v<Source> || (list.given & option::draws) != 0;
    FEWBITS_TRY(check_scheme_to_choose<std::is_void_v<Source>>(work, arrays, *in, list, scheme));
    if constexpr ((Given & option::own_draws) != 0) FEWBITS_TRY(check_noise_apart(random, scheme));
    recipe_constants rule;
    set_constants(*in, *code, arrays, how, list, rule);
    const storing stores{store_scales, store_zero_points,
                         arrays.by.kind == grouping_kind::tensor ? arrays.scale_type : nullptr,
                         how.method == recipe::executorch && arrays.scales.bits == 64, arrays.zero_points.bits != 0};
    if constexpr (std::is_same_v<Route, direct>) {
      return choose_directly<draws>(work, scheme, fused, rule, stores, random);
    } else {
      const auto choose_with = [&](const follower* follow) {
        FEWBITS_TRY(choose_all(work, scheme, measure.under(how.on_non_finite), choose, rule, stores, follow));
        if (stores.has_zero_points) clear_padding(arrays.zero_points, scheme.zero_points);
        return status{};
      };
      if constexpr (std::is_void_v<Source>) {
        return choose_with(nullptr);
      } else {
        return choose_and_quantize<draws>(work, list, random, scheme, request, how.codes, choose_with);
      }
    }
  }
};

template <class Scheme, unsigned Given>
constexpr recipe_kind recipe_kind_for = family_of<Scheme> == scheme_family::mx      ? recipe_kind::mx
                                        : family_of<Scheme> == scheme_family::nvfp4 ? recipe_kind::nvfp4
                                        : (Given& option::rule) != 0                ? recipe_kind::any_affine
                                                                                    : recipe_kind::affine;

// These two are null where `store_parameters` needs no kernel.

template <class Scheme>
FEWBITS_INLINE conversion_kernel* scale_storer([[maybe_unused]] isa set) {
  if constexpr (is_per_tensor<Scheme> || format<scale_of<Scheme>>::bits == 32) {
    return nullptr;
  } else {
    return FEWBITS_KERNEL(set, store_scales<scale_of<Scheme>>);
  }
}

template <class Scheme>
FEWBITS_INLINE conversion_kernel* zero_point_storer([[maybe_unused]] isa set) {
  if constexpr (is_per_tensor<Scheme> || !has_zero_points<Scheme>) {
    return nullptr;
  } else {
    return FEWBITS_KERNEL(set, resize_integers<zero_point_of<Scheme>>);
  }
}

/// Makes the calls that are surveyed. It is in survey.hpp, which comes with weights.hpp.
template <class In, class Code, bool Quantizes>
struct surveyor;

/// `choose_qparams`, and `quantize_dynamic`, which `Quantizes`. `In` is a type of values, or `range`.
template <class In, class Code, bool Quantizes, class Scheme, unsigned Given>
FEWBITS_INLINE auto plan_choosing(isa set, const Scheme& scheme) {
  using value = measured_as<In>;
  constexpr recipe_kind kind = recipe_kind_for<Scheme, Given>;
  constexpr unsigned quantizing = Given & ~option::on_non_finite;
  choice_planner<planned<Given>, std::conditional_t<Quantizes, source_for<Scheme>, void>> planner{
      describe_scheme(scheme),
      &type_of<In>,
      &type_of<Code>,
      scale_storer<Scheme>(set),
      zero_point_storer<Scheme>(set),
      {},
      measuring<value, Given>(set),
      FEWBITS_KERNEL(set, choose<kind>),
      {}};
  if constexpr (!std::is_same_v<In, range>) {
    // A per_tensor scheme may keep its scale in any type.
    constexpr bool is_narrow =
        (family_of<Scheme> == scheme_family::affine && format<scale_of<Scheme>>::bits <= 16) || is_per_tensor<Scheme>;
    // Integer codes reach further on one side, which matters to draws, and once a scale is rounded to 16 bits.
    constexpr bool has_two_ends =
        has_zero_points<Scheme> || (format<Code>::is_integer && (is_narrow || is_stochastic<Given>));
    constexpr unsigned features = features_for<quantizing> | (has_zero_points<Scheme> ? feature::zero_points : 0) |
                                  (has_two_ends ? feature::both_ends : 0) | (is_narrow ? feature::narrow_scales : 0) |
                                  (format<Code>::bits > 16 ? feature::large_codes : 0);
    using written = std::conditional_t<Quantizes, Code, void>;
    if constexpr (kind == recipe_kind::nvfp4 || (kind != recipe_kind::mx && scheme_traits<Scheme>::has_blocks))
      planner.fused.for_16 = FEWBITS_KERNEL(set, fused<In, written, features, kind, 16>);
    if constexpr (kind != recipe_kind::nvfp4 && !is_per_tensor<Scheme>)
      planner.fused.for_32 = FEWBITS_KERNEL(set, fused<In, written, features, kind, 32>);
    if constexpr (family_of<Scheme> == scheme_family::affine)
      planner.fused.for_long = FEWBITS_KERNEL(set, fused<In, written, features, kind, 0>);
    if constexpr (family_of<Scheme> == scheme_family::affine && Quantizes && planned<Given> == 0)
      planner.fused.for_one = FEWBITS_KERNEL(set, fused<In, written, features, kind, 1>);
  }
  if constexpr (Quantizes) planner.request = request_quantizing<In, Code, quantizing>(set, scheme);
  return planner;
}

}  // namespace
}  // namespace fewbits::detail
