// References for the error report.
#pragma once

#include "../detail/element/functions.hpp"
#include "quantize.hpp"

namespace fewbits::detail::spec {
namespace {

struct totals {
  double noise;
  double signal;
  u64 largest;  // the largest error, as an fp64 pattern
  u64 count;
  u64 clipped;
};

inline void add_to(totals& sum, const totals& more) {
  sum = {strict::add(sum.noise, more.noise), strict::add(sum.signal, more.signal), greater(sum.largest, more.largest),
         sum.count + more.count, sum.clipped + more.clipped};
}

inline double snr_of(const totals& sum) {
  const bool is_silent = strict::bits(sum.signal) == 0 || !strict::is_finite(sum.noise);
  if (strict::bits(sum.noise) == 0 || (!is_silent && !strict::is_finite(sum.signal)))
    return bit_cast<double>(fp64_infinity);
  if (is_silent) return bit_cast<double>(fp64_infinity | fp64_sign);
  return strict::mul(strict::sub(strict::log(sum.signal), strict::log(sum.noise)), 4.342944819032518);  // 10 / ln 10
}

inline totals totals_of_one(double exact, double approximate) {
  if (!strict::is_finite(exact)) return {};
  const u64 magnitude = lesser(strict::bits(strict::sub(exact, approximate)) & ~fp64_sign, fp64_infinity);
  return {strict::mul(bit_cast<double>(magnitude), bit_cast<double>(magnitude)), strict::mul(exact, exact), magnitude,
          1, 0};
}

/// Cuts the elements into at most 64 sections. In each, element `i` adds to slot `i % 16`; then the slots are added in
/// order, and then the sections.
template <class Totals>
status report_errors(const reference_call& call, error_report& report, Totals totals_at) {
  constexpr i64 slot_count = 16;
  const i64 count = call.count;
  const i64 length = round_up(greater<i64>(divide_up(count, 64), 16384), 64);
  totals whole{};
  for (i64 begin = 0; begin < count; begin += length) {
    totals slots[slot_count] = {};
    for (i64 i = begin; i < lesser(count, begin + length); ++i) add_to(slots[i % slot_count], totals_at(i));
    totals section{};
    for (const totals& slot : slots) add_to(section, slot);
    add_to(whole, section);
  }
  if (call.has(option::adds))
    add_to(whole,
           {report.noise_energy, report.signal_energy, strict::bits(report.max_error), report.count, report.clipped});
  report.max_error = bit_cast<double>(whole.largest);
  report.rms_error =
      strict::sqrt(strict::div(whole.noise, strict::from_integer(static_cast<i64>(greater<u64>(whole.count, 1)))));
  report.snr_db = snr_of(whole);
  report.clipped = whole.clipped;
  report.count = whole.count;
  report.signal_energy = whole.signal;
  report.noise_energy = whole.noise;
  return {};
}

inline status compare_values(const array& exact, const array& approximate, error_report& report, const options& opts) {
  reference_call call(opts);
  FEWBITS_TRY(call.with(exact, role::input).with(approximate, role::input).check());
  return report_errors(call, report, [&](i64 i) { return totals_of_one(exact.wide(i), approximate.wide(i)); });
}

inline status compare_round_trip(const array& in, const element_type& code, const scheme_arguments& scheme,
                                 error_report& report, const options& opts) {
  reference_call call(opts);
  FEWBITS_TRY(call.with(in, role::input).check());
  coder codes(code, scheme);
  FEWBITS_TRY(codes.check_for_quantizing(call));
  return report_errors(call, report, [&](i64 i) {
    const float restored = codes.dequantized(codes.quantized(in.single(i), i, no_draw), i);
    totals one = totals_of_one(in.wide(i), strict::to_double(restored));
    one.clipped = codes.clips(in.single(i), i) ? 1 : 0;
    return one;
  });
}

}  // namespace
}  // namespace fewbits::detail::spec
