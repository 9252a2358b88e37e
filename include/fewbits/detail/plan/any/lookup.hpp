// How the operations of runtime.hpp find a kernel from a dtype.
//
// Each operation has kernels for fp32 and for codes in 32-bit lanes, which staging casts extend to every type. The
// vector targets also have kernels for the pairs of types that are used most.
#pragma once

#include "../../kernels/staging.hpp"
#include "../draws.hpp"
#include "checks.hpp"

namespace fewbits::detail {
namespace {

template <class T>
struct tag {
  using type = T;
};

/// Types to pick among. Unless they `AreNeeded` always, the build may leave some out.
template <bool AreNeeded, class... Types>
struct type_list {};

template <class... Types>
using types = type_list<false, Types...>;

using value_types = types<double, float, bf16, f16>;
using trained_types = types<float, bf16, f16>;
using small_integers = types<int2x4, uint2x4, int4x2, uint4x2, std::int8_t, std::uint8_t, std::int16_t, u16>;
using float_types = types<double, float, bf16, f16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, e2m3fn, e3m2fn, e2m1x2, e8m0fnu>;
using integer_types =
    type_list<true, int2x4, uint2x4, int4x2, uint4x2, std::int8_t, std::uint8_t, std::int16_t, u16, i32, u32, i64, u64>;

template <class... Types>
constexpr bool has_every_float(types<Types...> /*listed*/) {
  std::size_t floats = 0;
  for (const type_row& row : type_rows) floats += row.is_float ? 1 : 0;
  return floats == sizeof...(Types);
}

// The checks would accept a type that is missing there, and its kernel would be null.
static_assert(has_every_float(float_types{}), "add the new float dtype to float_types");

/// `make(tag<T>)` for the listed `T` that is `type`, or else null.
template <class Result, bool AreNeeded, class... Types, class Make>
FEWBITS_INLINE Result pick(dtype type, type_list<AreNeeded, Types...> /*among*/, [[maybe_unused]] Make make) {
  Result found{};
  const auto offer = [&](auto item) FEWBITS_HOT {
    constexpr dtype own = dtype_of<typename decltype(item)::type>;
    if constexpr (AreNeeded || is_compiled(own)) {
      if (type == own) found = make(item);
    }
  };
  (offer(tag<Types>{}), ...);
  return found;
}

/// A `switch` over a list of types: the value of the last argument, with `T` as the type that is `chosen`, or else
/// null.
#define FEWBITS_PICK(Result, T, chosen, opts, ...)                        \
  pick<Result>(chosen, opts{}, [&](auto item_##T) FEWBITS_HOT -> Result { \
    using T [[maybe_unused]] = typename decltype(item_##T)::type;         \
    return __VA_ARGS__;                                                   \
  })

/// The two values of a planner's `OptionMask` that are compiled, and what their kernels need.
constexpr unsigned to_nearest = 0;
constexpr unsigned by_draws = option::rounding;
constexpr unsigned any_draws = draw_features<by_draws>;

/// From any float type, exactly but for fp64.
FEWBITS_NOINLINE inline conversion_kernel* to_fp32(isa target, dtype type) {
  if (type == dtype::fp32) return nullptr;
  return FEWBITS_PICK(conversion_kernel*, T, type, float_types,
                      FEWBITS_KERNEL(target, convert<T, float, 0, /*MayCheck=*/false>));
}

template <class In, class Out, unsigned Features>
conversion_kernel* converter(isa target) {
  if constexpr (std::is_same_v<In, double> &&
                (format<Out>::bits <= 8 || (Features != 0 && !std::is_same_v<Out, bf16>))) {
    return FEWBITS_KERNEL(target, convert_through_fp64<Out, Features>);
  } else {
    return FEWBITS_KERNEL(target, convert<In, Out, Features, /*MayCheck=*/true>);
  }
}

template <class In, class Out>
conversion_kernel* converter(isa target, bool draws) {
  if constexpr ((converting_options(kind_of<In>, kind_of<Out>) & option::rounding) != 0) {
    if (draws) return converter<In, Out, any_draws>(target);
  }
  return converter<In, Out, 0>(target);
}

FEWBITS_NOINLINE inline conversion_kernel* from_fp32(isa target, dtype type, bool draws = false) {
  return FEWBITS_PICK(conversion_kernel*, T, type, float_types, converter<float, T>(target, draws));
}

/// The cast from values to fp32.
inline staging_cast loading_values(isa target, dtype type) { return {to_fp32(target, type), nullptr, {}}; }

/// The cast from fp32 to values.
inline staging_cast storing_values(isa target, dtype type, bool draws = false) {
  return {nullptr, type == dtype::fp32 ? nullptr : from_fp32(target, type, draws), {}};
}

/// From integers in 32-bit lanes. It is null for int32, which fills them already.
FEWBITS_NOINLINE inline conversion_kernel* from_lanes(isa target, dtype type) {
  if (type == dtype::int32) return nullptr;
  return FEWBITS_PICK(conversion_kernel*, T, type, integer_types, FEWBITS_KERNEL(target, resize_integers<T>));
}

}  // namespace
}  // namespace fewbits::detail
