// Scales of 0, e8m0 scales under any scheme, MXINT8, and NVIDIA's rule for NVFP4.
#include <cmath>
#include <fewbits/fewbits.hpp>

#include "support/groupings.hpp"

namespace scale_rules_test {
namespace {

SUITE_ON_EACH_TARGET(scale_rules);

TEST_P(scale_rules, scales_of_zero_agree) {
  for_lengths_and_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, content::specials);
    const auto codes = t.output<std::int8_t>(shape);
    const auto small = t.output<fb::e4m3fn>(shape);
    const grouping by = pick_grouping(t, shape);
    // As f16 patterns: 0, and subnormals that are normal in fp32.
    const auto scales = t.input<fb::f16>(by.count, {0, 2});
    const fb::arithmetic scaling = pick_arithmetic(t);
    with_scheme(by, scales, t.input<std::int8_t>(by.count, content::bits), [&](const auto& scheme) {
      ASSERT_AGREES(t, quantize, in, codes, scheme, scaling, fb::allow_zero_scales);
    });
    const fb::per_tensor whole{t.pick({0.0, -0.0, 0.5})};
    ASSERT_AGREES(t, quantize, in, small, whole, scaling, fb::allow_zero_scales);
  });
}

TEST_P(scale_rules, a_dead_group_gets_its_zero_point) {
  const std::vector<float> x{1, -INFINITY, 1, NAN};
  std::vector<float> scales{0, 0.25, -0.0F, 0}, back(4);
  const std::vector<std::int8_t> zero_points{5, 0, -7, 9};
  std::vector<std::int8_t> codes(4);
  const auto scheme = fb::per_channel(scales, zero_points, 0);
  EXPECT_TRUE(gives(fb::quantize(x, codes, scheme, target()), fb::errc::invalid_scale, 0));
  ASSERT_OK(fb::quantize(x, codes, scheme, fb::allow_zero_scales, target()));
  EXPECT_EQ(codes, (std::vector<std::int8_t>{5, -128, -7, 9}));
  ASSERT_OK(fb::fake_quantize<std::int8_t>(x, back, scheme, fb::allow_zero_scales, target()));
  EXPECT_EQ(back, (std::vector<float>{0, -32, 0, 0}));
  scales[3] = 1e-40F;
  EXPECT_TRUE(gives(fb::quantize(x, codes, scheme, fb::allow_zero_scales, target()), fb::errc::invalid_scale, 3));
}

TEST_P(scale_rules, e8m0_scales_agree_under_any_grouping) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::f16>(shape, t.pick({content::values, content::extreme}));
    const auto wide = t.input<float>(shape, content::extreme);
    const auto codes = t.output<fb::int4x2>(shape);
    const auto small = t.output<fb::e4m3fn>(shape);
    const auto back = t.output<float>(shape);
    const grouping by = t.one_in(2) ? blocks_of(t, shape, 32) : pick_grouping(t, shape);
    const auto scales = t.output<fb::e8m0fnu>(by.count, {0, 254});
    const auto zero_points = t.output<std::int8_t>(by.count, {-8, 7});
    const fb::recipe rule = t.pick({fb::recipe::minmax, fb::recipe::symmetric});
    with_scheme(by, scales, zero_points, [&](const auto& scheme) {
      ASSERT_AGREES(t, quantize, in, codes, scheme);
      ASSERT_AGREES(t, dequantize, codes, back, scheme);
      ASSERT_AGREES(t, choose_qparams<fb::int4x2>, wide, scheme, rule);
    });
    if (by.kind == grouping::block) {
      ASSERT_AGREES(t, quantize_dynamic, in, codes, fb::per_block(scales, zero_points, by.axis, by.rows), rule);
    }
    fb::per_tensor whole(t.output<fb::e8m0fnu>(1, {0, 1}));
    ASSERT_AGREES(t, quantize, wide, small, whole);
    ASSERT_AGREES(t, quantize_dynamic, wide, small, whole);
  });
}

