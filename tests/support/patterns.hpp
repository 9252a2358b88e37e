// Elements as bit patterns, which is how the tests compare them.
#pragma once

#include <cstdint>
#include <cstring>
#include <fewbits/limits.hpp>
#include <vector>

template <class T>
std::uint64_t bits_of(T value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
T from_bits(std::uint64_t bits) {
  T value{};
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

using patterns = std::vector<std::uint64_t>;

/// The first `count` elements, unpacked.
template <class T>
patterns unpacked(const T* data, std::size_t count) {
  constexpr std::size_t bits = fewbits::limits<T>::bits;
  patterns result(count);
  for (std::size_t i = 0; i < count; ++i) {
    if constexpr (bits < 8) {
      result[i] = bits_of(data[i * bits / 8]) >> (i * bits % 8) & ((1U << bits) - 1);
    } else {
      result[i] = bits_of(data[i]);
    }
  }
  return result;
}

template <class T>
patterns unpacked(const std::vector<T>& data) {
  return unpacked(data.data(), data.size() * 8 * sizeof(T) / fewbits::limits<T>::bits);
}

/// The reverse of `unpacked`.
template <class T>
std::vector<T> packed(const patterns& elements) {
  constexpr std::size_t bits = fewbits::limits<T>::bits;
  constexpr std::size_t per_item = 8 * sizeof(T) / bits;
  std::vector<T> result((elements.size() + per_item - 1) / per_item);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const std::uint64_t field = elements[i] & UINT64_MAX >> (64 - bits);
    result[i / per_item] = from_bits<T>(bits_of(result[i / per_item]) | field << (i % per_item * bits));
  }
  return result;
}
