// Kernels only say that a span had a fault. Its index is found afterwards, so it does not depend on threads or order.
#pragma once

#include "../../status.hpp"
#include "../describe/layout.hpp"
#include "../platform/strict.hpp"

namespace fewbits::detail {
namespace {

/// The first position at which `has_fault(begin, end)` holds, by bisection. There must be one under `count`.
template <class Predicate>
i64 first_fault(i64 count, const Predicate& has_fault) {
  i64 begin = 0;
  for (i64 width = 16384; width > 0; width /= 2) {
    while (begin + width < count && !has_fault(begin, begin + width)) begin += width;
  }
  return begin;
}

/// The status for an element that a kernel read as NaN or infinite, as it does a finite fp64 number past fp32's range.
FEWBITS_COLD inline status non_finite_at(const layout& values, i64 index) {
  const bool is_finite =
      values.bits == 64 && strict::is_finite(read_as<double>(byte_at(values, row_cursor(values, index).offset())));
  return {is_finite ? errc::out_of_range : errc::non_finite, static_cast<u64>(index)};
}

}  // namespace
}  // namespace fewbits::detail