TEST_P(scale_rules, a_recipe_rounds_an_e8m0_scale_up) {
  const std::vector<float> x{448, 449, 0, -1};
  std::vector<fb::e8m0fnu> scales(4);
  const auto scheme = fb::per_channel(scales, 0);
  ASSERT_OK(fb::choose_qparams<fb::e4m3fn>(x, scheme, target()));
  EXPECT_EQ(unpacked(scales), (patterns{127, 128, 127, 119}));
  std::vector<int> zeros(4);
  EXPECT_TRUE(
      gives(fb::choose_qparams<std::int8_t>(x, fb::per_channel(scales, zeros, 0), fb::recipe::executorch, target()),
            fb::errc::invalid_option));
  scales[2].bits = 0xFF;
  std::vector<fb::e4m3fn> codes(4);
  EXPECT_TRUE(gives(fb::quantize(x, codes, scheme, target()), fb::errc::invalid_scale, 2));
}

TEST_P(scale_rules, mxint8_agrees) {
  for_lengths_and_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::bf16>(shape, t.pick({content::values, content::specials, content::extreme}));
    const auto codes = t.output<std::int8_t>(shape);
    const auto back = t.output<fb::f16>(shape);
    const auto brain = t.output<fb::bf16>(shape);
    const grouping by = blocks_of(t, shape, 32);
    const auto scheme =
        fb::mx(t.output<fb::e8m0fnu>(by.count), by.axis, t.pick({fb::mx_rule::floor, fb::mx_rule::ceil}));
    ASSERT_AGREES(t, dequantize, codes, back, scheme);
    ASSERT_AGREES(t, quantize, in, codes, scheme);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme);
    ASSERT_AGREES(t, dequantize, codes, brain, scheme);
  });
}

TEST_P(scale_rules, mxint8_counts_64ths_of_the_power_of_two_of_the_absmax) {
  std::vector<float> x(64);
  x[0] = 5, x[1] = -7.99F, x[32] = 1.99F;
  std::vector<std::int8_t> codes(64);
  std::vector<fb::e8m0fnu> scales(2);
  ASSERT_OK(fb::quantize_dynamic(x, codes, fb::mx(scales), target()));
  EXPECT_EQ(unpacked(scales), (patterns{129, 127}));
  EXPECT_EQ(std::tuple(codes[0], codes[1], codes[32]), std::tuple(80, -128, 127));
  ASSERT_OK(fb::quantize_dynamic(x, codes, fb::mx(scales, -1, fb::mx_rule::ceil), target()));
  EXPECT_EQ(unpacked(scales), (patterns{130, 128}));
}

TEST_P(scale_rules, nvidias_rule_agrees) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.pick({content::values, content::specials, content::extreme}));
    const auto halves = t.input<fb::f16>(shape, content::extreme);
    const auto codes = t.output<fb::e2m1x2>(shape);
    const grouping by = blocks_of(t, shape, 16);
    const float tensor_scale = t.pick({1.0F, 37.0F, 300.0F, 1.1e6F, 3e6F, 0x1p-120F});
    const auto scheme = fb::nvfp4(t.output<fb::e4m3fn>(by.count), by.axis, tensor_scale, fb::nvfp4_rule::nvidia);
    const fb::arithmetic scaling = pick_arithmetic(t);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, fb::non_finite::allow, scaling);
    ASSERT_AGREES(t, choose_qparams<fb::e2m1x2>, halves, scheme);
  });
}

TEST_P(scale_rules, nvidias_scales_may_be_subnormal_or_zero) {
  std::vector<float> x(64), back(64);
  x[0] = 18 * 0x1p-9F, x[16] = -0x1p-10F, x[48] = 6;
  std::vector<fb::e2m1x2> codes(32);
  std::vector<fb::e4m3fn> scales(4);
  const auto scheme = fb::nvfp4(scales, -1, 1, fb::nvfp4_rule::nvidia);
  ASSERT_OK(fb::quantize_dynamic(x, codes, scheme, target()));
  EXPECT_EQ(unpacked(scales), (patterns{3, 0, 0, 0x38}));
  ASSERT_OK(fb::dequantize(codes, back, scheme, target()));
  x[16] = 0;
  EXPECT_EQ(back, x);
  EXPECT_TRUE(gives(fb::quantize(x, codes, fb::nvfp4(scales), target()), fb::errc::invalid_scale, 1));
}

}  // namespace
}  // namespace scale_rules_test
