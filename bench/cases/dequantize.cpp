// Dequantizing bytes under every scheme.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <auto Scheme>
constexpr auto from_int8 = dequantize<int8_t, float, Scheme>;

const char* accumulate(const workload& w) {
  return outcome(fb::dequantize(input<uint8_t>(w), output<float>(w), tensor(w), fb::accumulate, isa_of(w)));
}

case_spec affine() { return case_spec("dequantize", "i8", "f32").zero_points().against("dequantize/int8"); }

const case_list cases{
    {"dequantize/int8", from_int8<tensor>, case_spec("dequantize", "i8", "f32")},
    {"dequantize/int8_first_axis", from_int8<channels_zp>, affine().per_row()},
    {"dequantize/int8_rows_of_9", from_int8<channels_zp>, affine().per_row().rows_of(9)},
    {"dequantize/int8_last_axis", from_int8<channels_zp>, affine().per_column()},
    {"dequantize/int8_3_channels_last", from_int8<channels_zp>, affine().per_column().rows_of(3)},
    {"dequantize/int8_blocks_32", from_int8<blocks_zp>, affine().grouped(1, 32)},
    {"dequantize/int8_blocks_16", from_int8<blocks_zp>, affine().grouped(1, 16)},
    {"dequantize/uint8_accumulate", accumulate, case_spec("accumulate", "u8", "f32", result::update)},
};

}  // namespace
}  // namespace bench
