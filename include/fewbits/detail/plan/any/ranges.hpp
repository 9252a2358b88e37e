// Measuring and merging ranges, by dtype.
#pragma once

#include "../ranges.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

/// Ranges are measured as pairs of fp32 numbers.
FEWBITS_NOINLINE inline measure_kernels measuring_any(isa target, dtype type) {
  if (type == dtype::range) return measuring<float, option::on_non_finite>(target);
  return FEWBITS_PICK(measure_kernels, T, type, value_types, measuring<T, option::on_non_finite>(target));
}

}  // namespace

status linked::measure_ranges(const any_view& in, const any_view& ranges, any_grouping by, erased_options opts) {
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_output(ranges, ranges.type() == dtype::range));
  FEWBITS_TRY(check_any_options(opts, option::on_non_finite | option::adds));
  return perform_any(call_on(in, role::input), opts, [&](general_path& path, const options& same) {
    return measure_into(path, same, describe_any(ranges), any_access::by(by), measuring_any(same.target, in.type()));
  });
}

status linked::merge_ranges(const any_view& from, const any_view& into, erased_options opts) {
  FEWBITS_TRY(check_input(from, from.type() == dtype::range));
  FEWBITS_TRY(check_output(into, into.type() == dtype::range));
  FEWBITS_TRY(check_any_options(opts, 0));
  return perform_any(call_on(from, into, role::update), opts,
                     [](general_path& path, const options& same) { return plan_merge_ranges(path, same); });
}

status linked::nvfp4_tensor_scale(const any_view& in, float& scale, erased_options opts) {
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_any_options(opts, option::on_non_finite));
  return perform_any(call_on(in, role::input), opts, [&](general_path& path, const options& same) {
    return find_tensor_scale(path, same, scale, measuring_any(same.target, in.type()));
  });
}

}  // namespace fewbits::detail
