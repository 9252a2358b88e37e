// Adam's moments in 8 bits.
#include "support/moments.hpp"

#include <cmath>
#include <fewbits/reference/reference.hpp>
#include <fewbits/update.hpp>

namespace moments_test {
namespace {

SUITE_ON_EACH_TARGET(moments);

/// Every short length, random shapes, and then rows of the lengths that matter to blocks and batches.
void for_moment_shapes(fb::isa set, const std::function<void(trial&, const fb::dims&)>& body) {
  for_lengths_and_shapes(set, 6, body);
  for (int seed = 0; seed < 30 && !testing::Test::HasFailure(); ++seed) {
    trial t(set, seed, /*has_strides=*/seed % 4 == 1);
    if (seed % 2 == 0) t.use_threads(3);
    body(t, moment_shape(t));
  }
}

template <class Gradient, class Parameter, class Optimizer>
void compare_steps(trial& t, const fb::dims& shape) {
  const auto g = t.input<Gradient>(shape, t.values_or_specials());
  const auto p = t.output<Parameter>(shape, t.values_or_specials());
  const auto state = random_moments(t, shape);
  const auto optimizer = t.pick<Optimizer>({{}, {0.1, 0.3, 0.5, 0, 0.2}, {1, 0, 0, 1e-3, 0}});
  const fb::gradient_factor factor{t.pick<double>({1, 1, 0.3, 0, 1e-21, 1e19, 1e30})};
  const auto handling = t.one_in(5) ? fb::non_finite::error : fb::non_finite::allow;
  const auto engine = t.pick({fb::generator::philox10, fb::generator::philox7, fb::generator::ars7});
  fb::stochastic rng = t.pick_stochastic();
  // Kernels make ARS's draws themselves where the stream starts on a block.
  if (t.one_in(2)) rng.offset &= ~std::uint64_t{7};
  const fb::within box = box_of_blocks(t, shape);
  for (const int step : {1, 1000})
    ASSERT_AGREES(t, adam_step, g, p, state, optimizer, fb::step{step}, rng, engine, box, factor, handling);
}

TEST_P(moments, a_step_agrees) {
  for_moment_shapes(target(), compare_steps<fb::bf16, fb::bf16, fb::adamw>);
  for_moment_shapes(target(), compare_steps<fb::f16, float, fb::adam>);
}

TEST_P(moments, quantizing_agrees) {
  for_moment_shapes(target(), [](trial& t, const fb::dims& shape) {
    const auto m = t.input<float>(shape, t.pick({content::values, content::specials, content::extreme, content::bits}));
    const auto v = t.input<float>(shape, t.pick({content::scales, content::specials, content::extreme, content::bits}));
    const auto state = random_moments(t, shape);
    ASSERT_AGREES(t, quantize_moments, m, v, state);
  });
}

TEST_P(moments, dequantizing_agrees) {
  for_moment_shapes(target(), [](trial& t, const fb::dims& shape) {
    const auto state = random_moments(t, shape);
    const auto m = t.output<float>(shape);
    const auto v = t.output<float>(shape);
    ASSERT_AGREES(t, dequantize_moments, state, m, v);
  });
}

using floats = std::vector<float>;

/// A matrix's 8-bit moments, which start as zeros.
struct stored {
  fb::dims shape;
  std::vector<std::int8_t> first = std::vector<std::int8_t>(shape.product());
  std::vector<std::uint8_t> second = std::vector<std::uint8_t>(shape.product());
  floats scales = floats(fb::moment_scale_count(shape));

