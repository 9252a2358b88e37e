// The prologue of every operation, and what their planners share.
//
// A planner holds the kernels and the arguments of one call, with their types erased, so calls share its code. Given a
// route and the options, it checks what is particular to the operation, and runs it. Its `Given` has the bits of the
// options that a call may have, so that only what those need is compiled.
#pragma once

#include "../describe/signatures.hpp"
#include "../kernels/dispatch.hpp"
#include "../run/direct.hpp"
#include "../run/draws.hpp"
#include "../run/execute.hpp"
#include "../run/slices.hpp"

namespace fewbits::detail {
namespace {

template <class Route>
using planner_for = function_ref<status, Route&, const options&>;

template <class Planner>
FEWBITS_INLINE bool try_direct(const operand& first, const operand& last, const options& list, const Planner& planner) {
  direct work;
  if (!admit(work, first, last, list)) return false;
  const default_float_mode mode;
  return planner(work, list).ok();
}

FEWBITS_NOINLINE inline bool try_direct_apart(const operand& first, const operand& last, const options& list,
                                              planner_for<direct> planner) {
  return try_direct(first, last, list, planner);
}

FEWBITS_NOINLINE inline status check_and_plan(const operand* operands, int count, const options& list,
                                              slice_support slices, planner_for<job> planner) {
  const default_float_mode mode;
  job work;
  FEWBITS_TRY(check_call(work, operands, count, list));
  work.threads = list.threads;
  work.may_fail = work.is_uncached = work.bypasses_cache = false;
  work.quantum = 1;
  work.strip_row = 0;
  work.task_unit = max_tile;
  work.traverse = walk;
  work.slices = slices;
  work.bridges = nullptr;
  return planner(work, list);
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

/// Makes a call. `Plan(isa, arguments...)` gives its planner, which takes either route. An operation that has only the
/// general route passes a function `Plan(job, options, arguments...)` instead.
template <auto Plan, bool MayInline = true, int Count, class... Arguments>
FEWBITS_INLINE status perform(const operand (&operands)[Count], options list, Arguments&&... arguments) {
  const auto is_slice = [&](int k) FEWBITS_HOT { return k < Count && operands[k].source.strides != nullptr; };
  const bool has_slices = is_slice(0) || is_slice(1) || is_slice(2) || is_slice(3);
  // Only now, since after a call the compiler would no longer know that there are no slices.
  if (MayInline && (list.given & option::set) == 0) list.set = active_isa();
  const auto generally = [&](const auto& planner) FEWBITS_HOT {
    return check_and_plan(
        operands, Count, list,
        has_slices ? slice_support{arrange_slices, FEWBITS_KERNEL(list.set, transpose)} : slice_support{}, planner);
  };
  if constexpr (std::is_invocable_v<decltype(Plan), job&, const options&, Arguments&...>) {
    return generally([&](job& work, const options& same) { return Plan(work, same, arguments...); });
  } else if constexpr (MayInline && decltype(Plan(list.set, arguments...))::is_quick) {
    // Here the checks would take as long as the work, so they go where the compiler knows most of the answers.
    if (try_direct(operands[0], operands[1], list, Plan(list.set, arguments...))) return {};
    // With copies, no address of the caller's views escapes, and the compiler need not even build them.
    dims room[4];
    return perform<Plan, false>({copy_of(operands[0], room), copy_of(operands[1], room + 2)}, list,
                                detail::copy_of(arguments)...);
  } else {
    const auto planner = Plan(list.set, arguments...);
    return MayInline && try_direct_apart(operands[0], operands[Count - 1], list, planner) ? status{}
                                                                                          : generally(planner);
  }
}

/// The options that planners tell apart.
template <unsigned Given>
constexpr unsigned planned = Given&(option::draws | option::engine | option::box | option::threads);

template <unsigned Given>
constexpr bool is_stochastic = (Given & option::draws) != 0;

/// What kernels compile for a call's draws.
template <unsigned Given>
constexpr unsigned drawing =
    !is_stochastic<Given> ? 0 : feature::draws | ((Given & option::engine) != 0 ? feature::ars : 0);

template <unsigned Given, class Route>
FEWBITS_INLINE status plan_draws(Route& work, const options& list, draw_source& random) {
  random.generate = nullptr;
  random.has_wide_aes = random.is_made_by_kernels = false;
  if constexpr (is_stochastic<Given>) {
    work.quantum = block_draws;
    random.generate = FEWBITS_KERNEL(list.set, philox);
    if constexpr ((Given & option::engine) != 0) {
      if (list.engine == generator::ars7) {
        const unsigned present = usable_isa_bits();
        const isa set = (present & aes_bit) != 0 ? list.set : isa::scalar;
        random.generate = FEWBITS_KERNEL(set, ars<u32>);
        random.has_wide_aes = (present & wide_aes_bit) != 0;
        random.is_made_by_kernels = set != isa::scalar;
      }
    }
    return check_randomness<Given>(list, work, random);
  } else {
    return {};
  }
}

/// Made apart from any route, so that both share one copy.
template <class Draws, class Kernel, class Constants>
FEWBITS_INLINE auto kernel_stage(Draws& draws, Kernel* kernel, Constants constants) {
  return [&draws, kernel, constants](run& part) FEWBITS_HOT {
    draws.serve(part);
    return kernel(part, constants);
  };
}

/// Runs a kernel that needs nothing but its constants, and perhaps draws.
template <unsigned Draws, class Route, class Constants>
FEWBITS_INLINE status run_kernel(Route& work, const draw_source& random, faults (*kernel)(const run&, const Constants&),
                                 Constants constants) {
  arrange(work, Draws == 0 && !work.may_fail);
  return execute<Draws == 0>(work, [&](const pass& over) FEWBITS_HOT {
    draws_for<Draws> draws(random, over.end);
    return cover(work, over, kernel_stage(draws, kernel, constants));
  });
}

}  // namespace
}  // namespace fewbits::detail
