// Runs the operations with no input, which make each element from its position in the global tensor.
#pragma once

#include "../traits/distributions.hpp"
#include "draws.hpp"
#include "passes.hpp"

namespace fewbits::detail {
namespace {

/// Writes the draws themselves.
class draws_processor {
 public:
  FEWBITS_INLINE draws_processor(const pass& over, const draw_source& random) : draws_(random, over.end) {}

  FEWBITS_INLINE static status check_qparams() { return {}; }

  FEWBITS_INLINE faults operator()(span& part) const {
    draws_.fill(part);
    copy_bytes(part.at[0], part.draws[0].made, 2 * part.count);
    return 0;
  }

 private:
  mutable draw_buffer<feature::draws> draws_;
};

/// Lowers a span's count to `capacity`, and returns how many of its elements to make. The rest is padding.
FEWBITS_INLINE i64 limit_span(span& part, i64 capacity) {
  part.count = lesser(part.count, capacity);
  return lesser(part.count, part.pass_end - part.position);
}

FEWBITS_INLINE faults store_numbers(const void* numbers, const span& part, conversion_kernel* store) {
  span next;
  start_span(next, numbers, part.at[0], part.count);
  next.stores_non_temporal = part.stores_non_temporal;
  return store(next, {});
}

/// `pattern` is one fp64 number, or two fp32 ones.
FEWBITS_NOINLINE inline status fill_constant(general_path& path, u64 pattern, conversion_kernel* store) {
  constexpr i64 capacity = 512;
  alignas(cache_line) u64 copies[capacity];
  for (i64 i = 0; i < lesser(capacity, align_up(path.count, max_step)); ++i) copies[i] = pattern;
  return run_spans(path, [&](span& part) {
    limit_span(part, capacity);
    return store_numbers(copies, part, store);
  });
}

/// Turns random words into fp32 numbers of the distribution, where they lie.
using distribution_kernel = void(u32* words, i64 count, const distribution&);

FEWBITS_NOINLINE inline status fill_random(general_path& path, const draw_source& random, const distribution& law,
                                           distribution_kernel* distribute, conversion_kernel* store) {
  return run_spans(path, [&](span& part) {
    stream_reader<4> reader(random);
    const auto transform = [&](u32* words, i64 count) { distribute(words, count, law); };
    return store_numbers(reader.read(part.position, limit_span(part, reader.capacity), transform), part, store);
  });
}

/// Calls the user's function for each element's index in `places`. `store` reads `Number`s.
template <class Number, class Function>
status fill_from_index(general_path& path, const layout& places, const Function& function, conversion_kernel* store) {
  return run_spans(path, [&](span& part) {
    constexpr i64 capacity = 256;
    alignas(cache_line) Number results[capacity];
    const i64 count = limit_span(part, capacity);
    row_cursor row(places, part.position);
    for (i64 i = 0; i < count; ++i, row.advance(1))
      results[i] = static_cast<Number>(function(static_cast<u64>(row.offset())));
    clear_bytes(results + count, (part.count - count) * i64{sizeof(Number)});
    return store_numbers(results, part, store);
  });
}

}  // namespace
}  // namespace fewbits::detail
