// Makes a call that chooses: NVFP4's tensor scale first, if the scheme has a place for it, and then the groups.
#pragma once

#include "../describe/destinations.hpp"
#include "ranges.hpp"

namespace fewbits::detail {
namespace {

/// Finds the tensor scale that a call which chooses is to write at `place`. NaN and infinity are left to that call.
FEWBITS_NOINLINE inline status find_chosen_tensor_scale(general_path& path, options opts, scheme_arguments arrays,
                                                        const element_type& in, measure_kernels kernels, byte* place,
                                                        float& scale) {
  checked_scheme scheme{};
  arrays.tensor_scale = fp32_one;
  FEWBITS_TRY(check_scheme_to_choose(path, arrays, in, opts, scheme));
  FEWBITS_TRY(check_tensor_scale(place, path, scheme));
  path.count = path.layouts[0].count;  // A range is two floats.
  opts.given |= option::on_non_finite;
  opts.on_non_finite = non_finite::skip;
  return find_tensor_scale(path, opts, scale, kernels);
}

template <class In, class Scheme>
status plan_chosen_tensor_scale(general_path& path, const options& opts, const Scheme& scheme, byte* place,
                                float& scale) {
  return find_chosen_tensor_scale(path, opts, describe_scheme(scheme), type_of<In>,
                                  measuring<measured_as<In>, option::on_non_finite>(opts.target), place, scale);
}

/// `choose_qparams`, and `quantize_dynamic`, which `Quantizes`. `Scheme` is a reference unless it is a temporary.
template <class In, class Code, bool Quantizes, class Scheme, int Count, class... Options>
FEWBITS_INLINE status perform_choosing(const operand (&operands)[Count], Scheme& scheme, const Options&... items) {
  const auto find = [&](byte* place, auto& scale) {
    return perform<plan_chosen_tensor_scale<In, bare_t<Scheme>>>(operands, gather_options(items...), scheme, place,
                                                                 scale);
  };
  return choose_into<Scheme>(scheme, find, [&]() FEWBITS_HOT {
    if constexpr (uses_scale_search(mapping_of<Scheme>, option_bits<Options...>)) {
      return scale_search<In, Code, Quantizes>::call(operands, scheme, items...);
    } else {
      return perform<plan_choosing<In, Code, Quantizes, bare_t<Scheme>, option_bits<Options...>>>(
          operands, gather_options(items...), scheme);
    }
  });
}

}  // namespace
}  // namespace fewbits::detail
