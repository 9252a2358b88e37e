#include <cmath>
#include <fewbits/reference/reference.hpp>
#include <fewbits/update.hpp>
#include <set>

#include "support/trial.hpp"

namespace update_test {
namespace {

SUITE_ON_EACH_TARGET(update);

template <class X, class Y>
void compare_sums(fb::isa set) {
  for_lengths_and_shapes(set, 15, [](trial& t, const fb::dims& shape) {
    const auto x = t.input<X>(shape, t.values_or_specials());
    const auto y = t.output<Y>(shape, t.values_or_specials());
    const double a = t.pick<double>({1, -0.001, 0, 1e30});
    ASSERT_AGREES(t, add_scaled, x, y, a);
    if constexpr (sizeof(Y) == 2) {
      const fb::stochastic rng = t.pick_stochastic();
      const fb::within box = t.box(shape);
      const fb::step step{t.random()};
      ASSERT_AGREES(t, add_scaled, x, y, a, rng, step, box);
    }
  });
}

TEST_P(update, add_scaled_agrees) {
  compare_sums<float, fb::bf16>(target());
  compare_sums<fb::f16, fb::f16>(target());
  compare_sums<fb::bf16, float>(target());
}

template <class Gradient, class Parameter, class First, class Second, class Optimizer, bool Stochastic>
void compare_adam(fb::isa set) {
  for_lengths_and_shapes(set, 15, [](trial& t, const fb::dims& shape) {
    const auto g = t.input<Gradient>(shape, t.values_or_specials());
    const auto p = t.output<Parameter>(shape, t.values_or_specials());
    const auto m = t.output<First>(shape, t.values_or_specials());
    const auto v = t.output<Second>(shape, content::scales);
    const auto optimizer = t.pick<Optimizer>({{}, {0.1, 0.3, 0.5, 0, 0.2}, {1, 0, 0, 1e-3, 0}});
    const fb::step step{t.pick<std::int64_t>({1, 2, 1000, INT64_MAX})};
    if constexpr (Stochastic) {
      const fb::stochastic rng = t.pick_stochastic();
      const fb::within box = t.box(shape);
      ASSERT_AGREES(t, adam_step, g, p, m, v, optimizer, step, rng, box);
    } else {
      const fb::gradient_factor factor{t.pick<double>({1, 0.3, 0, -0x1p-16, 1e30})};
      const fb::non_finite handling = t.pick({fb::non_finite::allow, fb::non_finite::error});
      ASSERT_AGREES(t, adam_step, g, p, m, v, optimizer, step, factor, handling);
    }
  });
}

TEST_P(update, adam_agrees) {
  compare_adam<fb::bf16, fb::bf16, fb::bf16, fb::bf16, fb::adamw, true>(target());
  compare_adam<float, fb::f16, float, fb::bf16, fb::adam, true>(target());
  compare_adam<float, float, float, float, fb::adamw, false>(target());
  compare_adam<fb::f16, fb::bf16, fb::bf16, fb::f16, fb::adam, false>(target());
}

TEST_P(update, adam_follows_the_textbook) {
  std::vector<float> p{1};
  std::vector<float> m{0};
  std::vector<float> v{0};
  double weight = 1;
  double mean = 0;
  double square = 0;
  for (int step = 1; step <= 50; ++step) {
    const std::vector<float> g{static_cast<float>(std::sin(step) + 0.5)};
    ASSERT_OK(fb::adam_step(g, p, m, v, fb::adamw{0.01, 0.9, 0.999, 1e-8, 0.1}, fb::step{step}, target()));
    mean = 0.9 * mean + 0.1 * g[0];
    square = 0.999 * square + 0.001 * g[0] * g[0];
    weight -= 0.001 * weight +
              0.01 * mean / (1 - std::pow(0.9, step)) / (std::sqrt(square / (1 - std::pow(0.999, step))) + 1e-8);
  }
  EXPECT_NEAR(p[0], weight, 1e-5);
}

TEST_P(update, a_factor_undoes_a_loss_scale_and_a_bad_gradient_leaves_nothing_written) {
  const std::vector<float> ones(3000, 1);
  std::vector<float> g(3000, 1024);
  std::vector<float> plain[] = {ones, ones, ones};
  std::vector<float> scaled[] = {ones, ones, ones};
  const auto step = [&](double factor) {
    return fb::adam_step(g, scaled[0], scaled[1], scaled[2], fb::adamw{}, fb::step{1}, fb::gradient_factor{factor},
                         fb::non_finite::error, target());
  };
  ASSERT_OK(fb::adam_step(ones, plain[0], plain[1], plain[2], fb::adamw{}, fb::step{1}, target()));
  ASSERT_OK(step(1.0 / 1024));
  g[2999] = NAN;
  EXPECT_TRUE(gives(step(1), fb::errc::non_finite, 2999));
  g[2500] = 1e30F;
  EXPECT_TRUE(gives(step(1e30), fb::errc::non_finite, 2500));
  EXPECT_TRUE(gives(step(1e39), fb::errc::invalid_hyperparameter));
  for (int k = 0; k < 3; ++k) EXPECT_EQ(scaled[k], plain[k]);
}

/// The parameter after one `spike` and then ten gradients of 1.
template <class Moment>
float after_spike(float spike, fb::isa set) {
  std::vector<float> g{spike}, p{1};
  std::vector<Moment> m(1), v(1);
  for (int step = 1; step <= 11; ++step, g[0] = 1)
    EXPECT_TRUE(fb::adam_step(g, p, m, v, fb::adam{}, fb::step{step}, set).ok());
  return p[0];
}

TEST_P(update, a_finite_gradient_leaves_the_parameter_finite) {
  // Adam's steps do not depend on the size of a spike that drowns what follows.
  EXPECT_NEAR(after_spike<float>(3e19F, target()), after_spike<float>(3e9F, target()), 1e-6);
  EXPECT_NEAR(after_spike<fb::bf16>(-3e19F, target()), after_spike<float>(-3e9F, target()), 1e-4);
  for (const float spike : {1e30F, -0x1.fffffep127F}) {
    EXPECT_EQ(after_spike<float>(spike, target()), 1);
    EXPECT_EQ(after_spike<fb::bf16>(spike, target()), 1);
  }
  for (const float spike : {1e4F, 1e7F}) EXPECT_NEAR(after_spike<fb::f16>(spike, target()), 0.999, 1e-6);
  EXPECT_TRUE(std::isnan(after_spike<float>(INFINITY, target())));
}

TEST_P(update, adam_agrees_on_any_bits) {
  for_lengths_and_shapes(target(), 0, [](trial& t, const fb::dims& shape) {
    const auto g = t.input<fb::f16>(shape, content::bits);
    const auto p = t.output<fb::bf16>(shape, content::values);
    const auto m = t.output<fb::f16>(shape, content::specials);
    const auto v = t.output<fb::bf16>(shape, content::specials);
    const fb::gradient_factor factor{t.pick<double>({1, 1e3, 1e16, 1e33})};
    const auto optimizer = t.pick<fb::adam>({{}, {0.1, 0.3, 0.4, 0, 0.2}, {1, 0, 0, 1e-3, 0}});
    for (const int step : {1, 2}) ASSERT_AGREES(t, adam_step, g, p, m, v, optimizer, fb::step{step}, factor);
  });
}

TEST_P(update, each_output_step_and_stream_has_its_own_noise) {
  std::set<patterns> seen;
  for (const std::uint64_t stream : {0U, 1U}) {
    for (const int step : {1, 2}) {
      // Every output lands halfway between two neighbours, so the low bits show its draws.
      const std::vector<fb::bf16> g(128, fb::to_bf16(0.0F));
      std::vector<fb::bf16> state[4];
      for (auto& tensor : state) tensor.assign(128, fb::to_bf16(1.0F));
      const double beta = 1 - 0x1p-9;
      ASSERT_OK(fb::adam_step(g, state[0], state[1], state[2], fb::adamw{1, beta, beta, 1e30, 0x1p-9}, fb::step{step},
                              fb::stochastic{1, stream}, target()));
      ASSERT_OK(fb::add_scaled(std::vector<float>(128, 1), state[3], -0x1p-9, fb::step{step}, fb::stochastic{1, stream},
                               target()));
      for (const auto& tensor : state) seen.insert(unpacked(tensor));
    }
  }
  EXPECT_EQ(seen.size(), 16U);
}

// docs/reference/initialisation.md lists this. It is frozen.
TEST_P(update, noise_has_the_frozen_answer) {
  std::vector<fb::bf16> y(32, fb::to_bf16(1.0F));
  ASSERT_OK(fb::add_scaled(std::vector<float>(32, 1), y, 0x1p-8, fb::stochastic{1, 2}, fb::step{3}, target()));
  std::uint32_t went_up = 0;
  for (std::size_t i = 0; i < 32; ++i) went_up |= (y[i].bits & 1U) << i;
  EXPECT_EQ(went_up, 0x7E84BCC8U);
}

TEST(update_arguments, are_checked) {
  std::vector<float> g(2), p(2), m(2), v(2);
  EXPECT_TRUE(gives(fb::adam_step(g, p, m, v, fb::adamw{}, fb::step{0}), fb::errc::invalid_step));
  EXPECT_TRUE(gives(fb::adam_step(g, p, m, v, fb::adamw{}, fb::step{-1}), fb::errc::invalid_step));
  EXPECT_TRUE(gives(fb::adam_step(g, p, m, v, fb::adamw{-1}, fb::step{1}), fb::errc::invalid_hyperparameter));
  EXPECT_TRUE(gives(fb::adam_step(g, p, m, v, fb::adamw{1, 1}, fb::step{1}), fb::errc::invalid_hyperparameter));
  EXPECT_TRUE(
      gives(fb::adam_step(g, p, m, v, fb::adamw{}, fb::step{1}, fb::non_finite::skip), fb::errc::invalid_option));
  EXPECT_TRUE(gives(fb::adam_step(g, p, m, m, fb::adamw{}, fb::step{1}), fb::errc::overlap));
  EXPECT_TRUE(gives(fb::add_scaled(std::vector<fb::bf16>(2), p, NAN), fb::errc::invalid_hyperparameter));
}

}  // namespace
}  // namespace update_test
