// Moving sub-byte codes between the orders that other libraries pack them in.
#pragma once

#include "detail/describe/packings.hpp"
#include "detail/describe/signatures.hpp"
#include "detail/run/stages.hpp"

namespace fewbits {
namespace detail {
namespace {

inline faults copy_run(const run& work, conversion /*rule*/) {
  std::memmove(work.out, work.in, static_cast<std::size_t>(work.count));
  return 0;
}

template <int Bits>
conversion_kernel* repack_kernel(isa set, packing from, packing to) {
  if (from == to) return copy_run;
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
FEWBITS_NOINLINE status run_repack(const operand* operands, packing from, packing to, const options& list) {
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  FEWBITS_TRY(check_packings(work, from, to));
  if (work.count == 0) return {};
  // The kernels move whole bytes or whole blocks, so those become the job's elements.
  const int unit = from != to && (from == packing::ggml || to == packing::ggml) ? 4 * ggml_block : 8;
  const i64 used = work.count * Bits % 8;
  work.count = divide_up(work.count * Bits, unit);
  for (int k = 0; k < 2; ++k)
    make_dense(work.layouts[k], byte_at(work.layouts[k], work.layouts[k].first), 0, unit, work.count);
  FEWBITS_TRY(execute_kernel(work, repack_kernel<Bits>(work.set, from, to)));
  const unsigned padding = to == packing::low_first ? 0xFFU << used : 0xFFU >> used;
  if (used != 0) replace_bits(*byte_at(work.layouts[1], work.count - 1), padding, 0);
  return {};
}

}  // namespace
}  // namespace detail

/// Moves packed codes from one order to another, without changing their values. Both tensors must be contiguous and
/// share no byte with a neighbour; the unused bits of the last byte become zero. It works in place.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static status repack(In&& in, Out&& out, packing from, packing to, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template repack<In, Out>()) {
    const detail::operand operands[] = {{detail::describe(in), detail::role::input, nullptr},
                                        {detail::describe(out), detail::role::output, nullptr}};
    return detail::run_repack<detail::row_of<In>::bits>(operands, from, to, detail::gather_options(options...));
  } else {
    return {};
  }
}

}  // namespace fewbits
