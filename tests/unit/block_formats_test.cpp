// MX and NVFP4.
#include <cmath>
#include <fewbits/fewbits.hpp>

#include "support/groupings.hpp"

namespace block_formats_test {
namespace {

SUITE_ON_EACH_TARGET(block_formats);

template <class In, class Code>
void compare_mx(fb::isa set) {
  SCOPED_TRACE(fb::type_name<Code>());
  for_lengths_and_shapes(set, 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, t.pick({content::specials, content::extreme}));
    const auto codes = t.output<Code>(shape);
    const auto back = t.output<In>(shape);
    const grouping by = blocks_of(t, shape, 32);
    const auto scales = t.output<fb::e8m0fnu>(by.count);
    const auto scheme = fb::mx(scales, by.axis, t.pick({fb::mx_rule::floor, fb::mx_rule::ceil}));
    ASSERT_AGREES(t, quantize, in, codes, scheme);
    ASSERT_AGREES(t, dequantize, codes, back, scheme);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme);
    ASSERT_OK(t.outcome);
  });
}

TEST_P(block_formats, mx_agrees) {
  compare_mx<float, fb::e4m3fn>(target());
  compare_mx<fb::bf16, fb::e3m2fn>(target());
  compare_mx<float, fb::e2m1x2>(target());
}

TEST_P(block_formats, nvfp4_agrees) {
  for_lengths_and_shapes(target(), 40, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.pick({content::values, content::specials, content::extreme}));
    const auto codes = t.output<fb::e2m1x2>(shape);
    const auto back = t.output<float>(shape);
    const grouping by = blocks_of(t, shape, 16);
    const auto scales = t.output<fb::e4m3fn>(by.count);
    auto& tensor_scale = t.object<float>();
    ASSERT_AGREES(t, nvfp4_tensor_scale, in, tensor_scale, fb::non_finite::skip);
    const auto scheme = fb::nvfp4(scales, by.axis, t.one_in(3) ? 1.0F : tensor_scale);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, fb::non_finite::allow);
    ASSERT_AGREES(t, dequantize, codes, back, scheme);
  });
}

template <class Code>
int mx_scale(float absmax, fb::mx_rule rule, fb::isa set) {
  std::vector<fb::e8m0fnu> scale(1);
  EXPECT_TRUE(fb::choose_qparams<Code>(std::vector<float>{0, -absmax}, fb::mx(scale, -1, rule), set).ok());
  return scale[0].bits - 127;
}

TEST_P(block_formats, mx_scales_follow_both_rules) {
  constexpr auto down = fb::mx_rule::floor;
  constexpr auto up = fb::mx_rule::ceil;
  EXPECT_EQ(mx_scale<fb::e4m3fn>(1.99F, down, target()), -8);
  EXPECT_EQ(mx_scale<fb::e5m2>(1, down, target()), -15);
  EXPECT_EQ(mx_scale<fb::e2m3fn>(1, down, target()), -2);
  EXPECT_EQ(mx_scale<fb::e3m2fn>(1, down, target()), -4);
  EXPECT_EQ(mx_scale<fb::e2m1x2>(7, down, target()), 0);
  EXPECT_EQ(mx_scale<fb::e2m1x2>(6, up, target()), 0);
  EXPECT_EQ(mx_scale<fb::e2m1x2>(6.000001F, up, target()), 1);
  EXPECT_EQ(mx_scale<fb::e4m3fn>(0, down, target()), -127);
  EXPECT_EQ(mx_scale<fb::e4m3fn>(INFINITY, down, target()), 128);
}

TEST_P(block_formats, nvfp4_has_known_scales) {
  std::vector<float> x(17, 0);
  x[3] = -5376;
  float tensor_scale = 0;
  ASSERT_OK(fb::nvfp4_tensor_scale(x, tensor_scale, target()));
  EXPECT_EQ(tensor_scale, 2);
  std::vector<fb::e4m3fn> scales(2);
  ASSERT_OK(fb::choose_qparams<fb::e2m1x2>(x, fb::nvfp4(scales, 0, tensor_scale), target()));
  EXPECT_EQ(fb::to_float(scales[0]), 448);
  EXPECT_EQ(fb::to_float(scales[1]), 0x1p-6F);
}

TEST_P(block_formats, choosing_fills_the_tensor_scale_each_time) {
  std::vector<float> x(1 << 14), back(x.size()), tensor_scale(1);
  std::vector<fb::e2m1x2> codes(x.size() / 2);
  const auto scheme = fb::nvfp4(std::vector<fb::e4m3fn>(x.size() / 16), -1, tensor_scale);
  for (const double deviation : {0.005, 10000.0}) {
    ASSERT_OK(fb::reference::materialize(fb::defer(x.size(), fb::normal{0, deviation}, 1), x));
    ASSERT_OK(fb::quantize_dynamic(x, codes, scheme, target()));
    ASSERT_OK(fb::dequantize(codes, back, scheme, target()));
    fb::error_report report;
    float wanted = 0;
    ASSERT_OK(fb::reference::measure_error(x, back, report));
    ASSERT_OK(fb::reference::nvfp4_tensor_scale(x, wanted));
    EXPECT_NEAR(report.snr_db, 20.4, 0.1);
    EXPECT_EQ(tensor_scale[0], wanted);
  }
  const std::vector<float> before = tensor_scale;
  x.assign(x.size(), 1);
  x[5] = NAN;
  EXPECT_TRUE(gives(fb::quantize_dynamic(x, codes, scheme, target()), fb::errc::non_finite, 5));
  EXPECT_EQ(tensor_scale, before);
  EXPECT_TRUE(
      gives(fb::quantize_dynamic(x, codes, fb::nvfp4(scheme.scales, -1, back), target()), fb::errc::scale_count));
  EXPECT_TRUE(gives(fb::dequantize(codes, x, fb::nvfp4(scheme.scales, -1, back), target()), fb::errc::scale_count));
  EXPECT_TRUE(gives(fb::quantize_dynamic(x, codes, fb::nvfp4(scheme.scales, -1, fb::view(x.data(), 1)), target()),
                    fb::errc::overlap));
}

TEST_P(block_formats, a_chosen_tensor_scale_agrees) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.pick({content::values, content::specials, content::extreme}));
    const auto codes = t.output<fb::e2m1x2>(shape);
    const grouping by = blocks_of(t, shape, 16);
    const auto ranges = t.input<fb::range>(by.count, content::ranges);
    const auto scheme = fb::nvfp4(t.output<fb::e4m3fn>(by.count), by.axis, t.output<float>(1));
    const fb::non_finite handling = t.pick({fb::non_finite::allow, fb::non_finite::skip, fb::non_finite::error});
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, handling);
    ASSERT_AGREES(t, choose_qparams<fb::e2m1x2>, ranges, scheme);
  });
}

}  // namespace
}  // namespace block_formats_test
