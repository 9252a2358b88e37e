// Runs the sums of errors. Their order depends on the size alone, so threads change no sum.
#pragma once

#include "../element/error_totals.hpp"
#include "coding.hpp"
#include "passes.hpp"

namespace fewbits::detail {
namespace {

using error_kernel = void(const byte* exact, const byte* approximate, i64 count, error_sums&);

/// Sums each of at most 64 sections by itself. These numbers fix the order of the sums, so they are no thresholds.
class sectioned_sums {
 public:
  explicit sectioned_sums(general_path& path)
      : path_(path), length_(align_up(greater<i64>(16384, divide_up(path.count, 64)), 64)) {
    // Spans then start on whole steps, so every element keeps its slot.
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
    FEWBITS_TRY(make_passes(path_, body));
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

/// Compares the call's two tensors.
inline status run_comparison(general_path& path, const options& opts, error_report& report, error_kernel* kernel) {
  sectioned_sums sections(path);
  return sections.report_to(opts, report, [&](const pass& over) {
    error_sums sums{};
    return sections.add(over, sums, [&](span& part) {
      kernel(part.at[0], part.at[1], part.count, sums);
      return faults{};
    });
  });
}

/// The most values that a round trip restores at a time.
constexpr i64 restored_capacity = 512;

/// Compares the call's tensor with what quantizing it `there` and dequantizing it `back` gives. `Kernel` is called as a
/// `round_trip_kernel`.
template <class Source, class Kernel>
FEWBITS_INLINE status run_round_trip(general_path& path, const options& opts, error_report& report,
                                     const coding_plan<Source>& there, const coding_plan<Source>& back,
                                     const Kernel& kernel, error_kernel* compare) {
  sectioned_sums sections(path);
  return sections.report_to(opts, report, [&](const pass& over) {
    cache_for<Source, small_cache_size> there_cache(there.source);
    cache_for<Source, small_cache_size> back_cache(back.source);
    if (over.checks_qparams) FEWBITS_TRY(there_cache.check());
    error_sums sums{};
    // Tails, and spans with NaN or infinity, go through a buffer to `compare`, which can leave elements out.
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

}  // namespace
}  // namespace fewbits::detail
