// Stochastic rounding, and the stream behind it.
#include <cmath>
#include <fewbits/draws.hpp>

#include "conversions.hpp"

namespace stochastic_test {
namespace {

SUITE_ON_EACH_TARGET(stochastic);

TEST_P(stochastic, to_every_type_agrees) {
  narrow_floats::for_each([](auto out) { compare_stochastic<float, decltype(out)>(target()); });
  compare_stochastic<double, float>(target());
  compare_stochastic<double, fb::bf16>(target());
  compare_stochastic<double, fb::f16>(target());
  compare_stochastic<fb::bf16, fb::e4m3fn>(target());
}

// Philox's widest step is 256 elements.
TEST_P(stochastic, bf16_agrees_at_every_length) {
  for (std::int64_t length = 0; length <= 530; ++length) {
    trial t(target(), length);
    const auto in = t.input<float>(length, content::bits);
    const auto out = t.output<fb::bf16>(length);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::generator engine = t.pick({fb::generator::philox10, fb::generator::philox7, fb::generator::ars7});
    ASSERT_AGREES(t, convert, in, out, rng, engine);
  }
}

TEST_P(stochastic, bf16_agrees_in_any_box_and_layout) {
  for (std::int64_t seed = 0; seed < 80; ++seed) {
    trial t(target(), seed, seed % 2 == 0);
    const fb::dims shape = t.shape(0, 9000);
    const auto in = t.input<float>(shape, content::bits);
    const auto out = t.output<fb::bf16>(shape);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(shape);
    ASSERT_AGREES(t, convert, in, out, rng, box);
  }
}

TEST_P(stochastic, works_in_place) {
  for (const std::int64_t length : {1, 65, 200, 5003}) {
    trial t(target(), length);
    const auto both = t.in_place<float, fb::bf16>(length, content::specials);
    const fb::stochastic rng = t.pick_stochastic();
    ASSERT_AGREES(t, convert, both.first, both.second, rng);
  }
}

TEST_P(stochastic, callers_noise_agrees) {
  for_lengths_and_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, content::specials);
    const auto out = t.output<fb::bf16>(shape);
    const fb::noise draws(t.input<std::uint16_t>(shape, content::bits));
    ASSERT_AGREES(t, convert, in, out, draws);
  });
}

TEST_P(stochastic, draws_agree) {
  for_lengths_and_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto out = t.output<std::uint16_t>(shape);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(shape);
    ASSERT_AGREES(t, draws, out, rng, box);
  });
}

/// The mean of `x` rounded with each of the 65,536 draws.
template <class Out>
double mean_over_all_draws(float x, fb::isa set) {
  static const auto draws = packed<std::uint16_t>(all_patterns<std::uint16_t>());
  const std::vector<float> in(draws.size(), x);
  std::vector<Out> out(draws.size() * fb::limits<Out>::bits / 8 / sizeof(Out));
  EXPECT_TRUE(fb::convert(in, out, fb::noise(draws), fb::overflow::unchecked, set).ok());
  // Low draws go away from zero, so there are two runs.
  const patterns codes = unpacked(out);
  const auto split = std::count(codes.begin(), codes.end(), codes.front());
  EXPECT_EQ(std::count(codes.begin() + split, codes.end(), codes.back()), 65536 - split);
  const auto value_of = [](std::uint64_t code) { return fb::value_cast<double>(from_bits<Out>(code)); };
  return (value_of(codes.front()) * static_cast<double>(split) +
          value_of(codes.back()) * static_cast<double>(65536 - split)) /
         65536;
}

TEST_P(stochastic, bf16_is_exactly_unbiased) {
  for (const std::uint64_t bits : {0x3F800000U, 0x3F800001U, 0xBF80FFFFU, 0x3FFF8000U, 0x00001234U, 0x7F7EABCDU}) {
    const auto x = from_bits<float>(bits);
    EXPECT_EQ(mean_over_all_draws<fb::bf16>(x, target()), x);
  }
}

TEST_P(stochastic, every_target_keeps_the_bias_bound) {
  narrow_floats::for_each([](auto out) {
    using type = decltype(out);
    using limits = fb::limits<type>;
    for (const double wanted :
         {1.2345678, limits::max * 0.777777, limits::min_normal * (limits::lowest < 0 ? -0.3333333 : 1.3333333)}) {
      const auto x = static_cast<float>(wanted);
      const double gap =
          std::max(std::exp2(std::floor(std::log2(std::abs(double{x})))), limits::min_normal) * limits::epsilon;
      EXPECT_LE(std::abs(mean_over_all_draws<type>(x, target()) - x), gap * 0x1p-17)
          << fb::type_name<type>() << " " << x;
    }
  });
}

}  // namespace
}  // namespace stochastic_test
