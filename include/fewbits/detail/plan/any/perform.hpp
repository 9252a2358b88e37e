// The prologue of the operations of runtime.hpp, and how they find a kernel from a dtype.
//
// They give the typed planners their kernels. Each operation has kernels for fp32 and for codes in 32-bit lanes, which
// bridges extend to every type, and on the vector layers some for the pairs of types that are used most.
#pragma once

#include "../../kernels/staging.hpp"
#include "../../run/staging.hpp"
#include "../perform.hpp"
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

/// `pick`, with `T` naming the type in the expression that comes last.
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
  return FEWBITS_PICK(conversion_kernel*, T, type, float_types, FEWBITS_KERNEL(target, convert<T, float, 0, false>));
}

template <class In, class Out, unsigned Features>
conversion_kernel* converter(isa target) {
  if constexpr (std::is_same_v<In, double> &&
                (format<Out>::bits <= 8 || (Features != 0 && !std::is_same_v<Out, bf16>))) {
    return FEWBITS_KERNEL(target, convert_by_whole_rule<Out, Features>);
  } else {
    return FEWBITS_KERNEL(target, convert<In, Out, Features, true>);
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

inline staging_cast loading(isa target, dtype type) { return {to_fp32(target, type), nullptr, {}}; }

inline staging_cast storing_values(isa target, dtype type, bool draws = false) {
  return {nullptr, type == dtype::fp32 ? nullptr : from_fp32(target, type, draws), {}};
}

/// Null for int32, which fills its lanes already.
FEWBITS_NOINLINE inline conversion_kernel* from_lanes(isa target, dtype type) {
  if (type == dtype::int32) return nullptr;
  return FEWBITS_PICK(conversion_kernel*, T, type, integer_types, FEWBITS_KERNEL(target, resize_integers<T>));
}

/// A call's element-wise tensors, and a bridge for each.
struct any_call {
  int count;
  operand operands[max_operands];
  staging_cast casts[max_operands];

  [[nodiscard]] int casts_used() const {
    int used = 0;
    for (int k = 0; k < count; ++k) used += casts[k].is_used() ? 1 : 0;
    return used;
  }
};

inline any_call call_on(const any_view& only, role use, staging_cast over = {}) {
  return {1, {any_operand(only, use)}, {over}};
}

inline any_call call_on(const any_view& in, const any_view& out, role use = role::output, staging_cast in_cast = {},
                        staging_cast out_cast = {}) {
  return {2, {any_operand(in), any_operand(out, use)}, {in_cast, out_cast}};
}

/// Takes the general route.
FEWBITS_NOINLINE inline status perform_any(const any_call& call, const options& opts,
                                           planner_for<general_path> planner) {
  slice_support slices{};
  for (int k = 0; k < call.count; ++k) {
    if (call.operands[k].source.strides != nullptr) slices = {arrange_slices, FEWBITS_KERNEL(opts.target, transpose)};
  }
  const staging crossing{traverse_staged, FEWBITS_KERNEL(opts.target, fetch_bytes), call.casts, call.casts_used()};
  return check_and_plan(call.operands, call.count, opts, slices, [&](general_path& path, const options& same) {
    if (crossing.used != 0) path.casts = &crossing;
    return planner(path, same);
  });
}

/// Tries the direct route first, which has no bridges.
template <class Planner>
FEWBITS_INLINE status perform_quickly(const any_call& call, const options& opts, const Planner& planner) {
  if (call.casts_used() == 0 && try_fast_path(call.operands[0], call.operands[1], opts, planner)) return {};
  return perform_any(call, opts, planner);
}

}  // namespace
}  // namespace fewbits::detail
