// Checks a scheme, and turns it into the parameters of a job.
#pragma once

#include "call.cuh"
#include "quantize.cuh"

namespace fewbits::detail::gpu {
namespace {

template <class Scheme>
using parameters_for = std::conditional_t<is_per_tensor<Scheme>, single_parameters,
                                          array_parameters<scale_of<Scheme>, zero_point_of<Scheme>>>;

/// e8m0's least scale is subnormal, but valid.
inline qparam_rule rule_for(const element_type& code, bool quantizes, const options& opts,
                            const scheme_arguments& scheme) {
  qparam_rule rule = qparam_rule_for(code, quantizes, opts, scheme);
  if (!scheme.scale_type->is_signed) rule.least_scale = 0;
  rule.allows_zero = rule.allows_zero || (quantizes && scheme.maps == mapping::book);
  return rule;
}

inline status check_slot(const device_call& made, const scalar_slot& given, const tensor& source, slot& result) {
  result = {source.data, static_cast<u64>(source.first), 0, source.bits};
  if (given.bits == 0 || given.is_copied) {
    result.data = nullptr;
    result.pattern = read_slot(source) >> (64 - source.bits);
    return {};
  }
  // Threads read it while others write, so it may not overlap an output as it may on the host.
  layout place;
  FEWBITS_TRY(check_tensor(source, false, place));
  FEWBITS_TRY(check_apart(made, place, false));
  return made.check_array(place);
}

/// Sets `unchecked` to the number of groups whose parameters only the device can read.
inline status check_parameters(const device_call& made, const per_tensor& given, const scheme_arguments& scheme,
                               single_parameters& result, i64& unchecked) {
  FEWBITS_TRY(check_slots(scheme.scales, scheme.zero_points));
  FEWBITS_TRY(check_slot(made, per_tensor_access::scale(given), scheme.scales, result.scale));
  FEWBITS_TRY(check_slot(made, per_tensor_access::zero_point(given), scheme.zero_points, result.zero));
  result.scale_type = *scheme.scale_type;
  result.has_signed_zero = scheme.has_signed_zero_points;
  result.is_known = result.scale.data == nullptr && result.zero.data == nullptr;
  unchecked = result.is_known ? 0 : 1;
  if (!result.is_known) return {};
  const parameter known = result.from_patterns(result.scale.pattern, result.zero.pattern);
  result.known = entry_of(known, result.rule, true);
  return check_parameter(known, result.rule, false);
}

template <class Scheme, class Scale, class Zero>
status check_parameters(device_call& made, const Scheme& /*given*/, const scheme_arguments& scheme,
                        array_parameters<Scale, Zero>& result, i64& unchecked) {
  checked_scheme checked{};
  FEWBITS_TRY(check_scheme(scheme, made, false, checked));
  unchecked = checked.groups.groups;
  if (unchecked > max_elements) return errc::size_overflow;
  FEWBITS_TRY(made.check_array(checked.scales));
  result.scales = for_device(checked.scales);
  result.groups = for_device(checked.groups);
  made.queue.is_contiguous = made.queue.is_contiguous && is_flat(checked.groups) &&
                             checked.groups.group_length % thread_elements == 0 && is_dense(checked.scales) &&
                             (!checked.has_zero_points || is_dense(checked.zero_points));
  if (!checked.has_zero_points) return {};
  result.zeros = for_device(checked.zero_points);
  return made.check_array(checked.zero_points);
}

/// Ends the call's checks, and begins its work with that of the parameters. `OptionMask` has the bits of its options.
template <class Code, unsigned OptionMask, class Scheme, class Parameters, class Book>
status begin_coding(device_call& made, const Scheme& given, bool quantizes, Parameters& parameters, Book& book) {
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
  parameters.rule = rule_for(type_of<Code>, quantizes, made.opts, scheme);
  i64 unchecked = 0;
  FEWBITS_TRY(check_parameters(made, given, scheme, parameters, unchecked));
  if ((OptionMask & option::trusted) != 0) unchecked = 0;
  FEWBITS_TRY(made.begin(unchecked != 0 || made.opts.on_non_finite == non_finite::error ||
                         made.opts.on_overflow == overflow::error));
  if constexpr ((OptionMask & option::report) != 0 && (OptionMask & option::trusted) == 0) {
    FEWBITS_TRY(made.queue.launch<false>(checking_op<Parameters>{parameters}, 0, unchecked));
    if (unchecked != 0) made.queue.stop = stop_after::bad_parameter;
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::gpu
