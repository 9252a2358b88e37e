// Stages that sum errors. The tensor is cut into segments by its size alone, so threads change no sum.
#pragma once

#include "../element/error_totals.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

using error_kernel = void(const byte* exact, const byte* approximate, i64 count, error_sums&);

/// Compares a job's two tensors.
class comparing_stage final : public stage {
 public:
  using plan = error_kernel*;

  comparing_stage(plan kernel, error_sums& sums) : kernel_(kernel), sums_(sums) {}

  faults process(const piece& part) override {
    kernel_(part.at[0], part.at[1], part.count, sums_);
    return 0;
  }

 private:
  error_kernel* kernel_;
  error_sums& sums_;
};

/// Compares a job's one tensor with what quantizing and dequantizing it would give.
template <class Scheme>
class round_trip_stage final : public stage {
 public:
  using coding = step_for<Scheme, half_window>;

  struct plan {
    typename coding::plan there;
    typename coding::plan back;
    coding_kernels clipping;
    error_kernel* compare;
    int value_bits;
    int code_bits;
  };

  round_trip_stage(const plan& given, error_sums& sums)
      : there_(given.there), back_(given.back), plan_(given), sums_(sums) {}

  faults process(const piece& part) override {
    constexpr i64 capacity = 512;
    alignas(cache_line) byte codes[4 * capacity];
    alignas(cache_line) byte restored[4 * capacity];
    for (i64 done = 0; done < part.count; done += capacity) {
      const byte* const values = part.at[0] + done * plan_.value_bits / 8;
      const i64 position = part.position + done;
      const i64 count = lesser(capacity, part.count - done);
      quantize({{values, codes, count, nullptr, {}}, position, part.horizon, plan_.value_bits, plan_.code_bits});
      back_.apply({{codes, restored, count, nullptr, {}}, position, part.horizon, plan_.code_bits, 32});
      // The padding's zeros need not come back as zeros.
      const i64 real = lesser(count, part.horizon - position);
      clear_bytes(restored + 4 * real, 4 * (count - real));
      plan_.compare(values, restored, count, sums_);
    }
    return 0;
  }

 private:
  void quantize(stretch rest) {
    while (rest.work.count > 0) {
      const segment part = there_.table().next(rest.position, rest.work.count, rest.horizon);
      const auto kind = static_cast<int>(part.kind);
      stretch front = take_front(rest, part.count);
      plan_.there.kernels.by_spread[kind](front.work, part.params, plan_.there.rule);
      front.work.count = lesser(part.count, front.horizon - front.position);
      sums_.clipped += plan_.clipping.by_spread[kind](front.work, part.params, plan_.there.rule);
    }
  }

  coding there_;
  coding back_;
  const plan& plan_;
  error_sums& sums_;
};

template <class Stage>
error_totals sum_errors(job& work, const typename Stage::plan& plan) {
  // Pieces then start on whole granules, so every element keeps its slot.
  work.quantum = granule;
  // These numbers fix the order of the sums, so they do not follow the tuning of threads.
  constexpr i64 max_segments = 64;
  static_assert(max_segments <= max_tasks);
  const i64 share = round_up(greater<i64>(16384, divide_up(work.count, max_segments)), 64);
  error_totals segments[max_segments];
  const auto sum_segment = [&](i64 begin, i64 end) {
    error_sums sums{};
    Stage step(plan, sums);
    walk(work, step, begin, end, pass::normal);
    error_totals& totals = segments[begin / share];
    totals = {0, 0, 0, static_cast<u64>(end - begin) - sums.left_out, sums.clipped};
    for (i64 slot = 0; slot < error_slots; ++slot) {
      add_totals(totals,
                 {bit_cast<double>(sums.noise[slot]), bit_cast<double>(sums.signal[slot]), sums.largest[slot], 0, 0});
    }
    return no_fault;
  };
  const bool is_shared = uses_threads(work.threads, work.count);
  if (is_shared) share_out(work.threads, 0, work.count, share, sum_segment);
  error_totals sum{};
  for (i64 begin = 0; begin < work.count; begin += share) {
    if (!is_shared) sum_segment(begin, lesser(begin + share, work.count));
    add_totals(sum, segments[begin / share]);
  }
  return sum;
}

}  // namespace
}  // namespace fewbits::detail
