// Inputs that libraries get wrong. Each value is repeated, so that it lies in the vector body and in the tail.
#include <cfenv>
#include <cmath>
#include <fewbits/fewbits.hpp>

#include "support/patterns.hpp"
#include "support/targets.hpp"

namespace cases_test {
namespace {

SUITE_ON_EACH_TARGET(cases);

constexpr std::size_t length = 131;

patterns all(std::uint64_t pattern) { return patterns(length, pattern); }

template <class Out, class In, class... Options>
patterns converted(In x, Options... options) {
  std::vector<Out> out(length);
  EXPECT_TRUE(fb::convert(std::vector<In>(length, x), out, options...).ok());
  return unpacked(out);
}

template <class Code, class... Options>
patterns quantized(float x, fb::per_tensor scheme, Options... options) {
  std::vector<Code> out(length);
  EXPECT_TRUE(fb::quantize(std::vector<float>(length, x), out, scheme, options...).ok());
  return unpacked(out);
}

TEST_P(cases, conversions_round_once_and_keep_special_values) {
  EXPECT_EQ(converted<fb::bf16>(1.003906251, target()), all(0x3F81));
  EXPECT_EQ(converted<fb::bf16>(from_bits<float>(0x7FFF8C22), target()), all(0x7FFF));
  EXPECT_EQ(converted<fb::bf16>(from_bits<float>(0x7F800001), target()), all(0x7FC0));
  EXPECT_EQ(converted<fb::bf16>(from_bits<float>(0x7FFF8C22), fb::stochastic{1}, target()), all(0x7FFF));
  EXPECT_EQ(converted<fb::bf16>(from_bits<float>(0x7F800001), fb::stochastic{1}, target()), all(0x7FC0));
  EXPECT_EQ(converted<fb::bf16>(0x1p-127F, target()), all(0x0040));
  EXPECT_EQ(converted<fb::f16>(70000.0F, target()), all(0x7C00));
  EXPECT_EQ(converted<fb::e4m3fn>(464.0F, target()), all(0x7E));
  EXPECT_EQ(converted<fb::e4m3fn>(465.0F, target()), all(0x7F));
  EXPECT_EQ(converted<fb::e4m3fn>(464.0F, fb::overflow::saturate, target()), all(0x7E));
  EXPECT_EQ(converted<fb::e4m3fn>(465.0F, fb::overflow::saturate, target()), all(0x7E));
}

TEST_P(cases, stochastic_e5m2_splits_a_tie_evenly) {
  const auto with_draw = [](std::uint16_t draw) {
    const std::vector<std::uint16_t> draws(length, draw);
    return converted<fb::e5m2>(from_bits<float>(0x38900000), fb::noise(draws), target());
  };
  EXPECT_EQ(with_draw(0x7FFF), all(0x05));
  EXPECT_EQ(with_draw(0x8000), all(0x04));
}

TEST_P(cases, narrowing_saturates_and_widening_nothing_touches_nothing) {
  std::vector<std::int64_t> wide(length, INT64_MAX);
  std::vector<std::int32_t> narrow(length);
  ASSERT_OK(fb::narrow(wide, narrow, fb::overflow::saturate, target()));
  EXPECT_EQ(unpacked(narrow), all(INT32_MAX));
  ASSERT_OK(fb::widen(fb::view(reinterpret_cast<std::int32_t*>(wide.data()), 0), fb::view(wide.data(), 0), target()));
  EXPECT_EQ(unpacked(wide), all(INT64_MAX));
}

TEST_P(cases, quantize_saturates_and_rounds_before_adding) {
  EXPECT_EQ(quantized<std::uint8_t>(INFINITY, {1.0, 133}, target()), all(255));
  EXPECT_EQ(quantized<std::uint8_t>(-INFINITY, {1.0, 133}, target()), all(0));
  EXPECT_EQ(quantized<std::uint8_t>(NAN, {1.0, 133}, target()), all(133));
  EXPECT_EQ(quantized<std::int8_t>(0.25F, {0.5}, target()), all(0));
  EXPECT_EQ(quantized<std::int8_t>(0.75F, {0.5}, target()), all(2));
  EXPECT_EQ(quantized<std::int8_t>(1.25F, {0.5}, target()), all(2));
  EXPECT_EQ(quantized<std::int8_t>(1.75F, {0.5}, target()), all(4));
  EXPECT_EQ(quantized<std::int8_t>(0.5F, {1.0, 1}, target()), all(1));
  EXPECT_EQ(quantized<std::int8_t>(1.55F, {0.1F}, fb::arithmetic::reciprocal, target()), all(16));
  EXPECT_EQ(quantized<std::int8_t>(1.55F, {0.1F}, fb::arithmetic::divide, target()), all(15));
}

void expect_own_channels(const fb::dims& shape, const fb::dims& strides, std::size_t axis, fb::isa set) {
  const std::vector<float> x(shape.product(), 24);
  const std::vector<float> scales{1, 2, 3, 4};
  const std::vector<std::int32_t> zero_points{30, 50, 60, 90};
  std::vector<std::int8_t> q(x.size());
  const auto scheme = fb::per_channel(fb::view(scales.data(), shape[axis]), fb::view(zero_points.data(), shape[axis]),
                                      static_cast<std::int64_t>(axis));
  ASSERT_OK(fb::quantize(fb::view(x.data(), shape, strides), fb::view(q.data(), shape, strides), scheme, set));
  for (std::size_t i = 0; i < q.size(); ++i) {
    const std::size_t channel = i / static_cast<std::size_t>(strides[axis]) % static_cast<std::size_t>(shape[axis]);
    ASSERT_EQ(q[i], static_cast<int>(24 / scales[channel]) + zero_points[channel]) << i;
  }
}

TEST_P(cases, each_element_gets_its_own_channel) {
  for (const std::size_t axis : {0U, 1U}) {
    expect_own_channels({4, 3, 11}, {33, 11, 1}, axis, target());
    expect_own_channels({3, 4, 5, 7}, {140, 35, 7, 1}, axis, target());
    expect_own_channels({2, 2, 3, 3}, {18, 1, 6, 2}, axis, target());
    expect_own_channels({2, 4, 9, 9}, {324, 1, 36, 4}, axis, target());
  }
}

TEST_P(cases, zeros_get_scale_one_and_come_back) {
  std::vector<float> x(length);
  std::vector<std::int8_t> q(length);
  fb::per_tensor chosen{0.0};
  ASSERT_OK(fb::quantize_dynamic(x, q, chosen, target()));
  EXPECT_EQ(chosen.scale, 1);
  ASSERT_OK(fb::dequantize(q, x, chosen, target()));
  EXPECT_EQ(unpacked(x), all(0));
}

TEST_P(cases, fp16_scales_of_tiny_channels_stay_above_zero) {
  std::vector<fb::f16> scales(length);
  ASSERT_OK(fb::choose_qparams<std::int8_t>(std::vector<float>(length, 1e-6F), fb::per_channel(scales, 0), target()));
  EXPECT_EQ(unpacked(scales), all(1));
}

TEST_P(cases, int4_packs_low_first_and_pads_with_zero) {
  for (const std::size_t start : {0U, 128U}) {
    std::vector<float> x(start + 3, 1);
    x[start + 1] = -2;
    x[start + 2] = 3;
    std::vector<fb::int4x2> q(start / 2 + 2, {0xFF});
    ASSERT_OK(fb::quantize(x, q, fb::per_tensor{1.0}, target()));
    EXPECT_EQ(q[start / 2].bits, 0xE1);
    EXPECT_EQ(q[start / 2 + 1].bits, 0x03);
  }
}

TEST_P(cases, tiny_mx_blocks_stay_finite) {
  std::vector<float> x(length, 1e-36F);
  std::vector<fb::e4m3fn> q(length);
  std::vector<fb::e8m0fnu> scales(5);
  ASSERT_OK(fb::quantize_dynamic(x, q, fb::mx(scales), target()));
  ASSERT_OK(fb::dequantize(q, x, fb::mx(scales), target()));
  for (const float value : x) EXPECT_NEAR(value, 1e-36, 1e-37);
}

/// Rows of `absmax` and 3, through `Code` for each token and back, by each path that chooses parameters.
template <class Value, class Code>
void expect_back(double absmax, double wanted, fb::isa set) {
  std::vector<Value> x(2 * length, fb::value_cast<Value>(3.0));
  for (std::size_t i = 0; i < length; ++i) x[2 * i] = fb::value_cast<Value>(absmax);
  const fb::view rows(x.data(), {length, 2});
  std::vector<Code> codes(2 * length * fb::limits<Code>::bits / 8);
  std::vector<float> scales(length);
  std::vector<Value> back(x.size());
  ASSERT_OK(fb::quantize_dynamic(rows, codes, fb::per_token(scales), set));
  ASSERT_OK(fb::reference::dequantize(codes, fb::view(back.data(), rows.shape()), fb::per_token(scales)));
  for (std::size_t i = 0; i < length; ++i) ASSERT_EQ(fb::value_cast<double>(back[2 * i]), wanted) << i;

  std::vector<fb::range> ranges(length);
  std::vector<float> calibrated(length);
  ASSERT_OK(fb::reference::measure_ranges(rows, ranges, fb::by_token{}));
  ASSERT_OK(fb::choose_qparams<Code>(ranges, fb::per_token(calibrated), fb::measured_from<Value>{}, set));
  EXPECT_EQ(calibrated, scales);
}

TEST_P(cases, masks_come_back_finite) {
  expect_back<fb::f16, std::int8_t>(-65504, -65504, target());
  expect_back<fb::f16, fb::int4x2>(-61440, -65504, target());
  expect_back<fb::bf16, std::int8_t>(fb::limits<fb::bf16>::lowest, fb::limits<fb::bf16>::lowest, target());

  std::vector<fb::f16> x(length, fb::value_cast<fb::f16>(-65504.0));
  fb::per_tensor chosen;
  ASSERT_OK(fb::choose_qparams<std::int8_t>(x, chosen, fb::recipe::symmetric, target()));
  ASSERT_OK(fb::fake_quantize<std::int8_t>(x, x, chosen, target()));
  EXPECT_EQ(unpacked(x), all(0xFBFF));
}

TEST_P(cases, a_finite_fp64_number_is_not_called_infinite) {
  std::vector<std::int8_t> q(length);
  fb::per_tensor chosen;
  for (const std::size_t index : {std::size_t{5}, length - 1}) {
    for (const auto& [value, cause] : {std::pair{-1e300, fb::errc::out_of_range}, {HUGE_VAL, fb::errc::non_finite}}) {
      std::vector<double> x(length, 1);
      x[index] = value;
      EXPECT_TRUE(gives(fb::quantize_dynamic(x, q, chosen, target()), cause, index));
      EXPECT_TRUE(gives(fb::quantize(x, q, chosen, fb::non_finite::error, target()), cause, index));
      EXPECT_TRUE(gives(fb::reference::quantize_dynamic(x, q, chosen), cause, index));
    }
  }
}

TEST_P(cases, f16_second_moments_stay_above_zero) {
  std::vector<float> p(length);
  std::vector<fb::f16> m(length);
  std::vector<fb::f16> v(length);
  ASSERT_OK(fb::adam_step(std::vector<float>(length), p, m, v, fb::adamw{}, fb::step{1}, target()));
  EXPECT_EQ(unpacked(v), all(0));
  ASSERT_OK(fb::adam_step(std::vector<float>(length, 1e-3F), p, m, v, fb::adamw{}, fb::step{1}, target()));
  EXPECT_EQ(unpacked(v), all(1));
  ASSERT_OK(fb::adam_step(std::vector<float>(length), p, m, v, fb::adamw{}, fb::step{2}, target()));
  for (const float value : p) ASSERT_NEAR(value, -0.0015, 0.0005);
}

// The checksum's program checks the same after every operation.
TEST_P(cases, exception_flags_stay_as_they_were) {
  const std::vector<float> ones(10, 1);
  std::vector<std::int8_t> q(10);
  std::vector<float> p(10), scales(2);
  std::vector<fb::f16> m(10), v(10);
  for (const int before : {0, FE_OVERFLOW | FE_INEXACT}) {
    std::feclearexcept(FE_ALL_EXCEPT);
    std::feraiseexcept(before);
    ASSERT_OK(fb::quantize_dynamic(fb::view(ones.data(), {2, 5}), q, fb::per_token(scales), target()));
    ASSERT_OK(fb::adam_step(ones, p, m, v, fb::adamw{1, 0.5, 0.5, 0, 0}, fb::step{1}, target()));
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), before);
  }
}

}  // namespace
}  // namespace cases_test
