#include "codecs.hpp"

#include <cstring>
#include <fewbits/runtime.hpp>
#include <map>

namespace checkpoint {
namespace {

namespace fb = fewbits;

// Each row starts on a byte of its own.
template <class Data>
fb::any_view codes_of(const format& stored, const quantized_rows<Data>& in) {
  const std::int64_t stride = divide_up(in.columns, stored.codes_per_byte) * stored.codes_per_byte;
  return {stored.code, in.codes, {in.rows, in.columns}, {stride, 1}};
}

template <class Data>
fb::any_scheme scheme_of(const format& stored, const quantized_rows<Data>& in) {
  const fb::dims groups{in.rows * divide_up(in.columns, in.group_size)};
  const fb::by_block along_rows{1, in.group_size};
  switch (stored.groups) {
    case grouping::mx: return fb::mx(fb::any_view(fb::dtype::e8m0fnu, in.scales, groups));
    case grouping::nvfp4: return fb::nvfp4(fb::any_view(fb::dtype::e4m3fn, in.scales, groups), -1, in.tensor_scale);
    case grouping::chosen:
      return {along_rows, {fb::dtype::fp32, in.scales, groups}, fb::any_view(fb::dtype::uint8, in.zero_points, groups)};
    default: return {along_rows, {fb::dtype::fp32, in.scales, groups}};
  }
}

template <class Data>
fb::any_view flat(std::string_view dtype, Data* data, std::int64_t count) {
  return {element_type(dtype), data, {count}};
}

}  // namespace

fb::dtype element_type(std::string_view dtype) {
  static const std::map<std::string_view, fb::dtype> types = {{"F64", fb::dtype::fp64},
                                                              {"F32", fb::dtype::fp32},
                                                              {"BF16", fb::dtype::bf16},
                                                              {"F16", fb::dtype::f16},
                                                              {"F8_E4M3", fb::dtype::e4m3fn},
                                                              {"F8_E5M2", fb::dtype::e5m2},
                                                              {"F8_E4M3FNUZ", fb::dtype::e4m3fnuz},
                                                              {"F8_E5M2FNUZ", fb::dtype::e5m2fnuz},
                                                              {"F8_E8M0", fb::dtype::e8m0fnu},
                                                              {"I64", fb::dtype::int64},
                                                              {"U64", fb::dtype::uint64}};
  const auto found = types.find(dtype);
  return found == types.end() ? fb::dtype::unknown : found->second;
}

fb::status narrow_values(std::string_view dtype, const void* in, void* out, std::int64_t count, fb::overflow overflow) {
  const fb::dtype narrower = dtype == "I64" ? fb::dtype::int32 : dtype == "U64" ? fb::dtype::uint32 : fb::dtype::fp32;
  return fb::runtime::narrow(flat(dtype, in, count), {narrower, out, {count}}, overflow);
}

fb::status round_values(std::string_view dtype, const void* in, std::string_view target_dtype, void* out,
                        std::int64_t count, const rounding& mode) {
  fb::any_options options;
  if (mode.stochastic) options.set(*mode.stochastic);
  return fb::runtime::convert(flat(dtype, in, count), flat(target_dtype, out, count), options, mode.overflow);
}

fb::status load_values(std::string_view dtype, const void* in, float* out, std::int64_t count, fb::overflow overflow) {
  if (dtype == "F32") {
    std::memcpy(out, in, static_cast<std::size_t>(count) * sizeof(float));
    return {};
  }
  if (dtype == "F64") return narrow_values(dtype, in, out, count, overflow);
  return fb::runtime::convert(flat(dtype, in, count), fb::view(out, count));
}

fb::status quantize_rows(const format& target, const float* in, const quantized_rows<void>& out) {
  fb::any_options options;
  if (target.code == fb::dtype::int8) options.set(fb::qrange{-127, 127});
  return fb::runtime::quantize_dynamic(fb::view(in, {out.rows, out.columns}), codes_of(target, out),
                                       scheme_of(target, out), options, fb::non_finite::error);
}

fb::status dequantize_rows(const format& source, const quantized_rows<const void>& in, float* out) {
  return fb::runtime::dequantize(codes_of(source, in), fb::view(out, {in.rows, in.columns}), scheme_of(source, in));
}

}  // namespace checkpoint
