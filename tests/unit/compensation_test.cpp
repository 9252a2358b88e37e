// Error-compensated rounding.
#include <cmath>
#include <fewbits/compensation.hpp>
#include <fewbits/fewbits.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/reference/compensation.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"
#include "support/sweeps.hpp"

namespace compensation_test {
namespace {

SUITE_ON_EACH_TARGET(compensation);

/// Calls `body(t, shape, sweep)` for matrices that end inside a vector, a slab and a tile. Each has few rows or few
/// columns, since the reference is slow.
template <class Body>
void for_matrices(fb::isa set, std::int64_t first_seed, int count, Body body) {
  for (std::int64_t seed = first_seed; seed < first_seed + count && !testing::Test::HasFailure(); ++seed) {
    trial t(set, seed, /*has_strides=*/true);
    const fb::dims shape = t.one_in(2) ? fb::dims{t.below(200), t.below(12)}
                                       : fb::dims{1 + t.below(3), t.pick<std::int64_t>({63, 64, 65, 128, 135})};
    body(t, shape, pick_sweep(t, shape[1]));
  }
}

content pick_weights(trial& t) { return t.one_in(4) ? t.pick({content::specials, content::extreme}) : content::values; }

template <class Value, class Code>
void compare_affine(fb::isa set, std::int64_t first_seed) {
  for_matrices(set, first_seed, 16, [](trial& t, const fb::dims& shape, const sweep_inputs& by) {
    const auto in = t.input<Value>(shape, pick_weights(t));
    const auto out = t.output<Code>(shape);
    const fb::arithmetic scaling = pick_arithmetic(t);
    with_any_scheme<Code>(t, shape, [&](const auto& scheme) {
      ASSERT_AGREES(t, quantize_compensated, in, out, scheme, by.factor, by.order, by.workspace, scaling);
    });
  });
}

TEST_P(compensation, every_grouping_agrees) {
  compare_affine<float, fb::uint4x2>(target(), 0);
  compare_affine<fb::bf16, std::int8_t>(target(), 100);
  compare_affine<fb::f16, fb::e4m3fn>(target(), 200);
}

TEST_P(compensation, other_codes_and_schemes_agree) {
  for_matrices(target(), 300, 6, [](trial& t, const fb::dims& shape, const sweep_inputs& by) {
    const auto in = t.input<float>(shape, pick_weights(t));
    const auto compare = [&](auto code, const auto& scheme, const auto&... options) {
      const auto out = t.output<decltype(code)>(shape);
      ASSERT_AGREES(t, quantize_compensated, in, out, scheme, by.factor, by.order, by.workspace, options...);
    };
    const grouping blocks = blocks_of(t, shape, 16), long_blocks = blocks_of(t, shape, 32);
    const auto scales = t.input<fb::f16>(blocks.count, content::scales);
    const auto zeros = t.input<fb::f16>(blocks.count, content::values);
    const auto powers = t.input<fb::e8m0fnu>(long_blocks.count, {120, 128});
    const auto eighths = t.input<fb::e4m3fn>(blocks.count, {0, 70});
    compare(fb::int2x4{}, fb::per_block(scales, fb::offsets(zeros), blocks.axis, 16));
    compare(std::uint16_t{}, fb::per_block(scales, fb::float_zero_points(zeros), blocks.axis, 16), fb::qrange{1, 9});
    compare(fb::uint4x2{}, fb::per_block(scales, fb::nf4, blocks.axis, 16));
    compare(fb::e2m1x2{}, fb::nvfp4(eighths, blocks.axis, 0.3F), fb::allow_zero_scales);
    compare(fb::e3m2fn{}, fb::mx(powers, long_blocks.axis));
    compare(std::int8_t{}, fb::mx(powers, long_blocks.axis), fb::qrange{-127, 127});
    compare(fb::e5m2fnuz{}, pick_per_tensor<fb::e5m2fnuz>(t));
    compare(std::int32_t{}, pick_per_tensor<std::int32_t>(t));
  });
}

TEST_P(compensation, slabs_of_several_tiles_agree_on_threads) {
  trial t(target(), 3);
  t.use_threads(2);
  const auto in = t.input<float>({67, 129}, content::values);
  const auto out = t.output<fb::int4x2>({67, 129});
  const sweep_inputs by = pick_sweep(t, 129);
  std::vector<std::uint8_t> workspace(fb::compensation_workspace_size(129, 2));
  ASSERT_AGREES(t, quantize_compensated, in, out, fb::per_tensor(0.3), by.factor, by.order, workspace);
  EXPECT_TRUE(t.outcome.ok());
}

TEST_P(compensation, a_call_makes_as_many_tasks_as_the_workspace_has_room_for) {
  const std::vector<float> x(1 << 16), factor{1};
  const std::vector<std::int32_t> order{0};
  std::vector<std::int8_t> codes(x.size());
  std::size_t tasks = 0;
  const fb::parallel pool([&](std::size_t count, fb::task /*work*/) { tasks = count; });
  std::vector<std::uint8_t> workspace(fb::compensation_workspace_size(1, 4) - 1);
  ASSERT_OK(fb::quantize_compensated(fb::view(x.data(), {1 << 16, 1}), codes, fb::per_tensor(1.0), factor, order,
                                     workspace, target(), pool));
  EXPECT_EQ(tasks, 3U);
}

template <class Block, bool IsWeighted = false>
void compare_blocks(fb::isa set) {
  SCOPED_TRACE("type " + std::to_string(Block::type_id));
  for (std::int64_t seed = 0; seed < (Block::elements == 32 ? 6 : 2); ++seed) {
    trial t(set, 100 * Block::type_id + seed, /*has_strides=*/true);
    const std::int64_t rows = Block::elements == 32 && seed == 0 ? 67 : 2;
    const std::int64_t across = Block::elements == 32 && seed != 0 ? 1 + t.below(3) : 1;
    const auto in = t.input<float>({rows, across * Block::elements}, seed == 0 ? content::values : content::extreme);
    const auto out = t.output<Block>({rows, across});
    const sweep_inputs by = pick_sweep(t, across * Block::elements);
    if constexpr (IsWeighted) {
      const auto weights = fb::importance(t.input<float>(across * Block::elements, {0x3C000000, 0x42000000}));
      ASSERT_AGREES(t, encode_compensated, in, out, by.factor, by.order, by.workspace, weights);
    } else {
      ASSERT_AGREES(t, encode_compensated, in, out, by.factor, by.order, by.workspace);
    }
  }
}

// tests/runtime has every format, whose encoders would take long to compile here.
TEST_P(compensation, blocks_agree) {
  compare_blocks<fb::ggml::q8_0>(target());
  compare_blocks<fb::ggml::q4_1, /*IsWeighted=*/true>(target());
  compare_blocks<fb::ggml::iq4_xs>(target());
  compare_blocks<fb::ggml::mxfp4>(target());
}

/// A small call, whose parts a test may change. Its factor starts as the identity.
struct example {
  example(fb::isa set, std::int64_t rows, std::int64_t columns)
      : target(set),
        shape{rows, columns},
        weights(shape.product()),
        factor(static_cast<std::size_t>(columns * columns)),
        order(static_cast<std::size_t>(columns)),
        codes(weights.size()),
        workspace(fb::compensation_workspace_size(order.size())) {
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t j = 0; j < order.size(); ++j) factor[j * order.size() + j] = 1;
  }

