// Plans the operations with no input, which make each element from its position in the global tensor.
#pragma once

#include "../describe/distributions.hpp"
#include "../element/convert.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned Given>
status plan_write_draws(job& work, const options& list) {
  draw_source random;
  FEWBITS_TRY(plan_draws<Given>(work, list, random));
  arrange(work, false);
  return execute(work, [&](const pass& over) {
    draw_buffer<feature::draws> draws(random, over.end);
    return cover(work, over, [&](run& part) {
      draws.serve(part);
      copy_bytes(part.at[0], part.draws[0].made, 2 * part.count);
      return faults{};
    });
  });
}

/// How many of a run's elements to make, if there is room for `capacity`. The rest of the run is padding.
FEWBITS_INLINE i64 limit_run(run& part, i64 capacity) {
  part.count = lesser(part.count, capacity);
  return lesser(part.count, part.horizon - part.position);
}

FEWBITS_INLINE faults store_numbers(const void* numbers, const run& part, conversion_kernel* store) {
  run next;
  start_run(next, numbers, part.at[0], part.count);
  next.bypasses_cache = part.bypasses_cache;
  return store(next, {});
}

/// `pattern` is one fp64 number, or two fp32 ones.
FEWBITS_NOINLINE inline status fill_constant(job& work, u64 pattern, conversion_kernel* store) {
  constexpr i64 capacity = 512;
  alignas(cache_line) u64 copies[capacity];
  for (i64 i = 0; i < lesser(capacity, align_up(work.count, max_tile)); ++i) copies[i] = pattern;
  return execute_stage(work, [&](run& part) {
    limit_run(part, capacity);
    return store_numbers(copies, part, store);
  });
}

FEWBITS_NOINLINE inline status fill_random(job& work, isa set, const deferred& tensor, draw_source& random,
                                           conversion_kernel* store) {
  distribution law{};  // without braces it would have a constructor, which files would share
  FEWBITS_TRY(check_distribution(tensor, law));
  random.seed = tensor.seed;
  random.stream = tensor.stream;
  random.engine = generator::philox10;
  random.has_wide_aes = false;
  random.generate = FEWBITS_KERNEL(set, philox);
  const auto distribute = FEWBITS_KERNEL(set, distribute);
  return execute_stage(work, [&](run& part) {
    stream_reader<4> reader(random);
    const auto transform = [&](u32* words, i64 count) { distribute(words, count, law); };
    return store_numbers(reader.read(part.position, limit_run(part, reader.capacity), transform), part, store);
  });
}

template <class Out>
status fill(job& work, isa set, const deferred& tensor, draw_source& random) {
  if (tensor.is_random())
    return fill_random(work, set, tensor, random, FEWBITS_KERNEL(set, convert<float, Out, 0, false>));
  // Rounded to `Out` here, so that storing it is exact.
  using number = std::conditional_t<std::is_same_v<Out, double>, double, float>;
  const u64 rounded = to_fp64(from_fp64(strict::bits(tensor.source.numbers[0]), type_of<Out>), type_of<Out>);
  const u64 pattern = from_fp64(rounded, type_of<number>);
  return fill_constant(work, sizeof(number) == 8 ? pattern : pattern << 32 | pattern,
                       FEWBITS_KERNEL(set, convert<number, Out, 0, false>));
}

template <class Out, class Function>
status fill(job& work, isa set, const deferred_function<Function>& tensor, draw_source& random) {
  using number = result_of_index<Function>;
  conversion_kernel* const store = FEWBITS_KERNEL(set, convert<number, Out, 0, false>);
  return execute_stage(work, [&](run& part) {
    constexpr i64 capacity = 256;
    alignas(cache_line) number results[capacity];
    const i64 count = limit_run(part, capacity);
    row_cursor row(random.places, part.position);
    for (i64 i = 0; i < count; ++i, row.advance(1))
      results[i] = static_cast<number>(tensor.function(static_cast<u64>(row.offset())));
    clear_bytes(results + count, (part.count - count) * i64{sizeof(number)});
    return store_numbers(results, part, store);
  });
}

template <class Out, class Deferred>
status plan_materialize(job& work, const options& list, const Deferred& tensor) {
  draw_source random;
  FEWBITS_TRY(check_deferred_box(tensor.shape, list, work, random.places));
  arrange(work, false);
  return detail::fill<Out>(work, list.set, tensor, random);
}

}  // namespace
}  // namespace fewbits::detail
