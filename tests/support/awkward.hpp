// Values that are hard for a scale search.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

/// Stretches that are zero, constant, nearly constant, one-signed, tied, sparse or ordinary, at sizes from subnormal to
/// 1,000. Each number is made exactly, so they are the same everywhere.
inline std::vector<float> awkward_values(std::uint64_t seed, std::size_t count) {
  const auto below = [&seed](int limit) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int>((seed >> 33) % static_cast<std::uint64_t>(limit));
  };
  std::vector<float> values(count);
  int exponent = 0, lowered = 0, kind = 0, base = 0, sign = 1;
  std::size_t stretch = 16;
  for (std::size_t i = 0; i < count; ++i) {
    if (i % 256 == 0) {
      exponent = below(3) == 0 ? -23 - below(150) : -14 - below(20);
      stretch = std::size_t{16} << below(5);
    }
    if (i % stretch == 0) {
      kind = below(2) == 0 ? kind : below(9);
      lowered = below(4) == 0 ? below(30) : 0;
      sign = below(2) == 0 ? 1 : -1;
      base = (128 + below(128)) << 15;
    }
    const int bell = below(1 << 22);
    const int ordinary = bell - below(1 << 22);
    const int few = below(33);
    const int choices[] = {0,
                           base,
                           base + few % 4,
                           base + few * 64,
                           std::abs(ordinary),
                           base / 16 * (few - 16),
                           few < 4 ? base : 0,
                           few < 16 ? base : -base,
                           ordinary};
    const double size = std::ldexp(static_cast<double>(choices[kind]), exponent - lowered);
    values[i] = static_cast<float>(sign < 0 || (kind == 6 && few == 5) ? -size : size);
  }
  return values;
}
