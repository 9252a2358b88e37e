// References for the error report.
#pragma once

#include "../detail/element/error_totals.hpp"
#include "quantize.hpp"

namespace fewbits::detail::spec {
namespace {

inline error_totals totals_of_one(double exact, double approximate) {
  if (!strict::is_finite(exact)) return {};
  const u64 size = lesser(strict::bits(strict::sub(exact, approximate)) & ~strict::fp64_sign, strict::fp64_infinity);
  return {strict::mul(bit_cast<double>(size), bit_cast<double>(size)), strict::mul(exact, exact), size, 1, 0};
}

/// Cuts the elements into at most 64 segments. In each, element `i` adds to slot `i % 16`; then the slots are added in
/// order, and then the segments.
template <class Totals>
status report_errors(const call& made, error_report& report, Totals totals_at) {
  constexpr i64 slot_count = 16;
  const i64 count = made.work.count;
  const i64 length = round_up(greater<i64>(divide_up(count, 64), 16384), 64);
  error_totals whole{};
  for (i64 begin = 0; begin < count; begin += length) {
    error_totals slots[slot_count] = {};
    for (i64 i = begin; i < lesser(count, begin + length); ++i) add_totals(slots[i % slot_count], totals_at(i));
    error_totals segment{};
    for (const error_totals& slot : slots) add_totals(segment, slot);
    add_totals(whole, segment);
  }
  write_report(whole, made.has(option::adds), report);
  return {};
}

inline status compare_values(const array& exact, const array& approximate, error_report& report, const options& list) {
  call made(list);
  FEWBITS_TRY(made.with(exact, role::input).with(approximate, role::input).check());
  return report_errors(made, report, [&](i64 i) { return totals_of_one(exact.wide(i), approximate.wide(i)); });
}

inline status compare_round_trip(const array& in, const element_type& code, const any_scheme& scheme,
                                 error_report& report, const options& list) {
  call made(list);
  FEWBITS_TRY(made.with(in, role::input).check());
  coder codes(code, scheme);
  FEWBITS_TRY(codes.check_for_quantizing(made));
  return report_errors(made, report, [&](i64 i) {
    const float restored = codes.dequantized(codes.quantized(in.single(i), i, no_draw), i);
    error_totals totals = totals_of_one(in.wide(i), strict::to_double(restored));
    totals.clipped = codes.clips(in.single(i), i) ? 1 : 0;
    return totals;
  });
}

}  // namespace
}  // namespace fewbits::detail::spec
