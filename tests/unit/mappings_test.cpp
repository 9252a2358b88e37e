// Float zero points, offsets and code books.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/weights.hpp>
#include <utility>

#include "support/groupings.hpp"

namespace mappings_test {
namespace {

SUITE_ON_EACH_TARGET(mappings);

/// Blocks reach every way in which kernels read qparams. search_test.cpp has the other groupings.
grouping pick_blocks(trial& t, const fb::dims& shape) {
  return blocks_of(t, shape, t.pick<std::int64_t>({1, 3, 9, 16, 32, 64, 100}));
}

TEST_P(mappings, float_zero_points_agree) {
  for_lengths_and_shapes(target(), 40, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, content::specials);
    const auto finite = t.input<fb::f16>(shape, t.pick({content::values, content::extreme}));
    const auto codes = t.output<fb::uint4x2>(shape);
    const auto back = t.output<float>(shape);
    const grouping by = pick_blocks(t, shape);
    const auto scales = t.output<fb::f16>(by.count, content::scales);
    const auto scheme =
        fb::per_block(scales, fb::float_zero_points(t.output<fb::f16>(by.count, content::values)), by.axis, by.rows);
    const fb::arithmetic scaling = pick_arithmetic(t);
    const fb::stochastic rng = t.pick_stochastic();
    ASSERT_AGREES(t, quantize, in, codes, scheme, scaling, rng);
    ASSERT_AGREES(t, dequantize, codes, back, scheme);
    ASSERT_AGREES(t, quantize_dynamic, finite, codes, scheme, rng);
  });
}

TEST_P(mappings, offsets_agree) {
  for_lengths_and_shapes(target(), 40, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.pick({content::specials, content::extreme}));
    const auto codes = t.output<std::int8_t>(shape);
    const auto back = t.output<float>(shape);
    const grouping by = pick_blocks(t, shape);
    const auto scales = t.output<fb::bf16>(by.count, content::scales);
    const auto scheme =
        fb::per_block(scales, fb::offsets(t.output<fb::bf16>(by.count, content::values)), by.axis, by.rows);
    const fb::qrange range = pick_qrange<std::int8_t>(t);
    auto& report = t.object<fb::error_report>();
    ASSERT_AGREES(t, fake_quantize<std::int8_t>, in, back, scheme, range);
    ASSERT_AGREES(t, measure_error<std::int8_t>, in, report, scheme, range);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, range, fb::non_finite::skip);
    ASSERT_AGREES(t, dequantize, codes, back, scheme);
  });
}

std::vector<float> pick_levels(trial& t) {
  std::vector<float> levels(static_cast<std::size_t>(2 + t.below(15)));
  float next = t.pick({-1.0F, -8.0F, 0.0F, 0.25F, -100.0F});
  for (float& level : levels) level = std::exchange(next, next + static_cast<float>(1 + t.below(8)) / 8);
  return levels;
}

TEST_P(mappings, code_books_agree) {
  for_lengths_and_shapes(target(), 40, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::bf16>(shape, t.pick({content::specials, content::extreme}));
    const auto codes = t.output<fb::uint4x2>(shape);
    const auto bytes = t.output<std::uint8_t>(shape);
    const auto back = t.output<float>(shape);
    const grouping by = pick_blocks(t, shape);
    const auto scales = t.output<float>(by.count, content::scales);
    const auto scheme = fb::per_block(scales, t.one_in(3) ? fb::nf4 : fb::code_book(pick_levels(t)), by.axis, by.rows);
    const auto whole = fb::per_group(fb::by_tensor{}, t.input<double>(1, content::scales),
                                     fb::offsets(t.input<double>(1, content::values)));
    auto& report = t.object<fb::error_report>();
    ASSERT_AGREES(t, dequantize, bytes, back, scheme);
    ASSERT_AGREES(t, requantize, codes, bytes, whole, scheme);
    ASSERT_AGREES(t, measure_error<fb::uint4x2>, in, report, scheme);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, fb::non_finite::skip);
  });
}

