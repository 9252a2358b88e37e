// Measuring errors, by dtype.
#pragma once

#include "../error_report.hpp"
#include "recode.hpp"

namespace fewbits::detail {
namespace {

/// Sums take fp64 values as they are, and the rest as fp32.
inline staging_cast loading_for_sums(isa target, const any_view& values) {
  return values.type() == dtype::fp64 ? staging_cast{} : loading(target, values.type());
}

inline error_kernel* adder_of_errors(isa target, dtype exact, dtype approximate) {
  if constexpr (is_compiled(dtype::fp64)) {
    if (exact == dtype::fp64) {
      return approximate == dtype::fp64 ? FEWBITS_KERNEL(target, add_errors<double, double>)
                                        : FEWBITS_KERNEL(target, add_errors<double, float>);
    }
    if (approximate == dtype::fp64) return FEWBITS_KERNEL(target, add_errors<float, double>);
  }
  return FEWBITS_KERNEL(target, add_errors<float, float>);
}

/// Called as a `round_trip_kernel`. Only integer codes have one that also sums, and not for fp64. For the rest, this
/// declines to, and restores the values in steps.
struct any_round_trip {
  conversion_kernel* narrow;  // from fp64
  round_trip_kernel* kernel;  // for integer codes
  kernel_chain chain;         // for float codes
  u64 (*count_beyond)(const byte*, i64, u32);
  u32 largest;

  bool operator()(const byte* in, i64 count, const span_qparams& there, const span_qparams& back, const code_rule& rule,
                  error_sums& sums, byte* restored) const {
    if (narrow == nullptr && kernel != nullptr) return kernel(in, count, there, back, rule, sums, restored);
    if (restored == nullptr) return false;
    span part;
    start_span(part, narrow == nullptr ? in : restored, restored, align_up(count, max_step));
    if (narrow != nullptr) cast_elements(narrow, in, restored, part.count);
    if (kernel != nullptr) return kernel(restored, count, there, back, rule, sums, restored);
    (*chain.first)(part, there, rule);
    sums.clipped += count_beyond(restored, count, largest);
    part.at[0] = restored;
    chain.finish(part, back, rule);
    return true;
  }
};

static_assert(restored_capacity <= kernel_chain::capacity);

inline any_round_trip round_trip_for(isa target, dtype in, const typed_scheme& scheme) {
  any_round_trip trip{
      in == dtype::fp64 ? to_fp32(target, in) : nullptr, nullptr, {}, FEWBITS_KERNEL(target, count_beyond), 0};
  if (row_for(scheme.code).is_float) {
    trip.chain = there_and_back(target, scheme, false);
    trip.largest = largest_in_fp32(*row_for(scheme.code).element);
  } else {
    trip.kernel = with_integer_compute_type(scheme, [&](auto code) {
      return FEWBITS_KERNEL(target, measure_error<float, typename decltype(code)::type, any_rule, false>);
    });
  }
  return trip;
}

}  // namespace

status linked::measure_error(const any_view& exact, const any_view& approximate, error_report& report,
                             erased_options opts) {
  FEWBITS_TRY(check_input(exact, row_for(exact).is_value));
  FEWBITS_TRY(check_input(approximate, row_for(approximate).is_value));
  FEWBITS_TRY(check_any_options(opts, option::adds));
  const any_call call = call_on(exact, approximate, role::input, loading_for_sums(opts.target, exact),
                                loading_for_sums(opts.target, approximate));
  return perform_any(call, opts, [&](general_path& path, const options& same) {
    return compare_tensors(path, same, report, adder_of_errors(same.target, exact.type(), approximate.type()));
  });
}

status linked::measure_error(dtype code, const any_view& in, error_report& report, const any_scheme& scheme,
                             erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_coding(argument::codes, code, scheme, typed));
  FEWBITS_TRY(
      check_any_options(opts, under(typed, narrowing_options(row_for(code)) | option::adds | option::zero_scales)));
  const isa target = opts.target;
  const any_round_trip trip = round_trip_for(target, in.type(), typed);
  return perform_any(
      call_on(in, role::input, loading_for_sums(target, in)), opts, [&](general_path& path, const options& same) {
        return with_source(typed, [&](auto item) {
          using source = typename decltype(item)::type;
          return compare_round_trip(path, same, report, request_any<source>(target, typed, nullptr, true),
                                    request_any<source>(target, typed, nullptr, false), trip,
                                    adder_of_errors(target, in.type(), dtype::fp32));
        });
      });
}

}  // namespace fewbits::detail
