// Measuring ranges apart from choosing, so that batches or shards calibrate to the parameters of the whole.
#pragma once

#include "detail/describe/codes.hpp"
#include "detail/describe/signatures.hpp"
#include "detail/run/measure.hpp"
#include "detail/run/stages.hpp"

namespace fewbits {
namespace detail {
namespace {

FEWBITS_NOINLINE inline void store_batch(isa set, const batch& part, extremes found, const layout& ranges, bool adds) {
  constexpr i64 capacity = 256;
  alignas(cache_line) u32 pairs[2 * capacity] = {};
  alignas(cache_line) byte held[8 * capacity];
  for (i64 done = 0; done < part.groups; done += capacity) {
    const i64 count = lesser(capacity, part.groups - done);
    FEWBITS_KERNEL(set, store_ranges)(from_group(found, done), count, pairs);
    if (adds) {
      gather(ranges, part.first_group + done, count, held);
      FEWBITS_KERNEL(set, merge_pairs)({held, bytes_of(pairs), align_up(count, granule), nullptr, {}}, {});
    }
    scatter(ranges, part.first_group + done, count, pairs);
  }
}

template <class In, bool MaySkip>
FEWBITS_NOINLINE status run_measure_ranges(const tensor& values, const tensor& output, grouping by,
                                           const options& list) {
  const default_float_mode mode;
  const operand source{values, role::input, nullptr};
  const bool adds = (list.given & option::adds) != 0;
  job work;
  FEWBITS_TRY(check_job(work, &source, 1, list));
  non_finite handling{};
  FEWBITS_TRY(check_non_finite(list, scheme_family::affine, handling));
  grid groups{};
  FEWBITS_TRY(check_grouping(by, work.shape, groups));
  layout ranges;
  FEWBITS_TRY(check_range_array(output, work, adds, by, groups, ranges));
  permute_groups(work, by, groups);
  const measurement task = measurement_of<In, MaySkip>(work, groups, handling);
  // A bad batch must not spoil the ranges of those before it.
  const bool looks_first = adds && task.reports_non_finite && batching(groups, work.count).count() > 1;
  if (looks_first && measure_into(task, [](const batch&, extremes) { return no_fault; }) != no_fault) {
    return find_non_finite(task, values);
  }
  const verdict outcome = measure_into(task, [&](const batch& part, extremes found) {
    store_batch(work.set, part, found, ranges, adds);
    return no_fault;
  });
  return outcome == no_fault ? status{} : find_non_finite(task, values);
}

}  // namespace
}  // namespace detail

/// Writes each group's `range`, which always includes zero. NaN and infinities are an error unless skipped. To
/// choose from the ranges of f16 or bf16 values, give `choose_qparams` the option `measured_from`.
///
/// Options: `accumulate` (widens the ranges already there, which an error leaves as they were), `non_finite`, `isa`,
/// `parallel`.
template <class In, class Out, class Grouping, class... Options>
static status measure_ranges(In&& in, Out&& ranges, Grouping by, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template measure_ranges<In, Out, Grouping>()) {
    constexpr bool may_skip = detail::has_option<detail::option::on_non_finite, Options...>;
    return detail::run_measure_ranges<detail::element_t<In>, may_skip>(detail::describe(in), detail::describe(ranges),
                                                                       detail::describe_grouping(by),
                                                                       detail::gather_options(options...));
  } else {
    return {};
  }
}

/// Widens each range of `into` to cover zero and its partner in `from`. All must be finite, and not reversed.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static status merge_ranges(In&& from, Out&& into, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template merge_ranges<In, Out>()) {
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {{detail::describe(from), detail::role::input, nullptr},
                                        {detail::describe(into), detail::role::update, nullptr}};
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, operands, 2, list));
    FEWBITS_TRY(detail::check_ranges(work.layouts[0]));
    FEWBITS_TRY(detail::check_ranges(work.layouts[1]));
    return detail::execute_kernel(work, FEWBITS_KERNEL(list.set, merge_pairs));
  } else {
    return {};
  }
}

/// Sets `scale` to NVFP4's tensor scale: the largest magnitude over 2688, at least 2^-120, and 1 if all are zero.
///
/// Options: `non_finite`, `isa`, `parallel`.
template <class In, class... Options>
static status nvfp4_tensor_scale(In&& in, float& scale, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template values<In, detail::option::on_non_finite>()) {
    range whole{};
    FEWBITS_TRY(fewbits::measure_ranges(in, view<range>(&whole, 1), by_tensor{}, options...));
    const detail::default_float_mode mode;
    const std::uint32_t peak =
        detail::greater(detail::strict::bits(whole.lo) & detail::fp32_magnitude, detail::strict::bits(whole.hi));
    const std::uint32_t quotient = detail::strict::bits(detail::strict::div(detail::bit_cast<float>(peak), 2688.0F));
    scale = peak == 0 ? 1.0F : detail::bit_cast<float>(detail::greater(quotient, detail::least_tensor_scale));
  }
  return {};
}

}  // namespace fewbits
