// Stochastic `quantize_dynamic` clips nothing, unless a recipe or a rule is named.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"

namespace unbiased_test {
namespace {

SUITE_ON_EACH_TARGET(unbiased);

using floats = std::vector<float>;

constexpr std::int64_t length = 1024;

floats normal_values(double mean = 0) {
  floats x(length);
  EXPECT_TRUE(fb::reference::materialize(fb::defer(x.size(), fb::normal{mean, 1}, 1), x).ok());
  return x;
}

/// What `x` comes back as if every element gets `draw`. 0 rounds away from zero, and 65535 towards it.
template <class Code, class Scheme, class... Options>
floats round_trip(const floats& x, const Scheme& scheme, std::uint16_t draw, const Options&... options) {
  std::vector<Code> room(x.size());
  const fb::view codes(room.data(), x.size());
  floats back(x.size());
  EXPECT_TRUE(
      gives(fb::quantize_dynamic(x, codes, scheme, fb::noise(std::vector<std::uint16_t>(x.size(), draw)), options...),
            fb::errc::ok));
  EXPECT_TRUE(fb::reference::dequantize(codes, back, scheme).ok());
  return back;
}

/// How many values do not lie between the two that they can come back as.
template <class Code, class Scheme, class... Options>
int clipped(const floats& x, const Scheme& scheme, const Options&... options) {
  const floats outer = round_trip<Code>(x, scheme, 0, options...),
               inner = round_trip<Code>(x, scheme, 0xFFFF, options...);
  int count = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    // A draw resolves 2^-16 of a gap.
    const float slack = 1e-4F;
    count += x[i] > std::max(outer[i], inner[i]) + slack || x[i] < std::min(outer[i], inner[i]) - slack ? 1 : 0;
  }
  return count;
}

TEST_P(unbiased, no_scheme_clips_by_default) {
  for (const double mean : {0.0, 2.0, -9.0}) {
    const floats x = normal_values(mean);
    floats scales(length / 32), tensor_scale(1);
    std::vector<fb::bf16> rough(length / 32), lows(length / 32);
    std::vector<fb::e8m0fnu> powers(length / 32);
    std::vector<fb::e4m3fn> eighths(length / 16);
    std::vector<std::int8_t> zeros(length / 32);
    EXPECT_EQ(clipped<fb::int4x2>(x, fb::per_block(scales, 0, 32), target()), 0);
    EXPECT_EQ(clipped<fb::int4x2>(x, fb::per_block(rough, zeros, 0, 32), target()), 0);
    EXPECT_EQ(clipped<fb::int2x4>(x, fb::per_block(powers, zeros, 0, 32), target()), 0);
    EXPECT_EQ(clipped<std::int8_t>(x, fb::per_token(fb::view(scales.data(), 1)), target()), 0);
    EXPECT_EQ(clipped<fb::e4m3fn>(x, fb::per_block(rough, 0, 32), target()), 0);
    EXPECT_EQ(clipped<fb::e4m3fn>(x, fb::mx(powers), target()), 0);
    EXPECT_EQ(clipped<fb::e2m1x2>(x, fb::mx(powers), target()), 0);
    ASSERT_OK(fb::nvfp4_tensor_scale(x, tensor_scale[0]));
    EXPECT_EQ(clipped<fb::e2m1x2>(x, fb::nvfp4(eighths, 0, tensor_scale[0]), target()), 0);
    EXPECT_EQ(clipped<std::uint8_t>(x, fb::per_block(rough, fb::offsets(lows), 0, 32), target()), 0);
    EXPECT_EQ(clipped<std::uint8_t>(x, fb::per_block(rough, fb::float_zero_points(lows), 0, 32), target()), 0);
  }
}

TEST_P(unbiased, a_named_recipe_or_rule_stands_and_so_does_a_scale_that_clips_nothing) {
  const floats x = normal_values();
  floats scales(length / 32), nearest(length / 32);
  std::vector<fb::e8m0fnu> powers(length / 32);
  std::vector<fb::e4m3fn> eighths(length / 16);
  EXPECT_GT(clipped<fb::e2m1x2>(x, fb::mx(powers, 0, fb::mx_rule::floor), target()), 0);
  EXPECT_GT(clipped<fb::e2m1x2>(x, fb::nvfp4(eighths, 0, 0.01F, fb::nvfp4_rule::torchao), target()), 0);
  EXPECT_GT(clipped<fb::int4x2>(x, fb::per_block(scales, 0, 32), fb::recipe::symmetric, target()), 0);
  ASSERT_OK(fb::reference::choose_qparams<fb::int4x2>(x, fb::per_block(nearest, 0, 32)));
  EXPECT_EQ(scales, nearest);
  EXPECT_EQ(clipped<fb::e4m3fn>(x, fb::per_block(scales, 0, 32), target()), 0);
  ASSERT_OK(fb::reference::choose_qparams<fb::e4m3fn>(x, fb::per_block(nearest, 0, 32)));
  EXPECT_EQ(scales, nearest);
}

TEST_P(unbiased, scales_have_known_answers) {
  floats scale(1);
  std::vector<std::int8_t> zero(1);
  round_trip<fb::int4x2>({-1, 14}, fb::per_token(scale), 0, target());
  EXPECT_EQ(scale[0], 2);
  // The exact zero point is 1.4 steps up. With one step below it, the scale would be 1.4.
  round_trip<fb::int4x2>({-1.4F, 13.6F}, fb::per_token(scale, zero), 0, target());
  EXPECT_EQ(scale[0], 13.6F / 13);
  EXPECT_EQ(zero[0], -6);
}

content any_values(trial& t) { return t.pick({content::values, content::values, content::extreme}); }

template <class In, class Code, class Scale>
void compare_affine(fb::isa set) {
  for_lengths_and_shapes(set, 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, any_values(t));
    const auto out = t.output<Code>(shape);
    const grouping by = blocks_of(t, shape, t.pick<std::int64_t>({3, 16, 32, 64}));
    const auto scheme = fb::per_block(t.output<Scale>(by.count), t.output<std::int32_t>(by.count), by.axis, by.rows);
    const fb::stochastic rng = t.pick_stochastic();
    if constexpr (fb::detail::format<Code>::is_float) {
      ASSERT_AGREES(t, quantize_dynamic, in, out, scheme, rng);
    } else {
      const fb::qrange range = t.one_in(4) ? fb::qrange{0, 1 + t.below(3)} : pick_qrange<Code>(t);
      const fb::min_scale least{t.pick({0.0, 0.0, 0.3})};
      ASSERT_AGREES(t, quantize_dynamic, in, out, scheme, rng, range, least);
    }
  });
}

