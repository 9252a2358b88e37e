// Converting, narrowing, widening and repacking, by dtype.
#pragma once

#include "../convert.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_NOINLINE inline status convert_by(conversion_kernel* kernel, const any_call& made, const options& list,
                                          overflow by_default) {
  if (has(list, option::draws)) return perform_quickly(made, list, conversion_planner<by_draws>{kernel, by_default});
  return perform_quickly(made, list, conversion_planner<to_nearest>{kernel, by_default});
}

FEWBITS_NOINLINE inline conversion_kernel* from_fp64_values(isa set, dtype type, bool draws = false) {
  if constexpr (is_compiled(dtype::fp64)) {
    return FEWBITS_PICK(conversion_kernel*, T, type, float_types, converter<double, T>(set, draws));
  } else {
    return nullptr;
  }
}

}  // namespace

status linked::convert(const any_view& in, const any_view& out, erased_options list) {
  FEWBITS_TRY(check_input(in, row_for(in).is_float));
  FEWBITS_TRY(check_output(out, row_for(out).is_float));
  FEWBITS_TRY(admit_options(list, converting_options(row_for(in), row_for(out))));
  const bool draws = has(list, option::draws);
  any_call made = call_on(in, out);
  conversion_kernel* kernel = to_fp32(list.set, in.type());
  if (in.type() == dtype::fp64) {
    kernel = from_fp64_values(list.set, out.type(), draws);
  } else if (kernel == nullptr || out.type() != dtype::fp32 || has(list, option::on_non_finite)) {
    made.bridges[0].load = kernel;
    kernel = from_fp32(list.set, out.type(), draws);
  }
  return convert_by(kernel, made, list, overflow::unchecked);
}

status linked::narrow(const any_view& in, const any_view& out, erased_options list) {
  const type_row& wide = row_for(in);
  FEWBITS_TRY(check_input(in, wide.bits == 64 && (wide.is_float || wide.is_integer)));
  FEWBITS_TRY(check_output(out, halves(wide, row_for(out))));
  FEWBITS_TRY(admit_options(list, option::on_overflow));
  conversion_kernel* const kernel = wide.is_float    ? from_fp64_values(list.set, dtype::fp32)
                                    : wide.is_signed ? FEWBITS_KERNEL(list.set, narrow<true>)
                                                     : FEWBITS_KERNEL(list.set, narrow<false>);
  return convert_by(kernel, call_on(in, out), list, overflow::error);
}

status linked::widen(const any_view& in, const any_view& out, erased_options list) {
  FEWBITS_TRY(check_input(in, row_for(in).bits == 32));
  FEWBITS_TRY(check_output(out, halves(row_for(out), row_for(in))));
  FEWBITS_TRY(admit_options(list, 0));
  return convert_by(row_for(in).is_float ? from_fp32(list.set, dtype::fp64) : from_lanes(list.set, out.type()),
                    call_on(in, out), list, overflow::unchecked);
}

status linked::repack(const any_view& in, const any_view& out, packing from, packing to, erased_options list) {
  FEWBITS_TRY(check_input(in, row_for(in).bits < 8));
  FEWBITS_TRY(check_output(out, out.type() == in.type()));
  FEWBITS_TRY(admit_options(list, 0));
  return perform_any(call_on(in, out), list, [&](job& work, const options& same) {
    return row_for(in).bits == 4 ? plan_repack<4>(work, same, from, to) : plan_repack<2>(work, same, from, to);
  });
}

}  // namespace fewbits::detail
