// The check that every adapter to a thread pool gets.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <fewbits/convert.hpp>
#include <fewbits/narrow.hpp>
#include <fewbits/qparams.hpp>
#include <vector>

/// Runs a random operation, a reduction and a failing call with and without `threads`, on a tensor that gets shared.
template <class Parallel>
void expect_same_results_as_one_thread(const Parallel& threads) {
  namespace fb = fewbits;
  constexpr std::size_t count = (std::size_t{1} << 21) + 5;
  std::vector<float> x(count);
  for (std::size_t i = 0; i < count; ++i) x[i] = static_cast<float>(i) * 0.37F - 1000;

  int shared_calls = 0;
  const fb::parallel counted([&](std::size_t shares, fb::task work) {
    shared_calls += shares > 1 ? 1 : 0;
    threads.for_each(shares, work);
  });
  std::vector<fb::bf16> alone(count);
  std::vector<fb::bf16> together(count);
  ASSERT_TRUE(fb::convert(x, alone, fb::stochastic{7, 1}).ok());
  ASSERT_TRUE(fb::convert(x, together, fb::stochastic{7, 1}, counted).ok());
  EXPECT_GT(shared_calls, 0);
  EXPECT_EQ(std::memcmp(alone.data(), together.data(), count * sizeof(fb::bf16)), 0);

  fb::per_tensor chosen_alone;
  fb::per_tensor chosen_together;
  ASSERT_TRUE(fb::choose_qparams<std::int8_t>(x, chosen_alone).ok());
  ASSERT_TRUE(fb::choose_qparams<std::int8_t>(x, chosen_together, threads).ok());
  EXPECT_EQ(chosen_together.scale, chosen_alone.scale);
  EXPECT_EQ(chosen_together.zero_point, chosen_alone.zero_point);

  std::vector<std::int64_t> wide(count);
  std::vector<std::int32_t> narrow(count);
  wide[count / 3] = wide[count / 2 + 1] = wide[count - 1] = INT64_MAX;
  const fb::status outcome = fb::narrow(wide, narrow, threads);
  EXPECT_EQ(outcome.code, fb::errc::out_of_range);
  EXPECT_EQ(outcome.index, count / 3);
}
