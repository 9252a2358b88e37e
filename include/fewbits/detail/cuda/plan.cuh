// Each operation's checks in the host's order, and its jobs.
#pragma once

#include "convert.cuh"
#include "generate.cuh"
#include "schemes.cuh"
#include "update.cuh"

namespace fewbits::detail::gpu {
namespace {

/// Also for `widen`, and for `narrow`, which `IsStrict`.
template <bool IsStrict, class In, class Out, class... Options>
status convert(const In& in, const Out& out, cudaStream_t stream, const Options&... items) {
  constexpr unsigned given = option_bits<Options...>;
  constexpr bool has_rule = IsStrict || (given & (option::on_overflow | option::on_non_finite)) != 0;
  const operand operands[] = {input_operand(in), output_operand(out)};
  device_call made(stream, items...);
  FEWBITS_TRY(made.check(operands, 2));
  conversion_op<element_t<In>, element_t<Out>, draws_under<given>, has_rule> op{};
  op.in = made.tensor_at(0);
  op.out = made.tensor_at(1);
  op.on_overflow = IsStrict && (given & option::on_overflow) == 0 ? overflow::error : made.opts.on_overflow;
  op.reports_non_finite = made.opts.on_non_finite == non_finite::error;
  FEWBITS_TRY(made.check_draws(op.draws));
  const bool may_fail = op.on_overflow == overflow::error || op.reports_non_finite;
  FEWBITS_TRY(made.begin(may_fail));
  return made.look_and_run(op, may_fail);
}

template <class In, class Out, class Scheme, class... Options>
status quantize(const In& in, const Out& out, const Scheme& scheme, cudaStream_t stream, const Options&... items) {
  using code = element_t<Out>;
  constexpr unsigned given = option_bits<Options...>;
  constexpr unsigned compiled =
      given & (option::draws | option::engine | option::scaling | option::on_non_finite | option::on_overflow);
  const operand operands[] = {input_operand(in), output_operand(out)};
  device_call made(stream, items...);
  FEWBITS_TRY(made.check(operands, 2));
  quantizing_op<element_t<In>, code, mapping_of<Scheme>, parameters_for<Scheme>, compiled> op{};
  qrange codes{};
  FEWBITS_TRY(check_codes(type_of<code>, made.opts, codes));
  op.in = made.tensor_at(0);
  op.out = made.tensor_at(1);
  op.rule = code_rule_for(type_of<code>, codes, made.opts);
  FEWBITS_TRY(made.check_draws(op.draws));
  FEWBITS_TRY(begin_coding<code, given>(made, scheme, true, op.parameters, op.bounds));
  return made.look_and_run(op, op.rule.reports_non_finite || op.rule.reports_overflow);
}

template <class In, class Out, class Scheme, class... Options>
status dequantize(const In& in, const Out& out, const Scheme& scheme, cudaStream_t stream, const Options&... items) {
  constexpr bool adds = has_option<option::adds, Options...>;
  const operand operands[] = {input_operand(in), output_operand(out, adds)};
  device_call made(stream, items...);
  FEWBITS_TRY(made.check(operands, 2));
  dequantizing_op<element_t<In>, element_t<Out>, mapping_of<Scheme>, parameters_for<Scheme>, adds> op{};
  op.in = made.tensor_at(0);
  op.out = made.tensor_at(1);
  FEWBITS_TRY(begin_coding<element_t<In>, option_bits<Options...>>(made, scheme, false, op.parameters, op.levels));
  return made.queue.run(op, made.count);
}

template <class Out>
status fill(device_call& made, const deferred& tensor, const layout& places) {
  sampling_op<Out> op{made.tensor_at(0), made.places_for(places), {}};
  FEWBITS_TRY(check_sampler(tensor, op.source));
  FEWBITS_TRY(made.begin(false));
  return made.queue.run(op, made.count);
}

template <class Out, class Function>
status fill(device_call& made, const deferred_function<Function>& tensor, const layout& places) {
  const indexing_op<Out, Function> op{made.tensor_at(0), made.places_for(places), tensor.function};
  FEWBITS_TRY(made.begin(false));
  return made.queue.run(op, made.count);
}

template <class Deferred, class Out, class... Options>
status materialize(const Deferred& tensor, const Out& out, cudaStream_t stream, const Options&... items) {
  const operand operands[] = {output_operand(out)};
  device_call made(stream, items...);
  FEWBITS_TRY(made.check(operands, 1));
  layout places{};
  FEWBITS_TRY(check_deferred_box(tensor.shape, made.opts, made, places));
  return gpu::fill<element_t<Out>>(made, tensor, places);
}

template <class Gradients, class Parameters, class First, class Second, class Optimizer, class... Options>
status adam_step(const Gradients& gradients, const Parameters& parameters, const First& first, const Second& second,
                 const Optimizer& optimizer, cudaStream_t stream, const Options&... items) {
  using gradient = element_t<Gradients>;
  constexpr unsigned given = option_bits<Options...>;
  const operand operands[] = {input_operand(gradients), output_operand(parameters, true), output_operand(first, true),
                              output_operand(second, true)};
  device_call made(stream, items...);
  FEWBITS_TRY(made.check(operands, 4));
  draws_under<given> draws{};
  FEWBITS_TRY(made.check_draws(draws));
  FEWBITS_TRY(check_adam(optimizer, made.opts));
  FEWBITS_TRY(made.queue.refuse_capture());
  if constexpr ((given & option::random) != 0) use_noise_of_step(draws, made.opts.step_number->number, parameter_slot);
  const adam_op<gradient, element_t<Parameters>, element_t<First>, element_t<Second>, draws_under<given>> op{
      made.tensor_at(0),
      made.tensor_at(1),
      made.tensor_at(2),
      made.tensor_at(3),
      draws,
      constants_of(optimizer, made.opts)};
  const bool may_fail = made.opts.on_non_finite == non_finite::error;
  FEWBITS_TRY(made.begin(may_fail));
  if constexpr ((given & option::on_non_finite) != 0) {
    const gradient_op<gradient> check{op.gradients, op.constants.gradient_factor};
    if (may_fail) FEWBITS_TRY(made.queue.look(check, made.count));
  }
  return made.queue.run(op, made.count);
}

}  // namespace
}  // namespace fewbits::detail::gpu
