// The interface between a planner and the two paths that can run what it plans.
//
// The fast path takes contiguous tensors, and its checks are cheap enough to inline. The general path takes every valid
// call. A planner is a template over the path, and uses only what this file declares, and the checks of describe/ that
// have an overload for each (`check_scheme` and `check_noise`). Nothing in run/ calls back into a planner.
//
// An operation hands a path a *processor*: the class that holds what one thread needs, and calls the kernel.
//
//   processor(const pass& over, const Arguments&...);  // made once for each pass, on its thread
//   status check_qparams() const;                      // called by the first pass only, before anything is written
//   faults operator()(span& part) const;               // a `span_function`
//
// A processor's qparam cache and its buffer of draws are `mutable`, since no result depends on what they hold.
#pragma once

#include "../../status.hpp"
#include "../describe/groups.hpp"
#include "../kernels/arguments.hpp"

namespace fewbits::detail {
namespace {

/// What a planner may read or set on either path. Each also has the call's `count` and `shape`.
struct path_settings {
  executor threads;
  bool may_fail;      // whether a kernel can report a fault in the data
  i64 head_multiple;  // the elements split off to align a tensor should be a multiple of this, or the kernel slows
};

struct fast_path;     // in fast_path.hpp
struct general_path;  // in general_path.hpp

template <class Path>
constexpr bool is_fast_path = std::is_same_v<Path, fast_path>;

enum class pass_kind {
  writing,
  dry,      // writes nothing
  copying,  // reads each span whole before writing it
};

/// One thread's loop over the positions from `begin` to `end`.
struct pass {
  i64 begin;
  i64 end;
  pass_kind kind = pass_kind::writing;
  bool checks_qparams = false;  // the call's first pass does, before it writes
};

/// Processes the front of a span. If it does less than all, it lowers `count` to the whole steps that it did.
using span_function = function_ref<faults, span&>;

/// Whether a call's dimensions may be permuted. They may if nothing but an element's group depends on its position:
/// so not if it has draws, or could have to report an index.
enum class axis_order { fixed, any };

FEWBITS_INLINE axis_order any_order_if(bool is_allowed) { return is_allowed ? axis_order::any : axis_order::fixed; }

/// Lets the path suit its order of work to strided tensors. If it permutes them, `groups` follows the new order.
FEWBITS_INLINE void choose_order(fast_path&, axis_order, const grouping* by = nullptr, grid* groups = nullptr);
FEWBITS_INLINE void choose_order(general_path&, axis_order, const grouping* by = nullptr, grid* groups = nullptr);

/// Asks for rows of `row_length` to be crossed `width` columns at a time. The fast path returns `needs_general_path`.
FEWBITS_INLINE status use_strips(fast_path&, i64 row_length, i64 width);
FEWBITS_INLINE status use_strips(general_path&, i64 row_length, i64 width);

/// Runs the whole call, as one pass or several, each with a `Processor` made from the `arguments`.
template <class Processor, class... Arguments>
FEWBITS_INLINE status run_passes(fast_path&, const Arguments&... arguments);
template <class Processor, class... Arguments>
FEWBITS_INLINE status run_passes(general_path&, const Arguments&... arguments);

/// Cuts a pass into spans, and gives each to `process`. A fault comes back without its index.
template <class Processor>
FEWBITS_INLINE status for_each_span(const fast_path&, const pass& over, const Processor& process);
FEWBITS_INLINE status for_each_span(const general_path&, const pass& over, span_function process);

/// One pass, which is the same on both paths.
template <class Processor, class Path, class... Arguments>
FEWBITS_INLINE status run_pass(const Path& path, const pass& over, const Arguments&... arguments) {
  Processor process(over, arguments...);
  if (over.checks_qparams) FEWBITS_TRY(process.check_qparams());
  return for_each_span(path, over, process);
}

/// The same in a stack frame of its own, so that the processor's buffers are gone when it returns.
template <class Processor, class Path, class... Arguments>
FEWBITS_NOINLINE status run_pass_out_of_line(const Path& path, const pass& over, const Arguments&... arguments) {
  return run_pass<Processor>(path, over, arguments...);
}

}  // namespace
}  // namespace fewbits::detail
