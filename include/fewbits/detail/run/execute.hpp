// Runs a stage over a whole job: on threads, in place, and to the first fault.
#pragma once

#include "panels.hpp"
#include "tasks.hpp"

namespace fewbits::detail {
namespace {

/// Input and output together from this size would only push each other out of the cache.
constexpr i64 least_streaming_bytes = i64{16} << 20;

/// Makes a stage from a plan, and runs it over a range.
struct worker {
  faults (*function)(const void* plan, const job& work, i64 begin, i64 end, pass mode);
  const void* plan;
};

FEWBITS_NOINLINE inline bool run_range(const job& work, worker body, i64 begin, i64 end, pass mode, bool is_serial) {
  const auto run_share = [&](i64 from, i64 to) {
    const faults found = body.function(body.plan, work, from, to, mode);
    finish_walking(work);
    return found == 0 ? no_fault : 0;
  };
  if (is_serial || !uses_threads(work.threads, end - begin)) return run_share(begin, end) == no_fault;
  return share_out(work.threads, begin, end, share_of(end - begin, natural_unit(work)), run_share) == no_fault;
}

/// Each round writes only over input that earlier rounds have used, so a round may run in any order.
FEWBITS_COLD inline void run_in_place(const job& work, worker body) {
  const layout& in = work.layouts[0];
  const layout& out = work.layouts[1];
  if (out.bits > in.bits) {
    for (i64 end = work.count; end > 0;) {
      const i64 begin = end <= granule ? 0 : align_up(divide_up(end, out.bits / in.bits), granule);
      run_range(work, body, begin, end, begin == 0 ? pass::staged : pass::normal, false);
      end = begin;
    }
    return;
  }
  const bool has_rounds = is_dense(in) && out.bits < in.bits && uses_threads(work.threads, work.count);
  i64 done = has_rounds ? least_parallel_count : work.count;
  run_range(work, body, 0, done, pass::normal, has_rounds || !is_dense(in));
  while (done < work.count) {
    const i64 end = lesser(work.count, done * (in.bits / out.bits));
    run_range(work, body, done, end, pass::normal, false);
    done = end;
  }
}

FEWBITS_COLD inline status find_fault(const job& work, worker body) {
  const auto faults_in = [&](i64 begin, i64 end) { return body.function(body.plan, work, begin, end, pass::dry); };
  const i64 index = first_fault(work.count, faults_in);
  const bool is_non_finite = (faults_in(index, index + 1) & found_non_finite) != 0;
  return is_non_finite ? non_finite_at(work.layouts[0], index) : status{errc::out_of_range, static_cast<u64>(index)};
}

/// Clears the rest of the last byte of a whole packed tensor.
FEWBITS_INLINE void clear_padding(const tensor& source, const layout& target) {
  const i64 used = target.count * target.bits & 7;
  if (used != 0 && source.strides == nullptr) replace_bits(*byte_at(target, target.count), 0xFFU << used, 0);
}

FEWBITS_INLINE void choose_streaming(job& work) {
  const int last = work.operand_count - 1;
  const i64 bits = work.layouts[0].bits + (last > 0 ? work.layouts[last].bits : 0);
  work.is_uncached = work.count * bits / 8 >= least_streaming_bytes;
  work.streams = work.is_uncached && work.operands[last].use == role::output && !work.is_in_place &&
                 work.layouts[last].bits >= 8 && find_transposed(work) != last;
}

FEWBITS_NOINLINE inline status execute(job& work, worker body) {
  if (work.count == 0) return {};
  choose_streaming(work);
  if (!work.is_in_place) {
    if (!run_range(work, body, 0, work.count, pass::normal, false)) return find_fault(work, body);
  } else {
    if (work.may_fail && !run_range(work, body, 0, work.count, pass::dry, false)) return find_fault(work, body);
    run_in_place(work, body);
  }
  const int last = work.operand_count - 1;
  clear_padding(work.operands[last].source, work.layouts[last]);
  return {};
}

/// `Stage` is made from the plan and the job.
template <class Stage, class Plan>
status execute(job& work, const Plan& plan) {
  const auto function = [](const void* erased, const job& same, i64 begin, i64 end, pass mode) {
    Stage step(*static_cast<const Plan*>(erased), same);
    return traverse(same, step, begin, end, mode);
  };
  return execute(work, worker{function, &plan});
}

/// The size of a container or a whole flat view, or else 0.
FEWBITS_INLINE u64 flat_size(const tensor& source) {
  if (source.shape == nullptr) return source.size;
  return source.strides == nullptr && source.shape->size() == 1 ? static_cast<u64>((*source.shape)[0]) : 0;
}

/// For short, flat, separate tensors the checks and the walk would take longer than the work. This calls
/// `kernel(run)` on those, and says whether that finished the job. The kernel must not read its output.
template <class Kernel>
FEWBITS_INLINE bool try_short_call(const tensor& in, const tensor& out, const options& list, Kernel kernel) {
  const u64 size = flat_size(in);
  if (size != flat_size(out) || size - granule > least_share || !check_values(list).ok()) return false;
  const auto count = static_cast<i64>(size);
  const u64 distance = address_of(out.data) - address_of(in.data);
  if (distance < size * static_cast<u64>(in.bits) / 8 || 0 - distance < size * static_cast<u64>(out.bits) / 8 ||
      in.data == nullptr || out.data == nullptr || ((count * in.bits | count * out.bits) & 7) != 0) {
    return false;
  }
  faults found = kernel(run{in.data, out.data, align_down(count, granule), nullptr, {}});
  if (FEWBITS_RARELY(count % granule != 0)) {
    const i64 last = count - granule;
    found |= kernel(run{in.data + last * in.bits / 8, out.data + last * out.bits / 8, granule, nullptr, {}});
  }
  return found == 0;
}

}  // namespace
}  // namespace fewbits::detail
