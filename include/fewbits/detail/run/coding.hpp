// Runs quantizing and dequantizing with given qparams: alone ("coding"), or one after the other ("recoding").
#pragma once

#include "draws.hpp"
#include "qparam_cache.hpp"

namespace fewbits::detail {
namespace {

/// One direction under one scheme, checked except for the values of its qparams.
template <class Source>
struct coding_plan {
  Source source;
  const coding_kernels* kernels;
  code_rule rule;
};

/// `choose_order`, and then strips if the rows have more qparams than a cache of `cache_size` holds.
template <class Path, class Source>
FEWBITS_INLINE status choose_order_for(Path& path, axis_order order, Source& source, i64 cache_size) {
  if constexpr (std::is_same_v<Source, per_tensor_source>) {
    choose_order(path, order);
  } else {
    grid& groups = source.scheme.groups;
    choose_order(path, order, &source.scheme.by, &groups);
    if (groups.group_length % max_lanes == 0) path.head_multiple = max_lanes;
    if (groups.group_length == 1 && groups.group_rows > 1 && groups.row_length > cache_size)
      return use_strips(path, groups.row_length, cache_size);
  }
  return {};
}

template <unsigned Draws, class Source>
class coding_processor {
 public:
  FEWBITS_INLINE coding_processor(const pass& over, const coding_plan<Source>& plan, const draw_source& random)
      : cache_(plan.source), draws_(random, over.end), plan_(plan) {}

  FEWBITS_INLINE status check_qparams() const { return cache_.check(); }

  FEWBITS_INLINE faults operator()(span& part) const {
    draws_.fill(part);
    return (*plan_.kernels)(part, cache_.at(part), plan_.rule);
  }

 private:
  mutable cache_for<Source, full_cache_size> cache_;
  mutable draws_for<Draws> draws_;
  const coding_plan<Source>& plan_;
};

template <unsigned Draws, class Path, class Source>
FEWBITS_INLINE status run_coding(Path& path, coding_plan<Source>& plan, const draw_source& random) {
  FEWBITS_TRY(choose_order_for(path, any_order_if(Draws == 0 && !path.may_fail), plan.source, full_cache_size));
  return run_passes<coding_processor<Draws, Source>>(path, plan, random);
}

/// Only checks the values of the qparams.
template <class Source>
FEWBITS_COLD status check_qparams_of(const Source& source) {
  return cache_for<Source, small_cache_size>(source).check();
}

/// Both directions in one kernel, which is called as a `recoding_kernel`.
template <class First, class Second, class Kernel>
struct recoding_plan {
  coding_plan<First> first;
  coding_plan<Second> second;
  Kernel kernel;
  bool quantizes_first;  // as `fake_quantize` does, whose two sides have one scheme
};

template <unsigned Draws, class First, class Second, class Kernel>
class recoding_processor {
 public:
  FEWBITS_INLINE recoding_processor(const pass& over, const recoding_plan<First, Second, Kernel>& plan,
                                    const draw_source& random)
      : first_(plan.first.source), second_(plan.second.source), draws_(random, over.end), plan_(plan) {}

  FEWBITS_INLINE status check_qparams() const {
    FEWBITS_TRY(first_.check());
    return plan_.quantizes_first ? status{} : second_.check();
  }

  FEWBITS_INLINE faults operator()(span& part) const {
    draws_.fill(part);
    // Either may shorten the span, so both come before the call.
    const span_qparams first = first_.at(part);
    const span_qparams second = second_.at(part);
    return plan_.kernel(part, first, second, plan_.quantizes_first ? plan_.first.rule : plan_.second.rule);
  }

 private:
  mutable cache_for<First, small_cache_size> first_;
  mutable cache_for<Second, small_cache_size> second_;
  mutable draws_for<Draws> draws_;
  const recoding_plan<First, Second, Kernel>& plan_;
};

template <unsigned Draws, class Path, class First, class Second, class Kernel>
FEWBITS_INLINE status run_recoding(Path& path, recoding_plan<First, Second, Kernel>& plan, const draw_source& random) {
  constexpr bool first_has_groups = !std::is_same_v<First, per_tensor_source>;
  // Permuting updates one grid, so the first side must share it or have none.
  const bool may_permute = plan.quantizes_first ? Draws == 0 && !path.may_fail : !first_has_groups;
  FEWBITS_TRY(choose_order_for(path, any_order_if(may_permute), plan.second.source, small_cache_size));
  if constexpr (first_has_groups && !std::is_same_v<Second, per_tensor_source>) {
    if (plan.quantizes_first) plan.first.source.scheme.groups = plan.second.source.scheme.groups;
  }
  FEWBITS_TRY(choose_order_for(path, axis_order::fixed, plan.first.source, small_cache_size));
  return run_passes<recoding_processor<Draws, First, Second, Kernel>>(path, plan, random);
}

}  // namespace
}  // namespace fewbits::detail
