// A thread's scales and zero points, and the job that checks them.
#pragma once

#include "../describe/codes.hpp"
#include "launch.cuh"
#include "memory.cuh"

namespace fewbits::detail::gpu {
namespace {

/// As the caller gave it. Floats are fp32 patterns.
struct parameter {
  u32 scale;
  i64 zero;
};

struct qparam {
  u32 factor;
  i32 zero;
};

FEWBITS_ANYWHERE errc check_parameter(const parameter& given, const qparam_rule& rule, bool has_float_zero) {
  const u32 size = given.scale & fp32_magnitude;
  const bool is_allowed = size == 0 ? rule.allows_zero : size > fp32_largest && rule.allows_nan;
  if ((size < rule.least_scale || size > fp32_largest) && !is_allowed) return errc::invalid_scale;
  const bool fits = has_float_zero ? (given.zero & fp32_magnitude) <= fp32_largest
                                   : given.zero >= rule.lowest_zero && given.zero <= rule.highest_zero;
  return fits ? errc::ok : errc::invalid_zero_point;
}

/// An integer zero point is cut to the codes' range, so that sums with one that was only trusted cannot overflow.
FEWBITS_ANYWHERE qparam entry_of(const parameter& given, const qparam_rule& rule, bool has_integer_zero) {
  const auto number = [](u32 pattern) FEWBITS_HOT { return from_pattern<float>(pattern); };
  const i64 zero = has_integer_zero ? clamped<i64>(given.zero, rule.lowest_zero, rule.highest_zero) : given.zero;
  if (rule.allows_zero && given.scale << 1 == 0) return {factor_for_zero(rule.inverts), static_cast<i32>(zero)};
  return {strict::bits(rule.inverts ? strict::div(number(rule.tensor_inverse), number(given.scale))
                                    : strict::mul(number(rule.tensor_scale), number(given.scale))),
          static_cast<i32>(zero)};
}

/// A uint64 past INT64_MAX stays too large for every code.
FEWBITS_ANYWHERE i64 zero_point_in(u64 pattern, int bits, bool is_signed) {
  if (bits == 64) return static_cast<i64>(is_signed ? pattern : lesser<u64>(pattern, INT64_MAX));
  return is_signed ? integer_in(static_cast<u32>(pattern), bits, true) : static_cast<i64>(pattern);
}

/// `Zero` is no element type if the scheme has no zero points.
template <class Scale, class Zero>
struct array_parameters {
  static constexpr bool has_float_zero = format<Zero>::is_float;

  device_layout scales;
  device_layout zeros;
  device_grid groups;
  qparam_rule rule;

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool read(i64 group, several<parameter, Count>& found) const {
    using zero = format<Zero>;
    u64 offset = 0;
    if (!locate<Count, IsContiguous>(scales, group, offset)) return false;
    const auto sizes = load<format<Scale>::bits, Count, IsContiguous>(scales, offset);
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) found.at[k] = {single_pattern<Scale>(sizes.at[k]), 0};
    if constexpr (zero::is_float || zero::is_integer) {
      if (!locate<Count, IsContiguous>(zeros, group, offset)) return false;
      const auto given = load<zero::bits, Count, IsContiguous>(zeros, offset);
      FEWBITS_UNROLL
      for (int k = 0; k < Count; ++k) {
        if constexpr (has_float_zero) {
          found.at[k].zero = single_pattern<Zero>(given.at[k]);
        } else {
          found.at[k].zero = zero_point_in(given.at[k], zero::bits, zero::is_signed);
        }
      }
    }
    return true;
  }

  /// Serves elements that share a group, or that have one each.
  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool find(i64 position, several<qparam, Count>& found) const {
    const group_place place = group_at<IsContiguous>(groups, position);
    if (Count > 1 && !IsContiguous && place.left_in_row < Count) return false;
    if (Count == 1 || IsContiguous || place.left_in_group >= Count) {
      several<parameter, 1> given{};
      read<1, IsContiguous>(place.group, given);
      const qparam shared = entry_of(given.at[0], rule, format<Zero>::is_integer);
      FEWBITS_UNROLL
      for (int k = 0; k < Count; ++k) found.at[k] = shared;
      return true;
    }
    several<parameter, Count> given{};
    if (groups.group_length.value != 1 || !read<Count, IsContiguous>(place.group, given)) return false;
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) found.at[k] = entry_of(given.at[k], rule, format<Zero>::is_integer);
    return true;
  }
};

/// A number of `per_tensor`, whose type is data.
struct slot {
  const byte* data;  // null if the host has read its `pattern`
  u64 offset;
  u64 pattern;
  int bits;
};

FEWBITS_DEVICE u64 pattern_in(const slot& source) {
  if (source.data == nullptr) return source.pattern;
  switch (source.bits) {
    case 2: return load_one<2>(source.data, source.offset);
    case 4: return load_one<4>(source.data, source.offset);
    case 8: return load_one<8>(source.data, source.offset);
    case 16: return load_one<16>(source.data, source.offset);
    case 32: return load_one<32>(source.data, source.offset);
    default: return load_one<64>(source.data, source.offset);
  }
}

struct single_parameters {
  static constexpr bool has_float_zero = false;

  slot scale;
  slot zero;
  element_type scale_type;
  bool has_signed_zero;
  bool is_known;  // to the host, which has made the entry
  qparam known;
  qparam_rule rule;

  [[nodiscard]] FEWBITS_ANYWHERE parameter from_patterns(u64 scale_pattern, u64 zero_pattern) const {
    return {scale.bits == 32 ? static_cast<u32>(scale_pattern)
                             : single_pattern<double>(widened_pattern(scale_pattern, scale_type)),
            zero_point_in(zero_pattern, zero.bits, has_signed_zero)};
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool read(i64 /*group*/, several<parameter, Count>& found) const {
    found.at[0] = from_patterns(pattern_in(scale), pattern_in(zero));
    return Count == 1;
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool find(i64 /*position*/, several<qparam, Count>& found) const {
    const qparam shared = is_known ? known : entry_of(from_patterns(pattern_in(scale), pattern_in(zero)), rule, true);
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) found.at[k] = shared;
    return true;
  }
};

/// Its positions are groups.
template <class Parameters>
struct checking_op {
  Parameters parameters;

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool take(i64 group, u64& fault) const {
    several<parameter, Count> given{};
    if (!parameters.template read<Count, IsContiguous>(group, given)) return false;
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      const errc cause = check_parameter(given.at[k], parameters.rule, Parameters::has_float_zero);
      if (FEWBITS_RARELY(cause != errc::ok)) note_fault(fault, cause, group + k);
    }
    return true;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
