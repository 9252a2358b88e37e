// The check that every admitted foreign float type gets.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <fewbits/convert.hpp>
#include <vector>

/// Converts to and from `Foreign` with fewbits and with the type's own casts, over ties, subnormals and overflow.
template <class Foreign>
void expect_agrees_with_own_casts() {
  std::vector<float> values;
  for (int exponent = -40; exponent <= 6; ++exponent) {
    for (int steps = -4099; steps <= 4099; steps += 3)
      values.push_back(std::ldexp(static_cast<float>(steps), exponent));
  }
  std::vector<Foreign> narrow(values.size());
  std::vector<float> back(values.size());
  ASSERT_TRUE(fewbits::convert(values, narrow).ok());
  ASSERT_TRUE(fewbits::convert(narrow, back).ok());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto expected = static_cast<float>(static_cast<Foreign>(values[i]));
    const auto same = [expected](float x) { return x == expected || (std::isnan(x) && std::isnan(expected)); };
    ASSERT_TRUE(same(static_cast<float>(narrow[i])) && same(back[i])) << values[i] << " came back as " << back[i];
  }
}
