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
  const fb::stochastic rng = t.pick_stochastic();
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

}  // namespace
}  // namespace moments_test
