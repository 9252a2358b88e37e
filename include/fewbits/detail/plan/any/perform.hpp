// Where every call of runtime.hpp enters a path. These calls use the planners of the typed ones, with other kernels.
#pragma once

#include "../../run/staging.hpp"
#include "lookup.hpp"

namespace fewbits::detail {
namespace {

/// A call's element-wise tensors, and a staging cast for each.
struct any_call {
  int count;
  operand operands[max_operands];  // those past `count` are zeros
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

/// The general path of one call, with its staging casts. While it lives, the thread has the default floating-point
/// mode.
class any_general_path : public general_path {
 public:
  explicit any_general_path(const any_call& call) : call_(call) {}

  /// `start_general_path`, which must succeed before the path is used.
  FEWBITS_NOINLINE status start(const options& opts) {
    const stride_support support = stride_support_if(any_has_strides(call_.operands), opts.target);
    FEWBITS_TRY(start_general_path(*this, call_.operands, call_.count, opts, support));
    casts_ = {traverse_staged, FEWBITS_KERNEL(opts.target, fetch_bytes), call_.casts, call_.casts_used()};
    if (casts_.used != 0) staging = &casts_;
    return {};
  }

 private:
  default_float_mode mode_;
  any_call call_;
  staging_casts casts_;
};

template <class Planner>
FEWBITS_NOINLINE status take_general_path(const any_call& call, const options& opts, const Planner& planner) {
  any_general_path path(call);
  FEWBITS_TRY(path.start(opts));
  return planner(static_cast<general_path&>(path), opts);
}

/// Tries the fast path first, unless the call has staging casts.
template <class Planner>
FEWBITS_INLINE status perform_any(const any_call& call, const options& opts, const Planner& planner) {
  if (call.casts_used() == 0 && try_fast_path(call.operands[0], call.operands[1], opts, planner)) return {};
  return take_general_path(call, opts, planner);
}

}  // namespace
}  // namespace fewbits::detail
