// Runs a step of Adam. The call's tensors are the gradients, the parameters and the two moments.
#pragma once

#include "draws.hpp"
#include "passes.hpp"

namespace fewbits::detail {
namespace {

/// A pass over the gradients alone, so that a fault leaves nothing written.
FEWBITS_NOINLINE inline status run_gradient_check(general_path path, factor_kernel* check, u32 factor) {
  path.operand_count = 1;
  return run_spans(path, [&](span& part) { return check(part, factor); });
}

/// What a step needs with any kind of moments.
struct adam_settings {
  adam_constants constants;
  draw_source random[3];  // for each output
  bool is_rounded[3];     // whether it has 16 bits, and so takes draws
};

struct adam_plan : adam_settings {
  adam_kernel* kernel;
};

template <unsigned Draws>
class adam_processor {
 public:
  FEWBITS_INLINE adam_processor(const pass& over, const adam_plan& plan)
      : draws_{{plan.random[0], over.end, 1}, {plan.random[1], over.end, 2}, {plan.random[2], over.end, 3}},
        plan_(plan) {}

  FEWBITS_INLINE static status check_qparams() { return {}; }

  FEWBITS_INLINE faults operator()(span& part) const {
    for (int k = 0; k < 3; ++k) {
      if (plan_.is_rounded[k]) draws_[k].fill(part, k);
    }
    plan_.kernel(part, plan_.constants);
    return 0;
  }

 private:
  mutable draws_for<Draws> draws_[3];
  const adam_plan& plan_;
};

template <unsigned Draws>
FEWBITS_NOINLINE status run_adam(general_path& path, const adam_plan& plan) {
  choose_order(path, any_order_if(Draws == 0));
  return run_passes<adam_processor<Draws>>(path, plan);
}

}  // namespace
}  // namespace fewbits::detail
