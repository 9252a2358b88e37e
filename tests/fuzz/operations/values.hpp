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
  if constexpr (sizeof(T) > 8) {
    return {8 * sizeof(T), 0};  // a block
  } else if constexpr (fewbits::limits<T>::has_infinity) {
    return {fewbits::limits<T>::bits, -std::ilogb(fewbits::limits<T>::epsilon)};
  } else {
    return {fewbits::limits<T>::bits, 0};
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
