// Choosing parameters, alone or together with quantizing, by dtype.
#pragma once

#include "../qparams.hpp"
#include "../search.hpp"
#include "coding.hpp"
#include "fused.hpp"
#include "ranges.hpp"

namespace fewbits::detail {
namespace {

using converted_scales = type_list<true, double, bf16, f16, e8m0fnu, e4m3fn>;

/// Null for fp32, which is stored as it is.
inline conversion_kernel* storer_of_scales(isa target, dtype type) {
  return FEWBITS_PICK(conversion_kernel*, T, type, converted_scales, FEWBITS_KERNEL(target, store_scales<T>));
}

inline recipe_kernel* recipe_for(isa target, scheme_family family) {
  return family == scheme_family::mx      ? FEWBITS_KERNEL(target, choose<recipe_kind::mx>)
         : family == scheme_family::nvfp4 ? FEWBITS_KERNEL(target, choose<recipe_kind::nvfp4>)
                                          : FEWBITS_KERNEL(target, choose<recipe_kind::any_affine>);
}

template <unsigned OptionMask, class Source>
choice_planner<OptionMask, Source> plan_any_choosing(isa target, dtype in, const typed_scheme& scheme) {
  return {scheme.arrays,
          row_for(in).element,
          row_for(scheme.code).element,
          storer_of_scales(target, scheme.scales),
          from_lanes(target, scheme.zero_points),
          {},
          measuring_any(target, in),
          recipe_for(target, scheme.arrays.family),
          {}};
}

template <bool Searches, class Scheme>
const search_kernels* searchers_for(isa target, const Scheme& scheme) {
  switch (scheme.arrays.maps) {
    case mapping::float_zero: return FEWBITS_KERNEL(target, searchers<mapping::float_zero, false, Searches>);
    case mapping::offset: return FEWBITS_KERNEL(target, searchers<mapping::offset, false, Searches>);
    case mapping::book: return FEWBITS_KERNEL(target, searchers<mapping::book, false, Searches>);
    case mapping::integer_zero: break;
  }
  return row_for(scheme.code).is_float ? FEWBITS_KERNEL(target, searchers<mapping::integer_zero, true, Searches>)
                                       : FEWBITS_KERNEL(target, searchers<mapping::integer_zero, false, Searches>);
}

template <class Value>
search_request search_loaders_for(isa target) {
  search_request request{};
  set_search_loaders<Value, true>(target, request);
  return request;
}

/// A template, so that a build without weights.hpp's part does not compile it.
template <class Scheme>
search_request request_search(dtype in, const Scheme& scheme, const erased_options& opts) {
  const isa target = opts.target;
  search_request request = in == dtype::range
                               ? search_loaders_for<float>(target)
                               : FEWBITS_PICK(search_request, T, in, value_types, search_loaders_for<T>(target));
  request.arrays = scheme.arrays;
  request.weights = opts.weights;
  request.in = row_for(in).element;
  request.code = row_for(scheme.code).element;
  if (scheme.arrays.maps == mapping::integer_zero && !has(opts, option::by_peak))
    request.choose_from_minmax = recipe_for(target, scheme.arrays.family);
  request.kernels = searchers_for<true>(target, scheme);
  request.store_scales = storer_of_scales(target, scheme.scales);
  request.store_zero_points =
      row_for(scheme.zero_points).is_float ? request.store_scales : from_lanes(target, scheme.zero_points);
  return request;
}

inline status check_choosing_options(options& opts, const typed_scheme& scheme, bool from_ranges, unsigned also) {
  if (!scheme.arrays.is_writable) return errc::read_only;
  const scheme_kind kind{scheme.arrays.family, scheme.arrays.maps, row_for(scheme.scales).is_value};
  const unsigned allowed = choosing_options(row_for(scheme.code), kind, opts.given, from_ranges) | also;
  return check_any_options(opts, under(scheme, allowed) & (has_weights ? ~0U : ~(option::by_peak | option::searched)));
}

/// Chooses by a survey, and then quantizes with the `kernels`, if there are any.
template <bool IsCompiled, class Scheme>
status search_by(dtype in, const Scheme& scheme, const coding_kernels* kernels, const any_call& call,
                 const erased_options& opts) {
  if constexpr (IsCompiled) {
    const search_request request = request_search(in, scheme, opts);
    return perform_any(call, opts, [&](general_path& path, const options& same) {
      if (kernels == nullptr) return search_and_quantize<to_nearest>(path, same, request);
      if (has(same, option::draws))
        return search_and_quantize<by_draws>(path, same, request,
                                             request_any<array_source>(same.target, scheme, kernels, true));
      return with_source(scheme, [&](auto item) {
        using source = typename decltype(item)::type;
        return search_and_quantize<to_nearest>(path, same, request,
                                               request_any<source>(same.target, scheme, kernels, true));
      });
    });
  } else {
    return errc::invalid_option;  // which the checks have already refused
  }
}

inline status choose_groups(const any_view& in, const typed_scheme& typed, const erased_options& opts) {
  const any_call call = call_on(in, role::input);
  if (uses_scale_search(typed.arrays.maps, opts.given))
    return search_by<has_weights>(in.type(), typed, nullptr, call, opts);
  return perform_any(call, opts, plan_any_choosing<to_nearest, void>(opts.target, in.type(), typed));
}

inline status choose_and_quantize_groups(const any_view& in, const any_view& out, const typed_scheme& typed,
                                         const erased_options& opts) {
  const isa target = opts.target;
  const bool draws = has(opts, option::draws);
  const bool searches = uses_scale_search(typed.arrays.maps, opts.given);
  auto planner = plan_any_choosing<to_nearest, array_source>(target, in.type(), typed);
  if (!draws && !searches) {
    planner.fused = fused_for_types(target, in.type(), typed, opts);
    // Apart, or its buffers would stay on the stack under the general path, which is the deepest of all.
    if (try_fast_path_out_of_line(any_operand(in), any_operand(out, role::output), opts, planner)) return {};
  }
  const coder found = quantizer_for(in.type(), typed, opts);
  const any_call call = call_on(in, out, role::output, found.values, found.codes);
  if (searches) return search_by<has_weights>(in.type(), typed, found.kernels, call, opts);
  planner.request = request_any<array_source>(target, typed, found.kernels, true);
  if (!draws) return perform_any(call, opts, planner);
  auto drawing_planner = plan_any_choosing<by_draws, array_source>(target, in.type(), typed);
  drawing_planner.request = planner.request;
  return perform_any(call, opts, drawing_planner);
}

/// Calls `choose()`, after choosing NVFP4's tensor scale if `given` has a place for it.
template <class Choose>
FEWBITS_INLINE status choose_any(const any_view& in, const any_view* out, const any_scheme& given, typed_scheme& typed,
                                 const options& opts, const Choose& choose) {
  const any_scheme_parts& parts = any_access::parts(given);
  if (parts.lacks_tensor_scale) return errc::missing_tensor_scale;
  if (!parts.has_tensor_scale_array) return choose();
  const auto find = [&](byte* place, float& scale) {
    const any_call call = out == nullptr ? call_on(in, role::input) : call_on(in, *out);
    FEWBITS_TRY(perform_any(call, opts, [&](general_path& path, const options& same) {
      return find_chosen_tensor_scale(path, same, typed.arrays, *row_for(in).element,
                                      measuring_any(same.target, in.type()), place, scale);
    }));
    typed.arrays.tensor_scale = strict::bits(scale);
    return status{};
  };
  return choose_with_tensor_scale(only_float_of(parts.tensor_scale_array), find, choose);
}

}  // namespace

status linked::choose_qparams(dtype code, const any_view& in, const any_scheme& scheme, erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value || in.type() == dtype::range));
  FEWBITS_TRY(check_coding(argument::codes, code, scheme, typed));
  FEWBITS_TRY(check_choosing_options(opts, typed, in.type() == dtype::range, 0));
  return choose_any(in, nullptr, scheme, typed, opts, [&] { return choose_groups(in, typed, opts); });
}

status linked::quantize_dynamic(const any_view& in, const any_view& out, const any_scheme& scheme,
                                erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_coding(out, scheme, typed));
  FEWBITS_TRY(check_choosing_options(opts, typed, false, quantizing_options(row_for(out))));
  return choose_any(in, &out, scheme, typed, opts, [&] { return choose_and_quantize_groups(in, out, typed, opts); });
}

}  // namespace fewbits::detail
