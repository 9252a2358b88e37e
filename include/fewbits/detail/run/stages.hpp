// Stages with one input and one output, put together from steps. A step has a `plan`, and applies a kernel to a
// `stretch`.
#pragma once

#include "draws.hpp"
#include "execute.hpp"

namespace fewbits::detail {
namespace {

/// A kernel's run, and where it lies in the job.
struct stretch {
  run work;
  i64 position;
  i64 horizon;
  int in_bits;
  int out_bits;
};

/// Cuts the first `count` elements off `rest`.
FEWBITS_INLINE stretch take_front(stretch& rest, i64 count) {
  stretch front = rest;
  front.work.count = count;
  rest.work.in += count * rest.in_bits / 8;
  rest.work.out += count * rest.out_bits / 8;
  if (rest.work.draws != nullptr) rest.work.draws += count;
  rest.work.count -= count;
  rest.position += count;
  return front;
}

class conversion_step {
 public:
  struct plan {
    conversion_kernel* kernel;
    conversion rule;
  };

  explicit conversion_step(const plan& given) : plan_(given) {}
  [[nodiscard]] FEWBITS_INLINE faults apply(const stretch& part) const { return plan_.kernel(part.work, plan_.rule); }

 private:
  plan plan_;
};

/// Two steps, with a buffer between them that stays in the first cache. Draws go to the first.
template <class First, class Second>
class chained_steps {
 public:
  struct plan {
    typename First::plan first;
    typename Second::plan second;
    int middle_bits;
  };

  explicit chained_steps(const plan& given) : first_(given.first), second_(given.second), bits_(given.middle_bits) {}

  faults apply(stretch rest) {
    alignas(cache_line) byte middle[2048];
    faults found = 0;
    while (rest.work.count > 0) {
      stretch front = take_front(rest, lesser<i64>(rest.work.count, bits_ > 16 ? 512 : 1024));
      stretch back = front;
      back.work.in = front.work.out = middle;
      back.in_bits = front.out_bits = bits_;
      front.work.memory.streams = false;
      back.work.draws = nullptr;
      found |= first_.apply(front);
      found |= second_.apply(back);
    }
    return found;
  }

 private:
  First first_;
  Second second_;
  int bits_;
};

template <class Step>
struct stage_plan {
  typename Step::plan step;
  random_source random;  // unset under nearest rounding
};

template <class Step, bool Stochastic>
class step_stage final : public stage {
 public:
  step_stage(const stage_plan<Step>& plan, const job& work)
      : step_(plan.step), draws_(plan.random, work.set), work_(work) {}

  faults process(const piece& part) override {
    stretch rest{{part.at[0], part.at[1], part.count, nullptr, part.memory},
                 part.position,
                 part.horizon,
                 work_.layouts[0].bits,
                 work_.layouts[1].bits};
    if constexpr (!Stochastic) return step_.apply(rest);
    faults found = 0;
    while (rest.work.count > 0) {
      i64 count = rest.work.count;
      rest.work.draws = draws_.at(rest.position, count, rest.horizon, elements_ahead(work_, 0, rest.work.in));
      found |= step_.apply(take_front(rest, count));
    }
    return found;
  }

  Step& step() { return step_; }

 private:
  Step step_;
  draws_for<Stochastic> draws_;
  const job& work_;
};

/// Checks the random options, if the call has any.
template <bool Stochastic>
FEWBITS_INLINE status prepare_draws(const options& list, job& work, random_source& random) {
  if constexpr (Stochastic) {
    work.quantum = greater<i64>(work.quantum, block_bytes / 2);
    return check_randomness(list, work, random);
  } else {
    return {};
  }
}

/// Runs a kernel that takes no options over a checked job.
inline status execute_kernel(job& work, conversion_kernel* kernel) {
  return execute<step_stage<conversion_step, false>>(work, stage_plan<conversion_step>{{kernel, {}}, {}});
}

template <bool Stochastic>
FEWBITS_NOINLINE status run_conversion_job(const operand* operands, const options& list, conversion_step::plan step) {
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<conversion_step> plan;
  plan.step = step;
  FEWBITS_TRY(prepare_draws<Stochastic>(list, work, plan.random));
  work.may_fail = step.rule.reports_overflow || step.rule.reports_non_finite;
  if (!Stochastic && !work.may_fail) use_memory_order(work);
  return execute<step_stage<conversion_step, Stochastic>>(work, plan);
}

/// Checks the arguments, and runs a kernel that needs no parameters.
template <bool Stochastic, class In, class Out>
FEWBITS_INLINE status run_conversion(In& in, Out& out, const options& list, conversion_kernel* kernel) {
  const default_float_mode mode;
  const conversion rule{list.on_overflow == overflow::saturate, list.on_overflow == overflow::error,
                        list.on_non_finite == non_finite::error};
  if constexpr (!Stochastic) {
    const auto call = [&](const run& work) FEWBITS_HOT { return kernel(work, rule); };
    if (try_short_call(describe(in), describe(out), list, call)) return {};
  }
  const operand operands[] = {operand_of(in, role::input, list.set), operand_of(out, role::output, list.set)};
  return run_conversion_job<Stochastic>(operands, list, {kernel, rule});
}

}  // namespace
}  // namespace fewbits::detail
