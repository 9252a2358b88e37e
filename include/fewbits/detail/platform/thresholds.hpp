// The sizes from which a call changes its method. None of them changes a result.
#pragma once

#include "compiler.hpp"

namespace fewbits::detail {

/// In elements, except for `cache_bytes`.
struct size_thresholds {
  /// From this many bytes of input and output, the two only evict each other from the cache. A call may then prefetch,
  /// read two streams and use non-temporal stores.
  i64 cache_bytes = i64{16} << 20;
  /// From this length a group is measured as two streams, by turns. That pays once each is several pages long.
  i64 two_stream_group = 8192;
  /// The same for a span. A shorter one does better in order, prefetching into the next span.
  i64 two_stream_span = 65536;
  /// The first stream is this much shorter than half, because streams a power of two apart would share cache sets.
  i64 two_stream_skew = 1300;
  /// What is taken from one stream before the other: a power of two, and whole steps. Turns of one step run at a third
  /// of the speed on Zen 5.
  i64 two_stream_turn = 512;
  /// From this length ARS takes its first two rounds from a table, which repays its making from about 3,000.
  i64 ars_table_span = 4096;
  /// From this length a pass starts with a short head that aligns the rest. Below it, unaligned vectors cost less.
  i64 aligned_pass = 16384;
  /// From this size a call uses its threads. Below it, waking them takes longer than the work.
  i64 threaded_call = 65536;
  /// The least work of one task for a thread.
  i64 task_length = 16384;
  /// The size of a batch of groups: long enough to hide its fixed cost, and short enough for threads to share the work.
  i64 batch_length = 16384;
};

// The tests lower them, so that small tensors take every path.
#ifdef FEWBITS_TESTING
inline size_thresholds thresholds;
#else
constexpr size_thresholds thresholds;
#endif

}  // namespace fewbits::detail
