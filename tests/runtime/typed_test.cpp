// Each operation of runtime.hpp beside its typed namesake.
#include <fewbits/fewbits.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/runtime.hpp>
#include <fewbits/swizzle.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"

namespace typed_test {
namespace {

SUITE_ON_EACH_TARGET(as_typed);

#define CALLING(...) [](auto&&... given) { return __VA_ARGS__(given...); }
#define CALLING_FOR(Code, name) [](auto&&... given) { return fb::runtime::name(fb::dtype_of<Code>, given...); }

template <class Typed, class Runtime, class... Arguments>
testing::AssertionResult are_alike(trial& t, Typed typed, Runtime runtime, Arguments&&... arguments) {
  return t.agrees([&] { return typed(arguments...); },
                  [&](fb::isa set, const threads& pool) { return runtime(arguments..., set, pool); });
}

#define ASSERT_AS_TYPED(t, name, ...) \
  ASSERT_TRUE(are_alike(t, CALLING(fb::name), CALLING(fb::runtime::name), __VA_ARGS__))

#define ASSERT_AS_TYPED_FOR(Code, t, name, ...) \
  ASSERT_TRUE(are_alike(t, CALLING(fb::name<Code>), CALLING_FOR(Code, name), __VA_ARGS__))

TEST_P(as_typed, element_wise_calls_give_the_same_bits) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto x = t.input<fb::f16>(shape, t.values_or_specials());
    const auto y = t.output<fb::bf16>(shape);
    const auto wide = t.input<std::int64_t>(shape, {-5000000000, 5000000000});
    const auto narrow = t.output<std::int32_t>(shape);
    const auto noise = t.input<std::uint16_t>(shape, content::bits);
    ASSERT_AS_TYPED(t, convert, x, y, fb::noise(noise));
    ASSERT_AS_TYPED(t, narrow, wide, narrow, fb::overflow::saturate);
    ASSERT_AS_TYPED(t, widen, narrow, t.output<std::int64_t>(shape));
    ASSERT_AS_TYPED(t, draws, t.output<std::uint16_t>(shape), t.pick_stochastic());
    ASSERT_AS_TYPED(t, materialize, fb::defer(shape, fb::uniform{}, t.random()), y);
    ASSERT_AS_TYPED(t, add_scaled, x, y, 0.5);
    ASSERT_AS_TYPED(t, adam_step, x, y, t.output<float>(shape), t.output<fb::f16>(shape), fb::adamw{}, fb::step{3},
                    t.pick_stochastic());
    ASSERT_AS_TYPED(t, measure_error, x, y, t.object<fb::error_report>());
    const auto both = t.in_place<fb::f16, fb::e5m2>(shape, content::specials);
    ASSERT_AS_TYPED(t, convert, both.first, both.second, fb::overflow::error);
  });
}

TEST_P(as_typed, calls_with_schemes_give_the_same_bits) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto x = t.input<fb::f16>(shape, t.one_in(5) ? content::specials : content::values);
    const auto y = t.output<fb::f16>(shape);
    const auto codes = t.output<fb::int2x4>(shape);
    const fb::per_tensor single = pick_per_tensor<fb::int2x4>(t);
    ASSERT_AS_TYPED(t, quantize, x, codes, single);
    ASSERT_AS_TYPED(t, dequantize, codes, y, single);
    ASSERT_AS_TYPED(t, requantize, codes, t.output<std::int16_t>(shape), single, fb::per_tensor(0.01, 3));
    ASSERT_AS_TYPED_FOR(fb::int2x4, t, fake_quantize, x, y, single);
    ASSERT_AS_TYPED_FOR(fb::int2x4, t, measure_error, x, t.object<fb::error_report>(), single);
    const grouping by = blocks_of(t, shape, 32);
    const auto ranges = t.output<fb::range>(by.count, content::ranges);
    ASSERT_AS_TYPED(t, merge_ranges, t.input<fb::range>(by.count, content::ranges), ranges);
    ASSERT_AS_TYPED(t, measure_ranges, x, ranges, fb::by_block{by.axis, 32});
    ASSERT_AS_TYPED(t, nvfp4_tensor_scale, x, t.object<float>());
  });
}

TEST_P(as_typed, each_kind_of_scheme_gives_the_same_bits) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto x = t.input<float>(shape, content::values);
    const grouping by = blocks_of(t, shape, 16);
    const auto compare = [&](auto codes, const auto& typed, const fb::any_scheme& any) {
      ASSERT_TRUE(t.agrees(
          [&] { return fb::quantize_dynamic(x, codes, typed); },
          [&](fb::isa set, const threads& pool) { return fb::runtime::quantize_dynamic(x, codes, any, set, pool); }));
    };
    const auto halves = t.output<fb::f16>(by.count);
    const auto lows = t.output<fb::f16>(by.count);
    const auto zero_points = t.output<fb::uint4x2>(by.count);
    const auto eighths = t.output<fb::e4m3fn>(by.count);
    const auto nibbles = t.output<fb::uint4x2>(shape);
    const fb::by_block blocks{by.axis, 16};
    compare(nibbles, fb::per_group(blocks, halves, zero_points), {blocks, halves, zero_points});
    compare(nibbles, fb::per_group(blocks, halves, fb::offsets(lows)),
            {blocks, halves, fb::offsets(fb::any_view(lows))});
    compare(t.output<fb::e2m1x2>(shape), fb::nvfp4(eighths, by.axis, 0.25F, fb::nvfp4_rule::nvidia),
            fb::nvfp4(fb::any_view(eighths), by.axis, 0.25F, fb::nvfp4_rule::nvidia));
  });
}

TEST_P(as_typed, moving_bytes_gives_the_same_bytes) {
  trial t(target(), 1);
  const auto blocks = t.output<fb::ggml::q4_0>({70, 1});
  ASSERT_AS_TYPED(t, encode, t.input<float>({70, 32}, content::values), blocks);
  blocks.data()[69].scale = fb::value_cast<fb::f16>(60000.0F);  // f16 saturates
  ASSERT_AS_TYPED(t, decode, blocks, t.output<fb::f16>({70, 32}));
  ASSERT_AS_TYPED(t, repack, t.input<fb::uint4x2>(192, content::bits), t.output<fb::uint4x2>(192),
                  fb::packing::low_first, fb::packing::ggml);
  ASSERT_AS_TYPED(t, repack, t.input<fb::int2x4>(77, content::bits), t.output<fb::int2x4>(77), fb::packing::low_first,
                  fb::packing::high_first);
  const auto tiles = t.output<fb::e4m3fn>(fb::swizzled_size(130, 7));
  ASSERT_AS_TYPED(t, swizzle_scales, t.input<fb::e4m3fn>({130, 7}, content::bits), tiles);
  ASSERT_AS_TYPED(t, unswizzle_scales, tiles, t.output<fb::e4m3fn>({130, 7}));
}

}  // namespace
}  // namespace typed_test
