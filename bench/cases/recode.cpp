// Fake quantization, requantization, the error report and repacking.
#include "cases/arguments.hpp"

namespace bench {
namespace {

const char* fake_quantize(const workload& w) {
  return outcome(fb::fake_quantize<int8_t>(input<float>(w), output<float>(w), tensor(w), isa_of(w)));
}

const char* requantize(const workload& w) {
  const fb::per_tensor coarser{constants::requantized_scale, 0};
  return outcome(fb::requantize(input<int8_t>(w), output<int8_t>(w), tensor(w), coarser, isa_of(w)));
}

const char* measure_error(const workload& w) {
  fb::error_report report{};
  const fb::status status = fb::measure_error<int8_t>(input<float>(w), report, tensor(w), isa_of(w));
  auto* figures = static_cast<double*>(w.out);
  figures[0] = report.max_error;
  figures[1] = report.rms_error;
  figures[2] = report.snr_db;
  return outcome(status);
}

template <fb::packing To>
const char* repack(const workload& w) {
  return outcome(fb::repack(input<fb::uint4x2>(w), output<fb::uint4x2>(w), fb::packing::low_first, To, isa_of(w)));
}

const case_list cases{
    {"fake_quantize/int8", fake_quantize, case_spec("fake_quantize", "f32", "f32")},
    {"requantize/int8", requantize, case_spec("requantize", "i8", "i8")},
    {"measure_error/int8", measure_error, case_spec("measure_error", "f32", "f64", result::summary).outputs(3)},
    {"repack/high_first", repack<fb::packing::high_first>, case_spec("to_high_first", "u4", "u4")},
    {"repack/ggml", repack<fb::packing::ggml>, case_spec("to_ggml", "u4", "u4")},
};

}  // namespace
}  // namespace bench
