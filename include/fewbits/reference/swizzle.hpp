// The scalar specification of `swizzle_scales` and `unswizzle_scales`. fewbits.hpp includes neither them nor this.
#pragma once

#include "../detail/describe/swizzle.hpp"
#include "elements.hpp"

namespace fewbits::detail::spec {
namespace {

inline status move_scales(const array& scales, const array& tiles, role use_of_scales, const options& opts) {
  reference_call call(opts);
  FEWBITS_TRY(call.with(scales, use_of_scales).check());
  scale_stack stack{};
  FEWBITS_TRY(check_swizzle(tiles.source, call, stack));
  for (i64 i = 0; use_of_scales == role::input && i < stack.tiles.count; ++i) tiles.set(i, 0);
  for (i64 i = 0; i < call.count; ++i) {
    const i64 matrix = i / stack.columns / stack.rows, r = i / stack.columns % stack.rows, c = i % stack.columns;
    const i64 place = matrix * (stack.tiles.count / stack.matrices) +
                      512 * (r / 128 * divide_up(stack.columns, 4) + c / 4) + 16 * (r % 32) + 4 * (r % 128 / 32) +
                      c % 4;
    use_of_scales == role::input ? tiles.set(place, scales.pattern(i)) : scales.set(i, tiles.pattern(place));
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::spec

namespace fewbits::reference {

/// Specifies `fewbits::swizzle_scales`.
template <class In, class Out, class... Options>
static status swizzle_scales(In&& in, Out&& out, const Options&... items) {
  using namespace detail;
  if constexpr (accepts_swizzle<In, Out, 0, Options...>()) {
    return spec::move_scales(spec::array_of(in), spec::array_of(out), role::input, gather_options(items...));
  } else {
    return {};
  }
}

/// Specifies `fewbits::unswizzle_scales`.
template <class In, class Out, class... Options>
static status unswizzle_scales(In&& in, Out&& out, const Options&... items) {
  using namespace detail;
  if constexpr (accepts_swizzle<In, Out, 0, Options...>()) {
    return spec::move_scales(spec::array_of(out), spec::array_of(in), role::output, gather_options(items...));
  } else {
    return {};
  }
}

}  // namespace fewbits::reference
