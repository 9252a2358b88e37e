// Nearest conversions to and from fp8, fp6 and fp4.
#include "cases/arguments.hpp"

namespace bench {
namespace {

const case_list cases{
    {"convert/f32_e4m3", convert<float, fb::e4m3fn>, case_spec("convert", "f32", "e4m3")},
    {"convert/bf16_e4m3", convert<fb::bf16, fb::e4m3fn>, case_spec("convert", "bf16", "e4m3")},
    {"convert/f32_e5m2", convert<float, fb::e5m2>, case_spec("convert", "f32", "e5m2")},
    {"convert/f32_e2m3", convert<float, fb::e2m3fn>, case_spec("convert", "f32", "e2m3")},
    {"convert/f32_e2m1", convert<float, fb::e2m1x2>, case_spec("convert", "f32", "e2m1")},
    {"convert/e4m3_f32", convert<fb::e4m3fn, float>, case_spec("convert", "e4m3", "f32")},
    {"convert/e2m1_f32", convert<fb::e2m1x2, float>, case_spec("convert", "e2m1", "f32")},
};

}  // namespace
}  // namespace bench
