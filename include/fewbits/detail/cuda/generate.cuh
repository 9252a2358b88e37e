// The ops of `materialize`.
#pragma once

#include "../describe/distributions.hpp"
#include "../element/convert.hpp"
#include "../element/sampling.hpp"
#include "memory.cuh"

namespace fewbits::detail::gpu {
namespace {

template <class Out>
struct sampling_op {
  static constexpr int bits = format<Out>::bits;

  device_layout out;
  device_layout places;
  sampler source;

  /// Eight random elements are made together only if they are two whole blocks of the generator.
  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool process(i64 position, u64& /*fault*/) const {
    u64 to = 0, index = 0;
    if (!locate<Count, IsContiguous>(out, position, to)) return false;
    fields<bits, Count> y{};
    if (!source.is_random) {
      const auto constant = static_cast<field_for<bits>>(converted<double, Out>(source.constant));
      FEWBITS_UNROLL
      for (int k = 0; k < Count; ++k) y.at[k] = constant;
    } else if (!locate<Count, IsContiguous>(places, position, index) ||
               (Count > 1 && !IsContiguous && (places.strides[0] != 1 || index % 4 != 0))) {
      return false;
    } else if constexpr (Count == 1) {
      y.at[0] = converted<float, Out>(sampling::value(source.seed, source.stream, index, source.law));
    } else {
      FEWBITS_UNROLL
      for (int k = 0; k < Count; k += 4, index += 4) {
        const philox_words block = philox_block(source.seed, {index / 4, source.stream}, 10);
        const u64 pairs[] = {sampling::value_pair(block.low, source.law), sampling::value_pair(block.high, source.law)};
        FEWBITS_UNROLL
        for (int j = 0; j < 4; ++j) y.at[k + j] = converted<float, Out>(static_cast<u32>(pairs[j / 2] >> j % 2 * 32));
      }
    }
    store<bits, Count, IsContiguous>(out, to, y);
    return true;
  }
};

/// Fills a tensor with the caller's function of each element's global index.
template <class Out, class Function>
struct indexing_op {
  static constexpr int bits = format<Out>::bits;

  device_layout out;
  device_layout places;
  Function function;

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool process(i64 position, u64& /*fault*/) const {
    using number = result_of_index<Function>;
    u64 to = 0, index = 0;
    if (!locate<Count, IsContiguous>(out, position, to) || !locate<Count, IsContiguous>(places, position, index))
      return false;
    fields<bits, Count> y{};
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k, index += places.strides[0]) {
      y.at[k] = static_cast<field_for<bits>>(converted<number, Out>(pattern_of(static_cast<number>(function(index)))));
    }
    store<bits, Count, IsContiguous>(out, to, y);
    return true;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
