// Plans choosing for the schemes and recipes of weights.hpp.
#pragma once

#include "../describe/recipes.hpp"
#include "../kernels/survey/dispatch.hpp"
#include "../run/book_table.hpp"
#include "../run/survey.hpp"
#include "choose.hpp"

namespace fewbits::detail {
namespace {

/// Twelve tightnesses that grow by a ratio, or 24 that reach further for a search that may gain from clipping more.
inline void set_tightnesses(const element_type& code, bool is_book, bool may_gain, search_constants& how) {
  struct series {
    int below_one;
    float ratios[2];
  };
  const i64 steps = is_book ? 15 : i64{how.rule.qmax} - how.rule.qmin;
  const series chosen = code.is_float ? series{9, {1.05F, 1.05F}}
                        : steps < 8   ? series{2, {1.06F, 1.08F}}
                        : steps < 32  ? series{4, {1.03F, 1.04F}}
                                      : series{8, {1.005F, 1.015F}};
  const bool is_wide = may_gain || (!code.is_float && steps < 4);
  const float ratio = chosen.ratios[is_wide ? 1 : 0];
  how.rungs = is_wide ? most_tightnesses : most_tightnesses / 2;
  float tightness = 1;
  for (int k = 0; k < chosen.below_one; ++k) tightness = strict::div(tightness, ratio);
  for (int k = 0; k < how.rungs; ++k, tightness = strict::mul(tightness, ratio))
    how.tightnesses[k] = strict::bits(tightness);
}

/// Completes `how`, whose rule is set.
inline void set_search(const element_type& code, const scheme_arguments& scheme, const options& list, i64 group_size,
                       search_constants& how) {
  recipe_constants& rule = how.rule;
  const auto as_pattern = [](i32 level) { return bit_cast<u32>(static_cast<float>(level)); };
  how.is_by_peak = (list.given & option::by_peak) != 0;
  how.lowest_level = code.is_float ? rule.divisor | fp32_sign : as_pattern(rule.qmin);
  how.highest_level = code.is_float ? rule.divisor : as_pattern(rule.qmax);
  const bool is_book = scheme.maps == mapping::book;
  if (is_book) {
    how.book = words_of(scheme.book, scheme.book_size);
    how.lowest_level = how.book.words[0];
    how.highest_level = how.book.words[15];
    if (list.least_scale == nullptr) rule.empty_scale = 0;
  }
  how.variants = !is_book && (how.is_by_peak || !rule.is_symmetric) ? 2 : 1;
  const bool is_long = group_size > 256;
  if ((list.given & option::searched) == 0) {
    how.steps = ladder::none;
  } else if (scheme.scale_type->bits > 8) {
    how.steps = ladder::tightened;
    set_tightnesses(code, is_book, (list.given & option::weights) != 0 || is_long, how);
    how.looks_far = is_long;
  } else {
    how.steps = scheme.family == scheme_family::nvfp4 ? ladder::e4m3 : ladder::powers;
    how.rungs = how.steps == ladder::e4m3 ? 8 : is_long ? 13 : 3;
  }
}

/// A call's arguments and kernels, with their types erased.
struct survey_request {
  scheme_arguments arrays;
  tensor weights;
  const element_type* in;  // no float type for ranges
  const element_type* code;
  column_kernel* load_values[2];  // for pieces of 16, and of 32
  column_kernel* load_weights[2];
  void (*multiply)(u32*, i64, u32);
  survey_kernel* add_to_survey;
  recipe_kernel* choose_from_extremes;
  const search_kernels* kernels;
  conversion_kernel* store_scales;
  conversion_kernel* store_zero_points;
  measure_kernel* measure;  // only to find NaN or infinity
};

/// Sets the kernels that depend only on the type of the values.
template <class Value, bool MayWeigh>
FEWBITS_INLINE void set_survey_loaders(isa set, survey_request& request) {
  request.load_values[0] = FEWBITS_KERNEL(set, load_columns<Value, 16>);
  request.load_values[1] = FEWBITS_KERNEL(set, load_columns<Value, 32>);
  if constexpr (MayWeigh) {
    request.load_weights[0] = FEWBITS_KERNEL(set, load_columns<float, 16>);
    request.load_weights[1] = FEWBITS_KERNEL(set, load_columns<float, 32>);
    request.multiply = FEWBITS_KERNEL(set, multiply_columns);
  }
  request.add_to_survey = FEWBITS_KERNEL(set, add_to_survey);
  request.measure = scalar::measure<Value, reading::all>;
}

/// `how` has the checked codes, and says whether to allow for draws.
FEWBITS_NOINLINE inline status choose_by_survey(job& work, const options& list, const survey_request& request,
                                                checked_recipe how, const random_source* random) {
  const scheme_arguments& arrays = request.arrays;
  checked_scheme scheme{};
  layout weights;
  u32 largest_weight = 0;
  FEWBITS_TRY(check_surveyed_recipe(*request.code, arrays, list, how));
  FEWBITS_TRY(check_scheme_to_choose(work, arrays, *request.in, list, scheme));
  if (random != nullptr) FEWBITS_TRY(check_noise_apart(*random, scheme));
  FEWBITS_TRY(check_importance(request.weights, work, scheme, weights));
  const bool is_weighted = request.weights.bits != 0;
  if (is_weighted) FEWBITS_TRY(check_weights(weights, largest_weight));

  const i64 group_size = work.count == 0 ? 0 : scheme.groups.group_rows * scheme.groups.group_length;
  const int size = group_size > 16 ? 1 : 0;
  search_constants constants{};
  set_constants(*request.in, *request.code, arrays, how, list, constants.rule);
  set_search(*request.code, arrays, list, group_size, constants);
  // The reciprocal of the largest weight's power of two.
  const u32 factor = power_of_two<127> - clamped(largest_weight & fp32_infinity, power_of_two<-126>, power_of_two<126>);
  const survey_plan plan{scheme,
                         {work.layouts[0], is_weighted ? &weights : nullptr, scheme.groups, 16 << size,
                          request.load_values[size], request.load_weights[size], factor, request.multiply},
                         request.add_to_survey,
                         request.choose_from_extremes,
                         *request.kernels,
                         constants,
                         {request.store_scales, request.store_zero_points,
                          arrays.has_slots ? arrays.scale_type : nullptr, false, scheme.has_zero_points},
                         how.on_non_finite};
  const verdict outcome = survey_all(work, plan);
  if (outcome == saw_non_finite) return find_non_finite(work, request.measure);
  if (outcome != no_fault) return {errc::scale_overflow, outcome - 1};
  if (scheme.has_zero_points) clear_padding(arrays.zero_points, scheme.zero_points);
  return {};
}

/// It only chooses unless there is a request for `quantizing`.
template <unsigned Given, class... Source>
status survey_and_quantize(job& work, const options& list, const survey_request& request,
                           const coding_request<Source>&... quantizing) {
  checked_recipe how{};
  draw_source random;
  FEWBITS_TRY(check_codes(*request.code, list, how.codes));
  FEWBITS_TRY(plan_draws<Given>(work, list, random));
  how.allows_draws = sizeof...(Source) == 0 || (list.given & option::draws) != 0;
  FEWBITS_TRY(choose_by_survey(work, list, request, how, (Given & option::own_draws) != 0 ? &random : nullptr));
  if constexpr (sizeof...(Source) != 0) {
    return quantize_chosen<drawing<Given>>(work, list, random, quantizing..., how.codes);
  } else {
    return {};
  }
}

template <class In, class Code, bool Quantizes>
struct surveyor {
  template <int Count, class Scheme, class... Options>
  FEWBITS_INLINE static status call(const operand (&operands)[Count], const Scheme& scheme, const Options&... items) {
    return perform<plan<Scheme, option_bits<Options...>>>(operands, gather_options(items...), scheme,
                                                          importance_among(items...));
  }

