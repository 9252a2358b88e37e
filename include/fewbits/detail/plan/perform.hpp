// The prologue of every operation, and what their planners share.
//
// A planner holds the kernels and the arguments of one call, with their types erased, so calls share its code. Given a
// route and the options, it checks what is particular to the operation, and runs it. Its `OptionMask` has the bits of
// the options that a call may have, so that only what those need is compiled.
#pragma once

#include "../describe/signatures.hpp"
#include "../kernels/dispatch.hpp"
#include "../run/draws.hpp"
#include "../run/fast_path.hpp"
#include "../run/passes.hpp"
#include "../run/slices.hpp"

namespace fewbits::detail {
namespace {

template <class Path>
using planner_for = function_ref<status, Path&, const options&>;

template <class Planner>
FEWBITS_INLINE bool try_fast_path(const operand& first, const operand& last, const options& opts,
                                  const Planner& planner) {
  fast_path path;
  if (!fits_fast_path(path, first, last, opts)) return false;
  const default_float_mode mode;
  return planner(path, opts).ok();
}

FEWBITS_NOINLINE inline bool try_fast_path_out_of_line(const operand& first, const operand& last, const options& opts,
                                                       planner_for<fast_path> planner) {
  return try_fast_path(first, last, opts, planner);
}

FEWBITS_NOINLINE inline status check_and_plan(const operand* operands, int count, const options& opts,
                                              slice_support slices, planner_for<general_path> planner) {
  const default_float_mode mode;
  general_path path;
  FEWBITS_TRY(check_call(path, operands, count, opts));
  path.threads = opts.threads;
  path.may_fail = path.exceeds_cache = path.stores_non_temporal = false;
  path.head_multiple = 1;
  path.strip_row = 0;
  path.task_unit = max_step;
  path.traverse = walk;
  path.slices = slices;
  path.casts = nullptr;
  return planner(path, opts);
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
/// general route passes a function `Plan(general_path, options, arguments...)` instead.
template <auto Plan, bool MayInline = true, int Count, class... Arguments>
FEWBITS_INLINE status perform(const operand (&operands)[Count], options opts, Arguments&&... arguments) {
  const auto is_slice = [&](int k) FEWBITS_HOT { return k < Count && operands[k].source.strides != nullptr; };
  const bool has_slices = is_slice(0) || is_slice(1) || is_slice(2) || is_slice(3);
  // Only now, since after a call the compiler would no longer know that there are no slices.
  if (MayInline && (opts.given & option::target) == 0) opts.target = active_isa();
  const auto generally = [&](const auto& planner) FEWBITS_HOT {
    return check_and_plan(
        operands, Count, opts,
        has_slices ? slice_support{arrange_slices, FEWBITS_KERNEL(opts.target, transpose)} : slice_support{}, planner);
  };
  if constexpr (std::is_invocable_v<decltype(Plan), general_path&, const options&, Arguments&...>) {
    return generally([&](general_path& path, const options& same) { return Plan(path, same, arguments...); });
  } else if constexpr (MayInline && decltype(Plan(opts.target, arguments...))::is_quick) {
    // Here the checks would take as long as the work, so they go where the compiler knows most of the answers.
    if (try_fast_path(operands[0], operands[1], opts, Plan(opts.target, arguments...))) return {};
    // With copies, no address of the caller's views escapes, and the compiler need not even build them.
    dims room[4];
    return perform<Plan, false>({copy_of(operands[0], room), copy_of(operands[1], room + 2)}, opts,
                                detail::copy_of(arguments)...);
  } else {
    const auto planner = Plan(opts.target, arguments...);
    return MayInline && try_fast_path_out_of_line(operands[0], operands[Count - 1], opts, planner) ? status{}
                                                                                                   : generally(planner);
  }
}

/// The options that planners tell apart.
template <unsigned OptionMask>
constexpr unsigned planner_options = OptionMask&(option::draws | option::engine | option::box | option::threads);

template <unsigned OptionMask>
constexpr bool is_stochastic = (OptionMask & option::draws) != 0;

/// What kernels compile for a call's draws.
template <unsigned OptionMask>
constexpr unsigned draw_features =
    !is_stochastic<OptionMask> ? 0 : feature::draws | ((OptionMask & option::engine) != 0 ? feature::ars : 0);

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

/// Made apart from any route, so that both share one copy.
template <class Draws, class Kernel, class Constants>
FEWBITS_INLINE auto kernel_stage(Draws& draws, Kernel* kernel, Constants constants) {
  return [&draws, kernel, constants](span& part) FEWBITS_HOT {
    draws.fill(part);
    return kernel(part, constants);
  };
}

/// Runs a kernel that needs nothing but its constants, and perhaps draws.
template <unsigned Draws, class Path, class Constants>
FEWBITS_INLINE status run_kernel(Path& path, const draw_source& random, faults (*kernel)(const span&, const Constants&),
                                 Constants constants) {
  choose_order(path, Draws == 0 && !path.may_fail);
  return execute<Draws == 0>(path, [&](const pass& over) FEWBITS_HOT {
    draws_for<Draws> draws(random, over.end);
    return for_each_span(path, over, kernel_stage(draws, kernel, constants));
  });
}

}  // namespace
}  // namespace fewbits::detail
