// The layouts that cost the most, each compared with its contiguous call.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <class T>
fb::view<T> reversed(T* data, const workload& w) {
  return fb::view<T>(data, {w.count}, {-1}, w.count - 1);
}

template <class T>
fb::view<T> transposed(T* data, const workload& w) {
  return fb::view<T>(data, {w.rows, w.cols}, {1, w.rows});
}

template <auto Layout>
const char* to_uint4(const workload& w) {
  const auto codes = Layout(static_cast<fb::uint4x2*>(w.out), w);
  return outcome(fb::quantize(flat_input<float>(w), codes, tensor(w), isa_of(w)));
}

template <auto Layout>
const char* from_uint4(const workload& w) {
  const auto codes = Layout(static_cast<const fb::uint4x2*>(w.in), w);
  return outcome(fb::dequantize(codes, output<float>(w), tensor(w), isa_of(w)));
}

// The count's factors of two are shared among the axes, and the last axis takes what is left.
const char* rank_8_transposed(const workload& w) {
  constexpr int rank = 8;
  const int twos = __builtin_ctzll(static_cast<unsigned long long>(w.count));
  fb::dims shape, strides;
  std::int64_t stride = 1;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(axis + 1 < rank ? std::int64_t{1} << (twos + axis) / rank : w.count / stride);
    strides.push_back(stride);
    stride *= shape[axis];
  }
  const fb::view<const float> values(static_cast<const float*>(w.in), shape, strides);
  return outcome(fb::convert(values, output<fb::bf16>(w), isa_of(w)));
}

// No peer knows this operation.
case_spec variant(const char* from, const char* to) { return {"variant", from, to}; }

const case_list cases{
    {"layout/to_uint4_reversed", to_uint4<reversed<fb::uint4x2>>, variant("f32", "u4").against("quantize/uint4")},
    {"layout/to_uint4_transposed", to_uint4<transposed<fb::uint4x2>>, variant("f32", "u4").against("quantize/uint4")},
    {"layout/from_uint4_reversed", from_uint4<reversed<const fb::uint4x2>>,
     variant("u4", "f32").against("dequantize/uint4")},
    {"layout/from_uint4_transposed", from_uint4<transposed<const fb::uint4x2>>,
     variant("u4", "f32").against("dequantize/uint4")},
    {"layout/blocks_of_2", quantize<float, int8_t, blocks>,
     variant("f32", "i8").grouped(1, 2).against("quantize/int8")},
    {"layout/rank_8_transposed", rank_8_transposed, variant("f32", "bf16").against("convert/f32_bf16")},
};

}  // namespace
}  // namespace bench
