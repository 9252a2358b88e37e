// `quantize` and `fake_quantize` under `overflow::error`.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"

namespace overflow_test {
namespace {

SUITE_ON_EACH_TARGET(overflow);

constexpr fb::overflow error = fb::overflow::error;

TEST_P(overflow, a_bias_that_does_not_fit_is_reported) {
  std::vector<float> bias(200, 1);
  bias[150] = bias[170] = 50;
  std::vector<std::int32_t> codes(200);
  const fb::per_tensor scheme{1e-8};
  EXPECT_TRUE(gives(fb::quantize(bias, codes, scheme, error, target()), fb::errc::out_of_range, 150));
  EXPECT_TRUE(gives(fb::fake_quantize<std::int32_t>(bias, bias, scheme, error, target()), fb::errc::out_of_range, 150));
  EXPECT_EQ(bias[170], 50);
  EXPECT_TRUE(gives(fb::quantize(bias, codes, scheme, fb::overflow::unchecked, target()), fb::errc::invalid_option));
  ASSERT_OK(fb::quantize(bias, codes, scheme, fb::overflow::saturate, target()));
  EXPECT_EQ(codes[150], INT32_MAX);
}

template <class Code>
bool fits(float x, std::int64_t zero_point, fb::isa set) {
  std::vector<Code> room(1);
  return fb::quantize(std::vector<float>{x}, fb::view(room.data(), 1), fb::per_tensor{1.0, zero_point}, error, set)
      .ok();
}

TEST_P(overflow, begins_where_the_nearest_code_is_out_of_range) {
  EXPECT_TRUE(fits<std::int8_t>(127.49F, 0, target()) && fits<std::int8_t>(-128.5F, 0, target()));
  EXPECT_FALSE(fits<std::int8_t>(127.5F, 0, target()) || fits<std::int8_t>(125, 3, target()));
  EXPECT_TRUE(fits<fb::e4m3fn>(-464, 0, target()) && fits<fb::e4m3fn>(NAN, 0, target()));
  EXPECT_FALSE(fits<fb::e4m3fn>(464.001F, 0, target()) || fits<fb::e4m3fn>(INFINITY, 0, target()));
  EXPECT_TRUE(fits<std::int32_t>(-0x1p31F, 0, target()) && fits<std::int32_t>(NAN, 0, target()));
  EXPECT_FALSE(fits<std::int32_t>(0x1p31F, 0, target()) || fits<std::int32_t>(-0x1p31F, -1, target()));
}

TEST_P(overflow, codes_that_do_not_reach_zero_hold_values_that_avoid_it) {
  const std::vector<float> scale{1}, offset{1000};
  for (const std::size_t count : {1U, 63U, 65U, 130U}) {
    std::vector<float> x(count, 1020);
    std::vector<std::uint8_t> codes(count);
    x[0] = NAN;
    EXPECT_TRUE(fb::quantize(x, codes, fb::per_token(scale, fb::offsets(offset)), error, target()).ok());
    EXPECT_TRUE(fb::quantize(x, codes, fb::per_tensor{10.0}, fb::qrange{100, 200}, error, target()).ok());
    x.back() = 0;
    EXPECT_TRUE(gives(fb::quantize(x, codes, fb::per_token(scale, fb::offsets(offset)), error, target()),
                      fb::errc::out_of_range, count - 1));
  }
}

template <class In, class Code>
void compare(fb::isa set) {
  int reported = 0, passed = 0;
  for_lengths_and_shapes(set, 30, [&](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, t.values_or_specials());
    const auto out = t.output<Code>(shape);
    const fb::arithmetic scaling = pick_arithmetic(t);
    const fb::non_finite handling = t.pick({fb::non_finite::allow, fb::non_finite::error});
    with_any_scheme<Code>(
        t, shape, [&](const auto& scheme) { ASSERT_AGREES(t, quantize, in, out, scheme, error, scaling, handling); });
    ++(t.outcome.ok() ? passed : reported);
  });
  EXPECT_GT(std::min(reported, passed), 5);
}

TEST_P(overflow, quantize_agrees) {
  compare<float, std::int8_t>(target());
  compare<double, std::int32_t>(target());
  compare<fb::bf16, fb::e2m1x2>(target());
}

TEST_P(overflow, fake_quantize_agrees_under_offsets_and_draws) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.values_or_specials());
    const auto out = t.output<fb::bf16>(shape);
    const grouping by = blocks_of(t, shape, 20);
    const auto lows = fb::offsets(t.input<float>(by.count, content::values));
    const auto scheme = fb::per_block(t.input<float>(by.count, content::scales), lows, by.axis, 20);
    const fb::stochastic rng = t.pick_stochastic();
    ASSERT_AGREES(t, fake_quantize<std::int8_t>, in, out, scheme, error, rng);
  });
}

}  // namespace
}  // namespace overflow_test
