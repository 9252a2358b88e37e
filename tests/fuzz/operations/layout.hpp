// Shapes and strides, chosen by the fuzzer.
#pragma once

#include <fewbits/view.hpp>

#include "choices.hpp"

namespace fuzz {

/// A valid shape of any rank, which may be empty. Rarely it is large enough to be shared among threads.
fewbits::dims pick_shape(choices& in);

/// Where a tensor's elements lie in `span` elements of memory, the last of which it uses.
struct layout {
  fewbits::dims shape;
  fewbits::dims strides;
  bool has_strides = false;
  std::int64_t first = 0;
  std::int64_t span = 0;
  std::int64_t unused = 0;  // at the front, where another tensor may lie
  bool is_invalid = false;  // then every operation must refuse it, and `span` means nothing

  template <class T>
  [[nodiscard]] fewbits::view<T> over(void* data) const {
    T* const typed = static_cast<T*>(data);
    return has_strides ? fewbits::view<T>(typed, shape, strides, first) : fewbits::view<T>(typed, shape);
  }
};

/// Row-major, flat, permuted, padded, reversed or self-overlapping; rarely invalid.
layout pick_layout(choices& in, const fewbits::dims& shape);

}  // namespace fuzz
