// A program written against the functions of one value that version 0.2 adds. It is frozen: if it stops compiling or
// passing, mend the library.
#include <cstdint>
#include <cstring>
#include <fewbits/value.hpp>
#include <fewbits/version.hpp>

namespace fb = fewbits;

static_assert(FEWBITS_VERSION >= 200);

constexpr fb::stochastic dice{0};
static_assert(fb::draw_at(dice, 1).bits == 0x6627);
static_assert(fb::draw_at(fb::stochastic{1, 2, 24}, 1, fb::generator::ars7).bits == 0xDD3D);
static_assert(fb::draws_at(dice, 0)[2].bits == 0xC58D &&
              fb::draws_at(dice, 1, fb::generator::philox10)[2].bits == 0xE169);

int main() {
  const fb::draw_block block = fb::draws_at(dice, 0);
  const fb::draw low{0};
  const bool casts = (block.low & 0xFFFF) == 0xE8D5 && block.high != 0 &&
                     fb::value_cast<fb::e4m3fn>(1.01F, low).bits == 0x39 &&
                     fb::value_cast<fb::e4m3fn>(1.01F, block[0]).bits == 0x38 &&
                     fb::value_cast<fb::f16>(1e9, low, fb::overflow::saturate).bits == 0x7BFF;
  const bool codes = fb::quantize_value<std::int8_t>(1.0F, 0.25F, 3) == 7 &&
                     fb::quantize_value<std::uint8_t>(1.01, 0.25, low, fb::arithmetic::divide) == 5 &&
                     fb::quantize_value<fb::int4x2>(-9.0F, fb::e8m0fnu{127}, fb::qrange{-7, 7}).bits == 9 &&
                     fb::dequantize_value(std::int8_t{7}, 0.25F, 3) == 1.0F &&
                     fb::dequantize_value<fb::bf16>(fb::e2m1x2{2}, 2.0F).bits == 0x4000;
  fb::sampler source;
  if (!fb::make_sampler(fb::defer({4}, fb::normal{}, 1, 2), source).ok()) return 1;
  const float value = fb::value_at(source, 2);
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return casts && codes && bits == 0x3FCFD47D && fb::value_at<fb::bf16>(source, 2).bits == 0x3FD0 ? 0 : 1;
}
