#include "delegate.hpp"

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

gpu::buffer allocate(gpu::device& device, std::size_t count, const char* name) {
  if (count == 0) throw refusal(std::string(name) + ": Vulkan has no empty buffers");
  if (count > device.largest_buffer()) {
    throw refusal(std::string(name) + ": this device's buffers hold " + std::to_string(device.largest_buffer()) +
                  " elements at most");
  }
  return device.allocate(count);
}

template <class Narrow, class Wide>
void narrow_into(const fb::view<Narrow>& target, const std::vector<Wide>& values, const char* name) {
  const fb::status status = fb::narrow(values, target);
  if (!status.ok()) refuse(name, status.index, fb::message(status));
}

template <class Narrow, class Wide>
gpu::buffer narrow_into_buffer(gpu::device& device, const std::vector<Wide>& values, const char* name) {
  const gpu::buffer target = allocate(device, values.size(), name);
  narrow_into(fb::view(static_cast<Narrow*>(target.mapped), target.count), values, name);
  return target;
}

// A copy from the device lands in the front half of the caller's buffer, and is widened where it lies.
template <class Narrow, class Wide>
void widen_into(const gpu::buffer& source, std::vector<Wide>& values) {
  values.resize(source.count);
  std::memcpy(values.data(), source.mapped, source.count * sizeof(Narrow));
  check(fb::widen(fb::view(reinterpret_cast<const Narrow*>(values.data()), values.size()), values));
}

// The shaders' `Channel` for each row: a scale, its reciprocal and a zero point.
gpu::buffer upload_channels(gpu::device& device, const request& wanted) {
  constexpr std::size_t words = 3;
  const std::size_t rows = wanted.scales.size();
  const gpu::buffer channels = allocate(device, words * rows, "scales");
  auto* const floats = static_cast<float*>(channels.mapped);
  narrow_into(fb::view(floats, rows, words), wanted.scales, "scales");
  for (std::size_t row = 0; row < rows; ++row) floats[words * row + 1] = 1 / floats[words * row];
  narrow_into(fb::view(static_cast<std::int32_t*>(channels.mapped) + 2, rows, words), wanted.zero_points,
              "zero_points");
  return channels;
}

}  // namespace

gpu::buffer upload(gpu::device& device, const std::vector<double>& values) {
  return narrow_into_buffer<float>(device, values, "values");
}

result quantize_and_look_up(gpu::device& device, const gpu::buffer& table, const request& wanted) {
  const std::size_t scale_count = wanted.scales.size();
  if (scale_count == 0 || wanted.zero_points.size() != scale_count || table.count % scale_count != 0) {
    throw refusal("there must be one scale and one zero point for each row");
  }
  const gpu::buffer channels = upload_channels(device, wanted);
  const gpu::buffer indices = narrow_into_buffer<std::int32_t>(device, wanted.indices, "indices");
  const auto rows = static_cast<std::uint32_t>(scale_count);
  const auto columns = static_cast<std::uint32_t>(table.count / rows);
  for (std::size_t i = 0; i < indices.count; ++i) {
    if (wanted.indices[i] < 0 || wanted.indices[i] >= rows) refuse("indices", i, "the table has no such row");
  }

  const gpu::buffer codes = allocate(device, table.count, "codes");
  const gpu::buffer found = allocate(device, indices.count * columns, "the rows to look up");
  device.run({std::begin(quantize_spirv), std::end(quantize_spirv)}, {channels, table, codes}, rows, columns);
  device.run({std::begin(dequantize_spirv), std::end(dequantize_spirv)}, {channels, codes, indices, found},
             static_cast<std::uint32_t>(indices.count), columns);

  result answer;
  widen_into<std::int32_t>(codes, answer.codes);
  widen_into<float>(found, answer.rows);
  return answer;
}

}  // namespace delegate
