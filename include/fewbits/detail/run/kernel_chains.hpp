// For runtime.hpp: several kernels with buffers between them, which do the work of one that is not compiled.
#pragma once

#include "blocks.hpp"
#include "error_sums.hpp"
#include "staging.hpp"

namespace fewbits::detail {
namespace {

/// Does a `recoding_kernel`'s work with one kernel for each direction, and a buffer between them.
struct kernel_chain {
  static constexpr i64 capacity = 512;

  const coding_kernels* first;
  staging_cast rounding;  // takes the quotients to float codes and back
  const coding_kernels* second;

  FEWBITS_NOINLINE faults operator()(span& part, const span_qparams& there, const span_qparams& back,
                                     const code_rule& rule) const {
    alignas(cache_line) u32 between[capacity];
    span before = take_front(part, capacity);
    span after = before;
    before.at[1] = after.at[0] = bytes_of(between);
    before.stores_non_temporal = false;
    const faults found = (*first)(before, there, rule);
    finish(after, back, rule);
    return found;
  }

  /// Goes on from the first kernel's output, which is the span's input.
  void finish(const span& part, const span_qparams& back, const code_rule& rule) const {
    if (rounding.store != nullptr) {
      alignas(cache_line) byte codes[capacity];
      cast_elements(rounding.store, part.at[0], codes, part.count, rounding.rule, part.draws);
      cast_elements(rounding.load, codes, part.at[0], part.count);
    }
    (*second)(part, back, rule);
  }
};

/// Called as a `round_trip_kernel`. Only integer codes have one that also sums, and not for fp64. For the rest, this
/// declines to, and restores the values one kernel after another.
struct round_trip_chain {
  conversion_kernel* narrow;  // from fp64
  round_trip_kernel* kernel;  // for integer codes
  kernel_chain chain;         // for float codes
  u64 (*count_beyond)(const byte*, i64, u32);
  u32 largest;

  bool operator()(const byte* in, i64 count, const span_qparams& there, const span_qparams& back, const code_rule& rule,
                  error_sums& sums, byte* restored) const {
    if (narrow == nullptr && kernel != nullptr) return kernel(in, count, there, back, rule, sums, restored);
    if (restored == nullptr) return false;
    span part;
    start_span(part, narrow == nullptr ? in : restored, restored, align_up(count, max_step));
    if (narrow != nullptr) cast_elements(narrow, in, restored, part.count);
    if (kernel != nullptr) return kernel(restored, count, there, back, rule, sums, restored);
    (*chain.first)(part, there, rule);
    sums.clipped += count_beyond(restored, count, largest);
    part.at[0] = restored;
    chain.finish(part, back, rule);
    return true;
  }
};

static_assert(restored_capacity <= kernel_chain::capacity);

/// Called as a `decoding_kernel`.
struct decoding_chain {
  block_type type;
  decoding_kernel* kernel;  // to fp32
  staging_cast narrowing;   // to 16 bits

  bool operator()(const byte* blocks, i64 count, byte* out, bool non_temporal) const {
    if (narrowing.store == nullptr) return kernel(blocks, count, out, non_temporal);
    alignas(cache_line) byte values[4 * staging_words];
    bool are_finite = true;
    for (i64 done = 0; done < count; done += staging_words) {
      const i64 length = lesser(staging_words, count - done);
      are_finite &= kernel(blocks + done / type.length * type.size, length, values, /*non_temporal=*/false);
      cast_elements(narrowing.store, values, out + 2 * done, length, narrowing.rule, nullptr,
                    non_temporal && address_of(out) % cache_line == 0);
    }
    return are_finite;
  }
};

}  // namespace
}  // namespace fewbits::detail
