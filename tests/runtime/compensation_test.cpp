// Error-compensated rounding, in every type.
#include <fewbits/reference/compensation.hpp>

#include "specified.hpp"
#include "support/sweeps.hpp"

namespace compensation_test {
namespace {

SUITE_ON_EACH_TARGET(any_compensation);

fb::detail::sweep_arguments described(const sweep_inputs& by) {
  return {fb::detail::describe(by.factor), fb::detail::describe(by.order), fb::detail::describe(by.workspace)};
}

const fb::dims shape{3, 21};

void compare_codes(trial& t, dtype code, const fb::any_scheme& scheme, const fb::any_options& options = {}) {
  const fb::any_view in = input(t, one_of(t, trained), shape, content::values);
  const fb::any_view out = output(t, code, shape);
  const sweep_inputs by = pick_sweep(t, shape[1]);
  ASSERT_SPECIFIED(t, options,
                   spec::quantize_with_compensation(array(in), array(out), arrays(code, scheme), described(by), list),
                   quantize_compensated, in, out, scheme, by.factor, by.order, by.workspace);
  EXPECT_TRUE(t.outcome.ok());
}

TEST_P(any_compensation, every_code_under_every_kind_of_scheme) {
  for (const dtype code : codes) {
    SCOPED_TRACE(name(code));
    trial t(target(), static_cast<int>(code), /*has_strides=*/true);
    const fb::by_block blocks{1, 16};
    const dtype scale = one_of(t, values);
    const fb::any_view scales = input(t, scale, 6, content::scales), zeros = input(t, scale, 6, content::values);
    const content whole{element(code).lowest, element(code).highest};
    compare_codes(t, code, fb::per_tensor(0.1, whole.highest / 2), with(pick_arithmetic(t)));
    compare_codes(t, code, {blocks, scales, input(t, dtype::int32, 6, whole)});
    if (row(code).is_float || code == dtype::int8)
      compare_codes(t, code, fb::mx(input(t, dtype::e8m0fnu, 3, {120, 130})));
    if (code == dtype::e2m1) compare_codes(t, code, fb::nvfp4(input(t, dtype::e4m3fn, 6, {1, 70}), 1, 0.3F));
    if (code == dtype::uint4) compare_codes(t, code, {blocks, scales, fb::nf4});
    if (row(code).is_float || code == dtype::int32) continue;
    compare_codes(t, code, {blocks, scales, fb::offsets(zeros)}, with(fb::qrange{0, 1}));
    compare_codes(t, code, {blocks, scales, fb::float_zero_points(zeros)});
  }
}

TEST_P(any_compensation, every_block_format) {
  const auto compare = [](auto block) {
    constexpr dtype type = fb::dtype_of<decltype(block)>;
    SCOPED_TRACE(name(type));
    trial t(target(), block.type_id, /*has_strides=*/true);
    const std::int64_t columns = block.elements == 32 ? 64 : 256;
    const auto weights = any_importance(t, columns);
    const fb::any_view in = input(t, one_of(t, trained), {2, columns}, content::values);
    const fb::any_view blocks = output(t, type, {2, columns / block.elements});
    const sweep_inputs by = pick_sweep(t, columns);
    ASSERT_SPECIFIED(
        t, t.one_in(2) ? with(weights) : with(),
        spec::encode_with_compensation(array(in), fb::detail::describe_any(blocks), spec::block_kind_of(block.type_id),
                                       {list.weights, element(dtype::fp32)}, described(by), list),
        encode_compensated, in, blocks, by.factor, by.order, by.workspace);
    EXPECT_TRUE(t.outcome.ok());
  };
  using namespace fb::ggml;
  std::apply([&](auto... blocks) { (compare(blocks), ...); },
             std::tuple<q8_0, q4_0, q4_1, q5_0, q5_1, q2_k, q3_k, q4_k, q5_k, q6_k, iq4_nl, iq4_xs, mxfp4>{});
}

}  // namespace
}  // namespace compensation_test
