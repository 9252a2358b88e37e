// value.hpp in a user's own kernel.
#include <cmath>

#include "trial.hpp"

#ifndef FEWBITS_CUDA_STAND_IN
#include <fewbits/interop/cuda_types.hpp>
#endif

namespace value_test {
namespace {

#ifdef FEWBITS_CUDA_STAND_IN
using brain = fb::bf16;
#else
using brain = __nv_bfloat16;
#endif

struct results {
  double wide;
  float dequantized;
  float sample;
  brain rounded;
  fb::f16 half;
  fb::e4m3fn eight;
  std::int8_t code;
  std::int16_t long_code;
};

__global__ void one_at_a_time(const float* in, results* out, fb::stochastic rng, float scale, fb::sampler source) {
  const std::uint64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = in[i];
  const fb::draw chance = fb::draw_at(rng, i);
  const auto code = fb::quantize_value<std::int8_t>(x, scale, 3);
  out[i] = {fb::value_cast<double>(x),
            fb::dequantize_value(code, scale, 3),
            fb::value_at(source, i),
            fb::value_cast<brain>(x, chance),
            fb::value_cast<fb::f16>(x, fb::draws_at(rng, i / 8 * 8, fb::generator::ars7)[i % 8]),
            fb::quantize_value<fb::e4m3fn>(x, scale, chance),
            code,
            fb::quantize_value<std::int16_t>(x, scale, fb::arithmetic::divide)};
}

TEST(cuda, single_values_equal_the_references) {
  constexpr unsigned count = 2048;
  for (const float scale : {0.0123F, 0x1.8p-126F}) {
    trial t(fb::isa::scalar, 4);
    std::vector<float> in(count);
    // The second scale makes subnormals matter.
    for (float& x : in)
      x = t.one_in(4) ? from_bits<float>(t.random())
                      : std::ldexp(static_cast<float>(t.below(4000) - 2000), -static_cast<int>(t.below(12))) * scale;
    const fb::stochastic rng{t.random(), 2, 5};
    const fb::deferred tensor = fb::defer({count}, fb::normal{0, scale}, 1);
    fb::sampler source;
    ASSERT_OK(fb::make_sampler(tensor, source));
    const device_array<float> given(in);
    const device_array<results> made(count);
    cudaLaunchConfig_t config{};
    config.gridDim = count / 128;
    config.blockDim = 128;
    config.stream = the_stream();
    require(cudaLaunchKernelEx(&config, one_at_a_time, given.data(), made.data(), rng, scale, source));

    std::vector<results> wanted(count);
    const auto column = [&](auto member) {
      return fb::view(&(wanted[0].*member), {count}, {sizeof(results) / sizeof(wanted[0].*member)});
    };
    const fb::per_tensor plain(scale), shifted(scale, 3);
    ASSERT_OK(fb::reference::convert(in, column(&results::wide)));
    ASSERT_OK(fb::reference::materialize(tensor, column(&results::sample)));
    ASSERT_OK(fb::reference::convert(in, column(&results::rounded), rng));
    ASSERT_OK(fb::reference::convert(in, column(&results::half), rng, fb::generator::ars7));
    ASSERT_OK(fb::reference::quantize(in, column(&results::eight), plain, rng));
    ASSERT_OK(fb::reference::quantize(in, column(&results::code), shifted));
    ASSERT_OK(fb::reference::dequantize(column(&results::code), column(&results::dequantized), shifted));
    ASSERT_OK(fb::reference::quantize(in, column(&results::long_code), plain, fb::arithmetic::divide));
    const std::vector<results> found = made.read();
    static_assert(sizeof(results) == 24, "it has no padding");
    for (unsigned i = 0; i < count; ++i) {
      ASSERT_EQ(unpacked(reinterpret_cast<const std::uint8_t*>(&found[i]), sizeof(results)),
                unpacked(reinterpret_cast<const std::uint8_t*>(&wanted[i]), sizeof(results)))
          << in[i];
    }
  }
}

}  // namespace
}  // namespace value_test
