// Erases a scheme's types, and checks its arrays against the tensors. Their values are checked when they are read.
#pragma once

#include "../../reference/numbers.hpp"
#include "../platform/strict.hpp"
#include "call.hpp"
#include "groups.hpp"

namespace fewbits::detail {

struct per_tensor_access {
  FEWBITS_MEMBER static const scalar_slot& scale(const per_tensor& scheme) { return scheme.scale_slot_; }
  FEWBITS_MEMBER static const scalar_slot& zero_point(const per_tensor& scheme) { return scheme.zero_point_slot_; }
};

namespace {

struct scheme_arguments {
  grouping by;
  scheme_family family;
  mx_rule rule;
  float tensor_scale;
  bool is_writable;
  tensor scales;
  tensor zero_points;
  element_type scale_type;
  element_type zero_point_type;  // of 0 bits when there are none
};

template <class Grouping, class Scales, class ZeroPoints, scheme_family Family>
scheme_arguments describe_scheme(const grouped_scheme<Grouping, Scales, ZeroPoints, Family>& scheme) {
  scheme_arguments result{
      describe_grouping(scheme.grouping), Family, scheme.rule, scheme.tensor_scale, true, describe(scheme.scales), {},
      type_of<element_t<Scales>>,         {}};
  if constexpr (!std::is_same_v<ZeroPoints, no_zero_points>) {
    result.zero_points = describe(scheme.zero_points);
    result.zero_point_type = type_of<element_t<ZeroPoints>>;
  }
  return result;
}

/// The slot, or else the member, as a slice of one element.
inline tensor describe_slot(const scalar_slot& slot, const void* member) {
  static constexpr dims scalar{};
  if (slot.bits == 0) return {bytes_of(member), 0, 1, nullptr, nullptr, 64};
  if (!slot.has_one_element) return {nullptr, 0, 0, nullptr, nullptr, slot.bits};
  return {slot.is_copied ? bytes_of(&slot.copy) : slot.data, slot.first, 0, &scalar, &scalar, slot.bits};
}

FEWBITS_NOINLINE inline scheme_arguments describe_scheme(const per_tensor& scheme) {
  const scalar_slot& scale = per_tensor_access::scale(scheme);
  const scalar_slot& zero_point = per_tensor_access::zero_point(scheme);
  return {describe_grouping(by_tensor{}),
          scheme_family::affine,
          mx_rule::floor,
          1,
          (scale.bits == 0 || scale.is_writable) && (zero_point.bits == 0 || zero_point.is_writable),
          describe_slot(scale, &scheme.scale),
          describe_slot(zero_point, &scheme.zero_point),
          value_type_with(scale.mantissa_bits),
          zero_point.bits == 0 ? type_of<i64> : integer_type(zero_point.bits, zero_point.is_signed)};
}

struct checked_scheme {
  grouping by;
  grid groups;
  layout scales;
  layout zero_points;
  bool has_zero_points;
};

/// Below this, NVFP4's factors would overflow.
constexpr u32 least_tensor_scale = power_of_two<-120>;

/// Checks the arrays, once `result.by` and `result.groups` are known.
FEWBITS_NOINLINE inline status check_arrays(const scheme_arguments& scheme, const job& work, bool is_chosen,
                                            checked_scheme& result) {
  FEWBITS_TRY(check_tensor(scheme.scales, is_chosen, result.scales));
  if (work.count == 0 && result.scales.count == 0 && result.by.kind != grouping_kind::tensor) result.groups.groups = 0;
  if (result.scales.count != result.groups.groups) return errc::scale_count;
  if (!suits_grid(scheme.scales, result.groups.groups, result.by, work.shape)) return errc::scale_shape;
  FEWBITS_TRY(check_apart(work, result.scales, is_chosen));
  result.has_zero_points = scheme.zero_point_type.bits != 0;
  if (result.has_zero_points) {
    FEWBITS_TRY(check_tensor(scheme.zero_points, is_chosen, result.zero_points));
    if (!fit_count(scheme.zero_points, result.groups.groups, result.zero_points)) return errc::zero_point_count;
    if (!suits_grid(scheme.zero_points, result.groups.groups, result.by, work.shape)) return errc::zero_point_shape;
    FEWBITS_TRY(check_apart(work, result.zero_points, is_chosen));
    if (is_chosen && overlaps(result.scales, result.zero_points)) return errc::overlap;
  }
  if (is_chosen && !scheme.is_writable) return errc::read_only;
  if (scheme.rule != mx_rule::floor && scheme.rule != mx_rule::ceil) return errc::invalid_option;
  const u32 tensor_scale = strict::bits(scheme.tensor_scale);
  return tensor_scale < least_tensor_scale || tensor_scale > fp32_largest ? errc::invalid_scale : errc::ok;
}

inline status check_scheme(const scheme_arguments& scheme, const job& work, bool is_chosen, checked_scheme& result) {
  result.by = scheme.by;
  FEWBITS_TRY(check_grouping(result.by, work.shape, result.groups));
  return check_arrays(scheme, work, is_chosen, result);
}

FEWBITS_COLD inline status read_slots(const per_tensor& scheme, double& scale, i64& zero_point) {
  const scheme_arguments arrays = describe_scheme(scheme);
  if (arrays.scales.data == nullptr) return errc::scale_count;
  if (arrays.zero_points.data == nullptr) return errc::zero_point_count;
  layout checked;
  FEWBITS_TRY(check_tensor(arrays.scales, false, checked));
  const u64 pattern = spec::load_bits(arrays.scales.data, arrays.scales.first, arrays.scales.bits);
  scale = bit_cast<double>(spec::recode(pattern, arrays.scale_type, type_of<double>));
  FEWBITS_TRY(check_tensor(arrays.zero_points, false, checked));
  const tensor& zero = arrays.zero_points;
  zero_point = spec::integer_value(spec::load_bits(zero.data, zero.first, zero.bits), arrays.zero_point_type);
  return {};
}

/// Reads the numbers, from the tensors if it has any. Their values are not checked.
FEWBITS_INLINE status read_per_tensor(const per_tensor& scheme, double& scale, i64& zero_point) {
  scale = scheme.scale;
  zero_point = scheme.zero_point;
  return FEWBITS_RARELY(per_tensor_access::scale(scheme).bits != 0) ? read_slots(scheme, scale, zero_point) : status{};
}

}  // namespace
}  // namespace fewbits::detail
