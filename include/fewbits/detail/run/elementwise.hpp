// Runs a kernel that needs only its constants, and perhaps draws: conversions, narrowing and `add_scaled`.
#pragma once

#include "draws.hpp"
#include "spans.hpp"

namespace fewbits::detail {
namespace {

template <class Constants>
using elementwise_kernel = faults(const span&, const Constants&);

template <unsigned Draws, class Constants>
class elementwise_processor {
 public:
  FEWBITS_INLINE elementwise_processor(const pass& over, elementwise_kernel<Constants>* kernel, Constants constants,
                                       const draw_source& random)
      : draws_(random, over.end), kernel_(kernel), constants_(constants) {}

  FEWBITS_INLINE static status check_qparams() { return {}; }

  FEWBITS_INLINE faults operator()(span& part) const {
    draws_.fill(part);
    return kernel_(part, constants_);
  }

 private:
  mutable draws_for<Draws> draws_;
  elementwise_kernel<Constants>* kernel_;
  Constants constants_;
};

template <unsigned Draws, class Path, class Constants>
FEWBITS_INLINE status run_elementwise(Path& path, elementwise_kernel<Constants>* kernel, Constants constants,
                                      const draw_source& random) {
  choose_order(path, any_order_if(Draws == 0 && !path.may_fail));
  return run_passes<elementwise_processor<Draws, Constants>>(path, kernel, constants, random);
}

}  // namespace
}  // namespace fewbits::detail
