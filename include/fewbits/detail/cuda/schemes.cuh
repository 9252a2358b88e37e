// Checks a scheme, and turns it into the qparams of an op.
#pragma once

#include "call.cuh"
#include "quantize.cuh"

namespace fewbits::detail::gpu {
namespace {

template <class Scheme>
using parameters_for = std::conditional_t<is_per_tensor<Scheme>, per_tensor_qparams,
                                          array_qparams<scale_of<Scheme>, zero_point_of<Scheme>>>;

/// The CPU's rule, except that e8m0's least scale is valid although it is subnormal, and so is a scale of 0 when
/// quantizing with a code book.
inline qparam_rule rule_for(const element_type& code, bool quantizes, const options& opts,
                            const scheme_arguments& scheme) {
  qparam_rule rule = qparam_rule_for(code, quantizes, opts, scheme);
  if (!scheme.scale_type->is_signed) rule.least_scale = 0;
  rule.allows_zero = rule.allows_zero || (quantizes && scheme.maps == mapping::book);
  return rule;
}

inline status check_slot(const device_call& call, const scalar_slot& given, const tensor& source,
                         device_scalar& result) {
  result = {source.data, static_cast<u64>(source.first), 0, source.bits};
  if (given.bits == 0 || given.is_copied) {
    result.data = nullptr;
    result.pattern = read_slot(source) >> (64 - source.bits);
    return {};
  }
  // Threads read it while others write, so it may not overlap an output as it may on the host.
  layout place;
  FEWBITS_TRY(check_tensor(source, /*is_written=*/false, place));
  FEWBITS_TRY(check_apart(call, place, /*is_written=*/false));
  return call.check_array(place);
}

/// Sets `unchecked` to the number of groups whose parameters only the device can read.
inline status check_parameters(const device_call& call, const per_tensor& given, const scheme_arguments& scheme,
                               per_tensor_qparams& result, i64& unchecked) {
  FEWBITS_TRY(check_slots(scheme.scales, scheme.zero_points));
  FEWBITS_TRY(check_slot(call, per_tensor_access::scale(given), scheme.scales, result.scale));
  FEWBITS_TRY(check_slot(call, per_tensor_access::zero_point(given), scheme.zero_points, result.zero));
  result.scale_type = *scheme.scale_type;
  result.has_signed_zero = scheme.has_signed_zero_points;
  result.is_known = result.scale.data == nullptr && result.zero.data == nullptr;
  unchecked = result.is_known ? 0 : 1;
  if (!result.is_known) return {};
  const raw_qparam known = result.from_patterns(result.scale.pattern, result.zero.pattern);
  result.known = to_qparam(known, result.rule, /*has_integer_zero=*/true);
  return check_parameter(known, result.rule, /*has_float_zero=*/false);
}

template <class Scheme, class Scale, class Zero>
status check_parameters(device_call& call, const Scheme& /*given*/, const scheme_arguments& scheme,
                        array_qparams<Scale, Zero>& result, i64& unchecked) {
  checked_scheme checked{};
  FEWBITS_TRY(check_scheme(scheme, call, /*is_chosen=*/false, checked));
  unchecked = checked.groups.groups;
  if (unchecked > max_elements) return errc::size_overflow;
  FEWBITS_TRY(call.check_array(checked.scales));
  result.scales = for_device(checked.scales);
  result.groups = for_device(checked.groups);
  call.queue.is_contiguous = call.queue.is_contiguous && is_flat(checked.groups) &&
                             checked.groups.group_length % thread_elements == 0 && is_dense(checked.scales) &&
                             (!checked.has_zero_points || is_dense(checked.zero_points));
  if (!checked.has_zero_points) return {};
  result.zeros = for_device(checked.zero_points);
  return call.check_array(checked.zero_points);
}

/// Finishes the checks of `quantize` or `dequantize`, fills in `parameters` and `book`, and launches the check of
/// scales and zero points that are in device memory. `OptionMask` has the bits of the call's options.
template <class Code, unsigned OptionMask, class Scheme, class Parameters, class Book>
status begin_coding(device_call& call, const Scheme& given, bool quantizes, Parameters& parameters, Book& book) {
  constexpr bool has_views = is_per_tensor<Scheme> || scheme_traits<Scheme>::has_only_views;
  constexpr bool is_answered = is_per_tensor<Scheme> || (OptionMask & (option::report | option::trusted)) != 0;
  constexpr bool has_number = !is_tensor<tensor_scale_of<Scheme>>;
  static_assert(has_number, "fewbits: on a GPU, NVFP4's tensor scale is a number");
  static_assert(!has_number || has_views, "fewbits: on a GPU, tensors are views of device memory");
  static_assert(!has_views || is_answered, "fewbits: scales in device memory need report_to, or trust_scales");
  const scheme_arguments scheme = describe_scheme(given);
  if constexpr (mapping_of<Scheme> == mapping::book) {
    FEWBITS_TRY(check_book(scheme, type_of<Code>));
    for (int k = 0; k < 16; ++k) {
      book.at[k] = quantizes ? static_cast<u32>(rank_of(book_bound(scheme.book, scheme.book_size, k)))
                             : strict::bits(scheme.book[k]);
    }
  }
  parameters.rule = rule_for(type_of<Code>, quantizes, call.opts, scheme);
  i64 unchecked = 0;
  FEWBITS_TRY(check_parameters(call, given, scheme, parameters, unchecked));
  if ((OptionMask & option::trusted) != 0) unchecked = 0;
  FEWBITS_TRY(call.begin(unchecked != 0 || call.opts.on_non_finite == non_finite::error ||
                         call.opts.on_overflow == overflow::error));
  if constexpr ((OptionMask & option::report) != 0 && (OptionMask & option::trusted) == 0) {
    FEWBITS_TRY(call.queue.launch</*IsContiguous=*/false>(checking_op<Parameters>{parameters}, 0, unchecked));
    if (unchecked != 0) call.queue.stop = stop_after::bad_parameter;
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::gpu
