// Filling any part of a deferred tensor.
#pragma once

#include "detail/describe/distributions.hpp"
#include "detail/describe/signatures.hpp"
#include "detail/run/generate.hpp"
#include "value.hpp"

namespace fewbits {
namespace detail {
namespace {

template <class Source, class Number, class Out>
status generate(job& work, const typename Source::plan& source, const random_source& random) {
  return execute<generating_stage<Source>>(
      work, generating_plan<Source>{source, random, FEWBITS_KERNEL(work.set, convert<Number, Out, false, false>)});
}

template <class Out>
status fill(job& work, const deferred& tensor, random_source& random) {
  if (!tensor.is_random()) {
    // Rounded to `Out` here, so that storing it is exact.
    using number = std::conditional_t<std::is_same_v<Out, double>, double, float>;
    const u64 rounded = spec::recode(strict::bits(tensor.source.numbers[0]), type_of<double>, type_of<Out>);
    return generate<constant_source<number>, number, Out>(work, spec::recode(rounded, type_of<Out>, type_of<number>),
                                                          random);
  }
  distribution law{};
  FEWBITS_TRY(check_distribution(tensor, law));
  random.seed = tensor.seed;
  random.stream = tensor.stream;
  random.rounds = 10;
  return generate<distribution_source, float, Out>(work, law, random);
}

template <class Out, class Function>
status fill(job& work, const deferred_function<Function>& tensor, random_source& random) {
  using number = result_of_index<Function>;
  return generate<function_source<Function, number>, number, Out>(work, &tensor.function, random);
}

}  // namespace
}  // namespace detail

/// Fills `out`, a tensor of fp64, fp32, bf16 or f16, with what `defer` recorded: all of it, or under `within` one box
/// or flat range. An element's bits do not depend on the part asked for, and the cost is that of the part alone.
///
/// Options: `within`, `isa`, `parallel`.
template <class Deferred, class Out, class... Options>
static status materialize(const Deferred& tensor, Out&& out, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template materialize<Out>()) {
    const detail::default_float_mode mode;
    const detail::options list = detail::gather_options(options...);
    const detail::operand target = detail::operand_of(out, detail::role::output, list.set);
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, &target, 1, list));
    detail::random_source random{};
    FEWBITS_TRY(detail::check_deferred_box(tensor.shape, list, work, random.places));
    return detail::fill<detail::element_t<Out>>(work, tensor, random);
  } else {
    return {};
  }
}

}  // namespace fewbits
