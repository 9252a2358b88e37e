// Cuts a range of positions into pieces that are contiguous in every tensor. It is the only owner of tails: whatever
// is short, strided or starts inside a byte goes through a padded copy, so no kernel has a second formula.
#pragma once

#include "../describe/call.hpp"
#include "../kernels/dispatch.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

struct piece {
  byte* at[max_operands];
  i64 position;
  i64 count;    // with the padding, which reads as zeros
  i64 horizon;  // where the range ends: nothing past it is worth preparing
  traffic memory;
};

/// What an operation does to each piece. Each thread has its own, so it may keep tables and draws between pieces.
class stage {
 public:
  virtual faults process(const piece& part) = 0;

 protected:
  ~stage() = default;
};

enum class pass {
  normal,
  dry,     // writes nothing
  staged,  // reads each piece whole before writing it
};

constexpr i64 cache_line = 64;
constexpr i64 staging_bytes = 8192;

/// Copying shorter rows side by side costs less than a call for each.
constexpr i64 shortest_direct_row = 128;

/// How many elements to take first, so that the tensor that matters most is aligned afterwards.
FEWBITS_NOINLINE inline i64 head_length(const job& work, i64 position) {
  const layout* key = &work.layouts[work.operand_count - 1];
  i64 quantum = work.streams ? 1 : work.quantum;
  for (int k = 0; k < work.operand_count; ++k) {
    const layout& tensor = work.layouts[k];
    if (!work.streams && tensor.bits > key->bits) key = &tensor;
    if (tensor.bits < 8) quantum = greater<i64>(quantum, 4);
  }
  if (!is_dense(*key) || key->bits < 8) return 0;
  const auto missing = static_cast<i64>((0 - address_of(byte_at(*key, key->first + position))) % cache_line);
  return 8 * missing % (key->bits * quantum) == 0 ? 8 * missing / key->bits : 0;
}

/// Stops at the first piece with a fault.
FEWBITS_NOINLINE inline faults walk(const job& work, stage& step, i64 begin, i64 end, pass mode) {
  alignas(cache_line) byte staging[staging_bytes];
  const i64 share = staging_bytes / (work.operand_count > 2 ? max_operands : 2);
  const int last = work.operand_count - 1;
  i64 head = end - begin >= 4096 ? head_length(work, begin) : 0;
  piece part;
  part.horizon = end;
  part.memory = {false, work.is_uncached && !work.is_in_place};
  for (i64 position = begin; position < end; head = 0) {
    i64 count = head != 0 ? head : end - position;
    if (count > granule) count = align_down(count, granule);
    unsigned staged = 0;
    for (int k = 0; k <= last; ++k) {
      const layout& tensor = work.layouts[k];
      const bool is_diverted = mode == pass::staged || (mode == pass::dry && work.operands[k].use != role::input);
      const span direct = is_diverted ? span{nullptr, 0} : span_at(tensor, position);
      const bool has_long_rows = row_length(tensor) >= shortest_direct_row;
      if (lesser(count, direct.length) >= granule && (has_long_rows || direct.length >= count)) {
        part.at[k] = direct.start;
        count = lesser(count, align_down(direct.length, granule));
      } else {
        part.at[k] = staging + k * share;
        staged |= 1U << k;
        count = lesser(count, has_long_rows && direct.length > 0 ? granule : share / greater(tensor.bits / 8, 4));
      }
    }
    for (int k = 0; staged >> k != 0; ++k) {
      if ((staged >> k & 1U) == 0 || work.operands[k].use == role::output) continue;
      gather(work.layouts[k], position, count, part.at[k]);
    }
    part.position = position;
    part.count = align_up(count, granule);
    part.memory.streams = work.streams && staged >> last == 0 && address_of(part.at[last]) % cache_line == 0;
    if (const faults found = step.process(part); FEWBITS_RARELY(found != 0)) return found;
    for (int k = 0; staged >> k != 0 && mode != pass::dry; ++k) {
      if ((staged >> k & 1U) == 0 || work.operands[k].use == role::input) continue;
      scatter(work.layouts[k], position, count, part.at[k]);
    }
    position += count;
  }
  return 0;
}

/// The status for an element that a kernel read as NaN or infinite, as it does a finite fp64 number past fp32's range.
FEWBITS_COLD inline status non_finite_at(const layout& values, i64 index) {
  const bool is_finite =
      values.bits == 64 && strict::is_finite(read_as<double>(byte_at(values, row_cursor(values, index).offset())));
  return {is_finite ? errc::out_of_range : errc::non_finite, static_cast<u64>(index)};
}

/// Makes streamed stores visible to other threads.
inline void finish_walking(const job& work) {
  if (work.streams) FEWBITS_KERNEL(work.set, finish_streaming)();
}

}  // namespace
}  // namespace fewbits::detail
