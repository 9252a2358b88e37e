// A program written against cuda.cuh of version 0.2. It is frozen: if it stops compiling or passing, mend the library.
#include <cstdint>
#include <fewbits/cuda.cuh>

namespace fb = fewbits;

struct memory {
  double wide[16];
  float x[16];
  float first[16];
  float second[16];
  fb::bf16 half[16];
  std::int8_t codes[16];
  float scales[2];
  fb::cuda::device_status found;
};

int main() {
  void* start = nullptr;
  cudaStream_t stream = nullptr;
  if (cudaMalloc(&start, sizeof(memory)) != cudaSuccess ||
      cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess ||
      cudaMemsetAsync(start, 0, sizeof(memory), stream) != cudaSuccess)
    return 1;
  auto* const m = static_cast<memory*>(start);
  const fb::view<float> x(m->x, {2, 8}), scales(m->scales, 2);
  const fb::view<double> wide(m->wide, 16);
  const fb::view<fb::bf16> half(m->half, 16);
  const fb::view<std::int8_t> codes(m->codes, 16);
  const fb::cuda::report_to report{&m->found};
  const fb::status outcomes[] = {
      fb::cuda::materialize(fb::defer({2}, fb::constant{0.5}), scales, stream),
      fb::cuda::materialize(fb::defer({4, 8}, fb::constant{3}), x, stream, fb::within({4, 8}, {2, 0})),
      fb::cuda::widen(x, wide, stream),
      fb::cuda::narrow(wide, x, stream, report),
      fb::cuda::quantize(x, codes, fb::per_channel(scales, 0), stream, report),
      fb::cuda::dequantize(codes, x, fb::per_token(scales), stream, fb::cuda::trust_scales),
      fb::cuda::convert(x, half, stream, fb::stochastic{42}),
      fb::cuda::adam_step(x, half, fb::view(m->first, 16), fb::view(m->second, 16), fb::adam{1.0}, stream, fb::step{1}),
      fb::cuda::quantize(x, codes, fb::per_token(fb::view(m->wide, 2)), stream, report, fb::arithmetic::divide)};
  memory back{};
  if (cudaMemcpyAsync(&back, m, sizeof back, cudaMemcpyDefault, stream) != cudaSuccess ||
      cudaStreamSynchronize(stream) != cudaSuccess)
    return 1;
  for (const fb::status outcome : outcomes) {
    if (!outcome.ok()) return 1;
  }
  const bool is_named = fb::errc::misaligned != fb::errc::launch_failed;
  return is_named && back.found.ok() && back.found.get().ok() && back.codes[15] == 1 && back.half[15].bits == 0x4000
             ? 0
             : 1;
}
