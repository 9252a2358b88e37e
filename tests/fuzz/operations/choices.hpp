#pragma once

#include <cstddef>
#include <cstdint>

namespace fuzz {

/// Reads the fuzzer's input as a series of decisions. Past its end all are 0, which is always the plain, valid choice.
class choices {
 public:
  choices(const std::uint8_t* data, std::size_t size) : next_(data), end_(data + size) {}

  /// A number from 0 to `count - 1`, for a count up to 256.
  int pick(int count) { return (next_ == end_ ? 0 : *next_++) % count; }

  /// A number from `-limit` to `limit`, for a limit up to 127.
  int around_zero(int limit) { return (pick(2 * limit + 1) + limit) % (2 * limit + 1) - limit; }

  /// True for one byte in 64, so that most calls get past validation.
  bool rarely() { return pick(64) == 63; }

  /// Any 64 bits. Numbers close to 0 and to 2^32, from either side, cost two bytes.
  std::uint64_t word() {
    const int kind = pick(3);
    if (kind < 2) return (std::uint64_t{kind == 1} << 32) + static_cast<std::uint64_t>(around_zero(127));
    std::uint64_t bits = 0;
    for (int i = 0; i < 8; ++i) bits = bits << 8 | static_cast<std::uint64_t>(pick(256));
    return bits;
  }

  /// One of an enumeration's `count` values, or rarely one past them.
  template <class Enumeration>
  Enumeration option(int count) {
    return static_cast<Enumeration>(rarely() ? count : pick(count));
  }

 private:
  const std::uint8_t* next_;
  const std::uint8_t* end_;
};

}  // namespace fuzz
