// Measuring errors, by dtype.
#pragma once

#include "../error_report.hpp"
#include "recode.hpp"

namespace fewbits::detail {
namespace {

/// Sums take fp64 values as they are, and the rest as fp32.
inline bridge loading_for_sums(isa set, const any_view& values) {
  return values.type() == dtype::fp64 ? bridge{} : loading(set, values.type());
}

inline error_kernel* adder_of_errors(isa set, dtype exact, dtype approximate) {
  if constexpr (is_compiled(dtype::fp64)) {
    if (exact == dtype::fp64) {
      return approximate == dtype::fp64 ? FEWBITS_KERNEL(set, add_errors<double, double>)
                                        : FEWBITS_KERNEL(set, add_errors<double, float>);
    }
    if (approximate == dtype::fp64) return FEWBITS_KERNEL(set, add_errors<float, double>);
  }
  return FEWBITS_KERNEL(set, add_errors<float, float>);
}

/// Called as a `round_trip_kernel`. Only integer codes have one that also sums, and not for fp64. For the rest, this
/// declines to, and restores the values in steps.
struct any_round_trip {
  conversion_kernel* narrow;  // from fp64
  round_trip_kernel* kernel;  // for integer codes
  kernel_chain chain;         // for float codes
  u64 (*count_beyond)(const byte*, i64, u32);
  u32 largest;

  bool operator()(const byte* in, i64 count, const entries& there, const entries& back, const code_rule& rule,
                  error_sums& sums, byte* restored) const {
    if (narrow == nullptr && kernel != nullptr) return kernel(in, count, there, back, rule, sums, restored);
    if (restored == nullptr) return false;
    run part;
    start_run(part, narrow == nullptr ? in : restored, restored, align_up(count, max_tile));
    if (narrow != nullptr) cross(narrow, in, restored, part.count);
    if (kernel != nullptr) return kernel(restored, count, there, back, rule, sums, restored);
    (*chain.first)(part, there, rule);
    sums.clipped += count_beyond(restored, count, largest);
    part.at[0] = restored;
    chain.finish(part, back, rule);
    return true;
  }
};

static_assert(restored_capacity <= kernel_chain::capacity);

inline any_round_trip round_trip_for(isa set, dtype in, const typed_scheme& scheme) {
  any_round_trip trip{
      in == dtype::fp64 ? to_fp32(set, in) : nullptr, nullptr, {}, FEWBITS_KERNEL(set, count_beyond), 0};
  if (row_for(scheme.code).is_float) {
    trip.chain = there_and_back(set, scheme, false);
    trip.largest = largest_in_fp32(*row_for(scheme.code).element);
  } else {
    trip.kernel = with_integer_carrier(scheme, [&](auto code) {
      return FEWBITS_KERNEL(set, measure_error<float, typename decltype(code)::type, any_rule, false>);
    });
  }
  return trip;
}

}  // namespace

status linked::measure_error(const any_view& exact, const any_view& approximate, error_report& report,
                             erased_options list) {
  FEWBITS_TRY(check_input(exact, row_for(exact).is_value));
  FEWBITS_TRY(check_input(approximate, row_for(approximate).is_value));
  FEWBITS_TRY(admit_options(list, option::adds));
  const any_call made = call_on(exact, approximate, role::input, loading_for_sums(list.set, exact),
                                loading_for_sums(list.set, approximate));
  return perform_any(made, list, [&](job& work, const options& same) {
    return compare_tensors(work, same, report, adder_of_errors(same.set, exact.type(), approximate.type()));
  });
}

status linked::measure_error(dtype code, const any_view& in, error_report& report, const any_scheme& scheme,
                             erased_options list) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_coding(argument::codes, code, scheme, typed));
  FEWBITS_TRY(admit_options(list, under(typed, narrowing_options(row_for(code)) | option::adds | option::zero_scales)));
  const isa set = list.set;
  const any_round_trip trip = round_trip_for(set, in.type(), typed);
  return perform_any(call_on(in, role::input, loading_for_sums(set, in)), list, [&](job& work, const options& same) {
    return with_source(typed, [&](auto item) {
      using source = typename decltype(item)::type;
      return compare_round_trip(work, same, report, request_any<source>(set, typed, nullptr, true),
                                request_any<source>(set, typed, nullptr, false), trip,
                                adder_of_errors(set, in.type(), dtype::fp32));
    });
  });
}

}  // namespace fewbits::detail