TEST_P(mappings, a_range_need_not_hold_zero) {
  std::vector<float> x(16), back(16), scale(1), zero(1);
  patterns ramp(16);
  for (std::size_t i = 0; i < 16; ++i) x[i] = 10 + 0.1F * static_cast<float>(ramp[i] = i);
  std::vector<fb::uint4x2> codes(8);
  const auto check = [&](const auto& scheme, float wanted_zero) {
    ASSERT_OK(fb::quantize_dynamic(x, codes, scheme, target()));
    EXPECT_EQ(unpacked(codes), ramp);
    EXPECT_FLOAT_EQ(scale[0], 0.1F);
    EXPECT_FLOAT_EQ(zero[0], wanted_zero);
    ASSERT_OK(fb::dequantize(codes, back, scheme, target()));
    for (std::size_t i = 0; i < 16; ++i) EXPECT_FLOAT_EQ(back[i], x[i]);
    scale[0] = zero[0] = 0;
    ASSERT_OK(fb::choose_qparams<fb::uint4x2>(std::vector<fb::range>{{10, 11.5}}, scheme, target()));
    EXPECT_FLOAT_EQ(zero[0], wanted_zero);
  };
  check(fb::per_token(scale, fb::offsets(zero)), 10);
  check(fb::per_token(scale, fb::float_zero_points(zero)), -100);
}

TEST_P(mappings, a_constant_group_comes_back) {
  const std::vector<float> x{3e-9F, -7, 0, 1e30F};
  std::vector<float> back(4), scales(4), zeros(4);
  const auto scheme = fb::per_channel(scales, fb::offsets(zeros), 0);
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(x, scheme, target()));
  ASSERT_OK(fb::fake_quantize<std::uint8_t>(x, back, scheme, target()));
  EXPECT_EQ(back, x);
}

TEST_P(mappings, nf4_takes_the_nearest_level_under_the_absmax) {
  const std::vector<float> x{-2, 1.5, 0.0795F, 0.0797F, 0, 0, 0, 0};
  std::vector<float> scales(2), back(8);
  std::vector<fb::uint4x2> codes(4);
  const auto scheme = fb::per_block(scales, fb::nf4, 0, 4);
  ASSERT_OK(fb::quantize_dynamic(x, codes, scheme, target()));
  EXPECT_EQ(scales, (std::vector<float>{2, 0}));
  EXPECT_EQ(unpacked(codes), (patterns{0, 14, 7, 8, 7, 7, 7, 7}));
  ASSERT_OK(fb::dequantize(codes, back, scheme, target()));
  EXPECT_EQ(back[1], 2 * 0.7229568362236023F);
}

TEST_P(mappings, bad_books_and_zeros_are_refused) {
  const std::vector<float> x(8);
  std::vector<float> scales(2, 1), zeros{0, INFINITY};
  std::vector<fb::uint2x4> codes(2);
  const std::vector<float> bad_books[] = {
      {}, {1}, {0, -0.0F}, {2, 1}, {0, INFINITY}, {NAN, 1}, {1, 2, 3, 4, 5}, std::vector<float>(17)};
  for (const auto& levels : bad_books) {
    const auto scheme = fb::per_block(scales, fb::code_book(levels), 0, 4);
    EXPECT_TRUE(gives(fb::quantize_dynamic(x, codes, scheme, target()), fb::errc::invalid_code_book));
    EXPECT_TRUE(gives(fb::reference::quantize(x, codes, scheme), fb::errc::invalid_code_book));
  }
  EXPECT_TRUE(gives(fb::quantize(x, codes, fb::per_block(scales, fb::offsets(zeros), 0, 4), target()),
                    fb::errc::invalid_zero_point, 1));
}

}  // namespace
}  // namespace mappings_test
