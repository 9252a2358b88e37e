// The general path's loop. It cuts a pass into spans that are contiguous in every tensor. Whatever is short, strided or
// starts inside a byte goes through a zero-padded copy, so kernels need no code for tails.
#pragma once

#include "general_path.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

/// Copying shorter rows side by side costs less than a call for each.
constexpr i64 shortest_own_row = 128;

/// How many elements to take first, to align the output if its stores are non-temporal, or else the widest tensor.
FEWBITS_INLINE i64 head_length(const general_path& path, i64 position) {
  const layout* key = &path.layouts[path.operand_count - 1];
  i64 head_multiple = path.stores_non_temporal ? 1 : path.head_multiple;
  for (int k = 0; k < path.operand_count; ++k) {
    const layout& tensor = path.layouts[k];
    if (!path.stores_non_temporal && tensor.bits > key->bits) key = &tensor;
    if (tensor.bits < 8) head_multiple = greater<i64>(head_multiple, 4);
  }
  return is_dense(*key) ? head_at(byte_at(*key, key->first + position), key->bits, head_multiple) : 0;
}

/// The traversal in row-major order.
FEWBITS_NOINLINE inline faults walk(const general_path& path, const pass& over, span_function process) {
  constexpr i64 room = 4096;
  alignas(cache_line) byte copies[room];
  const i64 room_each = path.operand_count > 2 ? room / max_operands : room / 2;
  const int last = path.operand_count - 1;
  i64 head = over.end - over.begin >= thresholds.aligned_pass ? head_length(path, over.begin) : 0;
  for (i64 position = over.begin; position < over.end; head = 0) {
    i64 count = head != 0 ? head : over.end - position;
    if (count > max_step) count = align_down(count, max_step);
    span part;
    start_span(part, nullptr, nullptr, 0);
    unsigned copied = 0;  // a bit for each tensor that goes through `copies`
    for (int k = 0; k <= last; ++k) {
      const layout& tensor = path.layouts[k];
      part.bits[k] = static_cast<byte>(tensor.bits);
      const bool must_copy =
          over.kind == pass_kind::copying || (over.kind == pass_kind::dry && path.operands[k].use != role::input);
      const contiguous there = must_copy ? contiguous{nullptr, 0} : contiguous_at(tensor, position);
      const bool has_long_rows = row_length(tensor) >= shortest_own_row;
      if (lesser(count, there.length) >= max_step && (has_long_rows || there.length >= count)) {
        part.at[k] = there.start;
        count = lesser(count, align_down(there.length, max_step));
      } else {
        part.at[k] = copies + k * room_each;
        copied |= 1U << k;
        count = lesser(count, has_long_rows && there.length > 0 ? max_step : room_each / greater(tensor.bits / 8, 1));
      }
    }
    for (int k = 0; copied >> k != 0; ++k) {
      if ((copied >> k & 1U) != 0 && path.operands[k].use != role::output)
        gather(path.layouts[k], position, count, part.at[k]);
    }
    part.position = position;
    part.pass_end = over.end;
    part.count = align_up(count, max_step);
    part.padding = static_cast<byte>(part.count - count);
    part.stores_non_temporal =
        path.stores_non_temporal && copied >> last == 0 && address_of(part.at[last]) % cache_line == 0;
    part.exceeds_cache = path.exceeds_cache;
    part.reads_two_streams = path.exceeds_cache && !path.is_in_place;
    if (const faults found = process_span(process, part); FEWBITS_RARELY(found != 0)) return found;
    for (int k = 0; copied >> k != 0 && over.kind != pass_kind::dry; ++k) {
      if ((copied >> k & 1U) != 0 && path.operands[k].use != role::input)
        scatter(path.layouts[k], position, count, copies + k * room_each);
    }
    position += count;
  }
  return 0;
}

/// For traversals that reorder whole rows of `length`. `walk_rows(begin, rows)` gets them, never across a multiple of
/// `block_rows`, and `walk` gets the partial rows at either end. Passes whose order matters are left to `walk`.
template <class WalkRows>
FEWBITS_INLINE faults walk_by_rows(const general_path& path, const pass& over, span_function process, i64 length,
                                   i64 block_rows, WalkRows walk_rows) {
  if (over.kind != pass_kind::writing || path.is_in_place) return walk(path, over, process);
  i64 begin = lesser(over.end, round_up(over.begin, length));
  faults found = walk(path, {over.begin, begin}, process);
  while (found == 0 && over.end - begin >= length) {
    const i64 rows = lesser((over.end - begin) / length, block_rows - begin / length % block_rows);
    found = walk_rows(begin, rows);
    begin += rows * length;
  }
  return found != 0 ? found : walk(path, {begin, over.end}, process);
}

/// Makes the path use such a traversal, with enough whole rows in each task for it to pay.
FEWBITS_INLINE void traverse_by_rows(general_path& path, traversal* traverse, i64 length) {
  path.traverse = traverse;
  path.task_unit = length * (length < max_step ? max_step : max_lanes);
}

}  // namespace
}  // namespace fewbits::detail
