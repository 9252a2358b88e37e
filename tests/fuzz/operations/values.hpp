// The contents of tensors, chosen by the fuzzer.
#pragma once

#include <cmath>
#include <fewbits/limits.hpp>

#include "choices.hpp"

namespace fuzz {

struct element {
  int bits;
  int mantissa_bits;  // 0 for integers, and for floats so small that any pattern will do
};

template <class T>
element element_of() {
  using limits = fewbits::limits<T>;
  if constexpr (limits::has_infinity) {
    return {limits::bits, -std::ilogb(limits::epsilon)};
  } else {
    return {limits::bits, 0};
  }
}

template <>
inline element element_of<fewbits::range>() {
  return {64, 0};
}

/// Fills `bytes` bytes with elements of a magnitude and a precision that the input chooses, so that ties and boundaries
/// are common, and then plants a few special values.
void fill(choices& in, element type, std::uint8_t* data, std::size_t bytes);

}  // namespace fuzz
