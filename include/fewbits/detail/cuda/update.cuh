// The ops of `adam_step`.
#pragma once

#include "../describe/steps.hpp"
#include "draws.cuh"
#include "launch.cuh"

namespace fewbits::detail::gpu {
namespace {

template <class T>
FEWBITS_DEVICE float number_in(u32 pattern) {
  return from_pattern<float>(single_pattern<T>(pattern));
}

template <class Gradient>
FEWBITS_DEVICE float gradient_in(u32 pattern, u32 factor) {
  return strict::mul(from_pattern<float>(factor), number_in<Gradient>(pattern));
}

/// Reports gradients that are not finite, before the step writes anything.
template <class Gradient>
struct gradient_op {
  device_layout gradients;
  u32 factor;

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool process(i64 position, u64& fault) const {
    u64 from = 0;
    if (!locate<Count, IsContiguous>(gradients, position, from)) return false;
    const small_array<u32, Count> g = load<format<Gradient>::bits, Count, IsContiguous>(gradients, from);
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      if (FEWBITS_RARELY((strict::bits(gradient_in<Gradient>(g.at[k], factor)) & fp32_magnitude) > fp32_largest))
        note_fault(fault, errc::non_finite, position + k);
    }
    return true;
  }
};

template <class Gradient, class Parameter, class First, class Second, class Draws>
struct adam_op {
  device_layout gradients;
  device_layout parameters;
  device_layout first_moments;
  device_layout second_moments;
  Draws draws;  // of the parameters
  adam_constants constants;

  /// Rounds and stores parameters or moments. In f16, a finite first moment saturates, and a second moment that is not
  /// zero stays above zero.
  template <class T, noise_slot Slot, bool IsContiguous, int Count>
  FEWBITS_DEVICE void store_state(const device_layout& to, u64 offset, small_array<u32, Count> x, u64 index) const {
    small_array<int, Count> element_draws = device_draws<0>{}.at<Count, IsContiguous>(index);
    if constexpr (format<T>::bits == 16)
      element_draws = draws.template at<Count, IsContiguous>(index, Slot - parameter_slot);
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      const u32 magnitude = x.at[k] & fp32_magnitude;
      if (Slot == first_moment_slot && std::is_same_v<T, f16> && magnitude <= fp32_largest)
        x.at[k] = (x.at[k] & fp32_sign) | lesser(magnitude, u32{largest_pattern<f16>});
      const u32 rounded = result_pattern<T>(x.at[k], element_draws.at[k]);
      const bool is_lost = Slot == second_moment_slot && std::is_same_v<T, f16> && rounded == 0 && x.at[k] != 0;
      x.at[k] = is_lost ? 1 : rounded;
    }
    store<format<T>::bits, Count, IsContiguous>(to, offset, x);
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool process(i64 position, u64& /*fault*/) const {
    u64 g_at = 0, p_at = 0, m_at = 0, v_at = 0, index = 0;
    if (!locate<Count, IsContiguous>(gradients, position, g_at) ||
        !locate<Count, IsContiguous>(parameters, position, p_at) ||
        !locate<Count, IsContiguous>(first_moments, position, m_at) ||
        !locate<Count, IsContiguous>(second_moments, position, v_at) ||
        !draws.template find<Count, IsContiguous>(position, index))
      return false;
    const small_array<u32, Count> g = load<format<Gradient>::bits, Count, IsContiguous>(gradients, g_at);
    small_array<u32, Count> p = load<format<Parameter>::bits, Count, IsContiguous>(parameters, p_at);
    small_array<u32, Count> m = load<format<First>::bits, Count, IsContiguous>(first_moments, m_at);
    small_array<u32, Count> v = load<format<Second>::bits, Count, IsContiguous>(second_moments, v_at);
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      const adam_state old{number_in<Parameter>(p.at[k]), number_in<First>(m.at[k]), number_in<Second>(v.at[k])};
      const adam_state next =
          after_adam_step(old, gradient_in<Gradient>(g.at[k], constants.gradient_factor), constants);
      p.at[k] = strict::bits(next.parameter);
      m.at[k] = strict::bits(next.first);
      v.at[k] = strict::bits(next.second);
    }
    store_state<Parameter, parameter_slot, IsContiguous>(parameters, p_at, p, index);
    store_state<First, first_moment_slot, IsContiguous>(first_moments, m_at, m, index);
    store_state<Second, second_moment_slot, IsContiguous>(second_moments, v_at, v, index);
    return true;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
