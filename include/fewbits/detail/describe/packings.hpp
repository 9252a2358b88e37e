// Checks the arguments of `repack`.
#pragma once

#include "call.hpp"

namespace fewbits::detail {
namespace {

/// The codes in one of ggml's blocks.
constexpr i64 ggml_block = 32;

inline status check_packings(const checked_call& call, packing from, packing to) {
  if (static_cast<unsigned>(from) > 2 || static_cast<unsigned>(to) > 2) return errc::invalid_option;
  const int bits = call.layouts[0].bits;
  if ((from == packing::ggml || to == packing::ggml) && (bits != 4 || call.count % ggml_block != 0)) {
    return errc::invalid_packing;
  }
  for (int k = 0; k < 2 && call.count > 0; ++k) {
    const layout& codes = call.layouts[k];
    const bool shares_last_byte = call.operands[k].source.strides != nullptr && call.count * bits % 8 != 0;
    if (!is_dense(codes) || codes.first * bits % 8 != 0 || shares_last_byte) return errc::not_contiguous;
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail
