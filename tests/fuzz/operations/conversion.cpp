#include <fewbits/fewbits.hpp>

#include "trial.hpp"

namespace fuzz {
namespace {

template <class From, class To>
fb::status nearest(trial& t) {
  const auto [in, out] = t.input_and_output<From, To>();
  const auto on_overflow = t.option<fb::overflow>(3);
  const auto on_non_finite = t.option<fb::non_finite>(3);
  return FUZZ_CALL(t, convert, in, out, on_overflow, on_non_finite);
}

template <class From, class To>
fb::status stochastic(trial& t) {
  const auto [in, out] = t.input_and_output<From, To>();
  const auto on_overflow = t.option<fb::overflow>(3);
  if (t.pick(4) == 3) {
    const fb::noise draws(t.tensor<const std::uint16_t>());
    return FUZZ_CALL(t, convert, in, out, on_overflow, draws);
  }
  const fb::stochastic stream = t.stream();
  const auto engine = t.option<fb::generator>(3);
  const fb::within box = t.box();
  return FUZZ_CALL(t, convert, in, out, on_overflow, stream, engine, box);
}

template <class From, class To>
fb::status narrow(trial& t) {
  const auto [in, out] = t.input_and_output<From, To>();
  const auto on_overflow = t.option<fb::overflow>(3);
  return FUZZ_CALL(t, narrow, in, out, on_overflow);
}

fb::status widen(trial& t) {
  const auto [in, out] = t.input_and_output<std::int32_t, std::int64_t>();
  return FUZZ_CALL(t, widen, in, out);
}

fb::status repack(trial& t) {
  const auto [in, out] = t.input_and_output<fb::int4x2, fb::int4x2>();
  const auto from = t.option<fb::packing>(3);
  const auto to = t.option<fb::packing>(3);
  return FUZZ_CALL(t, repack, in, out, from, to);
}

fb::status draws(trial& t) {
  const auto out = t.tensor<std::uint16_t>();
  const fb::stochastic stream = t.stream();
  const fb::within box = t.box();
  return FUZZ_CALL(t, draws, out, stream, box);
}

}  // namespace

std::vector<scenario> conversion_scenarios() {
  return {nearest<float, fb::bf16>,
          nearest<double, fb::f16>,
          nearest<fb::bf16, fb::e2m1x2>,
          nearest<fb::e5m2, float>,
          stochastic<float, fb::bf16>,
          stochastic<float, fb::e4m3fn>,
          narrow<std::int64_t, std::int32_t>,
          narrow<double, float>,
          widen,
          repack,
          draws};
}

}  // namespace fuzz
