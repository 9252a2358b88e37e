// Plans a call's random numbers.
#pragma once

#include "../run/draws.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
constexpr bool is_stochastic = (OptionMask & option::draws) != 0;

/// The `feature` bits that kernels compile for a call's draws.
template <unsigned OptionMask>
constexpr unsigned draw_features =
    !is_stochastic<OptionMask> ? 0 : feature::draws | ((OptionMask & option::engine) != 0 ? feature::ars : 0);

/// Picks the generator's kernel, and finds each element's index in the stream. Under nearest rounding it does neither.
template <unsigned OptionMask, class Path>
FEWBITS_INLINE status plan_draws(Path& path, const options& opts, draw_source& random) {
  random.generate = nullptr;
  random.has_wide_aes = random.is_made_by_kernels = false;
  if constexpr (is_stochastic<OptionMask>) {
    path.head_multiple = block_draws;
    random.generate = FEWBITS_KERNEL(opts.target, philox);
    if constexpr ((OptionMask & option::engine) != 0) {
      if (opts.engine == generator::ars7) {
        const unsigned present = usable_isa_bits();
        const isa target = (present & aes_bit) != 0 ? opts.target : isa::scalar;
        random.generate = FEWBITS_KERNEL(target, ars<u32>);
        random.has_wide_aes = (present & wide_aes_bit) != 0;
        random.is_made_by_kernels = target != isa::scalar;
      }
    }
    return check_randomness<OptionMask>(opts, path, random);
  } else {
    return {};
  }
}

}  // namespace
}  // namespace fewbits::detail
