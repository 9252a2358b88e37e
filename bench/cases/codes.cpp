// Quantizing other values and to other codes: uint8, int4 and fp8.
#include "cases/arguments.hpp"

namespace bench {
namespace {

const case_list cases{
    {"quantize/uint8", quantize<float, uint8_t, tensor>, case_spec("quantize", "f32", "u8")},
    {"quantize/bf16_uint8", quantize<fb::bf16, uint8_t, tensor>, case_spec("quantize", "bf16", "u8")},
    {"quantize/uint4", quantize<float, fb::uint4x2, tensor>, case_spec("quantize", "f32", "u4")},
    {"quantize/int4_blocks_32", quantize<float, fb::int4x2, blocks>,
     case_spec("quantize", "f32", "i4").grouped(1, 32).against("quantize/uint4")},
    {"quantize/e4m3", quantize<float, fb::e4m3fn, tensor>, case_spec("quantize", "f32", "e4m3")},
    {"quantize/e4m3_tiles", quantize<float, fb::e4m3fn, tiles>,
     case_spec("quantize", "f32", "e4m3").grouped(128, 128).against("quantize/e4m3")},
    {"dequantize/uint4", dequantize<fb::uint4x2, float, tensor>, case_spec("dequantize", "u4", "f32")},
    {"dequantize/int4_blocks_32", dequantize<fb::int4x2, float, blocks>,
     case_spec("dequantize", "i4", "f32").grouped(1, 32).against("dequantize/uint4")},
};

}  // namespace
}  // namespace bench
