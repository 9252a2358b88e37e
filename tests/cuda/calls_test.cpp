// What every call promises of its arguments and its stream.
#include "trial.hpp"

namespace calls_test {
namespace {

TEST(cuda, bad_arguments_are_refused_on_the_host) {
  const device_array<float> values(64);
  const device_array<fb::int4x2> nibbles(64);
  const device_array<fb::bf16> rounded(64);
  cudaStream_t stream = the_stream();
  const auto in = values.flat();
  const auto out = rounded.flat();
  const fb::view<float> odd(reinterpret_cast<float*>(reinterpret_cast<char*>(values.data()) + 2), 63);
  EXPECT_TRUE(gives(fb::cuda::convert(fb::view(values.data(), 63), out, stream), fb::errc::shape_mismatch));
  EXPECT_TRUE(gives(fb::cuda::convert(odd, fb::view(rounded.data(), 63), stream), fb::errc::misaligned));
  EXPECT_TRUE(gives(fb::cuda::convert(in, fb::view(reinterpret_cast<fb::bf16*>(values.data()), 64), stream),
                    fb::errc::overlap));
  EXPECT_TRUE(
      gives(fb::cuda::convert(in, out, stream, fb::stochastic{}, fb::within({70}, {7})), fb::errc::box_outside_tensor));
  EXPECT_TRUE(gives(fb::cuda::convert(in, out, stream, fb::cuda::report_to{nullptr}), fb::errc::null_data));
  const fb::cuda::report_to inside{reinterpret_cast<fb::cuda::device_status*>(values.data() + 62)};
  EXPECT_TRUE(gives(fb::cuda::convert(in, out, stream, inside), fb::errc::overlap));
  EXPECT_STREQ(fb::message(fb::cuda::convert(in, out, stream, fb::overflow::error, fb::non_finite::allow)),
               "this call needs report_to");
  EXPECT_TRUE(
      gives(fb::cuda::materialize(fb::defer({64}, fb::normal{0, -1}, 1), out, stream), fb::errc::invalid_distribution));

  const auto quantize = [&](const fb::view<fb::int4x2>& codes, const fb::per_tensor& scheme = {}) {
    return fb::cuda::quantize(fb::view(values.data(), codes.shape()), codes, scheme, stream);
  };
  fb::int4x2* const start = nibbles.data();
  EXPECT_TRUE(gives(quantize({start, 64}, 0.0), fb::errc::invalid_scale));
  EXPECT_TRUE(gives(quantize({start, 64}, {1.0, 8}), fb::errc::invalid_zero_point));
  EXPECT_STREQ(fb::message(quantize({start, 8}, fb::per_tensor(fb::view(values.data() + 8, 1)))),
               "this call needs report_to");
  EXPECT_TRUE(
      gives(quantize({start, 8}, fb::per_tensor(fb::view(reinterpret_cast<float*>(start), 1))), fb::errc::overlap));
  for (const fb::view<fb::int4x2>& shared : {fb::view(start, {8}, {2}), fb::view(start, {8}, {1}, 1),
                                             fb::view(start, {4, 3}, {8, 1}), fb::view(start, {4, 4}, {7, 1})})
    EXPECT_TRUE(gives(quantize(shared), fb::errc::not_contiguous));
}

TEST(cuda, a_graph_captures_a_call_and_its_report) {
  const device_array<float> values(std::vector<float>(3000, 3.0F)), scales(std::vector<float>(3, 0.5F));
  const device_array<std::int8_t> codes(std::vector<std::int8_t>(3000));
  const device_array<fb::cuda::device_status> found(1);
  cudaStream_t stream = the_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t program = nullptr;
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  const fb::status launched =
      fb::cuda::quantize(fb::view(values.data(), {3, 1000}), codes.flat(), fb::per_token(scales.flat()), stream,
                         fb::cuda::report_to{found.data()});
  require(cudaStreamEndCapture(stream, &graph));
  ASSERT_OK(launched);
  EXPECT_EQ(codes.read()[0], 0);
  require(cudaGraphInstantiate(&program, graph, 0));
  require(cudaGraphLaunch(program, stream));
  EXPECT_TRUE(found.read()[0].ok());
  EXPECT_EQ(codes.read(), std::vector<std::int8_t>(3000, 6));
  require(cudaMemsetAsync(scales.data() + 2, 0, sizeof(float), stream));
  require(cudaGraphLaunch(program, stream));
  EXPECT_TRUE(gives(found.read()[0].get(), fb::errc::invalid_scale, 2));
  ASSERT_OK(fb::cuda::quantize(fb::view(values.data(), {3, 1000}), codes.flat(), fb::per_token(scales.flat()), stream,
                               fb::cuda::trust_scales, fb::allow_zero_scales));
  EXPECT_EQ(codes.read()[2999], 0);
}

#ifdef FEWBITS_CUDA_STAND_IN

TEST(cuda, a_launch_that_fails_gives_its_error) {
  const device_array<float> values(8);
  const device_array<fb::bf16> rounded(8);
  EXPECT_TRUE(
      gives(fb::cuda::convert(values.flat(), rounded.flat(), nullptr), fb::errc::launch_failed, cudaErrorInvalidValue));
}

TEST(cuda, multipliers_divide_exactly) {
  trial t(fb::isa::scalar, 1);
  for (int i = 0; i < 3000; ++i) {
    const auto some_bits = [&] { return static_cast<std::int64_t>(t.random() >> (1 + t.below(63))); };
    const std::int64_t length = i < 63 ? INT64_C(1) << i : std::max<std::int64_t>(some_bits(), 1);
    const std::int64_t multiple = INT64_MAX / length * length;
    for (const std::int64_t number : {INT64_C(0), length - 1, length, some_bits(), multiple - 1, multiple, INT64_MAX})
      ASSERT_EQ(fb::detail::gpu::divide(number, fb::detail::gpu::divisor_of(length)).quotient, number / length);
  }
}

#endif

}  // namespace
}  // namespace calls_test
