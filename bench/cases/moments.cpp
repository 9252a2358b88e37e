// AdamW on bf16 parameters with 8-bit moments.
#include "cases/arguments.hpp"

namespace bench {
namespace {

// The codes and the scales lie where the bf16 moments would. So the copy loop moves the bytes of a step with those.
template <fb::generator Engine>
const char* adamw(const workload& w) {
  auto* const parameters = static_cast<fb::bf16*>(w.out);
  void* const codes = parameters + w.count;
  void* const floats = parameters + 2 * w.count;
  const auto moments = fb::quantized_moments(
      fb::view(static_cast<int8_t*>(codes), w.count), fb::view(static_cast<uint8_t*>(codes) + w.count, w.count),
      fb::view(static_cast<float*>(floats), fb::moment_scale_count({w.rows, w.cols})));
  return outcome(fb::adam_step(matrix_input<fb::bf16>(w), output<fb::bf16>(w), moments, adamw_settings, step,
                               random_rounding, Engine, isa_of(w)));
}

constexpr auto with_philox = adamw<fb::generator::philox10>;
constexpr auto with_ars7 = adamw<fb::generator::ars7>;

case_spec in_rows_of(std::int64_t length) {
  return case_spec("variant", "bf16", "bf16", result::update).outputs(3).rows_of(length);
}

const case_list cases{
    {"update/adamw_8bit_stochastic", with_philox, in_rows_of(4096).against("update/adamw_stochastic")},
    {"update/adamw_8bit_ars7", with_ars7, in_rows_of(4096).ars7().against("update/adamw_ars7")},
    {"update/adamw_8bit_ars7_rows_576", with_ars7, in_rows_of(576).ars7().against("update/adamw_ars7")},
};

}  // namespace
}  // namespace bench
