// Picks the order of work for a call with strided tensors.
#pragma once

#include "panels.hpp"

namespace fewbits::detail {
namespace {

/// Permutes the call's axes into its output's order in memory, if every tensor has strides and the full rank.
FEWBITS_NOINLINE inline void use_memory_order(general_path& path, const grouping* by, grid* groups) {
  const dims shape = shape_of(path);
  const std::size_t rank = shape.size();
  for (int k = 0; k < path.operand_count; ++k) {
    const dims* strides = path.operands[k].source.strides;
    if (strides == nullptr || strides->size() != rank) return;
  }
  grouping before = by == nullptr ? describe_grouping(by_tensor{}) : *by;
  if (before.kind == grouping_kind::token && rank == 2) before = describe_grouping(by_channel{0});
  if (before.kind != grouping_kind::channel && before.kind != grouping_kind::tensor) return;
  const dims& key = *path.operands[path.operand_count - 1].source.strides;
  for (int k = 0; k < path.operand_count; ++k) {
    const tensor& source = path.operands[k].source;
    make_dense(path.layouts[k], source.data, source.first, source.bits, 1);
  }
  grouping after = before;
  dims permuted;
  for (unsigned placed = 0; permuted.size() < rank;) {
    std::size_t next = rank;
    for (std::size_t d = 0; d < rank; ++d) {
      if ((placed >> d & 1U) == 0 && (next == rank || absolute(key[d]) > absolute(key[next]))) next = d;
    }
    placed |= 1U << next;
    if (static_cast<i64>(next) == before.axis) after.axis = static_cast<i64>(permuted.size());
    permuted.push_back(shape[next]);
    for (int k = 0; k < path.operand_count; ++k) {
      add_dimension(path.layouts[k], shape[next], (*path.operands[k].source.strides)[next]);
    }
  }
  if (groups != nullptr) static_cast<void>(check_grouping(after, {path.count, &permuted}, *groups));
}

/// `choose_order`, for a call that has a strided tensor.
inline void choose_strided_order(general_path& path, axis_order order, const grouping* by, grid* groups) {
  if (path.count == 0) return;
  if (order == axis_order::any && !path.is_in_place) use_memory_order(path, by, groups);
  if (const transposition turned = find_transposed(path); turned.operand >= 0)
    traverse_by_rows(path, walk_panels, turned.length);
}

}  // namespace
}  // namespace fewbits::detail
