// Choosing parameters and quantizing from bf16, in which models keep their activations.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <class Code, auto Scheme>
constexpr auto from_bf16 = quantize_dynamic<fb::bf16, Code, Scheme>;

case_spec to(const char* code) { return {"dynamic", "bf16", code}; }
case_spec to_mx(const char* code) { return case_spec("to_mx", "bf16", code).grouped(1, 32, "e8m0"); }

const case_list cases{
    {"dynamic/bf16_int8_tokens", from_bf16<int8_t, tokens>, to("i8").per_row().rows_of(4096)},
    {"dynamic/bf16_e4m3_tokens", from_bf16<fb::e4m3fn, tokens>, to("e4m3").per_row()},
    {"dynamic/bf16_int4_blocks_32", from_bf16<fb::int4x2, blocks>, to("i4").grouped(1, 32)},
    {"dynamic/bf16_mxfp8", from_bf16<fb::e4m3fn, mx>, to_mx("e4m3")},
    {"dynamic/bf16_mxfp4", from_bf16<fb::e2m1x2, mx>, to_mx("e2m1")},
    {"dynamic/bf16_nvfp4", from_bf16<fb::e2m1x2, nvfp4>, case_spec("to_nvfp4", "bf16", "e2m1").grouped(1, 16, "e4m3")},
};

}  // namespace
}  // namespace bench
