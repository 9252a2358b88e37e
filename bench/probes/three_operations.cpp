// The file of the compile-time target.
#include <cstddef>
#include <cstdint>
#include <fewbits/fewbits.hpp>

namespace fb = fewbits;

bool three_operations(float* x, fb::bf16* h, std::int8_t* q, std::size_t n) {
  const fb::per_tensor scheme{0.02f, 0};
  return fb::convert(fb::view(x, n), fb::view(h, n), fb::stochastic{1}).ok() &&
         fb::quantize(fb::view(x, n), fb::view(q, n), scheme).ok() &&
         fb::dequantize(fb::view(q, n), fb::view(x, n), scheme).ok();
}
