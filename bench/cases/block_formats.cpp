// MX and NVFP4.
#include "cases/arguments.hpp"

namespace bench {
namespace {

case_spec in_mx(const char* operation, const char* from, const char* to) {
  return case_spec(operation, from, to).grouped(1, 32, "e8m0");
}

case_spec in_nvfp4(const char* operation, const char* from, const char* to) {
  return case_spec(operation, from, to).grouped(1, 16, "e4m3");
}

const case_list cases{
    {"dynamic/mxfp8", quantize_dynamic<float, fb::e4m3fn, mx>, in_mx("to_mx", "f32", "e4m3")},
    {"dynamic/mxfp4", quantize_dynamic<float, fb::e2m1x2, mx>, in_mx("to_mx", "f32", "e2m1")},
    {"dynamic/nvfp4", quantize_dynamic<float, fb::e2m1x2, nvfp4>, in_nvfp4("to_nvfp4", "f32", "e2m1")},
    {"dequantize/mxfp8", dequantize<fb::e4m3fn, float, mx>, in_mx("from_blocks", "e4m3", "f32")},
    {"dequantize/mxfp4", dequantize<fb::e2m1x2, float, mx>, in_mx("from_blocks", "e2m1", "f32")},
    {"dequantize/nvfp4", dequantize<fb::e2m1x2, float, nvfp4>, in_nvfp4("from_blocks", "e2m1", "f32")},
    {"dequantize/mxfp8_bf16", dequantize<fb::e4m3fn, fb::bf16, mx>, in_mx("from_blocks", "e4m3", "bf16")},
    {"dequantize/mxfp4_bf16", dequantize<fb::e2m1x2, fb::bf16, mx>, in_mx("from_blocks", "e2m1", "bf16")},
    {"dequantize/nvfp4_bf16", dequantize<fb::e2m1x2, fb::bf16, nvfp4>, in_nvfp4("from_blocks", "e2m1", "bf16")},
};

}  // namespace
}  // namespace bench
