// Where every typed call enters the library: it picks the target, and tries the fast path and then the general one.
//
// A *planner* holds one call's arguments and kernels with their types erased, so that calls share its code. Called with
// a path and the options, it makes the checks that are particular to its operation, and hands the work to run/:
//
//   template <class Path> status operator()(Path& path, const options& opts) const;
//   static constexpr bool inlines_fast_path;  // see `perform`
//
// A planner's `OptionMask` has the bits of the options that the call may have, so only what those need is compiled.
#pragma once

#include "../describe/signatures.hpp"
#include "../kernels/dispatch.hpp"
#include "../run/fast_path.hpp"
#include "../run/passes.hpp"
#include "../run/strided.hpp"

namespace fewbits::detail {
namespace {

/// Whether the fast path made the call. If not, the input is intact, and the general path will give the result or the
/// error. So the fast path needs no messages, and is correct as long as it accepts only valid calls.
template <class Planner>
FEWBITS_INLINE bool try_fast_path(const operand& first, const operand& last, const options& opts,
                                  const Planner& planner) {
  fast_path path;
  if (!fits_fast_path(path, first, last, opts)) return false;
  const default_float_mode mode;
  return planner(path, opts).ok();
}

template <class Planner>
FEWBITS_NOINLINE bool try_fast_path_out_of_line(const operand& first, const operand& last, const options& opts,
                                                const Planner& planner) {
  return try_fast_path(first, last, opts, planner);
}

template <class Planner>
FEWBITS_NOINLINE status take_general_path(const operand* operands, int count, const options& opts,
                                          stride_support strided, const Planner& planner) {
  const default_float_mode mode;
  general_path path;
  FEWBITS_TRY(start_general_path(path, operands, count, opts, strided));
  return planner(path, opts);
}

/// The same for an operation that has no planner, but a function.
template <auto Plan, class... Arguments>
FEWBITS_NOINLINE status take_general_path_to(const operand* operands, int count, const options& opts,
                                             stride_support strided, Arguments&... arguments) {
  const default_float_mode mode;
  general_path path;
  FEWBITS_TRY(start_general_path(path, operands, count, opts, strided));
  return Plan(path, opts, arguments...);
}

/// Ask this before any call that is not inlined. Until then the compiler knows the answer for most views, and can leave
/// the code for strides out.
template <int Count>
FEWBITS_INLINE bool any_has_strides(const operand (&operands)[Count]) {
  const auto has_strides = [&](int k) FEWBITS_HOT { return k < Count && operands[k].source.strides != nullptr; };
  return has_strides(0) || has_strides(1) || has_strides(2) || has_strides(3);
}

FEWBITS_INLINE stride_support stride_support_if(bool has_strides, isa target) {
  return has_strides ? stride_support{choose_strided_order, FEWBITS_KERNEL(target, transpose)} : stride_support{};
}

FEWBITS_INLINE operand copy_of(operand given, dims* room) {
  if (given.source.shape != nullptr) given.source.shape = &(room[0] = *given.source.shape);
  if (given.source.strides != nullptr) given.source.strides = &(room[1] = *given.source.strides);
  return given;
}

/// Only a scheme of views is copied. Choosing may write to any other.
template <class Scheme>
FEWBITS_INLINE std::conditional_t<scheme_traits<Scheme>::has_only_views, Scheme, const Scheme&> copy_of(
    const Scheme& given) {
  return given;
}

/// Makes a call of an operation that has both paths. `MakePlanner(target, arguments...)` gives its planner.
///
/// In a short call the checks would take as long as the work. So if the planner says `inlines_fast_path`, they are
/// compiled into the caller, where most of the answers are constants. Other calls share one copy for each planner.
template <auto MakePlanner, int Count, class... Arguments>
FEWBITS_INLINE status perform(const operand (&operands)[Count], options opts, Arguments&&... arguments) {
  const bool has_strides = any_has_strides(operands);
  pick_target(opts);
  using planner_type = decltype(MakePlanner(opts.target, arguments...));
  if constexpr (planner_type::inlines_fast_path) {
    if (try_fast_path(operands[0], operands[1], opts, MakePlanner(opts.target, arguments...))) return {};
    // The general path gets copies. No address of the caller's views then escapes, so the compiler need not build them.
    dims room[4];
    const operand copies[] = {copy_of(operands[0], room), copy_of(operands[1], room + 2)};
    return take_general_path(copies, Count, options(opts), stride_support_if(has_strides, opts.target),
                             MakePlanner(opts.target, detail::copy_of(arguments)...));
  } else {
    const stride_support strided = stride_support_if(has_strides, opts.target);
    const planner_type planner = MakePlanner(opts.target, arguments...);
    if (try_fast_path_out_of_line(operands[0], operands[Count - 1], opts, planner)) return {};
    return take_general_path(operands, Count, opts, strided, planner);
  }
}

/// Makes a call of an operation that has only the general path, as `Plan(path, options, arguments...)`.
template <auto Plan, int Count, class... Arguments>
FEWBITS_INLINE status perform_general(const operand (&operands)[Count], options opts, Arguments&&... arguments) {
  const bool has_strides = any_has_strides(operands);
  pick_target(opts);
  return take_general_path_to<Plan>(operands, Count, opts, stride_support_if(has_strides, opts.target), arguments...);
}

/// The options that change a planner's code. Calls that differ only in others share a planner.
template <unsigned OptionMask>
constexpr unsigned planner_options = OptionMask&(option::draws | option::engine | option::box | option::threads);

}  // namespace
}  // namespace fewbits::detail
