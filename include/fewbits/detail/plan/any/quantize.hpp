// Quantizing and dequantizing with given parameters, by dtype.
#pragma once

#include "../quantize.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_NOINLINE inline status code_by(const coding_kernels* kernels, bool quantizes, const typed_scheme& scheme,
                                       const any_call& call, const options& opts) {
  if (scheme.single != nullptr && !has(opts, option::draws)) {
    const coding_request<per_tensor_source> request{scheme.single, row_for(scheme.code).element, kernels, quantizes};
    return perform_quickly(call, opts, coding_planner<to_nearest, per_tensor_source>{request});
  }
  return with_source(scheme, [&](auto item) {
    using source = typename decltype(item)::type;
    const coding_request<source> request = request_any<source>(opts.target, scheme, kernels, quantizes);
    if constexpr (std::is_same_v<source, book_source>) {
      return perform_any(call, opts, coding_planner<to_nearest, source>{request});
    } else {
      if (has(opts, option::draws)) return perform_any(call, opts, coding_planner<by_draws, source>{request});
      return perform_quickly(call, opts, coding_planner<to_nearest, source>{request});
    }
  });
}

}  // namespace

status linked::quantize(const any_view& in, const any_view& out, const any_scheme& scheme, erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_coding(out, scheme, typed));
  FEWBITS_TRY(check_any_options(opts, under(typed, quantizing_options(row_for(out)) | option::given_scales)));
  const coder found = quantizer_for(in.type(), typed, opts);
  return code_by(found.kernels, true, typed, call_on(in, out, role::output, found.values, found.codes), opts);
}

status linked::dequantize(const any_view& in, const any_view& out, const any_scheme& scheme, erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_coding(argument::input, in.type(), scheme, typed));
  FEWBITS_TRY(check_output(out, row_for(out).is_value));
  FEWBITS_TRY(check_any_options(opts, option::adds));
  const bool adds = has(opts, option::adds);
  const coder found = dequantizer_for(opts.target, typed, out.type(), adds);
  return code_by(found.kernels, false, typed,
                 call_on(in, out, adds ? role::update : role::output, found.codes, found.values), opts);
}

}  // namespace fewbits::detail
