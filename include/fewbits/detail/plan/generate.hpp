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

/// The kernels that store a tensor of `type`. `exact` reads fp64 if that is the type, and otherwise fp32.
struct fill_kernels {
  const element_type* type;
  conversion_kernel* from_fp32;
  conversion_kernel* exact;
};

inline status fill(job& work, const options& list, const deferred& tensor, const fill_kernels& stores) {
  draw_source random;
  FEWBITS_TRY(check_deferred_box(tensor.shape, list, work, random.places));
  arrange(work, false);
  if (tensor.is_random()) return fill_random(work, list.set, tensor, random, stores.from_fp32);
  // Rounded to the type here, so that storing it is exact.
  const u64 rounded = to_fp64(from_fp64(strict::bits(tensor.source.numbers[0]), *stores.type), *stores.type);
  const u64 single = from_fp64(rounded, type_of<float>);
  return fill_constant(work, stores.type->bits == 64 ? rounded : single << 32 | single, stores.exact);
}

/// `store` reads what `result_of_index` names.
template <class Function>
status fill(job& work, const options& list, const deferred_function<Function>& tensor, conversion_kernel* store) {
  using number = result_of_index<Function>;
  layout places;
  FEWBITS_TRY(check_deferred_box(tensor.shape, list, work, places));
  arrange(work, false);
  return execute_stage(work, [&](run& part) {
    constexpr i64 capacity = 256;
    alignas(cache_line) number results[capacity];
    const i64 count = limit_run(part, capacity);
    row_cursor row(places, part.position);
    for (i64 i = 0; i < count; ++i, row.advance(1))
      results[i] = static_cast<number>(tensor.function(static_cast<u64>(row.offset())));
    clear_bytes(results + count, (part.count - count) * i64{sizeof(number)});
    return store_numbers(results, part, store);
  });
}

template <class Out>
FEWBITS_INLINE fill_kernels storers_for(isa set, const deferred& /*tensor*/) {
  using exact = std::conditional_t<std::is_same_v<Out, double>, double, float>;
  return {&type_of<Out>, FEWBITS_KERNEL(set, convert<float, Out, 0, false>),
          FEWBITS_KERNEL(set, convert<exact, Out, 0, false>)};
}

template <class Out, class Function>
FEWBITS_INLINE conversion_kernel* storers_for(isa set, const deferred_function<Function>& /*tensor*/) {
  return FEWBITS_KERNEL(set, convert<result_of_index<Function>, Out, 0, false>);
}

template <class Out, class Deferred>
FEWBITS_INLINE status plan_materialize(job& work, const options& list, const Deferred& tensor) {
  return detail::fill(work, list, tensor, detail::storers_for<Out>(list.set, tensor));
}

}  // namespace
}  // namespace fewbits::detail
