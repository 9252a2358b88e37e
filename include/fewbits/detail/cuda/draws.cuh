// The random draws of a thread's elements: from a generator, from the caller's `noise`, or none.
#pragma once

#include "../describe/randomness.hpp"
#include "../element/convert.hpp"
#include "../element/draws.hpp"
#include "memory.cuh"

namespace fewbits::detail::gpu {
namespace {

/// `OptionMask` has the bits of the call's options among `option::draws` and `option::engine`.
template <unsigned OptionMask>
struct device_draws {
  device_layout places;
  u64 seed;
  u64 stream;
  generator engine;

  /// Sets the `offset` of the first draw. False unless the `Count` draws share a row and, if they come from a
  /// generator, are consecutive in its stream.
  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool find(i64 position, u64& offset) const {
    return locate<Count, IsContiguous>(places, position, offset) &&
           (Count == 1 || IsContiguous || (OptionMask & option::own_draws) != 0 || places.strides[0] == 1);
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE small_array<int, Count> at(u64 offset, u64 later_streams = 0) const {
    small_array<int, Count> result{};
    if constexpr ((OptionMask & option::own_draws) != 0) {
      const fields<16, Count> given = load<16, Count, IsContiguous>(places, offset);
      FEWBITS_UNROLL
      for (int k = 0; k < Count; ++k) result.at[k] = static_cast<int>(given.at[k]);
    } else {
      const generator used = (OptionMask & option::engine) != 0 ? engine : generator::philox10;
      if constexpr (Count == 1) {
        const philox_words block = stream_block<u32>(seed, stream + later_streams, offset / block_draws, used);
        result.at[0] = draw_in(block, static_cast<int>(offset % block_draws));
      } else {
        const u64 index = IsContiguous ? offset & ~u64{block_draws - 1} : offset;  // shows that it is aligned
        const philox_words block = eight_draws<u32>(seed, stream + later_streams, index, used);
        FEWBITS_UNROLL
        for (int k = 0; k < Count; ++k) result.at[k] = draw_in(block, k);
      }
    }
    return result;
  }
};

/// For rounding to nearest.
template <>
struct device_draws<0> {
  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool find(i64 /*position*/, u64& /*offset*/) const {
    return true;
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE small_array<int, Count> at(u64 /*offset*/, u64 /*later_streams*/ = 0) const {
    small_array<int, Count> result{};
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) result.at[k] = no_draw;
    return result;
  }
};

template <unsigned OptionMask>
using draws_under = device_draws<OptionMask&(option::draws | option::engine)>;

}  // namespace
}  // namespace fewbits::detail::gpu
