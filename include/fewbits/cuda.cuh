// Operations on views of device memory, for nvcc. Each gives the bits of its namesake, takes its options except `isa`
// and `parallel`, and returns once its kernels are in `stream`. None allocates or synchronises, so a graph can capture
// any but `adam_step`. docs/reference/cuda.md says what has been run.
//
// The result is about the arguments and the launch. Faults that only the device can see go to the option `report_to`,
// and a call that can have one needs it. Beyond the host's rules, elements are aligned to their size, an output that is
// packed has rows of whole bytes, and a call in place has types of one size.
#pragma once

#include "detail/cuda/plan.cuh"
#include "initializers.hpp"
#include "value.hpp"

namespace fewbits::cuda {

/// `fewbits::convert`. It needs `report_to` under `overflow::error` and `non_finite::error`.
template <class In, class Out, class... Options>
static status convert(const In& in, const Out& out, cudaStream_t stream, const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<0, Options...>::template convert<const In, const Out>() && gpu::are_views<In, Out>()) {
    return gpu::convert<false>(in, out, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::narrow`. It needs `report_to`, unless it is given another `overflow` than `error`.
template <class In, class Out, class... Options>
static status narrow(const In& in, const Out& out, cudaStream_t stream, const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<0, Options...>::template narrow<const In, const Out>() && gpu::are_views<In, Out>()) {
    static_assert(has_option<option::report | option::on_overflow, Options...>,
                  "fewbits: on a GPU, narrow needs report_to, or overflow::saturate or unchecked");
    return gpu::convert<true>(in, out, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::widen`.
template <class In, class Out, class... Options>
static status widen(const In& in, const Out& out, cudaStream_t stream, const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<0, Options...>::template widen<const In, const Out>() && gpu::are_views<In, Out>()) {
    return gpu::convert<false>(in, out, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::quantize`. A scheme's tensors are views of device memory, and then it needs `report_to` or `trust_scales`.
/// A bad scale or zero point leaves nothing written. It also needs `report_to` under `non_finite::error` and
/// `overflow::error`.
template <class In, class Out, class Scheme, class... Options>
static status quantize(const In& in, const Out& out, const Scheme& scheme, cudaStream_t stream,
                       const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<option::trusted, Options...>::template quantize<const In, const Out, Scheme>() &&
                gpu::are_views<In, Out>()) {
    return gpu::quantize(in, out, scheme, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::dequantize`, with a scheme as `quantize` takes it.
template <class In, class Out, class Scheme, class... Options>
static status dequantize(const In& in, const Out& out, const Scheme& scheme, cudaStream_t stream,
                         const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<option::trusted, Options...>::template dequantize<const In, const Out, Scheme>() &&
                gpu::are_views<In, Out>()) {
    return gpu::dequantize(in, out, scheme, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::materialize`. The function of `from_index` is copied to the device, and must be callable there.
template <class Deferred, class Out, class... Options>
static status materialize(const Deferred& tensor, const Out& out, cudaStream_t stream, const Options&... options) {
  using namespace detail;
  if constexpr (gpu::accepts<0, Options...>::template materialize<const Out>() && gpu::are_views<Out>()) {
    return gpu::materialize(tensor, out, stream, options...);
  } else {
    return {};
  }
}

/// `fewbits::adam_step`. It needs `report_to` under `non_finite::error`. A stream that is being captured gives
/// `errc::captured_step`, since a graph would replay one step's number and noise.
template <class Gradients, class Parameters, class First, class Second, class Optimizer, class... Options>
static status adam_step(const Gradients& gradients, const Parameters& parameters, const First& first_moments,
                        const Second& second_moments, const Optimizer& optimizer, cudaStream_t stream,
                        const Options&... options) {
  using namespace detail;
  using accepted = gpu::accepts<0, Options...>;
  if constexpr (accepted::template adam_step<const Gradients, const Parameters, const First, const Second,
                                             Optimizer>() &&
                gpu::are_views<Gradients, Parameters, First, Second>()) {
    return gpu::adam_step(gradients, parameters, first_moments, second_moments, optimizer, stream, options...);
  } else {
    return {};
  }
}

/// There is no step with `quantized_moments` here. This says so.
template <class Gradients, class Parameters, class First, class Second, class Scales, class... Rest>
static status adam_step(const Gradients& /*gradients*/, const Parameters& /*parameters*/,
                        const detail::held_moments<First, Second, Scales>& /*moments*/, const Rest&... /*rest*/) {
  static_assert(!detail::is_tensor<First>, "fewbits: cuda::adam_step has no 8-bit moments; keep them in bf16 or fp32");
  return {};
}

}  // namespace fewbits::cuda
