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
  explicit sectioned_sums(general_path& path)
      : path_(path), length_(align_up(greater<i64>(16384, divide_up(path.count, 64)), 64)) {
    // Runs then start on whole tiles, so every element keeps its slot.
    path.head_multiple = max_step;
    path.task_unit = length_;
  }

  /// Makes a pass, in which `process` adds to `sums`.
  FEWBITS_NOINLINE status add(const pass& over, error_sums& sums, span_function process) {
    for (i64 begin = over.begin; begin < over.end; begin += length_) {
      const i64 end = lesser(begin + length_, over.end);
      sums = {};
      static_cast<void>(for_each_span(path_, {begin, end}, process));
      error_totals& totals = sections_[begin / length_];
      totals = {0, 0, 0, static_cast<u64>(end - begin) - sums.left_out, sums.clipped};
      for (i64 slot = 0; slot < max_lanes; ++slot) {
        add_totals(totals,
                   {bit_cast<double>(sums.noise[slot]), bit_cast<double>(sums.signal[slot]), sums.largest[slot], 0, 0});
      }
    }
    return {};
  }

  FEWBITS_NOINLINE status report_to(const options& opts, error_report& report, pass_function body) {
    FEWBITS_TRY(execute(path_, body));
    error_totals sum{};
    for (i64 k = 0; k * length_ < path_.count; ++k) add_totals(sum, sections_[k]);
    write_report(sum, (opts.given & option::adds) != 0, report);
    return {};
  }

 private:
  general_path& path_;
  i64 length_;
  error_totals sections_[64];
};

inline status compare_tensors(general_path& path, const options& opts, error_report& report, error_kernel* kernel) {
  sectioned_sums sections(path);
  return sections.report_to(opts, report, [&](const pass& over) {
    error_sums sums{};
    return sections.add(over, sums, [&](span& part) {
      kernel(part.at[0], part.at[1], part.count, sums);
      return faults{};
    });
  });
}

template <class Exact, class Approximate>
FEWBITS_INLINE status plan_compare(general_path& path, const options& opts, error_report& report) {
  return compare_tensors(path, opts, report, FEWBITS_KERNEL(opts.target, add_errors<Exact, Approximate>));
}

/// The most values that a round trip restores at a time.
constexpr i64 restored_capacity = 512;

/// `Kernel` is called as a `round_trip_kernel`.
template <class Source, class Kernel>
FEWBITS_NOINLINE status compare_round_trip(general_path& path, const options& opts, error_report& report,
                                           const coding_request<Source>& quantizing,
                                           const coding_request<Source>& dequantizing, Kernel kernel,
                                           error_kernel* compare) {
  qrange codes{};
  coding<Source> there;
  coding<Source> back;
  FEWBITS_TRY(check_codes(*quantizing.code, opts, codes));
  FEWBITS_TRY(plan_coding(path, opts, quantizing, codes, there));
  FEWBITS_TRY(plan_coding(path, opts, dequantizing, codes, back));
  sectioned_sums sections(path);
  return sections.report_to(opts, report, [&](const pass& over) {
    cache_for<Source, small_cache_size> there_cache(there.source);
    cache_for<Source, small_cache_size> back_cache(back.source);
    if (over.checks_parameters) FEWBITS_TRY(there_cache.check());
    error_sums sums{};
    // Tails, and runs with NaN or infinity, go through a buffer to `compare`, which can leave elements out.
    i64 unusual_until = 0;
    return sections.add(over, sums, [&](span& part) {
      alignas(cache_line) byte restored[4 * restored_capacity];
      const span_qparams there_qparams = there_cache.at(part);
      const span_qparams back_qparams = back_cache.at(part);
      if (part.position >= unusual_until) {
        unusual_until = part.position + part.count;
        if (unusual_until <= part.pass_end &&
            kernel(part.at[0], part.count, there_qparams, back_qparams, there.rule, sums, nullptr))
          return faults{};
      }
      part.count = lesser(part.count, restored_capacity);
      const i64 real = lesser(part.count, part.pass_end - part.position);
      kernel(part.at[0], real, there_qparams, back_qparams, there.rule, sums, restored);
      // The padding's zeros need not come back as zeros.
      clear_bytes(restored + 4 * real, 4 * (part.count - real));
      compare(part.at[0], restored, part.count, sums);
      return faults{};
    });
  });
}

template <class Code, class In, class Scheme, unsigned OptionMask>
FEWBITS_INLINE status plan_measure_error(general_path& path, const options& opts, error_report& report,
                                         const Scheme& scheme) {
  using value = element_t<In>;
  const isa target = opts.target;
  return compare_round_trip(
      path, opts, report, request_side<Code>(target, scheme, true), request_side<Code>(target, scheme, false),
      FEWBITS_KERNEL(target,
                     measure_error<value, code_under<Code, Scheme>, features_for<OptionMask>, is_per_tensor<Scheme>>),
      FEWBITS_KERNEL(target, add_errors<value, float>));
}

}  // namespace
}  // namespace fewbits::detail
