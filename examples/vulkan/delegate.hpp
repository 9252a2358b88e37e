// The boundary between a caller with 64-bit tensors and a device that has only 32-bit ones.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "device.hpp"

namespace delegate {

/// An argument that the device cannot take. It is thrown before anything is submitted.
struct refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A scale and a zero point for each row of a table, and the rows to look up in it.
struct request {
  std::vector<double> scales;
  std::vector<std::int64_t> zero_points;
  std::vector<std::int64_t> indices;
};

struct result {
  std::vector<std::int64_t> codes;  // of the whole table
  std::vector<double> rows;         // those that were looked up, dequantized
};

/// Narrows finite values, of which there is at least one, straight into a new buffer.
gpu::buffer upload(gpu::device& device, const std::vector<double>& values);

/// Quantizes a table of fp32 rows to int8 per channel, then dequantizes the rows that are asked for.
result quantize_and_look_up(gpu::device& device, const gpu::buffer& table, const request& wanted);

}  // namespace delegate
