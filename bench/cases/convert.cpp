// Nearest conversions between floats of 16 bits and more.
#include "cases/arguments.hpp"

namespace bench {
namespace {

case_spec to_bf16() { return {"convert", "f32", "bf16"}; }

const case_list cases{
    {"convert/f32_bf16", convert<float, fb::bf16>, to_bf16()},
    {"convert/f32_bf16_unaligned", convert<float, fb::bf16>, to_bf16().misaligned(4).against("convert/f32_bf16")},
    {"convert/f32_bf16_transposed", convert<float, fb::bf16>, to_bf16().transposed().against("convert/f32_bf16")},
    {"convert/bf16_f32", convert<fb::bf16, float>, case_spec("convert", "bf16", "f32")},
    {"convert/f32_f16", convert<float, fb::f16>, case_spec("convert", "f32", "f16")},
    {"convert/f16_f32", convert<fb::f16, float>, case_spec("convert", "f16", "f32")},
    {"convert/f64_bf16", convert<double, fb::bf16>, case_spec("convert", "f64", "bf16")},
};

}  // namespace
}  // namespace bench
