// Quantizing and dequantizing one after the other, by dtype.
#pragma once

#include "../quantize.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

/// Does a `recoding_kernel`'s work with one kernel for each direction, and a buffer between them.
struct kernel_chain {
  static constexpr i64 capacity = 512;

  const coding_kernels* first;
  staging_cast rounding;  // takes the quotients to float codes and back
  const coding_kernels* second;

  FEWBITS_NOINLINE faults operator()(span& part, const span_qparams& there, const span_qparams& back,
                                     const code_rule& rule) const {
    alignas(cache_line) u32 between[capacity];
    span before = take_front(part, capacity);
    span after = before;
    before.at[1] = after.at[0] = bytes_of(between);
    before.stores_non_temporal = false;
    const faults found = (*first)(before, there, rule);
    finish(after, back, rule);
    return found;
  }

  /// Goes on from the first kernel's output, which is the run's input.
  void finish(const span& part, const span_qparams& back, const code_rule& rule) const {
    if (rounding.store != nullptr) {
      alignas(cache_line) byte codes[capacity];
      cast_elements(rounding.store, part.at[0], codes, part.count, rounding.rule, part.draws);
      cast_elements(rounding.load, codes, part.at[0], part.count);
    }
    (*second)(part, back, rule);
  }
};

inline kernel_chain there_and_back(isa target, const typed_scheme& scheme, bool draws) {
  const coder there = staged_quantizer(target, scheme, draws);
  const coder back = staged_dequantizer(target, scheme);
  const staging_cast rounding{back.codes.load, there.codes.store, there.codes.rule};
  return {there.kernels, row_for(scheme.code).is_float ? rounding : staging_cast{}, back.kernels};
}

template <unsigned OptionMask, class First, class Second>
status recode_by(const kernel_chain& chain, const typed_scheme& first, const typed_scheme& second, bool quantizes_first,
                 const any_call& call, const options& opts) {
  return perform_any(call, opts,
                     recoding_planner<OptionMask, First, Second, kernel_chain>{
                         request_any<First>(opts.target, first, nullptr, quantizes_first),
                         request_any<Second>(opts.target, second, nullptr, !quantizes_first), chain});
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
      call_on(in, out, role::output, loading(opts.target, in.type()), storing_values(opts.target, out.type()));
  if (draws) return recode_by<by_draws, array_source, array_source>(chain, typed, typed, true, call, opts);
  return with_source(typed, [&](auto item) {
    using source = typename decltype(item)::type;
    return recode_by<to_nearest, source, source>(chain, typed, typed, true, call, opts);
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
  const coder back = dequantizer_for(opts.target, before, dtype::fp32, false);
  const coder there = quantizer_for(dtype::fp32, after, opts);
  const any_call call = call_on(in, out, role::output, back.codes, there.codes);
  return with_source(before, [&](auto first) {
    return with_source(after, [&](auto second) {
      return recode_by<to_nearest, typename decltype(first)::type, typename decltype(second)::type>(
          {back.kernels, {}, there.kernels}, before, after, false, call, opts);
    });
  });
}

}  // namespace fewbits::detail
