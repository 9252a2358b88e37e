// Plans the operations that take each element to another type or order.
#pragma once

#include "../describe/packings.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned Given>
struct conversion_planner {
  static constexpr bool is_quick = Given == 0;
  conversion_kernel* kernel;
  overflow by_default;

  template <class Route>
  FEWBITS_INLINE status operator()(Route& work, const options& list) const {
    const overflow on_overflow = (list.given & option::on_overflow) == 0 ? by_default : list.on_overflow;
    const conversion rule{on_overflow == overflow::saturate, on_overflow == overflow::error,
                          list.on_non_finite == non_finite::error};
    draw_source random;
    FEWBITS_TRY(plan_draws<Given>(work, list, random));
    work.may_fail = rule.reports_overflow || rule.reports_non_finite;
    return run_kernel<drawing<Given>>(work, random, kernel, rule);
  }
};

/// Also for `widen`, and for `narrow`, which `IsStrict`.
template <class In, class Out, unsigned Given, bool IsStrict = false>
FEWBITS_INLINE conversion_planner<planned<Given>> plan_convert(isa set) {
  constexpr overflow by_default = IsStrict ? overflow::error : overflow::unchecked;
  if constexpr (row_of<In>::is_float) {
    constexpr bool checks = IsStrict || (Given & (option::on_overflow | option::on_non_finite)) != 0;
    return {FEWBITS_KERNEL(set, convert<element_t<In>, element_t<Out>, drawing<Given>, checks>), by_default};
  } else if constexpr (IsStrict) {
    return {FEWBITS_KERNEL(set, narrow<row_of<In>::is_signed>), by_default};
  } else {
    return {FEWBITS_KERNEL(set, resize_integers<element_t<Out>>), by_default};
  }
}

template <int Bits>
conversion_kernel* repack_kernel(isa set, packing from, packing to) {
  if (from == to) return scalar::copy_run;
  if constexpr (Bits == 4) {
    if (from == packing::ggml) {
      return to == packing::high_first ? FEWBITS_KERNEL(set, split_blocks<false, true>)
                                       : FEWBITS_KERNEL(set, split_blocks<false, false>);
    }
    if (to == packing::ggml) {
      return from == packing::high_first ? FEWBITS_KERNEL(set, split_blocks<true, true>)
                                         : FEWBITS_KERNEL(set, split_blocks<true, false>);
    }
  }
  return FEWBITS_KERNEL(set, reverse_fields<Bits>);
}

template <int Bits>
FEWBITS_NOINLINE status plan_repack(job& work, const options& list, packing from, packing to) {
  FEWBITS_TRY(check_packings(work, from, to));
  if (work.count == 0) return {};
  // The kernels move whole bytes or whole blocks, so those become the job's elements.
  const int unit = from != to && (from == packing::ggml || to == packing::ggml) ? 4 * ggml_block : 8;
  const i64 used = work.count * Bits % 8;
  work.count = divide_up(work.count * Bits, unit);
  for (int k = 0; k < 2; ++k)
    make_dense(work.layouts[k], byte_at(work.layouts[k], work.layouts[k].first), 0, unit, work.count);
  conversion_kernel* const kernel = repack_kernel<Bits>(list.set, from, to);
  FEWBITS_TRY(execute_stage(work, [&](run& part) { return kernel(part, {}); }));
  const unsigned padding = to == packing::low_first ? 0xFFU << used : 0xFFU >> used;
  if (used != 0) replace_bits(*byte_at(work.layouts[1], work.count - 1), padding, 0);
  return {};
}

}  // namespace
}  // namespace fewbits::detail
