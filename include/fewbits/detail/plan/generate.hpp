// Plans the operations with no input, which make each element from its position in the global tensor.
#pragma once

#include "../describe/distributions.hpp"
#include "../element/convert.hpp"
#include "../run/generate.hpp"
#include "draws.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
status plan_write_draws(general_path& path, const options& opts) {
  draw_source random;
  FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
  choose_order(path, axis_order::fixed);
  return run_passes<draws_processor>(path, random);
}

inline status plan_random_fill(general_path& path, isa target, const deferred& tensor, draw_source& random,
                               conversion_kernel* store) {
  distribution law{};  // without braces it would have a constructor, which files would share
  FEWBITS_TRY(check_distribution(tensor, law));
  random.seed = tensor.seed;
  random.stream = tensor.stream;
  random.engine = generator::philox10;
  random.has_wide_aes = false;
  random.generate = FEWBITS_KERNEL(target, philox);
  return fill_random(path, random, law, FEWBITS_KERNEL(target, distribute), store);
}

/// The kernels that store a tensor of `type`. `exact` reads fp64 if that is the type, and otherwise fp32.
struct fill_kernels {
  const element_type* type;
  conversion_kernel* from_fp32;
  conversion_kernel* exact;
};

inline status plan_fill(general_path& path, const options& opts, const deferred& tensor, const fill_kernels& stores) {
  draw_source random;
  FEWBITS_TRY(check_deferred_box(tensor.shape, opts, path, random.places));
  choose_order(path, axis_order::fixed);
  if (tensor.is_random()) return plan_random_fill(path, opts.target, tensor, random, stores.from_fp32);
  // Rounded to the type here, so that storing it is exact.
  const u64 rounded = to_fp64(from_fp64(strict::bits(tensor.source.numbers[0]), *stores.type), *stores.type);
  const u64 single = from_fp64(rounded, type_of<float>);
  return fill_constant(path, stores.type->bits == 64 ? rounded : single << 32 | single, stores.exact);
}

/// `store` reads what `result_of_index` names.
template <class Function>
status plan_fill(general_path& path, const options& opts, const deferred_function<Function>& tensor,
                 conversion_kernel* store) {
  layout places;
  FEWBITS_TRY(check_deferred_box(tensor.shape, opts, path, places));
  choose_order(path, axis_order::fixed);
  return detail::fill_from_index<result_of_index<Function>>(path, places, tensor.function, store);
}

template <class Out>
FEWBITS_INLINE fill_kernels storers_for(isa target, const deferred& /*tensor*/) {
  using exact = std::conditional_t<std::is_same_v<Out, double>, double, float>;
  return {&type_of<Out>, FEWBITS_KERNEL(target, convert<float, Out, 0, /*MayCheck=*/false>),
          FEWBITS_KERNEL(target, convert<exact, Out, 0, /*MayCheck=*/false>)};
}

template <class Out, class Function>
FEWBITS_INLINE conversion_kernel* storers_for(isa target, const deferred_function<Function>& /*tensor*/) {
  return FEWBITS_KERNEL(target, convert<result_of_index<Function>, Out, 0, /*MayCheck=*/false>);
}

template <class Out, class Deferred>
FEWBITS_INLINE status plan_materialize(general_path& path, const options& opts, const Deferred& tensor) {
  return detail::plan_fill(path, opts, tensor, detail::storers_for<Out>(opts.target, tensor));
}

}  // namespace
}  // namespace fewbits::detail
