// Checks the arguments of `swizzle_scales` and `unswizzle_scales`.
#pragma once

#include "call.hpp"
#include "signatures.hpp"

namespace fewbits::detail {
namespace {

template <class In, class Out, unsigned Allowed, class... Options>
constexpr bool accepts_swizzle() {
  constexpr bool typed =
      !is_tensor<In> || !is_tensor<Out> || (row_of<In>::bits == 8 && std::is_same_v<element_t<In>, element_t<Out>>);
  static_assert(typed, "fewbits: swizzling takes two tensors of one 8-bit type");
  if constexpr (typed) {
    return signature<0, Options...>::template tensors<In, Out, true, Allowed>();
  } else {
    return false;
  }
}

struct scale_stack {
  i64 matrices;
  i64 rows;
  i64 columns;
  layout tiles;
};

/// Checks `tiles` against a call whose one tensor is the matrices.
inline status check_swizzle(const tensor& tiles, const checked_call& call, scale_stack& result) {
  const bool is_written = call.operands[0].use == role::input;
  FEWBITS_TRY(check_tensor(tiles, is_written, result.tiles));
  const dims shape = shape_of(call);
  if (shape.size() < 2) return errc::invalid_axis;
  result.rows = shape[shape.size() - 2];
  result.columns = shape[shape.size() - 1];
  result.matrices = call.count == 0 ? 0 : call.count / result.rows / result.columns;
  const i64 wanted = result.matrices * divide_up(result.rows, 128) * divide_up(result.columns, 4);
  if (result.tiles.count % 512 != 0 || result.tiles.count / 512 != wanted) return errc::shape_mismatch;
  return is_dense(result.tiles) ? check_apart(call, result.tiles, is_written) : errc::not_contiguous;
}

}  // namespace
}  // namespace fewbits::detail
