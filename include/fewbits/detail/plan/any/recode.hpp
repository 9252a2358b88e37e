// Quantizing and dequantizing one after the other, by dtype.
#pragma once

#include "../../run/kernel_chains.hpp"
#include "../quantize.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

inline kernel_chain there_and_back(isa target, const typed_scheme& scheme, bool draws) {
  const coder there = staged_quantizer(target, scheme, draws);
  const coder back = staged_dequantizer(target, scheme);
  const staging_cast rounding{back.codes.load, there.codes.store, there.codes.rule};
  return {there.kernels, row_for(scheme.code).is_float ? rounding : staging_cast{}, back.kernels};
}

template <unsigned OptionMask, class First, class Second>
status recode_by(const kernel_chain& chain, const typed_scheme& first, const typed_scheme& second, direction first_does,
                 const any_call& call, const options& opts) {
  const direction second_does = first_does == direction::quantize ? direction::dequantize : direction::quantize;
  return take_general_path(call, opts,
                           recoding_planner<OptionMask, First, Second, kernel_chain>{
                               request_any<First>(opts.target, first, nullptr, first_does),
                               request_any<Second>(opts.target, second, nullptr, second_does), chain});
}

}  // namespace

status linked::fake_quantize(dtype code, const any_view& in, const any_view& out, const any_scheme& scheme,
                             erased_options opts) {
  typed_scheme typed;
  FEWBITS_TRY(check_input(in, row_for(in).is_value));
  FEWBITS_TRY(check_output(out, row_for(out).is_value));
  FEWBITS_TRY(check_coding(argument::codes, code, scheme, typed));
  FEWBITS_TRY(check_any_options(opts, under(typed, quantizing_options(row_for(code)) | option::given_scales)));
  const bool draws = has(opts, option::draws);
  const kernel_chain chain = there_and_back(opts.target, typed, draws);
  const any_call call =
      call_on(in, out, role::output, loading_values(opts.target, in.type()), storing_values(opts.target, out.type()));
  if (draws)
    return recode_by<by_draws, array_source, array_source>(chain, typed, typed, direction::quantize, call, opts);
  return with_source(typed, [&](auto item) {
    using source = typename decltype(item)::type;
    return recode_by<to_nearest, source, source>(chain, typed, typed, direction::quantize, call, opts);
  });
}

status linked::requantize(const any_view& in, const any_view& out, const any_scheme& from, const any_scheme& to,
                          erased_options opts) {
  typed_scheme before;
  typed_scheme after;
  FEWBITS_TRY(check_input(in, row_for(in).is_integer));
  FEWBITS_TRY(check_coding(argument::input, in.type(), from, before));
  if (before.arrays.family != scheme_family::affine) return refuse(argument::scales, before.scales);
  FEWBITS_TRY(check_output(out, row_for(out).is_integer));
  FEWBITS_TRY(check_coding(out, to, after));
  FEWBITS_TRY(check_any_options(opts, under(after, narrowing_options(row_for(out)) | option::zero_scales)));
  const coder back = dequantizer_for(opts.target, before, dtype::fp32, /*adds=*/false);
  const coder there = quantizer_for(dtype::fp32, after, opts);
  const any_call call = call_on(in, out, role::output, back.codes, there.codes);
  return with_source(before, [&](auto first) {
    return with_source(after, [&](auto second) {
      return recode_by<to_nearest, typename decltype(first)::type, typename decltype(second)::type>(
          {back.kernels, {}, there.kernels}, before, after, direction::dequantize, call, opts);
    });
  });
}

}  // namespace fewbits::detail
