// XNNPACK's convert operators, created and set up beforehand. This is the API of Debian 12's version.
#include <cpuinfo.h>
#include <xnnpack.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "harness/registry.hpp"

namespace bench {
namespace {

void check(xnn_status status) {
  if (status != xnn_status_success) throw std::runtime_error("XNNPACK refused the call");
}

// XNNPACK has no option to cap its instruction set; it chooses once, from cpuinfo's public table.
xnn_status initialize() {
#if CPUINFO_ARCH_X86_64
  if (std::getenv("FEWBITS_BENCH_AVX2_ONLY") != nullptr && cpuinfo_initialize()) cpuinfo_isa.avx512f = false;
#endif
  return xnn_initialize(nullptr);
}

template <class In, class Out, class Create, class... Parameters>
call convert(const workload& w, Create create,
             xnn_status (*set_up)(xnn_operator_t, size_t, const In*, Out*, pthreadpool_t), Parameters... parameters) {
  static const xnn_status initialized = initialize();
  check(initialized);
  xnn_operator_t created = nullptr;
  check(create(1, 1, 1, parameters..., 0, &created));
  const std::shared_ptr<xnn_operator> op(created, xnn_delete_operator);
  check(set_up(created, static_cast<size_t>(w.count), static_cast<const In*>(w.in), static_cast<Out*>(w.out), nullptr));
  return [op] { check(xnn_run_operator(op.get(), nullptr)); };
}

call prepare(const workload& w) {
  if (!is_flat(w)) return {};
  const auto signed_zero = static_cast<std::int8_t>(w.zero_point);
  if (is(w, "convert", "f32", "f16")) return convert(w, xnn_create_convert_nc_f32_f16, xnn_setup_convert_nc_f32_f16);
  if (is(w, "convert", "f16", "f32")) return convert(w, xnn_create_convert_nc_f16_f32, xnn_setup_convert_nc_f16_f32);
  if (is(w, "quantize", "f32", "i8")) {
    return convert(w, xnn_create_convert_nc_f32_qs8, xnn_setup_convert_nc_f32_qs8, w.scale, signed_zero,
                   std::int8_t{-128}, std::int8_t{127});
  }
  if (is(w, "quantize", "f32", "u8")) {
    return convert(w, xnn_create_convert_nc_f32_qu8, xnn_setup_convert_nc_f32_qu8, w.scale,
                   static_cast<std::uint8_t>(w.zero_point), std::uint8_t{0}, std::uint8_t{255});
  }
  if (is(w, "dequantize", "i8", "f32"))
    return convert(w, xnn_create_convert_nc_qs8_f32, xnn_setup_convert_nc_qs8_f32, w.scale, signed_zero);
  return {};
}

const peer_list peers{{"XNNPACK", prepare}};

}  // namespace
}  // namespace bench
