// Measuring ranges, choosing parameters, and quantizing with them.
#include "cases/arguments.hpp"

namespace bench {
namespace {

constexpr fb::recipe symmetric = fb::recipe::symmetric;

const char* choose(const workload& w) {
  fb::per_tensor chosen{};
  const fb::status status = fb::choose_qparams<uint8_t>(input<float>(w), chosen, isa_of(w));
  *static_cast<float*>(w.out) = static_cast<float>(chosen.scale);
  return outcome(status);
}

const char* column_ranges(const workload& w) {
  const fb::view<fb::range> ranges(static_cast<fb::range*>(w.out), w.groups);
  return outcome(fb::measure_ranges(matrix_input<float>(w), ranges, fb::by_channel{1}, isa_of(w)));
}

case_spec to(const char* code) { return {"dynamic", "f32", code}; }

const case_list cases{
    {"choose/uint8", choose, case_spec("choose", "f32", "f32", result::summary)},
    {"choose/column_ranges", column_ranges,
     case_spec("ranges", "f32", "f32", result::summary).grouped(0, 1, "none").outputs(2).against("choose/uint8")},
    {"dynamic/uint8", quantize_dynamic<float, uint8_t, tensor>, to("u8").two_passes()},
    {"dynamic/int8_tokens", quantize_dynamic<float, int8_t, tokens_zp>,
     to("i8").per_row().zero_points().against("dynamic/uint8")},
    {"dynamic/int8_tokens_4096", quantize_dynamic<float, int8_t, tokens>, to("i8").per_row().rows_of(4096)},
    {"dynamic/int8_blocks_32", quantize_dynamic<float, int8_t, blocks>, to("i8").grouped(1, 32)},
    {"dynamic/int8_blocks_32_zero_points", quantize_dynamic<float, int8_t, blocks_zp>,
     to("i8").grouped(1, 32).zero_points().against("dynamic/int8_blocks_32")},
    {"dynamic/e4m3_tokens", quantize_dynamic<float, fb::e4m3fn, tokens, symmetric>, to("e4m3").per_row()},
    {"dynamic/int4_blocks_32", quantize_dynamic<float, fb::int4x2, blocks, symmetric>,
     to("i4").grouped(1, 32).against("dynamic/uint8")},
};

}  // namespace
}  // namespace bench
