// The layouts that have loops of their own, at sizes that reach them: whole squares, whole words and joined rows.
#include <fewbits/fewbits.hpp>

#include "support/groupings.hpp"

namespace layouts_test {
namespace {

SUITE_ON_EACH_TARGET(layouts);

enum class order { contiguous, padded, transposed, reversed };

/// A matrix in `room`, which has four rows and columns to spare.
template <class T>
fb::view<T> matrix_in(trial& t, const fb::view<T>& room, const fb::dims& shape, order how) {
  const auto spare = t.pick<std::int64_t>({0, 0, 4, 1});
  const auto first = t.pick<std::int64_t>({0, 0, 4, 1});
  switch (how) {
    case order::contiguous: return {room.data(), shape};
    case order::padded: return {room.data(), shape, {shape[1] + spare, 1}, first};
    case order::transposed: return {room.data(), shape, {1, shape[0] + spare}, first};
    default: return {room.data(), shape, {-shape[1], -1}, first + shape[0] * shape[1] - 1};
  }
}

/// Calls `body(t, in, out)` with one of the two transposed or reversed.
template <class In, class Out, class Body>
void for_matrices(fb::isa set, content filling, Body body) {
  for (std::int64_t seed = 0; seed < 24 && !testing::Test::HasFailure(); ++seed) {
    trial t(set, seed);
    const fb::dims shape = t.pick<fb::dims>({{32, 48}, {20, 100}, {36, 320}, {67, 192}, {16, 1100}, {132, 260}});
    const std::int64_t room = (shape[0] + 4) * (shape[1] + 4);
    const order unusual = seed % 4 == 3 ? order::reversed : order::transposed;
    const order usual = t.pick({order::contiguous, order::padded});
    const bool is_input = seed % 8 < 5;
    const auto in = matrix_in(t, t.input<In>(room, filling), shape, is_input ? unusual : usual);
    body(t, in, matrix_in(t, t.output<Out>(room), shape, is_input ? usual : unusual));
  }
}

TEST_P(layouts, of_floats_agree) {
  for_matrices<float, fb::bf16>(target(), content::specials, [](trial& t, auto in, auto out) {
    const fb::stochastic rng = t.pick_stochastic();
    ASSERT_AGREES(t, convert, in, out);
    ASSERT_AGREES(t, convert, in, out, rng);
  });
}

template <class Code>
void compare_codes(fb::isa set) {
  for_matrices<Code, float>(set, content::bits, [](trial& t, auto in, auto out) {
    const grouping by = blocks_of(t, in.shape(), t.pick<std::int64_t>({2, 3, 4, 32, 2000}));
    const auto scales = t.input<float>(by.count, content::scales);
    ASSERT_AGREES(t, dequantize, in, out, fb::per_block(scales, by.axis, by.rows));
  });
  for_matrices<float, Code>(set, content::values, [](trial& t, auto in, auto out) {
    ASSERT_AGREES(t, quantize, in, out, fb::per_tensor{0.25, 1});
  });
}

TEST_P(layouts, of_codes_agree) {
  compare_codes<std::int8_t>(target());
  compare_codes<fb::int4x2>(target());
  compare_codes<fb::uint2x4>(target());
}

TEST_P(layouts, with_all_axes_in_reverse_order_agree) {
  for (const fb::dims& shape : {fb::dims{8, 2, 3, 2, 4, 2, 3, 5}, {40, 3, 50}, {17, 2, 2, 64}}) {
    trial t(target(), shape[0]);
    fb::dims strides = shape;
    for (std::size_t d = 0; d < shape.size(); ++d) strides[d] = d == 0 ? 1 : strides[d - 1] * shape[d - 1];
    const auto in = t.input<float>(shape, content::values);
    const auto out = t.output<fb::bf16>(shape);
    ASSERT_AGREES(t, convert, fb::view(in.data(), shape, strides), out);
    ASSERT_AGREES(t, convert, in, fb::view(out.data(), shape, strides));
  }
}

// The kernel counts the columns of a span in fixed point, which must stay exact up to its last quad.
TEST_P(layouts, many_rows_that_share_their_scales_agree) {
  for (const std::int64_t columns : {3, 1000, 1021, 1024}) {
    trial t(target(), columns);
    const fb::dims shape{columns == 1021 ? 270 : 20000 / columns, columns};
    const auto in = t.input<std::int8_t>(shape, content::bits);
    const auto out = t.output<float>(shape);
    const auto scales = t.input<float>(columns, content::scales);
    ASSERT_AGREES(t, dequantize, in, out, fb::per_block(scales, 0, shape[0]));
  }
}

}  // namespace
}  // namespace layouts_test
