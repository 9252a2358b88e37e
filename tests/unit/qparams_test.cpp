// Choosing parameters, alone and with quantizing.
#include <fewbits/qparams.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace qparams_test {
namespace {

SUITE_ON_EACH_TARGET(qparams);

content any_values(trial& t) {
  return t.pick({content::values, content::extreme, content::extreme, content::specials});
}
fb::recipe any_recipe(trial& t) { return t.pick({fb::recipe::minmax, fb::recipe::symmetric, fb::recipe::executorch}); }
fb::non_finite any_handling(trial& t) { return t.one_in(4) ? fb::non_finite::error : fb::non_finite::skip; }

/// Calls `action` with a random scheme whose parameters are outputs.
template <class Scale, class ZeroPoint, class Action>
void with_blank_scheme(trial& t, const fb::dims& shape, Action action) {
  if (t.one_in(8)) return action(t.object<fb::per_tensor>());
  const bool is_single = t.one_in(8);
  const grouping by = pick_grouping(t, shape);
  const auto scales = t.output<Scale>(is_single ? 1 : by.count);
  const auto zero_points = t.output<ZeroPoint>(is_single ? 1 : by.count);
  if (!is_single) return with_scheme(by, scales, zero_points, action);
  fb::per_tensor single(scales, zero_points);
  action(single);
}

template <class In, class Code, class Scale, class ZeroPoint>
void compare_choice(fb::isa set, int shapes) {
  SCOPED_TRACE(std::string(fb::type_name<Code>()) + " with " + fb::type_name<Scale>() + " scales");
  for_lengths_and_shapes(set, shapes, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, any_values(t));
    const std::tuple options{any_recipe(t), any_handling(t), pick_qrange<Code>(t),
                             fb::min_scale{t.pick<double>({0, 0, 0, 1e-7, 0.02, 1e37})}};
    with_blank_scheme<Scale, ZeroPoint>(t, shape, [&](auto&& scheme) {
      std::apply([&](auto... items) { ASSERT_AGREES(t, choose_qparams<Code>, in, scheme, items...); }, options);
    });
  });
}

TEST_P(qparams, every_recipe_agrees) {
  compare_choice<float, std::int8_t, float, std::int32_t>(target(), 150);
  compare_choice<double, std::int32_t, double, std::int64_t>(target(), 20);
  compare_choice<fb::bf16, fb::uint4x2, fb::bf16, fb::uint4x2>(target(), 40);
  compare_choice<float, std::uint16_t, fb::f16, std::uint16_t>(target(), 40);
  compare_choice<fb::f16, std::int8_t, fb::bf16, std::int32_t>(target(), 40);
}

template <class In, class Code, class Scale, class ZeroPoint>
void compare_dynamic(fb::isa set, int shapes) {
  SCOPED_TRACE(fb::type_name<Code>());
  for_lengths_and_shapes(set, shapes, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, any_values(t));
    const auto out = t.output<Code>(shape);
    const fb::non_finite handling = any_handling(t);
    with_blank_scheme<Scale, ZeroPoint>(
        t, shape, [&](auto&& scheme) { ASSERT_AGREES(t, quantize_dynamic, in, out, scheme, handling); });
  });
}

TEST_P(qparams, dynamic_agrees) {
  compare_dynamic<float, std::int8_t, float, std::int32_t>(target(), 150);
  compare_dynamic<fb::bf16, fb::uint4x2, fb::bf16, fb::uint4x2>(target(), 60);
  compare_dynamic<float, fb::e4m3fn, fb::bf16, std::int32_t>(target(), 40);
}

TEST_P(qparams, dynamic_agrees_over_many_batches_and_in_place) {
  for (std::int64_t seed = 0; seed < 12; ++seed) {
    trial t(target(), seed);
    const fb::dims shape = t.pick<fb::dims>({{11, 3000}, {3000, 11}, {70, 515}, {2, 150, 128}});
    const auto both = t.in_place<float, std::int8_t>(shape, content::values);
    const auto out = seed % 4 == 0 ? both.second : t.output<std::int8_t>(shape);
    with_blank_scheme<float, std::int32_t>(t, shape, [&](auto&& scheme) {
      ASSERT_AGREES(t, quantize_dynamic, both.first, out, scheme, fb::non_finite::error);
    });
  }
}

TEST_P(qparams, stochastic_dynamic_agrees) {
  for_lengths_and_shapes(target(), 20, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::f16>(shape, t.pick({content::values, content::extreme}));
    const auto out = t.output<std::int8_t>(shape);
    const grouping by = blocks_of(t, shape, 32);
    const auto scales = t.output<float>(by.count);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(shape);
    ASSERT_AGREES(t, quantize_dynamic, in, out, fb::per_block(scales, by.axis, 32), rng, box);
  });
}

TEST_P(qparams, recipes_have_known_answers) {
  const std::vector<float> x{-1, 50};
  fb::per_tensor chosen;
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(x, chosen, fb::recipe::minmax, target()));
  EXPECT_EQ(chosen.scale, 51.0F / 255);
  EXPECT_EQ(chosen.zero_point, 5);
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(x, chosen, fb::recipe::symmetric, target()));
  EXPECT_EQ(chosen.scale, 50 / 127.5F);
  EXPECT_EQ(chosen.zero_point, 128);
  ASSERT_OK(fb::choose_qparams<fb::e4m3fn>(x, chosen, target()));
  EXPECT_EQ(chosen.scale, 50.0F / 448);
  EXPECT_EQ(chosen.zero_point, 0);
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(std::vector<float>(), chosen, fb::min_scale{0.25}, target()));
  EXPECT_EQ(chosen.scale, 0.25);
}

}  // namespace
}  // namespace qparams_test
