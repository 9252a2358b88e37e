#include <algorithm>
#include <fewbits/compensation.hpp>
#include <fewbits/reference/compensation.hpp>
#include <fewbits/weights.hpp>
#include <numeric>

#include "groupings.hpp"

namespace fuzz {
namespace {

struct sweep_inputs {
  fb::view<const float> factor;
  std::vector<std::int32_t> order;
  std::vector<std::uint8_t> workspace;  // outside the trial, since its bytes are not specified
};

sweep_inputs pick_sweep(trial& t, int columns) {
  sweep_inputs by{t.tensor<const float>({columns, columns}), {}, {}};
  if (!t.rarely()) t.clear_signs_in_last_tensor();
  by.order.resize(static_cast<std::size_t>(columns + (t.rarely() ? 1 : 0)));
  std::iota(by.order.begin(), by.order.end(), 0);
  std::reverse(by.order.begin() + t.pick(columns + 1), by.order.end());
  if (columns > 0 && t.rarely()) by.order.back() = static_cast<std::int32_t>(t.word());
  by.workspace.resize(fb::compensation_workspace_size(static_cast<std::uint64_t>(columns)) - (t.rarely() ? 1 : 0));
  return by;
}

template <class Value, class Code>
fb::status quantize_compensated(trial& t) {
  const int columns = t.pick(2) == 0 ? 1 + t.pick(8) : t.pick(140), rows = (1 + t.pick(70)) % (columns < 9 ? 70 : 3);
  const fb::dims shape{rows, columns};
  const auto in = t.tensor<const Value>(shape);
  const auto out = t.tensor<Code>(shape);
  const std::int64_t height = pick_block_size(t), width = pick_block_size(t);
  const auto scales = t.array<const float>(count_of(in_blocks(in_blocks(shape, -1, width), -2, height)));
  const auto scheme = fb::per_tile(scales, height, width);
  const auto scaling = t.option<fb::arithmetic>(2);
  sweep_inputs by = pick_sweep(t, columns);
  return FUZZ_CALL(t, quantize_compensated, in, out, scheme, by.factor, by.order, by.workspace, scaling,
                   fb::allow_zero_scales);
}

template <class Block>
fb::status encode_compensated(trial& t) {
  const int rows = (1 + t.pick(3)) % 3, across = 1 + t.pick(3);
  const auto in = t.tensor<const float>({rows, 32 * across});
  const auto blocks = t.tensor<Block>({rows, across});
  sweep_inputs by = pick_sweep(t, 32 * across);
  return FUZZ_CALL(t, encode_compensated, in, blocks, by.factor, by.order, by.workspace);
}

}  // namespace

std::vector<scenario> compensation_scenarios() {
  return {quantize_compensated<float, fb::int4x2>, quantize_compensated<fb::f16, fb::e4m3fn>,
          encode_compensated<fb::ggml::q5_1>, encode_compensated<fb::ggml::mxfp4>};
}

}  // namespace fuzz
