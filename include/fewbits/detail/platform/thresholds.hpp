// The sizes from which a call changes its method. None of them changes a result.
#pragma once

#include "compiler.hpp"

namespace fewbits::detail {

struct size_thresholds {
  i64 cache_bytes = i64{16} << 20;  // of input and output, which from here only push each other out of the cache
  i64 two_stream_span = 8192;       // reading two halves by turns pays once they are several pages each
  i64 two_stream_skew = 1300;       // keeps the halves from lying a power of two apart, where they share cache sets
  i64 ars_table_span = 4096;        // ARS's table of its first two rounds repays its making from about 3,000
  i64 aligned_pass = 16384;         // under this, a separate head costs more than unaligned vectors do
  i64 threaded_call = 65536;        // waking threads costs more than fewer elements take
  i64 task_length = 16384;
  i64 batch_length = 16384;  // long enough to hide what a batch costs, and short enough for threads to share
};

// The tests lower them, so that small tensors take every route.
#ifdef FEWBITS_TESTING
inline size_thresholds thresholds;
#else
constexpr size_thresholds thresholds;
#endif

}  // namespace fewbits::detail