  /// The reference must give the same status.
  template <class... Arguments>
  [[nodiscard]] fb::status checked(Arguments&&... arguments) const {
    const fb::status wanted = fb::reference::quantize_compensated(arguments...);
    const fb::status found = fb::quantize_compensated(arguments..., target);
    EXPECT_TRUE(gives(found, wanted.code, wanted.index));
    return found;
  }

  fb::status run() { return checked(matrix(), codes, fb::per_tensor(1.0), factor, order, workspace); }
  fb::view<float> matrix() { return {weights.data(), shape}; }

  fb::isa target;
  fb::dims shape;
  std::vector<float> weights, factor;
  std::vector<std::int32_t> order;
  std::vector<std::int8_t> codes;
  std::vector<std::uint8_t> workspace;
};

TEST_P(compensation, errors_of_the_original_weights_are_carried_in_the_given_order) {
  example call(target(), 1, 3);
  call.weights = {0.25F, 0.375F, 2.25F};
  call.order = {1, 2, 0};
  call.factor = {8, 2, 3, NAN, 2, -4, NAN, NAN, 0.5};
  // 0.375 gives 0; 2.25 + 0.375 * 2 / 2 gives 3; and 0.25 + (0.375 * 3 - 0.75 * -4) / 0.5 is 8.5, a tie.
  ASSERT_OK(call.run());
  EXPECT_EQ(call.codes, (std::vector<std::int8_t>{8, 0, 3}));
}

TEST_P(compensation, the_sum_is_one_chain_of_fused_products) {
  // The errors are 1/4, and then (1 + 2^-12) / 4. Rounding the second product, or adding it first, would lose 2^-26.
  example call(target(), 1, 70);
  call.weights[0] = 0.25F;
  call.weights[66] = 0x1.001p-2F;
  call.factor[69] = -0x1.002p0F;
  call.factor[66 * 70 + 69] = 0x1.001p0F;
  call.factor[69 * 70 + 69] = 0x1p-30F;
  ASSERT_OK(call.run());
  EXPECT_EQ(call.codes[69], 16);
}

TEST_P(compensation, a_diagonal_factor_gives_the_codes_of_quantize) {
  example call(target(), 5, 70);
  for (std::size_t i = 0; i < 350; ++i) call.weights[i] = static_cast<float>(i % 7) * (i % 2 == 0 ? 0.3F : -0.3F);
  std::reverse(call.order.begin(), call.order.end());
  std::vector<fb::e4m3fn> found(350), wanted(350);
  ASSERT_OK(call.checked(call.matrix(), found, fb::per_tensor(0.1), call.factor, call.order, call.workspace));
  ASSERT_OK(fb::quantize(call.weights, wanted, fb::per_tensor(0.1)));
  EXPECT_EQ(unpacked(found), unpacked(wanted));
  EXPECT_EQ(found[7].bits, 0x80);
}

TEST_P(compensation, the_error_of_a_layers_output_falls) {
  constexpr std::size_t rows = 8, columns = 96;
  example call(target(), rows, columns);
  trial t(target(), 1);
  const auto pick = [&] { return static_cast<float>(t.below(2001) - 1000) / 1000; };
  for (float& weight : call.weights) weight = 50 * pick();
  for (std::size_t i = 0; i < columns; ++i) {
    for (std::size_t j = i + 1; j < columns; ++j) call.factor[i * columns + j] = pick() / 2;
  }
  // With H = U U^T, tr(E H E^T) is the squared norm of E U.
  const auto loss = [&] {
    double total = 0;
    for (std::size_t k = 0; k < rows * columns; ++k) {
      double sum = 0;
      for (std::size_t i = 0, first = k - k % columns; i < columns; ++i)
        sum += double{call.weights[first + i] - call.codes[first + i]} * call.factor[i * columns + k % columns];
      total += sum * sum;
    }
    return total / (rows * columns);
  };
  ASSERT_OK(fb::quantize(call.weights, call.codes, fb::per_tensor(1.0)));
  EXPECT_GT(loss(), 4.0 / 12);
  // Without clipping, each element of E U is one rounding error times the diagonal (Chee et al. 2023).
  ASSERT_OK(call.run());
  EXPECT_NEAR(loss(), 1.0 / 12, 0.01);
}

TEST_P(compensation, q8_0_keeps_its_scale_and_avoids_minus_128) {
  example call(target(), 2, 32);
  call.weights[0] = -0.25F;
  call.weights[1] = -127;
  call.factor[1] = 100;
  std::vector<fb::ggml::q8_0> blocks(2);
  ASSERT_OK(fb::encode_compensated(call.matrix(), blocks, call.factor, call.order, call.workspace, target()));
  EXPECT_EQ(blocks[0].scale.bits, 0x3C00);
  EXPECT_EQ(blocks[0].codes[1], -127);
  EXPECT_EQ(blocks[1].scale.bits, 0);
  EXPECT_EQ(blocks[1].codes[1], 0);
}

TEST_P(compensation, faults_in_the_data_are_found_in_order) {
  example call(target(), 66, 3);
  call.order = {2, 1, 0};
  call.factor[2] = 1e38F;
  call.factor[8] = 0.001F;
  call.weights[65 * 3 + 2] = 0.25F;
  EXPECT_TRUE(gives(call.run(), fb::errc::out_of_range, 65 * 3));
  for (const float bad : {0.0F, -0.0F, -1.0F, INFINITY, NAN}) {
    call.factor[4] = bad;
    EXPECT_TRUE(gives(call.run(), fb::errc::invalid_factor, 4));
  }
  call.factor[4] = 1;
  call.factor[5] = -INFINITY;
  EXPECT_TRUE(gives(call.run(), fb::errc::invalid_factor, 5));
  call.weights[190] = call.weights[100] = NAN;
  EXPECT_TRUE(gives(call.run(), fb::errc::non_finite, 100));
  for (const std::int32_t bad : {2, 3, -1}) {
    call.order[1] = bad;
    EXPECT_TRUE(gives(call.run(), fb::errc::invalid_order, 1));
  }
  std::vector<fb::e8m0fnu> scales(66);
  scales[9].bits = 0xFF;
  EXPECT_TRUE(gives(call.checked(call.matrix(), call.codes, fb::mx(scales), call.factor, call.order, call.workspace),
                    fb::errc::invalid_scale, 9));
}

TEST_P(compensation, a_code_whose_value_overflows_is_reported) {
  example call(target(), 1, 2);
  call.weights[1] = 3.3e38F;
  EXPECT_TRUE(
      gives(call.checked(call.matrix(), call.codes, fb::per_tensor(2e38), call.factor, call.order, call.workspace),
            fb::errc::out_of_range, 1));
}

TEST_P(compensation, bad_arguments_are_refused) {
  example call(target(), 2, 4);
  using bytes = fb::view<std::uint8_t>;
  const bytes room(call.workspace.data(), call.workspace.size());
  const fb::view<float> square(call.factor.data(), {4, 4}), scales(call.factor.data(), 1);
  const fb::view<std::int32_t> order(call.order.data(), 4);
  const fb::view<std::int8_t> codes(call.codes.data(), 8);
  const auto inside = [](auto* type, const auto& memory, const fb::dims& shape) {
    return fb::view(reinterpret_cast<decltype(type)>(memory.data()), shape);
  };
  const auto refuses = [&](fb::errc code, auto in, auto out, auto scale, auto factor, auto steps, bytes workspace) {
    return gives(call.checked(in, out, fb::per_group(fb::by_tensor{}, scale), factor, steps, workspace), code);
  };
  const fb::view<float> x = call.matrix();
  using fb::errc;
  EXPECT_TRUE(refuses(errc::ok, x, codes, scales, square, order, room));
  EXPECT_TRUE(refuses(errc::not_a_matrix, fb::view(x.data(), 8), codes, scales, square, order, room));
  EXPECT_TRUE(refuses(errc::not_a_matrix, fb::view(x.data(), {1, 2, 4}), codes, scales, square, order, room));
  EXPECT_TRUE(refuses(errc::shape_mismatch, x, fb::view(codes.data(), 7), scales, square, order, room));
  EXPECT_TRUE(refuses(errc::factor_shape, x, codes, scales, fb::view(square.data(), {2, 8}), order, room));
  EXPECT_TRUE(refuses(errc::factor_shape, x, codes, scales, fb::view(square.data(), 15), order, room));
  EXPECT_TRUE(refuses(errc::order_count, x, codes, scales, square, fb::view(order.data(), 3), room));
  EXPECT_TRUE(refuses(errc::workspace_size, x, codes, scales, square, order, {room.data(), room.size() - 1}));
  EXPECT_TRUE(refuses(errc::not_contiguous, x, codes, scales, square, order, {room.data(), {9}, {2}}));
  EXPECT_TRUE(refuses(errc::overlap, x, inside(codes.data(), x, 8), scales, square, order, room));
  EXPECT_TRUE(refuses(errc::overlap, x, inside(codes.data(), order, 8), scales, square, order, room));
  EXPECT_TRUE(refuses(errc::overlap, x, inside(codes.data(), room, 8), scales, square, order, room));
  EXPECT_TRUE(refuses(errc::overlap, inside(x.data(), room, {2, 4}), codes, scales, square, order, room));
  EXPECT_TRUE(refuses(errc::overlap, x, codes, scales, inside(x.data(), room, 16), order, room));
  std::memcpy(room.data(), scales.data(), 4);
  EXPECT_TRUE(refuses(errc::overlap, x, codes, inside(x.data(), room, 1), square, order, room));
}

}  // namespace
}  // namespace compensation_test
