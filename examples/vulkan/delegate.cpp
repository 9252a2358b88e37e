#include "delegate.hpp"

#include <algorithm>
#include <cstring>
#include <fewbits/narrow.hpp>
#include <iterator>
#include <string>

#include "check.hpp"
#include "dequantize.spv.h"
#include "quantize.spv.h"

namespace delegate {
namespace {

namespace fb = fewbits;

[[noreturn]] void refuse(const char* name, std::uint64_t position, const char* cause) {
  throw refusal(std::string(name) + "[" + std::to_string(position) + "]: " + cause);
}

template <class Narrow, class Wide>
gpu::buffer narrow_into_buffer(gpu::device& device, const std::vector<Wide>& values, const char* name) {
  if (values.empty()) throw refusal(std::string(name) + ": Vulkan has no empty buffers");
  const gpu::buffer target = device.allocate(values.size());
  const fb::status status = fb::narrow(values, fb::view(static_cast<Narrow*>(target.mapped), target.count));
  if (!status.ok()) refuse(name, status.index, fb::message(status));
  return target;
}

// A copy from the device lands in the front half of the caller's buffer, and is widened where it lies.
template <class Narrow, class Wide>
void widen_into(const gpu::buffer& source, std::vector<Wide>& values) {
  values.resize(source.count);
  std::memcpy(values.data(), source.mapped, source.count * sizeof(Narrow));
  check(fb::widen(fb::view(reinterpret_cast<const Narrow*>(values.data()), values.size()), values));
}

gpu::buffer reciprocals_of(gpu::device& device, const gpu::buffer& scales) {
  const gpu::buffer reciprocals = device.allocate(scales.count);
  const auto* first = static_cast<const float*>(scales.mapped);
  std::transform(first, first + scales.count, static_cast<float*>(reciprocals.mapped), [](float x) { return 1 / x; });
  return reciprocals;
}

}  // namespace

gpu::buffer upload(gpu::device& device, const std::vector<double>& values) {
  return narrow_into_buffer<float>(device, values, "values");
}

result quantize_and_look_up(gpu::device& device, const gpu::buffer& table, const request& wanted) {
  const gpu::buffer scales = narrow_into_buffer<float>(device, wanted.scales, "scales");
  const gpu::buffer zero_points = narrow_into_buffer<std::int32_t>(device, wanted.zero_points, "zero_points");
  const gpu::buffer indices = narrow_into_buffer<std::int32_t>(device, wanted.indices, "indices");
  if (zero_points.count != scales.count || table.count % scales.count != 0) {
    throw refusal("there must be one scale and one zero point for each row");
  }
  const auto rows = static_cast<std::uint32_t>(scales.count);
  const auto columns = static_cast<std::uint32_t>(table.count / rows);
  for (std::size_t i = 0; i < indices.count; ++i) {
    if (wanted.indices[i] < 0 || wanted.indices[i] >= rows) refuse("indices", i, "the table has no such row");
  }

  const gpu::buffer codes = device.allocate(table.count);
  const gpu::buffer found = device.allocate(indices.count * columns);
  device.run({std::begin(quantize_spirv), std::end(quantize_spirv)},
             {table, reciprocals_of(device, scales), zero_points, codes}, rows, columns);
  device.run({std::begin(dequantize_spirv), std::end(dequantize_spirv)}, {codes, scales, zero_points, indices, found},
             static_cast<std::uint32_t>(indices.count), columns);

  result answer;
  widen_into<std::int32_t>(codes, answer.codes);
  widen_into<float>(found, answer.rows);
  return answer;
}

}  // namespace delegate
