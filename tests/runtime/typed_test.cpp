// Each operation of runtime.hpp beside its typed namesake.
#include <fewbits/fewbits.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/runtime.hpp>
#include <fewbits/swizzle.hpp>
#include <fewbits/weights.hpp>

#include "support/groupings.hpp"

namespace typed_test {
namespace {

SUITE_ON_EACH_PATH(as_typed);

#define CALLING(...) [](auto&&... given) { return __VA_ARGS__(given...); }
#define CALLING_FOR(Code, name) [](auto&&... given) { return fb::runtime::name(fb::dtype_of<Code>, given...); }

template <class Typed, class Runtime, class... Arguments>
testing::AssertionResult are_alike(scene& s, Typed typed, Runtime runtime, Arguments&&... arguments) {
  return s.agrees([&] { return typed(arguments...); },
                  [&](fb::isa set, const threads& pool) { return runtime(arguments..., set, pool); });
}

#define ASSERT_AS_TYPED(trial, name, ...) \
  ASSERT_TRUE(are_alike(trial, CALLING(fb::name), CALLING(fb::runtime::name), __VA_ARGS__))

#define ASSERT_AS_TYPED_FOR(Code, trial, name, ...) \
  ASSERT_TRUE(are_alike(trial, CALLING(fb::name<Code>), CALLING_FOR(Code, name), __VA_ARGS__))

TEST_P(as_typed, element_wise_calls_give_the_same_bits) {
  for_lengths_and_shapes(path(), 20, [](scene& s, const fb::dims& shape) {
    const auto x = s.input<fb::f16>(shape, s.values_or_hostile());
    const auto y = s.output<fb::bf16>(shape);
    const auto wide = s.input<std::int64_t>(shape, {-5000000000, 5000000000});
    const auto narrow = s.output<std::int32_t>(shape);
    const auto noise = s.input<std::uint16_t>(shape, content::bits);
    ASSERT_AS_TYPED(s, convert, x, y, fb::noise(noise));
    ASSERT_AS_TYPED(s, narrow, wide, narrow, fb::overflow::saturate);
    ASSERT_AS_TYPED(s, widen, narrow, s.output<std::int64_t>(shape));
    ASSERT_AS_TYPED(s, draws, s.output<std::uint16_t>(shape), s.dice());
    ASSERT_AS_TYPED(s, materialize, fb::defer(shape, fb::uniform{}, s.random()), y);
    ASSERT_AS_TYPED(s, add_scaled, x, y, 0.5);
    ASSERT_AS_TYPED(s, adam_step, x, y, s.output<float>(shape), s.output<fb::f16>(shape), fb::adamw{}, fb::step{3},
                    s.dice());
    ASSERT_AS_TYPED(s, measure_error, x, y, s.object<fb::error_report>());
    const auto both = s.in_place<fb::f16, fb::e5m2>(shape, content::hostile);
    ASSERT_AS_TYPED(s, convert, both.first, both.second, fb::overflow::error);
  });
}

TEST_P(as_typed, calls_with_schemes_give_the_same_bits) {
  for_lengths_and_shapes(path(), 20, [](scene& s, const fb::dims& shape) {
    const auto x = s.input<fb::f16>(shape, s.one_in(5) ? content::hostile : content::values);
    const auto y = s.output<fb::f16>(shape);
    const auto codes = s.output<fb::int2x4>(shape);
    const fb::per_tensor single = pick_per_tensor<fb::int2x4>(s);
    ASSERT_AS_TYPED(s, quantize, x, codes, single);
    ASSERT_AS_TYPED(s, dequantize, codes, y, single);
    ASSERT_AS_TYPED(s, requantize, codes, s.output<std::int16_t>(shape), single, fb::per_tensor(0.01, 3));
    ASSERT_AS_TYPED_FOR(fb::int2x4, s, fake_quantize, x, y, single);
    ASSERT_AS_TYPED_FOR(fb::int2x4, s, measure_error, x, s.object<fb::error_report>(), single);
    const grouping by = blocks_of(s, shape, 32);
    const auto ranges = s.output<fb::range>(by.count, content::ranges);
    ASSERT_AS_TYPED(s, merge_ranges, s.input<fb::range>(by.count, content::ranges), ranges);
    ASSERT_AS_TYPED(s, measure_ranges, x, ranges, fb::by_block{by.axis, 32});
    ASSERT_AS_TYPED(s, nvfp4_tensor_scale, x, s.object<float>());
  });
}

TEST_P(as_typed, each_kind_of_scheme_gives_the_same_bits) {
  for_lengths_and_shapes(path(), 20, [](scene& s, const fb::dims& shape) {
    const auto x = s.input<float>(shape, content::values);
    const grouping by = blocks_of(s, shape, 16);
    const auto compare = [&](auto codes, const auto& typed, const fb::any_scheme& any) {
      ASSERT_TRUE(s.agrees(
          [&] { return fb::quantize_dynamic(x, codes, typed); },
          [&](fb::isa set, const threads& pool) { return fb::runtime::quantize_dynamic(x, codes, any, set, pool); }));
    };
    const auto halves = s.output<fb::f16>(by.count);
    const auto lows = s.output<fb::f16>(by.count);
    const auto zero_points = s.output<fb::uint4x2>(by.count);
    const auto eighths = s.output<fb::e4m3fn>(by.count);
    const auto nibbles = s.output<fb::uint4x2>(shape);
    const fb::by_block blocks{by.axis, 16};
    compare(nibbles, fb::per_group(blocks, halves, zero_points), {blocks, halves, zero_points});
    compare(nibbles, fb::per_group(blocks, halves, fb::offsets(lows)),
            {blocks, halves, fb::offsets(fb::any_view(lows))});
    compare(s.output<fb::e2m1x2>(shape), fb::nvfp4(eighths, by.axis, 0.25F, fb::nvfp4_rule::nvidia),
            fb::nvfp4(fb::any_view(eighths), by.axis, 0.25F, fb::nvfp4_rule::nvidia));
  });
}

TEST_P(as_typed, moving_bytes_gives_the_same_bytes) {
  scene s(path(), 1);
  const auto blocks = s.output<fb::ggml::q4_0>({70, 1});
  ASSERT_AS_TYPED(s, encode, s.input<float>({70, 32}, content::values), blocks);
  blocks.data()[69].scale = fb::value_cast<fb::f16>(60000.0F);  // f16 saturates
  ASSERT_AS_TYPED(s, decode, blocks, s.output<fb::f16>({70, 32}));
  ASSERT_AS_TYPED(s, repack, s.input<fb::uint4x2>(192, content::bits), s.output<fb::uint4x2>(192),
                  fb::packing::low_first, fb::packing::ggml);
  ASSERT_AS_TYPED(s, repack, s.input<fb::int2x4>(77, content::bits), s.output<fb::int2x4>(77), fb::packing::low_first,
                  fb::packing::high_first);
  const auto tiles = s.output<fb::e4m3fn>(fb::swizzled_size(130, 7));
  ASSERT_AS_TYPED(s, swizzle_scales, s.input<fb::e4m3fn>({130, 7}, content::bits), tiles);
  ASSERT_AS_TYPED(s, unswizzle_scales, tiles, s.output<fb::e4m3fn>({130, 7}));
}

}  // namespace
}  // namespace typed_test
