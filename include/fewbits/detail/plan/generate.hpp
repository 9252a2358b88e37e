// Plans the operations with no input, which make each element from its position in the global tensor.
#pragma once

#include "../describe/distributions.hpp"
#include "../element/convert.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
status plan_write_draws(general_path& path, const options& opts) {
  draw_source random;
  FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
  choose_order(path, false);
  return execute(path, [&](const pass& over) {
    draw_buffer<feature::draws> draws(random, over.end);
    return for_each_span(path, over, [&](span& part) {
      draws.fill(part);
      copy_bytes(part.at[0], part.draws[0].made, 2 * part.count);
      return faults{};
    });
  });
}

/// How many of a run's elements to make, if there is room for `capacity`. The rest of the run is padding.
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
  return execute_stage(path, [&](span& part) {
    limit_span(part, capacity);
    return store_numbers(copies, part, store);
  });
}

FEWBITS_NOINLINE inline status fill_random(general_path& path, isa target, const deferred& tensor, draw_source& random,
                                           conversion_kernel* store) {
  distribution law{};  // without braces it would have a constructor, which files would share
  FEWBITS_TRY(check_distribution(tensor, law));
  random.seed = tensor.seed;
  random.stream = tensor.stream;
  random.engine = generator::philox10;
  random.has_wide_aes = false;
  random.generate = FEWBITS_KERNEL(target, philox);
  const auto distribute = FEWBITS_KERNEL(target, distribute);
  return execute_stage(path, [&](span& part) {
    stream_reader<4> reader(random);
    const auto transform = [&](u32* words, i64 count) { distribute(words, count, law); };
    return store_numbers(reader.read(part.position, limit_span(part, reader.capacity), transform), part, store);
  });
}

/// The kernels that store a tensor of `type`. `exact` reads fp64 if that is the type, and otherwise fp32.
struct fill_kernels {
  const element_type* type;
  conversion_kernel* from_fp32;
  conversion_kernel* exact;
};

inline status fill(general_path& path, const options& opts, const deferred& tensor, const fill_kernels& stores) {
  draw_source random;
  FEWBITS_TRY(check_deferred_box(tensor.shape, opts, path, random.places));
  choose_order(path, false);
  if (tensor.is_random()) return fill_random(path, opts.target, tensor, random, stores.from_fp32);
  // Rounded to the type here, so that storing it is exact.
  const u64 rounded = to_fp64(from_fp64(strict::bits(tensor.source.numbers[0]), *stores.type), *stores.type);
  const u64 single = from_fp64(rounded, type_of<float>);
  return fill_constant(path, stores.type->bits == 64 ? rounded : single << 32 | single, stores.exact);
}

/// `store` reads what `result_of_index` names.
template <class Function>
status fill(general_path& path, const options& opts, const deferred_function<Function>& tensor,
            conversion_kernel* store) {
  using number = result_of_index<Function>;
  layout places;
  FEWBITS_TRY(check_deferred_box(tensor.shape, opts, path, places));
  choose_order(path, false);
  return execute_stage(path, [&](span& part) {
    constexpr i64 capacity = 256;
    alignas(cache_line) number results[capacity];
    const i64 count = limit_span(part, capacity);
    row_cursor row(places, part.position);
    for (i64 i = 0; i < count; ++i, row.advance(1))
      results[i] = static_cast<number>(tensor.function(static_cast<u64>(row.offset())));
    clear_bytes(results + count, (part.count - count) * i64{sizeof(number)});
    return store_numbers(results, part, store);
  });
}

template <class Out>
FEWBITS_INLINE fill_kernels storers_for(isa target, const deferred& /*tensor*/) {
  using exact = std::conditional_t<std::is_same_v<Out, double>, double, float>;
  return {&type_of<Out>, FEWBITS_KERNEL(target, convert<float, Out, 0, false>),
          FEWBITS_KERNEL(target, convert<exact, Out, 0, false>)};
}

template <class Out, class Function>
FEWBITS_INLINE conversion_kernel* storers_for(isa target, const deferred_function<Function>& /*tensor*/) {
  return FEWBITS_KERNEL(target, convert<result_of_index<Function>, Out, 0, false>);
}

template <class Out, class Deferred>
FEWBITS_INLINE status plan_materialize(general_path& path, const options& opts, const Deferred& tensor) {
  return detail::fill(path, opts, tensor, detail::storers_for<Out>(opts.target, tensor));
}

}  // namespace
}  // namespace fewbits::detail
