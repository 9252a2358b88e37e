// Measuring and merging ranges, by dtype.
#pragma once

#include "../ranges.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

/// Ranges are measured as pairs of fp32 numbers.
FEWBITS_NOINLINE inline measure_kernels measure_kernels_for(isa target, dtype type) {
  if (type == dtype::range) return measure_kernels_for<float, option::on_non_finite>(target);
  return FEWBITS_PICK(measure_kernels, T, type, value_types, measure_kernels_for<T, option::on_non_finite>(target));
}

}  // namespace

status linked::measure_ranges(const any_view& in, const any_view& ranges, any_grouping by, erased_options opts) {
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_output(ranges, ranges.type() == dtype::range));
  FEWBITS_TRY(check_any_options(opts, option::on_non_finite | option::adds));
  any_general_path path(call_on(in, role::input));
  FEWBITS_TRY(path.start(opts));
  return measure_into(path, opts, describe_any(ranges), any_access::by(by),
                      measure_kernels_for(opts.target, in.type()));
}

status linked::merge_ranges(const any_view& from, const any_view& into, erased_options opts) {
  FEWBITS_TRY(check_input(from, from.type() == dtype::range));
  FEWBITS_TRY(check_output(into, into.type() == dtype::range));
  FEWBITS_TRY(check_any_options(opts, 0));
  any_general_path path(call_on(from, into, role::update));
  FEWBITS_TRY(path.start(opts));
  return plan_merge_ranges(path, opts);
}

status linked::nvfp4_tensor_scale(const any_view& in, float& scale, erased_options opts) {
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_any_options(opts, option::on_non_finite));
  any_general_path path(call_on(in, role::input));
  FEWBITS_TRY(path.start(opts));
  return find_tensor_scale(path, opts, scale, measure_kernels_for(opts.target, in.type()));
}

}  // namespace fewbits::detail
