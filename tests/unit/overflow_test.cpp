// `quantize` and `fake_quantize` under `overflow::error`.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"

namespace overflow_test {
namespace {

SUITE_ON_EACH_PATH(overflow);

constexpr fb::overflow error = fb::overflow::error;

TEST_P(overflow, a_bias_that_does_not_fit_is_reported) {
  std::vector<float> bias(200, 1);
  bias[150] = bias[170] = 50;
  std::vector<std::int32_t> codes(200);
  const fb::per_tensor scheme{1e-8};
  EXPECT_TRUE(gives(fb::quantize(bias, codes, scheme, error, path()), fb::errc::out_of_range, 150));
  EXPECT_TRUE(gives(fb::fake_quantize<std::int32_t>(bias, bias, scheme, error, path()), fb::errc::out_of_range, 150));
  EXPECT_EQ(bias[170], 50);
  EXPECT_TRUE(gives(fb::quantize(bias, codes, scheme, fb::overflow::unchecked, path()), fb::errc::invalid_option));
  ASSERT_OK(fb::quantize(bias, codes, scheme, fb::overflow::saturate, path()));
  EXPECT_EQ(codes[150], INT32_MAX);
}

template <class Code>
bool fits(float x, std::int64_t zero_point, fb::isa set) {
  std::vector<Code> room(1);
  return fb::quantize(std::vector<float>{x}, fb::view(room.data(), 1), fb::per_tensor{1.0, zero_point}, error, set)
      .ok();
}

TEST_P(overflow, begins_where_the_nearest_code_is_out_of_range) {
  EXPECT_TRUE(fits<std::int8_t>(127.49F, 0, path()) && fits<std::int8_t>(-128.5F, 0, path()));
  EXPECT_FALSE(fits<std::int8_t>(127.5F, 0, path()) || fits<std::int8_t>(125, 3, path()));
  EXPECT_TRUE(fits<fb::e4m3fn>(-464, 0, path()) && fits<fb::e4m3fn>(NAN, 0, path()));
  EXPECT_FALSE(fits<fb::e4m3fn>(464.001F, 0, path()) || fits<fb::e4m3fn>(INFINITY, 0, path()));
  EXPECT_TRUE(fits<std::int32_t>(-0x1p31F, 0, path()) && fits<std::int32_t>(NAN, 0, path()));
  EXPECT_FALSE(fits<std::int32_t>(0x1p31F, 0, path()) || fits<std::int32_t>(-0x1p31F, -1, path()));
}

TEST_P(overflow, codes_that_do_not_reach_zero_hold_values_that_avoid_it) {
  const std::vector<float> scale{1}, offset{1000};
  for (const std::size_t count : {1U, 63U, 65U, 130U}) {
    std::vector<float> x(count, 1020);
    std::vector<std::uint8_t> codes(count);
    x[0] = NAN;
    EXPECT_TRUE(fb::quantize(x, codes, fb::per_token(scale, fb::offsets(offset)), error, path()).ok());
    EXPECT_TRUE(fb::quantize(x, codes, fb::per_tensor{10.0}, fb::qrange{100, 200}, error, path()).ok());
    x.back() = 0;
    EXPECT_TRUE(gives(fb::quantize(x, codes, fb::per_token(scale, fb::offsets(offset)), error, path()),
                      fb::errc::out_of_range, count - 1));
  }
}

template <class In, class Code>
void compare(fb::isa set) {
  int reported = 0, passed = 0;
  for_lengths_and_shapes(set, 30, [&](scene& s, const fb::dims& shape) {
    const auto in = s.input<In>(shape, s.values_or_hostile());
    const auto out = s.output<Code>(shape);
    const fb::arithmetic scaling = pick_arithmetic(s);
    const fb::non_finite handling = s.pick({fb::non_finite::allow, fb::non_finite::error});
    with_any_scheme<Code>(
        s, shape, [&](const auto& scheme) { ASSERT_AGREES(s, quantize, in, out, scheme, error, scaling, handling); });
    ++(s.outcome.ok() ? passed : reported);
  });
  EXPECT_GT(std::min(reported, passed), 5);
}

TEST_P(overflow, quantize_agrees) {
  compare<float, std::int8_t>(path());
  compare<double, std::int32_t>(path());
  compare<fb::bf16, fb::e2m1x2>(path());
}

TEST_P(overflow, fake_quantize_agrees_under_offsets_and_draws) {
  for_lengths_and_shapes(path(), 20, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<float>(shape, s.values_or_hostile());
    const auto out = s.output<fb::bf16>(shape);
    const grouping by = blocks_of(s, shape, 20);
    const auto lows = fb::offsets(s.input<float>(by.count, content::values));
    const auto scheme = fb::per_block(s.input<float>(by.count, content::scales), lows, by.axis, 20);
    const fb::stochastic dice = s.dice();
    ASSERT_AGREES(s, fake_quantize<std::int8_t>, in, out, scheme, error, dice);
  });
}

}  // namespace
}  // namespace overflow_test
