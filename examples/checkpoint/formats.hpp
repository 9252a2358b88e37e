// The formats that weights can be written in, and how each is stored. The names and layouts are released: see
// docs/checkpoints.md before changing one.
#pragma once

#include <array>
#include <cstdint>
#include <fewbits/dtype.hpp>
#include <string_view>

namespace checkpoint {

/// Which elements share a scale. A tensor is read as a matrix of rows.
enum class grouping {
  none,    // plain floats, no scale
  row,     // one scale per channel
  chosen,  // groups along a row, of the user's size, each with a zero point
  mx,      // blocks of 32
  nvfp4,   // blocks of 16, under one more scale for the whole tensor
};

struct format {
  std::string_view name;
  fewbits::dtype code;
  std::string_view code_dtype;
  int codes_per_byte;  // above 1 for packed codes only
  grouping groups;
};

inline constexpr std::array<format, 16> formats{{
    {"f32", fewbits::dtype::fp32, "F32", 1, grouping::none},
    {"f16", fewbits::dtype::f16, "F16", 1, grouping::none},
    {"bf16", fewbits::dtype::bf16, "BF16", 1, grouping::none},
    {"int8", fewbits::dtype::int8, "I8", 1, grouping::row},
    {"e4m3fn", fewbits::dtype::e4m3fn, "F8_E4M3", 1, grouping::row},
    {"e4m3fnuz", fewbits::dtype::e4m3fnuz, "F8_E4M3FNUZ", 1, grouping::row},
    {"e5m2", fewbits::dtype::e5m2, "F8_E5M2", 1, grouping::row},
    {"e5m2fnuz", fewbits::dtype::e5m2fnuz, "F8_E5M2FNUZ", 1, grouping::row},
    {"mxfp8", fewbits::dtype::e4m3fn, "F8_E4M3", 1, grouping::mx},
    {"mxfp8-e5m2", fewbits::dtype::e5m2, "F8_E5M2", 1, grouping::mx},
    {"mxfp6", fewbits::dtype::e2m3fn, "U8", 1, grouping::mx},
    {"mxfp6-e3m2", fewbits::dtype::e3m2fn, "U8", 1, grouping::mx},
    {"nvfp4", fewbits::dtype::e2m1, "U8", 2, grouping::nvfp4},
    {"mxfp4", fewbits::dtype::e2m1, "U8", 2, grouping::mx},
    {"int4", fewbits::dtype::uint4, "U8", 2, grouping::chosen},
    {"int2", fewbits::dtype::uint2, "U8", 4, grouping::chosen},
}};

/// The format of this name, or null.
constexpr const format* find_format(std::string_view name) {
  for (const format& candidate : formats) {
    if (candidate.name == name) return &candidate;
  }
  return nullptr;
}

/// The format whose codes have this fp8 dtype and take any scale, or null for another dtype.
constexpr const format* find_fp8_format(std::string_view dtype) {
  for (const format& candidate : formats) {
    if (candidate.groups == grouping::row && candidate.code_dtype == dtype && dtype != "I8") return &candidate;
  }
  return nullptr;
}

/// How many groups of `size` hold `count` elements. No size that a file states can overflow it.
constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return count / size + (count % size != 0 ? 1 : 0);
}

/// How many elements of a row of `columns` share a scale, given the size that the user asked for.
constexpr std::int64_t group_size(const format& target, std::int64_t columns, std::int64_t chosen) {
  switch (target.groups) {
    case grouping::chosen: return chosen < columns ? chosen : columns;
    case grouping::mx: return 32;
    case grouping::nvfp4: return 16;
    default: return columns;
  }
}

/// The safetensors dtype of a format's scales. MX's e8m0 is stored as bytes, which every reader opens.
constexpr std::string_view scale_dtype(const format& target) {
  switch (target.groups) {
    case grouping::mx: return "U8";
    case grouping::nvfp4: return "F8_E4M3";
    default: return "F32";
  }
}

}  // namespace checkpoint