TEST_P(unbiased, recipes_agree) {
  compare_affine<float, fb::int4x2, float>(target());
  compare_affine<fb::f16, std::int8_t, fb::f16>(target());
  compare_affine<float, std::int32_t, fb::e8m0fnu>(target());
  compare_affine<fb::bf16, fb::e4m3fn, fb::bf16>(target());
}

TEST_P(unbiased, block_formats_and_offsets_agree) {
  for_lengths_and_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, any_values(t));
    const auto fp4 = t.output<fb::e2m1x2>(shape);
    const auto bytes = t.output<std::uint8_t>(shape);
    const grouping by = blocks_of(t, shape, 32), narrow = blocks_of(t, shape, 16);
    const auto mx = fb::mx(t.output<fb::e8m0fnu>(by.count), by.axis);
    const auto nvfp4 = fb::nvfp4(t.output<fb::e4m3fn>(narrow.count), narrow.axis, t.pick({0.003F, 1.0F}));
    const auto shifted =
        fb::per_block(t.output<fb::bf16>(by.count), fb::offsets(t.output<fb::bf16>(by.count)), by.axis, 32);
    const auto moved =
        fb::per_block(t.output<fb::f16>(by.count), fb::float_zero_points(t.output<fb::f16>(by.count)), by.axis, 32);
    const fb::stochastic rng = t.pick_stochastic();
    ASSERT_AGREES(t, quantize_dynamic, in, fp4, mx, rng);
    ASSERT_AGREES(t, quantize_dynamic, in, fp4, nvfp4, rng);
    ASSERT_AGREES(t, quantize_dynamic, in, bytes, shifted, rng);
    ASSERT_AGREES(t, quantize_dynamic, in, bytes, moved, rng);
  });
}

}  // namespace
}  // namespace unbiased_test
