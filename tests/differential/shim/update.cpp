#include <fewbits/update.hpp>

#include "arguments.hpp"

namespace shim {

/// The gradient and both moments have one type.
extern "C" const char* shim_adam_step(const call& c) {
  return explain(with<float, fb::bf16>(c.x, [&](auto gradient) {
    fb::view<fb::bf16> parameter;
    decltype(gradient) mean;
    decltype(gradient) variance;
    FEWBITS_TRY(to_view(c.y).get(parameter));
    FEWBITS_TRY(to_view(c.mean).get(mean));
    FEWBITS_TRY(to_view(c.variance).get(variance));
    const auto apply = [&](auto rule) {
      if (c.stochastic) {
        const fb::stochastic random{c.seed, c.stream};
        return fb::adam_step(gradient, parameter, mean, variance, rule, fb::step{c.step}, random, isa_of(c));
      }
      return fb::adam_step(gradient, parameter, mean, variance, rule, fb::step{c.step}, isa_of(c));
    };
    return c.decoupled ? apply(fb::adamw{c.lr, c.beta1, c.beta2, c.eps, c.decay})
                       : apply(fb::adam{c.lr, c.beta1, c.beta2, c.eps, c.decay});
  }));
}

}  // namespace shim
