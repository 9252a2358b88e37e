// Plans the operations that take each element to another type or order.
#pragma once

#include "../describe/packings.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
struct conversion_planner {
  static constexpr bool is_quick = OptionMask == 0;
  conversion_kernel* kernel;
  overflow by_default;

  template <class Path>
  FEWBITS_INLINE status operator()(Path& path, const options& opts) const {
    const overflow on_overflow = (opts.given & option::on_overflow) == 0 ? by_default : opts.on_overflow;
    const conversion rule{on_overflow == overflow::saturate, on_overflow == overflow::error,
                          opts.on_non_finite == non_finite::error};
    draw_source random;
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    path.may_fail = rule.reports_overflow || rule.reports_non_finite;
    return run_kernel<draw_features<OptionMask>>(path, random, kernel, rule);
  }
};

/// Also for `widen`, and for `narrow`, which `IsStrict`.
template <class In, class Out, unsigned OptionMask, bool IsStrict = false>
FEWBITS_INLINE conversion_planner<planner_options<OptionMask>> plan_convert(isa target) {
  constexpr overflow by_default = IsStrict ? overflow::error : overflow::unchecked;
  if constexpr (row_of<In>::is_float) {
    constexpr bool checks = IsStrict || (OptionMask & (option::on_overflow | option::on_non_finite)) != 0;
    return {FEWBITS_KERNEL(target, convert<element_t<In>, element_t<Out>, draw_features<OptionMask>, checks>),
            by_default};
  } else if constexpr (IsStrict) {
    return {FEWBITS_KERNEL(target, narrow<row_of<In>::is_signed>), by_default};
  } else {
    return {FEWBITS_KERNEL(target, resize_integers<element_t<Out>>), by_default};
  }
}

template <int Bits>
conversion_kernel* repack_kernel(isa target, packing from, packing to) {
  if (from == to) return scalar::copy_span;
  if constexpr (Bits == 4) {
    if (from == packing::ggml) {
      return to == packing::high_first ? FEWBITS_KERNEL(target, split_blocks<false, true>)
                                       : FEWBITS_KERNEL(target, split_blocks<false, false>);
    }
    if (to == packing::ggml) {
      return from == packing::high_first ? FEWBITS_KERNEL(target, split_blocks<true, true>)
                                         : FEWBITS_KERNEL(target, split_blocks<true, false>);
    }
  }
  return FEWBITS_KERNEL(target, reverse_fields<Bits>);
}

template <int Bits>
FEWBITS_NOINLINE status plan_repack(general_path& path, const options& opts, packing from, packing to) {
  FEWBITS_TRY(check_packings(path, from, to));
  if (path.count == 0) return {};
  // The kernels move whole bytes or whole blocks, so those become the job's elements.
  const int unit = from != to && (from == packing::ggml || to == packing::ggml) ? 4 * ggml_block : 8;
  const i64 used = path.count * Bits % 8;
  path.count = divide_up(path.count * Bits, unit);
  for (int k = 0; k < 2; ++k)
    make_dense(path.layouts[k], byte_at(path.layouts[k], path.layouts[k].first), 0, unit, path.count);
  conversion_kernel* const kernel = repack_kernel<Bits>(opts.target, from, to);
  FEWBITS_TRY(execute_stage(path, [&](span& part) { return kernel(part, {}); }));
  const unsigned padding = to == packing::low_first ? 0xFFU << used : 0xFFU >> used;
  if (used != 0) replace_bits(*byte_at(path.layouts[1], path.count - 1), padding, 0);
  return {};
}

}  // namespace
}  // namespace fewbits::detail
