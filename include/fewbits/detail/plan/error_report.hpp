// Plans the sums of errors. Their order depends on the size alone, so threads change no sum.
#pragma once

#include "../element/error_totals.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

using error_kernel = void(const byte* exact, const byte* approximate, i64 count, error_sums&);

/// Sums each of at most 64 sections by itself. These numbers fix the order of the sums, so they are no thresholds.
class sectioned_sums {
 public:
  explicit sectioned_sums(job& work)
      : work_(work), length_(align_up(greater<i64>(16384, divide_up(work.count, 64)), 64)) {
    // Runs then start on whole tiles, so every element keeps its slot.
    work.quantum = max_tile;
    work.task_unit = length_;
  }

  /// Makes a pass, in which `process` adds to `sums`.
  FEWBITS_NOINLINE status add(const pass& over, error_sums& sums, stage process) {
    for (i64 begin = over.begin; begin < over.end; begin += length_) {
      const i64 end = lesser(begin + length_, over.end);
      sums = {};
      static_cast<void>(cover(work_, {begin, end}, process));
      error_totals& totals = sections_[begin / length_];
      totals = {0, 0, 0, static_cast<u64>(end - begin) - sums.left_out, sums.clipped};
      for (i64 slot = 0; slot < max_lanes; ++slot) {
        add_totals(totals,
                   {bit_cast<double>(sums.noise[slot]), bit_cast<double>(sums.signal[slot]), sums.largest[slot], 0, 0});
      }
    }
    return {};
  }

  FEWBITS_NOINLINE status report_to(const options& list, error_report& report, worker body) {
    FEWBITS_TRY(execute(work_, body));
    error_totals sum{};
    for (i64 k = 0; k * length_ < work_.count; ++k) add_totals(sum, sections_[k]);
    write_report(sum, (list.given & option::adds) != 0, report);
    return {};
  }

 private:
  job& work_;
  i64 length_;
  error_totals sections_[64];
};

inline status compare_tensors(job& work, const options& list, error_report& report, error_kernel* kernel) {
  sectioned_sums sections(work);
  return sections.report_to(list, report, [&](const pass& over) {
    error_sums sums{};
    return sections.add(over, sums, [&](run& part) {
      kernel(part.at[0], part.at[1], part.count, sums);
      return faults{};
    });
  });
}

template <class Exact, class Approximate>
FEWBITS_INLINE status plan_compare(job& work, const options& list, error_report& report) {
  return compare_tensors(work, list, report, FEWBITS_KERNEL(list.set, add_errors<Exact, Approximate>));
}

/// The most values that a round trip restores at a time.
constexpr i64 restored_capacity = 512;

/// `Kernel` is called as a `round_trip_kernel`.
template <class Source, class Kernel>
FEWBITS_NOINLINE status compare_round_trip(job& work, const options& list, error_report& report,
                                           const coding_request<Source>& quantizing,
                                           const coding_request<Source>& dequantizing, Kernel kernel,
                                           error_kernel* compare) {
  qrange codes{};
  coding<Source> there;
  coding<Source> back;
  FEWBITS_TRY(check_codes(*quantizing.code, list, codes));
  FEWBITS_TRY(plan_coding(work, list, quantizing, codes, there));
  FEWBITS_TRY(plan_coding(work, list, dequantizing, codes, back));
  sectioned_sums sections(work);
  return sections.report_to(list, report, [&](const pass& over) {
    table_for<Source, small_window> there_table(there.source);
    table_for<Source, small_window> back_table(back.source);
    if (over.checks_parameters) FEWBITS_TRY(there_table.check());
    error_sums sums{};
    // Tails, and runs with NaN or infinity, go through a buffer to `compare`, which can leave elements out.
    i64 unusual_until = 0;
    return sections.add(over, sums, [&](run& part) {
      alignas(cache_line) byte restored[4 * restored_capacity];
      const entries there_entries = there_table.at(part);
      const entries back_entries = back_table.at(part);
      if (part.position >= unusual_until) {
        unusual_until = part.position + part.count;
        if (unusual_until <= part.horizon &&
            kernel(part.at[0], part.count, there_entries, back_entries, there.rule, sums, nullptr))
          return faults{};
      }
      part.count = lesser(part.count, restored_capacity);
      const i64 real = lesser(part.count, part.horizon - part.position);
      kernel(part.at[0], real, there_entries, back_entries, there.rule, sums, restored);
      // The padding's zeros need not come back as zeros.
      clear_bytes(restored + 4 * real, 4 * (part.count - real));
      compare(part.at[0], restored, part.count, sums);
      return faults{};
    });
  });
}

template <class Code, class In, class Scheme, unsigned Given>
FEWBITS_INLINE status plan_measure_error(job& work, const options& list, error_report& report, const Scheme& scheme) {
  using value = element_t<In>;
  const isa set = list.set;
  return compare_round_trip(
      work, list, report, request_side<Code>(set, scheme, true), request_side<Code>(set, scheme, false),
      FEWBITS_KERNEL(set, measure_error<value, code_under<Code, Scheme>, features_for<Given>, is_per_tensor<Scheme>>),
      FEWBITS_KERNEL(set, add_errors<value, float>));
}

}  // namespace
}  // namespace fewbits::detail
