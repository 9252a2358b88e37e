// Choosing parameters, alone or together with quantizing, by dtype.
#pragma once

#include "../qparams.hpp"
#include "../survey.hpp"
#include "coding.hpp"
#include "fused.hpp"
#include "ranges.hpp"

namespace fewbits::detail {
namespace {

using converted_scales = type_list<true, double, bf16, f16, e8m0fnu, e4m3fn>;

/// Null for fp32, which is stored as it is.
inline conversion_kernel* storer_of_scales(isa set, dtype type) {
  return FEWBITS_PICK(conversion_kernel*, T, type, converted_scales, FEWBITS_KERNEL(set, store_scales<T>));
}

inline recipe_kernel* recipe_for(isa set, scheme_family family) {
  return family == scheme_family::mx      ? FEWBITS_KERNEL(set, choose<recipe_kind::mx>)
         : family == scheme_family::nvfp4 ? FEWBITS_KERNEL(set, choose<recipe_kind::nvfp4>)
                                          : FEWBITS_KERNEL(set, choose<recipe_kind::any_affine>);
}

template <unsigned Given, class Source>
choice_planner<Given, Source> plan_any_choosing(isa set, dtype in, const typed_scheme& scheme) {
  return {scheme.arrays,
          row_for(in).element,
          row_for(scheme.code).element,
          storer_of_scales(set, scheme.scales),
          from_lanes(set, scheme.zero_points),
          {},
          measuring_any(set, in),
          recipe_for(set, scheme.arrays.family),
          {}};
}

template <bool Searches, class Scheme>
const search_kernels* searchers_for(isa set, const Scheme& scheme) {
  switch (scheme.arrays.maps) {
    case mapping::float_zero: return FEWBITS_KERNEL(set, searchers<mapping::float_zero, false, Searches>);
    case mapping::offset: return FEWBITS_KERNEL(set, searchers<mapping::offset, false, Searches>);
    case mapping::book: return FEWBITS_KERNEL(set, searchers<mapping::book, false, Searches>);
    case mapping::whole_zero: break;
  }
  return row_for(scheme.code).is_float ? FEWBITS_KERNEL(set, searchers<mapping::whole_zero, true, Searches>)
                                       : FEWBITS_KERNEL(set, searchers<mapping::whole_zero, false, Searches>);
}

template <class Value>
survey_request survey_of(isa set) {
  survey_request request{};
  set_survey_loaders<Value, true>(set, request);
  return request;
}

/// A template, so that a build without weights.hpp's part does not compile it.
template <class Scheme>
survey_request request_survey(dtype in, const Scheme& scheme, const erased_options& list) {
  const isa set = list.set;
  survey_request request =
      in == dtype::range ? survey_of<float>(set) : FEWBITS_PICK(survey_request, T, in, value_types, survey_of<T>(set));
  request.arrays = scheme.arrays;
  request.weights = list.weights;
  request.in = row_for(in).element;
  request.code = row_for(scheme.code).element;
  if (scheme.arrays.maps == mapping::whole_zero && !has(list, option::by_peak))
    request.choose_from_extremes = recipe_for(set, scheme.arrays.family);
  request.kernels = searchers_for<true>(set, scheme);
  request.store_scales = storer_of_scales(set, scheme.scales);
  request.store_zero_points =
      row_for(scheme.zero_points).is_float ? request.store_scales : from_lanes(set, scheme.zero_points);
  return request;
}

inline status admit_choosing(options& list, const typed_scheme& scheme, bool from_ranges, unsigned also) {
  if (!scheme.arrays.is_writable) return errc::read_only;
  const scheme_kind kind{scheme.arrays.family, scheme.arrays.maps, row_for(scheme.scales).is_value};
  const unsigned allowed = choosing_options(row_for(scheme.code), kind, list.given, from_ranges) | also;
  return admit_options(list, under(scheme, allowed) & (has_weights ? ~0U : ~(option::by_peak | option::searched)));
}

/// Chooses by a survey, and then quantizes with the `kernels`, if there are any.
template <bool IsCompiled, class Scheme>
status survey_by(dtype in, const Scheme& scheme, const coding_kernels* kernels, const any_call& made,
                 const erased_options& list) {
  if constexpr (IsCompiled) {
    const survey_request request = request_survey(in, scheme, list);
    return perform_any(made, list, [&](job& work, const options& same) {
      if (kernels == nullptr) return survey_and_quantize<to_nearest>(work, same, request);
      if (has(same, option::draws))
        return survey_and_quantize<by_draws>(work, same, request,
                                             request_any<array_source>(same.set, scheme, kernels, true));
      return with_source(scheme, [&](auto item) {
        using source = typename decltype(item)::type;
        return survey_and_quantize<to_nearest>(work, same, request,
                                               request_any<source>(same.set, scheme, kernels, true));
      });
    });
  } else {
    return errc::invalid_option;  // which the checks have already refused
  }
}

inline status choose_groups(const any_view& in, const typed_scheme& typed, const erased_options& list) {
  const any_call made = call_on(in, role::input);
  if (is_surveyed(typed.arrays.maps, list.given)) return survey_by<has_weights>(in.type(), typed, nullptr, made, list);
  return perform_any(made, list, plan_any_choosing<to_nearest, void>(list.set, in.type(), typed));
}

inline status choose_and_quantize_groups(const any_view& in, const any_view& out, const typed_scheme& typed,
                                         const erased_options& list) {
  const isa set = list.set;
  const bool draws = has(list, option::draws);
  const bool surveys = is_surveyed(typed.arrays.maps, list.given);
  auto planner = plan_any_choosing<to_nearest, array_source>(set, in.type(), typed);
  if (!draws && !surveys) {
    planner.fused = fused_for_types(set, in.type(), typed, list);
    // Apart, or its buffers would stay on the stack under the general path, which is the deepest of all.
    if (try_direct_apart(any_operand(in), any_operand(out, role::output), list, planner)) return {};
  }
  const coder found = quantizer_for(in.type(), typed, list);
  const any_call made = call_on(in, out, role::output, found.values, found.codes);
  if (surveys) return survey_by<has_weights>(in.type(), typed, found.kernels, made, list);
  planner.request = request_any<array_source>(set, typed, found.kernels, true);
  if (!draws) return perform_any(made, list, planner);
  auto drawing_planner = plan_any_choosing<by_draws, array_source>(set, in.type(), typed);
  drawing_planner.request = planner.request;
  return perform_any(made, list, drawing_planner);
}

/// Calls `choose()`, after choosing NVFP4's tensor scale if `given` has a place for it.
template <class Choose>
FEWBITS_INLINE status choose_any(const any_view& in, const any_view* out, const any_scheme& given, typed_scheme& typed,
                                 const options& list, const Choose& choose) {
  const any_scheme_parts& parts = any_access::parts(given);
  if (parts.lacks_tensor_scale) return errc::missing_tensor_scale;
  if (!parts.has_tensor_scale_array) return choose();
  const auto find = [&](byte* place, float& scale) {
    const any_call made = out == nullptr ? call_on(in, role::input) : call_on(in, *out);
    FEWBITS_TRY(perform_any(made, list, [&](job& work, const options& same) {
      return find_chosen_tensor_scale(work, same, typed.arrays, *row_for(in).element,
                                      measuring_any(same.set, in.type()), place, scale);
    }));
    typed.arrays.tensor_scale = strict::bits(scale);
    return status{};
  };
  return choose_with_tensor_scale(only_float_of(parts.tensor_scale_array), find, choose);
}

}  // namespace

status linked::choose_qparams(dtype code, const any_view& in, const any_scheme& scheme, erased_options list) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value || in.type() == dtype::range));
  FEWBITS_TRY(check_coding(argument::codes, code, scheme, typed));
  FEWBITS_TRY(admit_choosing(list, typed, in.type() == dtype::range, 0));
  return choose_any(in, nullptr, scheme, typed, list, [&] { return choose_groups(in, typed, list); });
}

status linked::quantize_dynamic(const any_view& in, const any_view& out, const any_scheme& scheme,
                                erased_options list) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_coding(out, scheme, typed));
  FEWBITS_TRY(admit_choosing(list, typed, false, quantizing_options(row_for(out))));
  return choose_any(in, &out, scheme, typed, list, [&] { return choose_and_quantize_groups(in, out, typed, list); });
}

}  // namespace fewbits::detail
