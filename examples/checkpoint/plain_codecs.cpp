#include <cstring>
#include <fewbits/convert.hpp>
#include <fewbits/narrow.hpp>

#include "codecs.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

template <class From, class To>
fb::status narrow_as(const void* in, void* out, std::int64_t count, fb::overflow overflow) {
  return fb::narrow(fb::view(static_cast<const From*>(in), count), fb::view(static_cast<To*>(out), count), overflow);
}

template <class From, class To, class... Options>
fb::status convert_as(const void* in, void* out, std::int64_t count, Options... options) {
  return fb::convert(fb::view(static_cast<const From*>(in), count), fb::view(static_cast<To*>(out), count), options...);
}

template <class From, class To>
fb::status round_as(const void* in, void* out, std::int64_t count, const rounding& mode) {
  return mode.stochastic ? convert_as<From, To>(in, out, count, mode.overflow, *mode.stochastic)
                         : convert_as<From, To>(in, out, count, mode.overflow);
}

template <class To>
fb::status round_to(std::string_view dtype, const void* in, void* out, std::int64_t count, const rounding& mode) {
  if (dtype == "F32") return round_as<float, To>(in, out, count, mode);
  if (dtype == "F64") return round_as<double, To>(in, out, count, mode);
  return fb::errc::unsupported_type;
}

}  // namespace

fb::status narrow_values(std::string_view dtype, const void* in, void* out, std::int64_t count, fb::overflow overflow) {
  if (dtype == "I64") return narrow_as<std::int64_t, std::int32_t>(in, out, count, overflow);
  if (dtype == "U64") return narrow_as<std::uint64_t, std::uint32_t>(in, out, count, overflow);
  if (dtype == "F64") return narrow_as<double, float>(in, out, count, overflow);
  return fb::errc::unsupported_type;
}

fb::status round_values(std::string_view dtype, const void* in, std::string_view target_dtype, void* out,
                        std::int64_t count, const rounding& mode) {
  if (target_dtype == "BF16") return round_to<fb::bf16>(dtype, in, out, count, mode);
  if (target_dtype == "F16") return round_to<fb::f16>(dtype, in, out, count, mode);
  return fb::errc::unsupported_type;
}

fb::status load_values(std::string_view dtype, const void* in, float* out, std::int64_t count, fb::overflow overflow) {
  if (dtype == "F32") {
    std::memcpy(out, in, static_cast<std::size_t>(count) * sizeof(float));
    return {};
  }
  if (dtype == "F64") return narrow_values(dtype, in, out, count, overflow);
  if (dtype == "F8_E8M0") return convert_as<fb::e8m0fnu, float>(in, out, count);
  if (dtype == "BF16") return convert_as<fb::bf16, float>(in, out, count);
  if (dtype == "F16") return convert_as<fb::f16, float>(in, out, count);
  if (dtype == "F8_E4M3") return convert_as<fb::e4m3fn, float>(in, out, count);
  if (dtype == "F8_E5M2") return convert_as<fb::e5m2, float>(in, out, count);
  if (dtype == "F8_E4M3FNUZ") return convert_as<fb::e4m3fnuz, float>(in, out, count);
  if (dtype == "F8_E5M2FNUZ") return convert_as<fb::e5m2fnuz, float>(in, out, count);
  return fb::errc::unsupported_type;
}

}  // namespace checkpoint
