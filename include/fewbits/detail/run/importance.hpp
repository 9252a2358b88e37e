// Reads a call's importance.
#pragma once

#include "../../status.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

/// Also finds the pattern of the largest.
FEWBITS_NOINLINE inline status check_weights(const layout& weights, u32& largest) {
  largest = 0;
  if (weights.count == 0) return {};
  row_cursor row(weights, 0);
  for (i64 i = 0; i < weights.count; ++i, row.advance(1)) {
    const u32 weight = read_as<u32>(byte_at(weights, row.offset()));
    if (weight > fp32_largest && weight != fp32_sign) return {errc::invalid_importance, static_cast<u64>(i)};
    largest = greater(largest, weight & fp32_magnitude);
  }
  return {};
}

/// Writes the weights of `count` consecutive positions.
FEWBITS_NOINLINE inline void gather_weights(const layout& weights, i64 position, i64 count, byte* out) {
  for (i64 column = position % weights.count, taken = 0; count > 0; count -= taken, out += 4 * taken, column = 0) {
    taken = lesser(count, weights.count - column);
    gather(weights, column, taken, out, 1);
  }
}

}  // namespace
}  // namespace fewbits::detail
