#include "trial.hpp"

namespace training_test {
namespace {

struct triples {
  __host__ __device__ double operator()(std::uint64_t index) const { return static_cast<double>(index % 1000 * 3); }
};

template <class Out>
void compare_initializers() {
  for_device_shapes(40, [](trial& t, const fb::dims& shape) {
    const auto out = t.output<Out>(shape);
    const fb::within box = t.box(shape);
    const std::uint64_t seed = t.random();
    const auto one_of = [&](const fb::dims& whole) {
      return t.pick({fb::defer(whole, fb::normal{0.5, 0.02}, seed, 7), fb::defer(whole, fb::uniform{-1, 1e-3}, seed),
                     fb::defer(whole, fb::truncated_normal{0, 1, -0.5, 6}, seed), fb::defer(whole, fb::constant{0.1}),
                     fb::defer(whole, fb::normal{0, 1e-38}, seed)});
    };
    const fb::deferred local = one_of(shape), global = one_of(box.global_shape);
    const auto counted = fb::defer(box.global_shape, fb::from_index(triples{}));
    ASSERT_DEVICE_AGREES(t, materialize, (local, out), ());
    ASSERT_DEVICE_AGREES(t, materialize, (global, out), (, box));
    ASSERT_DEVICE_AGREES(t, materialize, (counted, out), (, box));
  });
}

TEST(cuda, materialize_agrees) {
  compare_initializers<float>();
  compare_initializers<fb::bf16>();
}

template <class Gradient, class Parameter, class First, class Second, class Optimizer, bool Stochastic>
void compare_adam() {
  for_device_shapes(30, [](trial& t, const fb::dims& shape) {
    const auto g = t.input<Gradient>(shape, t.values_or_specials());
    const auto p = t.output<Parameter>(shape, t.values_or_specials());
    const auto m = t.output<First>(shape, t.values_or_specials());
    const auto v = t.output<Second>(shape, content::scales);
    const auto optimizer = t.pick<Optimizer>({{}, {0.1, 0.3, 0.5, 0, 0.2}, {1, 0, 0, 1e-3, 0}});
    const fb::step step{t.pick<std::int64_t>({1, 2, 1000, INT64_MAX})};
    if constexpr (Stochastic) {
      const fb::stochastic rng = t.pick_stochastic();
      const fb::within box = t.box(shape);
      ASSERT_DEVICE_AGREES(t, adam_step, (g, p, m, v, optimizer), (, step, rng));
      ASSERT_DEVICE_AGREES(t, adam_step, (g, p, m, v, optimizer), (, step, rng, box));
    } else {
      const fb::gradient_factor factor{t.pick<double>({1, 0.3, 0, -0x1p-16, 1e7, 1e20, 1e30})};
      const fb::non_finite handling = t.pick({fb::non_finite::allow, fb::non_finite::error});
      ASSERT_DEVICE_AGREES(t, adam_step, (g, p, m, v, optimizer), (, step, factor, handling));
    }
  });
}

TEST(cuda, adam_agrees) {
  compare_adam<fb::bf16, fb::bf16, fb::bf16, fb::bf16, fb::adamw, true>();
  compare_adam<float, fb::f16, float, fb::f16, fb::adam, true>();
  compare_adam<float, float, fb::f16, fb::f16, fb::adam, false>();
}

TEST(cuda, a_graph_cannot_capture_a_step) {
  const std::vector<float> ones(100, 1.0F);
  const device_array<float> g(ones), p(ones), m(ones);
  const device_array<fb::f16> v(std::vector<fb::f16>(100));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t program = nullptr;
  require(cudaStreamBeginCapture(the_stream(), cudaStreamCaptureModeGlobal));
  const fb::status found =
      fb::cuda::adam_step(g.flat(), p.flat(), m.flat(), v.flat(), fb::adam{}, the_stream(), fb::step{1});
  require(cudaStreamEndCapture(the_stream(), &graph));
  EXPECT_TRUE(gives(found, fb::errc::captured_step));
  require(cudaGraphInstantiate(&program, graph, 0));
  require(cudaGraphLaunch(program, the_stream()));
  EXPECT_EQ(p.read(), ones);
}

TEST(cuda, a_gradient_that_is_not_finite_leaves_the_step_untaken) {
  const std::vector<float> ones(5000, 1.0F);
  std::vector<float> slopes = ones;
  slopes[4999] = slopes[4000] = 1e30F;
  const device_array<float> g(slopes), p(ones), m(ones);
  const device_array<fb::f16> v(std::vector<fb::f16>(5000));
  const fb::status found = finished([&](fb::cuda::report_to report) {
    return fb::cuda::adam_step(g.flat(), p.flat(), m.flat(), v.flat(), fb::adam{}, the_stream(), fb::step{1},
                               fb::gradient_factor{1e10}, fb::non_finite::error, report);
  });
  EXPECT_TRUE(gives(found, fb::errc::non_finite, 4000));
  EXPECT_EQ(p.read(), ones);
  EXPECT_EQ(m.read(), ones);
}

}  // namespace
}  // namespace training_test
