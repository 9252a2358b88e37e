// Makes a call that chooses: NVFP4's tensor scale first, if the scheme has a place for it, and then the groups.
#pragma once

#include "../describe/destinations.hpp"
#include "ranges.hpp"

namespace fewbits::detail {
namespace {

/// Finds the tensor scale that a call which chooses is to write at `place`. NaN and infinity are left to that call.
FEWBITS_NOINLINE inline status find_chosen_tensor_scale(job& work, options list, scheme_arguments arrays,
                                                        const element_type& in, measure_kernels kernels, byte* place,
                                                        float& scale) {
  checked_scheme scheme{};
  arrays.tensor_scale = fp32_one;
  FEWBITS_TRY(check_scheme_to_choose(work, arrays, in, list, scheme));
  FEWBITS_TRY(check_tensor_scale(place, work, scheme));
  work.count = work.layouts[0].count;  // A range is two floats.
  list.given |= option::on_non_finite;
  list.on_non_finite = non_finite::skip;
  return find_tensor_scale(work, list, scale, kernels);
}

template <class In, class Scheme>
status plan_chosen_tensor_scale(job& work, const options& list, const Scheme& scheme, byte* place, float& scale) {
  return find_chosen_tensor_scale(work, list, describe_scheme(scheme), type_of<In>,
                                  measuring<measured_as<In>, option::on_non_finite>(list.set), place, scale);
}

/// `choose_qparams`, and `quantize_dynamic`, which `Quantizes`. `Scheme` is a reference unless it is a temporary.
template <class In, class Code, bool Quantizes, class Scheme, int Count, class... Options>
FEWBITS_INLINE status perform_choosing(const operand (&operands)[Count], Scheme& scheme, const Options&... items) {
  const auto find = [&](byte* place, auto& scale) {
    return perform<plan_chosen_tensor_scale<In, bare_t<Scheme>>>(operands, gather_options(items...), scheme, place,
                                                                 scale);
  };
  return choose_into<Scheme>(scheme, find, [&]() FEWBITS_HOT {
    if constexpr (is_surveyed(mapping_of<Scheme>, option_bits<Options...>)) {
      return surveyor<In, Code, Quantizes>::call(operands, scheme, items...);
    } else {
      return perform<plan_choosing<In, Code, Quantizes, bare_t<Scheme>, option_bits<Options...>>>(
          operands, gather_options(items...), scheme);
    }
  });
}

}  // namespace
}  // namespace fewbits::detail
