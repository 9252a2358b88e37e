// The bytes that each call of cuda.cuh reads and writes in a second, beside those of a copy from device to device.
//   bandwidth [ROWS]     of 4,096 elements; by default 32,768, which no cache holds
#include <algorithm>
#include <cstdio>
#include <fewbits/cuda.cuh>
#include <functional>
#include <string>

#include "../../tests/cuda/device.hpp"

namespace {

namespace fb = fewbits;

constexpr std::size_t columns = 4096;

void require_ok(fb::status outcome) {
  if (!outcome.ok()) throw std::runtime_error(fb::message(outcome));
}

/// The median of 11 calls, after one that warms up.
double seconds_for(const std::function<void()>& call) {
  static std::vector<cudaEvent_t> marks;
  while (marks.size() < 12) require(cudaEventCreate(&marks.emplace_back()));
  for (cudaEvent_t mark : marks) {
    call();
    require(cudaEventRecord(mark, the_stream()));
  }
  require(cudaStreamSynchronize(the_stream()));
  std::vector<float> times(marks.size() - 1);
  for (std::size_t k = 0; k < times.size(); ++k) require(cudaEventElapsedTime(&times[k], marks[k], marks[k + 1]));
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / 1e3;
}

void measure(std::size_t rows) {
  const std::size_t count = rows * columns;
  const device_array<float> single(count), copy(count), scales(rows);
  const device_array<fb::bf16> bf16s(count), gradients(count), first(count), second(count), block_scales(count / 32);
  const device_array<std::int8_t> bytes(count);
  const device_array<fb::e4m3fn> eight(count);
  const device_array<fb::int4x2> nibbles(count / 2);
  const device_array<fb::cuda::device_status> found(1);
  const auto matrix = [&](const auto& array) { return fb::view(array.data(), {rows, columns}); };
  cudaStream_t stream = the_stream();
  const auto fill = [&](const auto& array, const auto& initializer) {
    return fb::cuda::materialize(fb::defer(array.flat().shape(), initializer, 1), array.flat(), stream);
  };
  require_ok(fill(single, fb::normal{}));
  require_ok(fill(gradients, fb::normal{}));
  require_ok(fill(scales, fb::uniform{0.03, 0.04}));
  require_ok(fill(block_scales, fb::uniform{0.3, 0.4}));
  require_ok(fill(first, fb::constant{}));
  require_ok(fill(second, fb::constant{}));

  const auto copy_once = [&] {
    require(cudaMemcpyAsync(copy.data(), single.data(), 4 * count, cudaMemcpyDefault, stream));
  };
  const auto row = [&](const char* name, double bytes_each, const std::function<fb::status()>& call) {
    const double elements = static_cast<double>(count);
    const double copied = 8 * elements / seconds_for(copy_once);
    const double moved = bytes_each * elements / seconds_for([&] { require_ok(call()); });
    std::printf("| %s | %.0f | %.2f |\n", name, moved / 1e9, moved / copied);
  };
  const fb::stochastic rounding{1};
  const fb::cuda::report_to report{found.data()};
  const auto tokens = fb::per_token(scales.flat());
  const auto blocks = fb::per_block(block_scales.flat(), 1, 32);
  std::puts("| Call | GB/s | / a copy |\n|---|--:|--:|");
  row("fp32 to bf16", 6, [&] { return fb::cuda::convert(single.flat(), bf16s.flat(), stream); });
  row("fp32 to bf16, stochastic", 6, [&] { return fb::cuda::convert(single.flat(), bf16s.flat(), stream, rounding); });
  row("bf16 to e4m3fn", 3, [&] { return fb::cuda::convert(bf16s.flat(), eight.flat(), stream); });
  row("quantize fp32 to int8, per tensor", 5,
      [&] { return fb::cuda::quantize(single.flat(), bytes.flat(), fb::per_tensor(0.03), stream); });
  row("quantize bf16 to int8, per token", 3,
      [&] { return fb::cuda::quantize(matrix(bf16s), bytes.flat(), tokens, stream, report); });
  row("dequantize int8 to fp32, per token", 5,
      [&] { return fb::cuda::dequantize(matrix(bytes), copy.flat(), tokens, stream, report); });
  row("quantize bf16 to int4, blocks of 32", 2.5625,
      [&] { return fb::cuda::quantize(bf16s.flat(), matrix(nibbles), blocks, stream, fb::cuda::trust_scales); });
  row("dequantize int4 to bf16, blocks of 32", 2.5625,
      [&] { return fb::cuda::dequantize(matrix(nibbles), bf16s.flat(), blocks, stream, fb::cuda::trust_scales); });
  row("materialize fp32, normal", 4, [&] { return fill(copy, fb::normal{}); });
  row("AdamW in bf16, stochastic", 14, [&] {
    return fb::cuda::adam_step(gradients.flat(), bf16s.flat(), first.flat(), second.flat(), fb::adamw{}, stream,
                               fb::step{1}, rounding);
  });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    cudaDeviceProp device{};
    require(cudaGetDeviceProperties(&device, 0));
    std::printf("%s\n\n", device.name);
    measure(argc > 1 ? std::stoul(argv[1]) : 32768);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bandwidth: %s\n", error.what());
    return 1;
  }
}
