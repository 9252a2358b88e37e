// A call that is inlined and one that is not, whose object file steps.sh reads. They are never run.
#include <fewbits/convert.hpp>
#include <fewbits/quantize.hpp>

namespace fb = fewbits;

bool quantize_and_round(const float* x, std::int64_t rows, std::int64_t columns, const float* scales,
                        std::int8_t* codes, fb::bf16* rounded) {
#ifdef WITH_STRIDES
  const fb::view in(x, {rows, columns}, {1, rows});
#else
  const fb::view in(x, {rows, columns});
#endif
  return fb::quantize(in, fb::view(codes, {rows, columns}), fb::per_channel(fb::view(scales, columns), 1)).ok() &&
         fb::convert(fb::view(x, {rows, columns}), fb::view(rounded, {rows, columns}), fb::stochastic{1}).ok();
}
