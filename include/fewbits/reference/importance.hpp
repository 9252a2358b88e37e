// The references' check that every importance weight is finite and not negative.
#pragma once

#include "../detail/describe/importance.hpp"
#include "real.hpp"

namespace fewbits::detail::spec {
namespace {

inline status check_importance_values(const array& weights, i64 count) {
  return first_fault(weights.source.bits == 0 ? 0 : count, [&](i64 i) {
    const real weight = weights.single(i);
    return !weight.is_finite() || weight < 0 ? errc::invalid_importance : errc::ok;
  });
}

}  // namespace
}  // namespace fewbits::detail::spec
