// The fast path: which calls take it, and that they agree with the references.
#include <cmath>
#include <fewbits/fewbits.hpp>

#include "support/groupings.hpp"

namespace fast_path_test {
namespace {

SUITE_ON_EACH_TARGET(fast_path);

/// Rows that are apart, as in a cache of keys, or that follow each other. All are whole bytes.
template <class T>
fb::view<T> rows_in(const fb::view<T>& room, std::int64_t length, bool has_gaps) {
  const fb::dims shape{room.shape()[0], length};
  return has_gaps ? fb::view<T>(room.data(), shape, {room.shape()[1], 1}) : fb::view<T>(room.data(), shape);
}

/// Calls `body(t, in, out, block)` on rows of lengths that take each loop, with a size of blocks to go with them.
template <class In, class Out, class Body>
void for_rows(fb::isa set, Body body) {
  for (std::int64_t seed = 0; seed < 150 && !testing::Test::HasFailure(); ++seed) {
    trial t(set, seed);
    const auto length = t.pick<std::int64_t>({16, 32, 48, 64, 64, 68, 100, 128, 128, 192, 576, 1088, 4160});
    const auto rows =
        length > 1000 ? 1 + t.below(3) : t.pick<std::int64_t>({1, 2, 3, 4, 8, 20, length < 100 ? 260 : 17});
    const content filling =
        t.pick({content::values, content::values, content::values, content::extreme, content::specials});
    const auto in = rows_in(t.input<In>({rows, length + 4 * t.below(20)}, filling), length, t.one_in(3));
    const auto out = rows_in(t.output<Out>({rows, length + 4 * t.below(20)}), length, t.one_in(2));
    body(t, in, out, t.pick<std::int64_t>({16, 32, 48, 64, length, length}));
  }
}

template <class T>
std::int64_t block_count(const fb::view<T>& matrix, std::int64_t block) {
  return matrix.shape()[0] * ((matrix.shape()[1] + block - 1) / block);
}

TEST_P(fast_path, choosing_without_zero_points_agrees) {
  for_rows<float, std::int8_t>(target(), [](trial& t, auto in, auto out, std::int64_t block) {
    const auto scales = t.output<float>(block_count(in, block));
    const auto halves = t.output<fb::f16>(block_count(in, block));
    ASSERT_AGREES_INLINED(t, quantize_dynamic, in, out, fb::per_block(scales, 1, block));
    ASSERT_AGREES_INLINED(t, quantize_dynamic, in, out, fb::per_block(halves, 1, block));
    ASSERT_AGREES(t, choose_qparams<std::int8_t>, in, fb::per_block(scales, 1, block));
  });
}

TEST_P(fast_path, choosing_with_zero_points_and_draws_agrees) {
  for_rows<fb::bf16, fb::uint4x2>(target(), [](trial& t, auto in, auto out, std::int64_t block) {
    const auto scales = t.output<double>(block_count(in, block));
    const auto scheme = fb::per_block(scales, t.output<fb::uint4x2>(scales.shape()), 1, block);
    const auto recipe = t.pick({fb::recipe::minmax, fb::recipe::symmetric, fb::recipe::executorch});
    const fb::arithmetic scaling = pick_arithmetic(t);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(in.shape());
    const fb::noise own(t.input<std::uint16_t>(in.shape(), content::bits));
    ASSERT_AGREES(t, quantize_dynamic, in, out, scheme, recipe, scaling, rng, box);
    ASSERT_AGREES(t, quantize_dynamic, in, out, scheme, recipe, scaling, own);
  });
}

TEST_P(fast_path, choosing_block_formats_agrees) {
  for_rows<float, fb::e2m1x2>(target(), [](trial& t, auto in, auto out, std::int64_t /*block*/) {
    const auto powers =
        fb::mx(t.output<fb::e8m0fnu>(block_count(in, 32)), 1, t.pick({fb::mx_rule::floor, fb::mx_rule::ceil}));
    const auto minifloats = fb::nvfp4(t.output<fb::e4m3fn>(block_count(in, 16)), 1, t.pick({1.0F, 0.003F}));
    ASSERT_AGREES(t, quantize_dynamic, in, out, powers);
    ASSERT_AGREES(t, quantize_dynamic, in, out, minifloats);
  });
}

TEST_P(fast_path, choosing_from_16_bit_floats_agrees) {
  for_rows<fb::f16, fb::int4x2>(target(), [](trial& t, auto in, auto out, std::int64_t block) {
    const auto scales = t.output<float>(block_count(in, block));
    const auto zero_points = t.output<std::int8_t>(scales.shape());
    ASSERT_AGREES(t, quantize_dynamic, in, out, fb::per_block(scales, 1, block));
    ASSERT_AGREES(t, choose_qparams<fb::int4x2>, in, fb::per_block(scales, zero_points, 1, block));
  });
  for_rows<fb::bf16, fb::e4m3fn>(target(), [](trial& t, auto in, auto out, std::int64_t /*block*/) {
    const auto powers = fb::mx(t.output<fb::e8m0fnu>(block_count(in, 32)));
    ASSERT_AGREES(t, quantize_dynamic, in, out, powers);
  });
}

// Only a call without threads or draws takes the kernel for one group.
TEST_P(fast_path, one_token_agrees) {
  for (std::int64_t length = 64; length <= 64 + longest_tail && !HasFailure(); ++length) {
    trial t(target(), length);
    const content filling = t.pick({content::values, content::values, content::extreme, content::specials});
    const auto singles = t.input<float>(length, filling);
    const auto halves = t.input<fb::bf16>(length / 2 * 2, filling);
    const auto bytes = t.output<std::int8_t>(length);
    const auto nibbles = t.output<fb::uint4x2>(halves.shape());
    const auto minifloats = t.output<fb::e4m3fn>(halves.shape());
    const auto scale = t.output<float>(1);
    const auto zero_point = t.output<std::uint8_t>(1);
    const fb::arithmetic scaling = pick_arithmetic(t);
    ASSERT_AGREES_INLINED(t, quantize_dynamic, singles, bytes, fb::per_token(scale));
    ASSERT_AGREES_INLINED(t, quantize_dynamic, halves, nibbles, fb::per_token(scale, zero_point), scaling);
    ASSERT_AGREES_INLINED(t, quantize_dynamic, halves, minifloats, fb::per_token(scale));
  }
}

TEST_P(fast_path, given_parameters_agree) {
  for_rows<float, std::int8_t>(target(), [](trial& t, auto in, auto out, std::int64_t block) {
    const auto scales = t.input<float>(block_count(in, block), content::scales);
    const auto scheme = fb::per_block(scales, t.input<std::int8_t>(scales.shape(), content::bits), 1, block);
    const fb::per_tensor single = pick_per_tensor<std::int8_t>(t);
    const fb::stochastic rng = t.pick_stochastic();
    const auto restored =
        rows_in(t.output<float>({in.shape()[0], in.shape()[1] + 3}, content::values), in.shape()[1], t.one_in(2));
    ASSERT_AGREES_INLINED(t, quantize, in, out, single, fb::non_finite::error);
    ASSERT_AGREES(t, quantize, in, out, scheme, rng);
    ASSERT_AGREES_INLINED(t, dequantize, out, restored, single, fb::accumulate);
    ASSERT_AGREES(t, fake_quantize<std::int8_t>, in, restored, scheme, rng);
    ASSERT_AGREES_INLINED(t, convert, in, restored);
  });
}

/// Whether the fast path finishes a call by itself.
template <class In, class Out, class Planner, class... Options>
bool takes_fast_path(const In& in, const Out& out, const Planner& planner, const Options&... options) {
  using namespace fb::detail;
  return try_fast_path_out_of_line(input_operand(in), output_operand(out), gather_options(fb::isa::scalar, options...),
                                   planner);
}

// A fused kernel that always gave up would still agree, since the general path would then do its work.
TEST_P(fast_path, fused_kernels_finish_ordinary_groups) {
  using namespace fb::detail;
  trial t(target(), 1);
  for (const std::int64_t block : {16, 32, 64, 100, 128, 300, 1100}) {
    const std::int64_t groups = block < 64 ? 1028 : block == 128 ? 1 : 37;
    std::vector<float> x(static_cast<std::size_t>(groups * block));
    for (float& value : x) value = static_cast<float>(t.below(2001) - 1000);
    const auto scheme = fb::per_block(t.output<float>(groups), 1, block);
    const auto in = fb::view(x.data(), {groups, block});
    const auto out = t.output<std::int8_t>(in.shape());
    EXPECT_TRUE(try_fast_path_out_of_line(
        input_operand(in), output_operand(out), gather_options(target()),
        make_choice_planner<float, std::int8_t, /*Quantizes=*/true, bare_t<decltype(scheme)>, 0>(target(), scheme)))
        << block;
  }
}

TEST(fast_path_choice, takes_the_calls_of_a_decode_step) {
  using namespace fb::detail;
  std::vector<float> x(1024, 1), scales(32, 1);
  std::vector<std::int8_t> codes(4096), zero_points(32);
  const fb::view<float> in(x.data(), {8, 128});
  const fb::view<std::int8_t> out(codes.data(), 1024);
  const fb::view<std::int8_t> cache(codes.data(), {8, 128}, {512, 1});
  const auto blocks = fb::per_block(scales, zero_points, 1, 32);
  const auto tokens = fb::per_block(fb::view(scales.data(), 8), 1, 128);
  const auto choosing = [](const auto& scheme) {
    return make_choice_planner<float, std::int8_t, /*Quantizes=*/true, bare_t<decltype(scheme)>, 0>(fb::isa::scalar,
                                                                                                    scheme);
  };
  const auto rounding = make_quantize_planner<decltype(in), decltype(out), bare_t<decltype(blocks)>, option::random>(
      fb::isa::scalar, blocks);
  for (const fb::view<std::int8_t>& destination : {out, cache}) {
    EXPECT_TRUE(takes_fast_path(in, destination, choosing(tokens)));
    EXPECT_TRUE(takes_fast_path(in, destination, choosing(blocks)));
    EXPECT_TRUE(takes_fast_path(in, destination, rounding, fb::stochastic{1}));
  }
  EXPECT_FALSE(takes_fast_path(in, fb::view<std::int8_t>(codes.data(), {8, 128}, {1, 8}), choosing(tokens)));
  x[700] = NAN;
  EXPECT_FALSE(takes_fast_path(in, out, choosing(tokens)));
}

TEST_P(fast_path, a_bad_parameter_leaves_nothing_written) {
  // The first count fits the qparam cache, and the second does not.
  for (const std::size_t groups : {std::size_t{8}, std::size_t{3000}}) {
    const std::vector<float> x(64 * groups, 1);
    std::vector<float> scales(groups, 1);
    std::vector<int> zero_points(groups);
    std::vector<std::int8_t> codes(x.size(), 77);
    const auto scheme = fb::per_block(scales, zero_points, 0, 64);
    zero_points[groups - 2] = 128;
    EXPECT_TRUE(gives(fb::quantize(x, codes, scheme, target()), fb::errc::invalid_zero_point, groups - 2));
    scales[groups - 1] = 0;
    EXPECT_TRUE(gives(fb::quantize(x, codes, scheme, target()), fb::errc::invalid_scale, groups - 1));
    EXPECT_EQ(codes, std::vector<std::int8_t>(x.size(), 77));
  }
}

TEST_P(fast_path, a_failing_call_reports_the_data_even_if_it_overwrote_its_scale) {
  std::vector<float> x(128, 1), out(128, 1);
  x[100] = INFINITY;
  x[0] = 0;
  const fb::per_tensor scheme(fb::view(out.data(), 1));
  EXPECT_TRUE(gives(fb::fake_quantize<std::int8_t>(x, out, scheme, fb::non_finite::error, target()),
                    fb::errc::non_finite, 100));
}

}  // namespace
}  // namespace fast_path_test