  template <class Scheme, unsigned Given>
  static survey_request request_for(isa set, const Scheme& scheme, const tensor& weights) {
    using value = measured_as<In>;
    constexpr mapping maps = mapping_of<Scheme>;
    survey_request request{};
    request.arrays = describe_scheme(scheme);
    request.weights = weights;
    request.in = &type_of<In>;
    request.code = &type_of<Code>;
    set_survey_loaders<value, (Given & option::weights) != 0>(set, request);
    if constexpr (maps == mapping::whole_zero && (Given & option::by_peak) == 0)
      request.choose_from_extremes = FEWBITS_KERNEL(set, choose<recipe_kind_for<Scheme, 0>>);
    request.kernels = FEWBITS_KERNEL(set, searchers<maps, format<Code>::is_float, (Given & option::searched) != 0>);
    request.store_scales = scale_storer<Scheme>(set);
    request.store_zero_points =
        format<zero_point_of<Scheme>>::is_float ? request.store_scales : zero_point_storer<Scheme>(set);
    return request;
  }

  template <class Scheme, unsigned Given>
  static status plan(job& work, const options& list, const Scheme& scheme, const tensor& weights) {
    const survey_request request = request_for<Scheme, Given>(list.set, scheme, weights);
    if constexpr (Quantizes) {
      constexpr unsigned quantizing = Given & ~option::on_non_finite;
      return survey_and_quantize<planned<Given>>(work, list, request,
                                                 request_quantizing<In, Code, quantizing>(list.set, scheme));
    } else {
      return survey_and_quantize<0>(work, list, request);
    }
  }
};

}  // namespace
}  // namespace fewbits::detail
