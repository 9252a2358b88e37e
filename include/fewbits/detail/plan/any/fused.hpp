// The calls of `quantize_dynamic` that runtime.hpp does in one loop. The others take two passes, a batch at a time.
#pragma once

#include "../../run/fused.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

/// Serves every affine scheme and option.
constexpr unsigned any_affine_rule =
    feature::division | feature::clamping | feature::zero_points | feature::both_ends | feature::narrow_scales;

template <class In, class Code, unsigned Features, recipe_kind Kind, i64 Length>
fused_kernel* fused_if([[maybe_unused]] isa set, [[maybe_unused]] dtype code) {
  if constexpr (is_compiled(dtype_of<Code>)) {
    if (code == dtype_of<Code>) return FEWBITS_VECTOR_KERNEL(set, fused<In, Code, Features, Kind, Length>);
  }
  return nullptr;
}

template <class In>
fused_kernels fused_from(isa set, const typed_scheme& scheme, const options& list) {
  using int8 = std::int8_t;
  const dtype code = scheme.code;
  const bool is_usual = !has(list, option::codes) && list.scaling == arithmetic::reciprocal;
  fused_kernels found{};
  if (scheme.arrays.family == scheme_family::nvfp4) {
    if (is_usual) found.for_16 = fused_if<In, e2m1x2, 0, recipe_kind::nvfp4, 16>(set, code);
  } else if (scheme.arrays.family == scheme_family::mx) {
    if (is_usual) {
      found.for_32 = code == dtype::e2m1 ? fused_if<In, e2m1x2, 0, recipe_kind::mx, 32>(set, code)
                                         : fused_if<In, e4m3fn, 0, recipe_kind::mx, 32>(set, code);
    }
  } else {
    if (is_usual && scheme.zero_points == dtype::unknown && scheme.arrays.scales.bits >= 32) {
      found.for_long = code == dtype::int8 ? fused_if<In, int8, 0, recipe_kind::affine, 0>(set, code)
                                           : fused_if<In, e4m3fn, 0, recipe_kind::affine, 0>(set, code);
      found.for_one = fused_if<In, int8, 0, recipe_kind::affine, 1>(set, code);
    } else {
      found.for_long = fused_if<In, int8, any_affine_rule, recipe_kind::any_affine, 0>(set, code);
    }
    found.for_32 = fused_if<In, int4x2, any_affine_rule, recipe_kind::any_affine, 32>(set, code);
  }
  return found;
}

inline fused_kernels fused_for_types(isa set, dtype in, const typed_scheme& scheme, const options& list) {
  return FEWBITS_PICK(fused_kernels, T, in, common_values, fused_from<T>(set, scheme, list));
}

}  // namespace
}  // namespace fewbits::detail