  auto all() { return fb::quantized_moments(fb::view(first.data(), shape), fb::view(second.data(), shape), scales); }
};

TEST_P(moments, have_known_codes) {
  // From 1 to 4 are 2^24 patterns, so the gap is 65,794. 1.5 lies 63.75 gaps up, and 3 lies 191.25. The levels' rough
  // roots are 1, 1.251, 1.749 and 2, so the ratios are 2, -0.799, 0.006 and -2. Each code is 63.5 times its ratio.
  const floats v{1, 1.5F, 3, 4};
  const floats m{2, -1, 0.01F, -4};
  stored state{{1, 4}};
  ASSERT_OK(fb::quantize_moments(m, v, state.all(), target()));
  EXPECT_EQ(state.scales, (floats{1, 4, 2}));
  EXPECT_EQ(state.second, (std::vector<std::uint8_t>{0, 64, 191, 255}));
  EXPECT_EQ(state.first, (std::vector<std::int8_t>{127, -51, 0, -127}));
}

TEST_P(moments, keep_zeros_and_bad_elements_from_spoiling_a_block) {
  floats m{1, NAN, 1, 1, 0, 0, 0, 0};
  floats v{1, 1, INFINITY, -1, 0, 0, 0, 0};
  stored state{{2, 4}};
  ASSERT_OK(fb::quantize_moments(m, v, state.all(), target()));
  EXPECT_EQ(state.scales, (floats{0x1p-32F, 1, 1, 0, 0, 0x1p-40F}));
  ASSERT_OK(fb::dequantize_moments(state.all(), m, v, target()));
  EXPECT_EQ(m, (floats{1, 0, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(v, (floats{1, 0x1p-32F, 0x1p-32F, 0x1p-32F, 0, 0, 0, 0}));
}

TEST_P(moments, follow_fp32_moments) {
  constexpr int count = 600;
  trial t(target(), 1);
  floats g(count), m(count), v(count), exact(count), rough(count);
  stored state{{1, count}};
  for (int step = 1; step <= 200; ++step) {
    // Every 32nd gradient is 10,000 times the rest.
    for (std::size_t i = 0; i < count; ++i) g[i] = static_cast<float>(t.below(201) - 70) * (i % 32 == 0 ? 1 : 1e-4F);
    ASSERT_OK(fb::adam_step(g, exact, m, v, fb::adam{}, fb::step{step}, target()));
    ASSERT_OK(fb::adam_step(g, rough, state.all(), fb::adam{}, fb::step{step}, fb::stochastic{1}, target()));
  }
  double ratios = 0;
  for (std::size_t i = 0; i < count; ++i) ratios += rough[i] / exact[i];
  EXPECT_NEAR(ratios / count, 1, 0.02);
}

TEST_P(moments, shards_have_the_bits_of_the_whole) {
  constexpr std::int64_t rows = 5, columns = 900;
  trial t(target(), 2);
  const auto g = t.input<float>({rows, columns}, content::values);
  floats whole(rows * columns), pieces(whole);
  stored of_whole{{rows, columns}}, of_pieces{{rows, columns}};
  const auto step_box = [&](floats& p, stored& state, int step, const fb::dims& at, const fb::dims& size) {
    const auto part = [&](auto* data) { return fb::view(data, size, {columns, 1}, at[0] * columns + at[1]); };
    const fb::view scales(state.scales.data(), {size[0], (size[1] + 255) / 256, 3}, {12, 3, 1},
                          at[0] * 12 + at[1] / 256 * 3);
    const auto own = fb::quantized_moments(part(state.first.data()), part(state.second.data()), scales);
    return fb::adam_step(part(g.data()), part(p.data()), own, fb::adam{}, fb::step{step}, fb::stochastic{3},
                         fb::within({rows, columns}, at), target());
  };
  for (const int step : {1, 2, 3}) {
    ASSERT_OK(step_box(whole, of_whole, step, {0, 0}, {rows, columns}));
    ASSERT_OK(step_box(pieces, of_pieces, step, {0, 0}, {2, columns}));
    ASSERT_OK(step_box(pieces, of_pieces, step, {2, 0}, {3, 512}));
    ASSERT_OK(step_box(pieces, of_pieces, step, {2, 512}, {3, 388}));
  }
  EXPECT_EQ(pieces, whole);
  EXPECT_EQ(of_pieces.first, of_whole.first);
  EXPECT_EQ(of_pieces.second, of_whole.second);
  EXPECT_EQ(of_pieces.scales, of_whole.scales);
}

TEST(moment_arguments, count_scales) {
  EXPECT_EQ(fb::moment_scale_count({}), 3U);
  EXPECT_EQ(fb::moment_scale_count(256), 3U);
  EXPECT_EQ(fb::moment_scale_count({2, 5, 257}), 60U);
  EXPECT_EQ(fb::moment_scale_count({4, 0}), 0U);
}

TEST(moment_arguments, scales_suit_the_blocks_and_lie_apart) {
  stored state{{4, 300}};
  floats m(1200), v(1200), room(40);
  const auto with = [&](const fb::view<float>& scales) {
    return fb::quantized_moments(fb::view(state.first.data(), state.shape), state.second, scales);
  };
  for (const fb::dims& shape : {fb::dims(24), {8, 3}, {4, 2, 3}, {2, 2, 2, 3}})
    ASSERT_OK(fb::quantize_moments(m, v, with({room.data(), shape})));
  for (const fb::dims& shape : {fb::dims(8), fb::dims(15), fb::dims(25), {3, 8}, {4, 6}, {2, 4, 3}})
    EXPECT_TRUE(gives(fb::quantize_moments(m, v, with({room.data(), shape})), fb::errc::moment_scale_shape));
  EXPECT_TRUE(gives(fb::quantize_moments(m, v, with({room.data(), {24}, {0}})), fb::errc::self_overlap));
  EXPECT_TRUE(gives(fb::quantize_moments(m, v, with({m.data(), 24})), fb::errc::overlap));
  EXPECT_TRUE(gives(fb::dequantize_moments(with({v.data(), 24}), m, v), fb::errc::overlap));
  EXPECT_TRUE(gives(fb::dequantize_moments(state.all(), m, m), fb::errc::overlap));
  EXPECT_TRUE(gives(fb::dequantize_moments(state.all(), m, room), fb::errc::shape_mismatch));
}

TEST(moment_arguments, a_box_holds_whole_blocks) {
  const auto step = [](const fb::dims& shape, const fb::within& box) {
    stored state{shape};
    floats g(shape.product()), p(g);
    return fb::adam_step(g, p, state.all(), fb::adam{}, fb::step{1}, fb::stochastic{1}, box, fb::active_isa());
  };
  ASSERT_OK(step({2, 256}, {{3, 1000}, {1, 512}}));
  ASSERT_OK(step({2, 232}, {{3, 1000}, {1, 768}}));
  ASSERT_OK(step({2, 0}, {{3, 1000}, {1, 1000}}));
  ASSERT_OK(step({512}, {{3, 1000}, {1, 512}, {2, 256}}));
  EXPECT_TRUE(gives(step({2, 256}, {{3, 1000}, {1, 744}}), fb::errc::box_cuts_block));
  EXPECT_TRUE(gives(step({2, 232}, {{3, 1000}, {1, 512}}), fb::errc::box_cuts_block));
  // In these two the tensors' rows are not the box's, so their blocks differ.
  EXPECT_TRUE(gives(step({400}, {{3, 200}, {1, 0}, {2, 200}}), fb::errc::box_cuts_block));
  EXPECT_TRUE(gives(step({2, 128}, {{1024}, {256}}), fb::errc::box_cuts_block));
  EXPECT_TRUE(gives(step({2, 256}, {{3, 1000}, {2, 0}}), fb::errc::box_outside_tensor));
}

}  // namespace
}  // namespace moments_test
