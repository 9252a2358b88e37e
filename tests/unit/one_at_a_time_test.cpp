// value.hpp's draws, codes and samples, against the references' calls on tensors.
#include <cfenv>
#include <cmath>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace one_at_a_time_test {
namespace {

constexpr std::size_t count = 96;

#if FEWBITS_CONSTANT_BITS
static_assert(fb::value_cast<fb::e4m3fn>(1.01, fb::draw{0}).bits == 0x39);
static_assert(fb::to_float(fb::f16{1}) == 0x1p-24F);
static_assert(fb::quantize_value<std::int8_t>(-1.3F, 0.25F, 3) == -2);
static_assert(fb::quantize_value<std::int8_t>(3e38F, 1e-38F) == 127);
static_assert(fb::dequantize_value(fb::int4x2{0xF}, 0.25F, 3) == -1.0F);
#endif

TEST(one_at_a_time, draws_are_those_of_the_stream_from_any_place) {
  for (int seed = 0; seed < 30; ++seed) {
    trial t(fb::isa::scalar, seed);
    const fb::stochastic rng = t.pick_stochastic();
    const auto engine = static_cast<fb::generator>(seed % 3);
    std::vector<std::uint16_t> wanted(count + 7);
    ASSERT_OK(fb::reference::draws(wanted, rng, engine));
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_EQ(fb::draw_at(rng, i, engine).bits, wanted[i]);
      const fb::draw_block block = fb::draws_at(rng, i, engine);
      for (std::size_t k = 0; k < 8; ++k) ASSERT_EQ(block[k].bits, wanted[i + k]);
    }
  }
}

/// Values whose quotients lie on ties and beside them, and any patterns.
template <class Value>
std::vector<Value> values_under(trial& t, double scale) {
  std::vector<Value> values(count);
  for (Value& x : values) {
    const double steps = std::ldexp(static_cast<double>(t.below(1200) - 600), t.pick({-1, -1, -5, -18, 7, 23}));
    const double special = t.pick<double>({0, -0.0, HUGE_VAL, -HUGE_VAL, NAN, -NAN});
    x = t.one_in(6) ? from_bits<Value>(t.random()) : fb::value_cast<Value>(t.one_in(10) ? special : steps * scale);
  }
  return values;
}

template <class Value, class Code, class Scale>
void compare_codes() {
  SCOPED_TRACE(fb::type_name<Code>());
  for (int seed = 0; seed < 60; ++seed) {
    trial t(fb::isa::scalar, seed);
    const double size = t.pick({1.0, 0.0123, -0.3, 0.0, 0x1.1p-126, 0x1.3p-63, 0x1p-62, 0x1p62, 0x1.fp62, 0x1.7p126});
    const auto scale =
        fb::value_cast<Scale>(std::is_same_v<Scale, fb::e8m0fnu> ? std::abs(size) : size, fb::overflow::saturate);
    const content zeros = zero_points_for<Code>();
    const std::int64_t zero =
        t.pick({zeros.lowest, zeros.highest, zeros.lowest + t.below(zeros.highest - zeros.lowest + 1)});
    const fb::per_tensor scheme(std::vector<Scale>{scale}, std::vector<std::int64_t>{zero});
    const std::vector<Value> in = values_under<Value>(t, fb::value_cast<double>(scale));
    const fb::arithmetic scaling = pick_arithmetic(t);
    const fb::stochastic rng = t.pick_stochastic();
    auto nearest = packed<Code>(patterns(count)), drawn = nearest, any = nearest;
    for (Code& code : any) code = from_bits<Code>(t.random());
    std::vector<Value> back(count);
    ASSERT_OK(fb::reference::quantize(in, nearest, scheme, scaling, fb::allow_zero_scales));
    ASSERT_OK(fb::reference::quantize(in, drawn, scheme, rng, fb::allow_zero_scales));
    ASSERT_OK(fb::reference::dequantize(any, back, scheme));
    const patterns codes = unpacked(any);
    patterns found[3];
    std::fesetround(t.pick({FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}));
    for (std::size_t i = 0; i < count; ++i) {
      found[0].push_back(bits_of(fb::quantize_value<Code>(in[i], scale, zero, scaling)));
      found[1].push_back(bits_of(fb::quantize_value<Code>(in[i], scale, fb::draw_at(rng, i), zero)));
      found[2].push_back(bits_of(fb::dequantize_value<Value>(from_bits<Code>(codes[i]), scale, zero)));
    }
    std::fesetround(FE_TONEAREST);
    ASSERT_EQ(found[0], unpacked(nearest)) << seed;
    ASSERT_EQ(found[1], unpacked(drawn)) << seed;
    ASSERT_EQ(found[2], unpacked(back)) << seed;
  }
}

TEST(one_at_a_time, codes_agree_in_every_rounding_direction) {
  compare_codes<float, std::int8_t, float>();
  compare_codes<fb::bf16, fb::uint4x2, fb::f16>();
  compare_codes<fb::f16, fb::int2x4, fb::bf16>();
  compare_codes<float, std::uint16_t, double>();
  compare_codes<double, std::int32_t, float>();
  compare_codes<float, fb::e4m3fn, fb::e8m0fnu>();
  compare_codes<float, fb::e5m2fnuz, float>();
  compare_codes<float, fb::e2m1x2, float>();
}

TEST(one_at_a_time, options_that_do_not_fit_the_code_are_cut) {
  EXPECT_EQ(fb::quantize_value<std::int8_t>(-1000.0F, 1.0F, fb::qrange{-127, 127}), -127);
  EXPECT_EQ(fb::quantize_value<std::int8_t>(1000.0F, 1.0F, fb::qrange{INT64_MIN, 300}), 127);
  EXPECT_EQ(fb::quantize_value<std::uint8_t>(-5.0F, 1.0F, UINT64_MAX), 250);
  EXPECT_EQ(fb::dequantize_value(std::int8_t{0}, 1.0F, INT64_MIN), 128.0F);
}

TEST(one_at_a_time, samples_are_those_of_materialize) {
  const fb::dims shape{INT64_C(1) << 20, INT64_C(1) << 20};
  const fb::deferred tensors[] = {
      fb::defer(shape, fb::constant{0.1}),        fb::defer(shape, fb::uniform{-1, -0.999}, 1),
      fb::defer(shape, fb::normal{1, 3}, 2, 3),   fb::defer(shape, fb::truncated_normal{0, 1, -1, 9}, 3),
      fb::defer(shape, fb::kaiming_uniform{}, 4), fb::defer(shape, fb::truncated_normal{0, 1, 8, 8.00001}, 5)};
  for (const fb::deferred& tensor : tensors) {
    const std::uint64_t first = (std::uint64_t{1} << 34) - 41;
    std::vector<double> wide(count);
    std::vector<fb::f16> half(count);
    ASSERT_OK(fb::reference::materialize(tensor, wide, fb::within({shape.product()}, {first})));
    ASSERT_OK(fb::reference::materialize(tensor, half, fb::within({shape.product()}, {first})));
    fb::sampler source;
    ASSERT_OK(fb::make_sampler(tensor, source));
    EXPECT_TRUE(
        gives(fb::make_sampler(fb::defer(shape, fb::uniform{1, 0}, 1), source), fb::errc::invalid_distribution));
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_EQ(bits_of(fb::value_at<double>(source, first + i)), bits_of(wide[i]));
      ASSERT_EQ(fb::value_at<fb::f16>(source, first + i).bits, half[i].bits);
    }
  }
}

}  // namespace
}  // namespace one_at_a_time_test
