// ExecuTorch's quantize, dequantize and choose_qparams operators, for every dtype, over a runtime's own tensor type.
#include <cstdio>
#include <fewbits/runtime.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

struct tensor {
  fb::dtype type;
  void* data;
  std::vector<std::int32_t> sizes;

  operator fb::any_view() const { return {type, data, sizes}; }
};

// `by` makes each of them the operator's per_tensor, per_channel, per_token or per_channel_group form.

fb::status quantize_out(const tensor& input, fb::any_grouping by, const tensor& scale, const tensor& zero_point,
                        std::int64_t quant_min, std::int64_t quant_max, const tensor& out) {
  return fb::runtime::quantize(input, out, {by, scale, zero_point}, fb::qrange{quant_min, quant_max});
}

fb::status dequantize_out(const tensor& input, fb::any_grouping by, const tensor& scale, const tensor* zero_point,
                          const tensor& out) {
  return fb::runtime::dequantize(input, out, {by, scale, zero_point != nullptr ? *zero_point : fb::any_view()});
}

fb::status choose_qparams_out(const tensor& input, fb::any_grouping by, std::int64_t quant_min, std::int64_t quant_max,
                              fb::dtype code, const tensor& scale_out, const tensor& zero_point_out) {
  return fb::runtime::choose_qparams(code, input, {by, scale_out, zero_point_out}, fb::recipe::executorch,
                                     fb::qrange{quant_min, quant_max});
}

int main() {
  float x[] = {-1, 0, 4.1F, 2, 0.5F, 25.5F};
  double scales[2];
  std::int64_t zero_points[2];
  std::int8_t q[6];
  const tensor values{fb::dtype::fp32, x, {2, 3}}, codes{fb::dtype::int8, q, {2, 3}};
  const tensor scale{fb::dtype::fp64, scales, {2, 1}}, zero_point{fb::dtype::int64, zero_points, {2, 1}};
  check(choose_qparams_out(values, fb::by_token{}, -128, 127, codes.type, scale, zero_point));
  check(quantize_out(values, fb::by_token{}, scale, zero_point, -128, 127, codes));
  check(dequantize_out(codes, fb::by_token{}, scale, &zero_point, values));
  for (int i = 0; i < 6; i += 3)
    std::printf("scale %.2f: %d %d %d is %.2f %.2f %.2f\n", scales[i / 3], q[i], q[i + 1], q[i + 2], x[i], x[i + 1],
                x[i + 2]);
  std::puts(fb::message(dequantize_out(codes, fb::by_token{}, zero_point, nullptr, values)));
}

// Prints:
//   scale 0.02: -128 -78 127 is -1.00 0.00 4.10
//   scale 0.10: -108 -123 127 is 2.00 0.50 25.50
//   the scales cannot be int64 here
