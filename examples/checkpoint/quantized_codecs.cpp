#include <fewbits/fewbits.hpp>
#include <type_traits>

#include "codecs.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

template <class T, class Data>
auto* typed(Data* data) {
  return static_cast<std::conditional_t<std::is_const_v<Data>, const T, T>*>(data);
}

// Each row starts on a byte of its own.
template <class Code, class Data>
auto codes(const quantized_rows<Data>& in) {
  constexpr std::int64_t per_byte = 8 / fb::limits<Code>::bits;
  const std::int64_t stride = divide_up(in.columns, per_byte) * per_byte;
  return fb::view(typed<Code>(in.codes), {in.rows, in.columns}, {stride, 1});
}

template <class T, class Data>
auto one_per_group(Data* data, const quantized_rows<Data>& in) {
  return fb::view(typed<T>(data), in.rows * divide_up(in.columns, in.group_size));
}

// Calls `use(codes, scheme, options for quantizing...)` with the types of a format.
template <class Data, class Use>
fb::status with_scheme(std::string_view name, const quantized_rows<Data>& in, Use use) {
  const auto scales = one_per_group<float>(in.scales, in);
  const auto channels = fb::per_block(scales, 1, in.group_size);  // whole rows, in our own files
  if (name == "int8") return use(codes<std::int8_t>(in), channels, fb::recipe::symmetric, fb::qrange{-127, 127});
  if (name == "e4m3fn") return use(codes<fb::e4m3fn>(in), channels, fb::recipe::symmetric);
  if (name == "e5m2") return use(codes<fb::e5m2>(in), channels, fb::recipe::symmetric);
  if (name == "e4m3fnuz") return use(codes<fb::e4m3fnuz>(in), channels, fb::recipe::symmetric);
  if (name == "e5m2fnuz") return use(codes<fb::e5m2fnuz>(in), channels, fb::recipe::symmetric);

  const auto groups = fb::per_block(scales, one_per_group<std::uint8_t>(in.zero_points, in), 1, in.group_size);
  if (name == "int4") return use(codes<fb::uint4x2>(in), groups, fb::recipe::minmax);
  if (name == "int2") return use(codes<fb::uint2x4>(in), groups, fb::recipe::minmax);

  const auto mx = fb::mx(one_per_group<fb::e8m0fnu>(in.scales, in));
  if (name == "mxfp8") return use(codes<fb::e4m3fn>(in), mx, fb::non_finite::error);
  if (name == "mxfp8-e5m2") return use(codes<fb::e5m2>(in), mx, fb::non_finite::error);
  if (name == "mxfp6") return use(codes<fb::e2m3fn>(in), mx, fb::non_finite::error);
  if (name == "mxfp6-e3m2") return use(codes<fb::e3m2fn>(in), mx, fb::non_finite::error);
  if (name == "mxfp4") return use(codes<fb::e2m1x2>(in), mx, fb::non_finite::error);

  const auto nvfp4 = fb::nvfp4(one_per_group<fb::e4m3fn>(in.scales, in), -1, in.tensor_scale);
  if (name == "nvfp4") return use(codes<fb::e2m1x2>(in), nvfp4, fb::non_finite::error);
  return fb::errc::unsupported_type;
}

}  // namespace

fb::status quantize_rows(const format& target, const float* in, const quantized_rows<void>& out) {
  return with_scheme(target.name, out, [&](auto out_codes, auto scheme, auto... options) {
    return fb::quantize_dynamic(fb::view(in, {out.rows, out.columns}), out_codes, scheme, options...);
  });
}

fb::status dequantize_rows(const format& source, const quantized_rows<const void>& in, float* out) {
  return with_scheme(source.name, in, [&](auto in_codes, auto scheme, auto... /*options*/) {
    return fb::dequantize(in_codes, fb::view(out, {in.rows, in.columns}), scheme);
  });
}

}  // namespace checkpoint
