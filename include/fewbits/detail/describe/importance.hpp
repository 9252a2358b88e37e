// Finds a call's importance, and checks it against the tensors.
#pragma once

#include "../../importance.hpp"
#include "call.hpp"

namespace fewbits::detail {
namespace {

template <class Other>
FEWBITS_INLINE void find_importance(tensor& /*found*/, const Other& /*item*/) {}

template <class Weights>
FEWBITS_INLINE void find_importance(tensor& found, const column_weights<Weights>& item) {
  found = describe(item.weights);
}

/// Of 0 bits if there is none. In `options`, every short call would have to clear it.
template <class... Options>
FEWBITS_INLINE tensor importance_among(const Options&... items) {
  tensor found{};
  (find_importance(found, items), ...);
  return found;
}

/// The length of the last axis.
FEWBITS_INLINE i64 columns_of(call_size call) {
  return call.shape == nullptr || call.shape->size() == 0 ? call.count : (*call.shape)[call.shape->size() - 1];
}

/// Checks all but the weights' values.
inline status check_importance(const tensor& weights, const checked_call& call, layout& result) {
  FEWBITS_TRY(check_tensor(weights, /*is_written=*/false, result));
  return result.count != columns_of(call) ? errc::importance_count : check_apart(call, result, /*is_written=*/false);
}

}  // namespace
}  // namespace fewbits::detail
