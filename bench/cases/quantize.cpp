// Quantizing to int8 under every scheme, with the shapes that hurt.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <auto Scheme, auto... Options>
constexpr auto to_int8 = quantize<float, int8_t, Scheme, Options...>;

case_spec whole() { return {"quantize", "f32", "i8"}; }
case_spec symmetric() { return whole().against("quantize/int8"); }
case_spec affine() { return symmetric().zero_points(); }

const case_list cases{
    {"quantize/int8", to_int8<tensor>, whole()},
    {"quantize/int8_divide", to_int8<tensor, fb::arithmetic::divide>, case_spec("quantize_dividing", "f32", "i8")},
    {"quantize/int8_unaligned", to_int8<tensor>, symmetric().misaligned(4)},
    {"quantize/int8_transposed", to_int8<tensor>, symmetric().transposed()},
    {"quantize/int8_first_axis", to_int8<channels_zp>, affine().per_row()},
    {"quantize/int8_first_axis_symmetric", to_int8<channels>, symmetric().per_row()},
    {"quantize/int8_rows_of_49", to_int8<channels_zp>, affine().per_row().rows_of(49)},
    {"quantize/int8_rows_of_9", to_int8<channels_zp>, affine().per_row().rows_of(9)},
    {"quantize/int8_last_axis", to_int8<channels_zp>, affine().per_column()},
    {"quantize/int8_last_axis_symmetric", to_int8<channels>, symmetric().per_column()},
    {"quantize/int8_3_channels_last", to_int8<channels_zp>, affine().per_column().rows_of(3)},
    {"quantize/int8_blocks_32", to_int8<blocks_zp>, affine().grouped(1, 32)},
    {"quantize/int8_blocks_16", to_int8<blocks_zp>, affine().grouped(1, 16)},
    {"quantize/int8_blocks_32_down", to_int8<blocks_zp>, affine().grouped(32, 1)},
};

}  // namespace
}  // namespace bench
