// The reference for `materialize`. It shares only the polynomials' coefficients with the kernels.
#pragma once

#include "../detail/describe/distributions.hpp"
#include "recipes.hpp"

namespace fewbits::detail::spec {
namespace {

template <std::size_t Terms>
float horner(const u32 (&coefficients)[Terms], float x) {
  float sum = single_from(coefficients[0]);
  for (std::size_t k = 1; k < Terms; ++k) sum = strict::add(strict::mul(sum, x), single_from(coefficients[k]));
  return sum;
}

inline float negative_if(bool condition, float x) { return single_from(strict::bits(x) ^ (condition ? fp32_sign : 0)); }

/// sqrt(-2 ln p).
inline float radius(float p) {
  // p = m * 2^exponent, with m from sqrt(1/2) up to sqrt(2).
  const u32 mantissa = strict::bits(p) & 0x007FFFFF;
  const bool is_halved = mantissa >= (polynomial::root_of_half & 0x007FFFFF);
  const i64 exponent = i64{strict::bits(p) >> 23} - (is_halved ? 126 : 127);
  const float f = strict::sub(single_from(mantissa | (is_halved ? power_of_two<-1> : fp32_one)), 1.0F);
  return strict::sqrt(strict::add(strict::mul(f, horner(polynomial::logarithm, f)),
                                  strict::mul(single_of(exponent), single_from(polynomial::minus_two_ln2))));
}

inline float open_unit(u32 word) { return strict::mul(single_of(word >> 1 | 1), 0x1p-31F); }

inline float standard_normal(u32 length_word, u32 turn_word, bool is_second) {
  const float angle = strict::mul(single_of(static_cast<i32>(turn_word << 2)), 0x1p-31F);
  const float square = strict::mul(angle, angle);
  // The sine is the cosine of a quarter turn less.
  const u32 quarters = ((turn_word >> 30) + (is_second ? 3 : 0)) % 4;
  const float magnitude =
      quarters % 2 == 0 ? horner(polynomial::cosine, square) : strict::mul(angle, horner(polynomial::sine, square));
  return strict::mul(radius(open_unit(length_word)), negative_if(quarters == 1 || quarters == 2, magnitude));
}

inline float standard_truncated_normal(u32 word, const distribution& dist) {
  const float below = strict::add(single_from(dist.mass_below), strict::mul(open_unit(word), single_from(dist.mass)));
  const float above = strict::add(single_from(dist.mass_above), strict::mul(open_unit(~word), single_from(dist.mass)));
  const float t = radius(is_below(below, above) ? below : above);
  const float z = strict::sub(
      t, strict::div(horner(polynomial::quantile_numerator, t), horner(polynomial::quantile_denominator, t)));
  return negative_if(is_below(below, above), z);
}

/// Element `g` of a random tensor.
inline u32 random_pattern(const deferred& tensor, const distribution& dist, u64 g) {
  const block x = philox(tensor.seed, tensor.stream, g / 4, 10);
  const u32 word = x.words[g % 4];
  float z = 0;
  switch (dist.kind) {
    case distribution_kind::uniform: z = strict::mul(single_of(word >> 8), 0x1p-24F); break;
    case distribution_kind::normal:
      z = standard_normal(x.words[g % 4 / 2 * 2], x.words[g % 4 / 2 * 2 + 1], g % 2 == 1);
      break;
    case distribution_kind::truncated_normal: z = standard_truncated_normal(word, dist); break;
  }
  const u32 value = strict::bits(strict::add(single_from(dist.location), strict::mul(single_from(dist.spread), z)));
  if (dist.kind == distribution_kind::normal) return value;
  const auto order = [](u32 bits) { return bits >= fp32_sign ? ~bits : bits | fp32_sign; };
  return order(value) < order(dist.lowest) ? dist.lowest : order(value) > order(dist.highest) ? dist.highest : value;
}

inline status fill(const reference_call& call, const deferred& tensor, const array& out) {
  distribution dist{};
  if (tensor.is_random()) FEWBITS_TRY(check_distribution(tensor, dist));
  return write_all(call, out, [&](i64 i) {
    if (!tensor.is_random()) return recode(strict::bits(tensor.source.numbers[0]), type_of<double>, out.type);
    return recode(random_pattern(tensor, dist, global_position(call, i)), type_of<float>, out.type);
  });
}

template <class Function>
status fill(const reference_call& call, const deferred_function<Function>& tensor, const array& out) {
  using result = result_of_index<Function>;
  return write_all(call, out, [&](i64 i) {
    return recode(strict::bits(static_cast<result>(tensor.function(global_position(call, i)))), type_of<result>,
                  out.type);
  });
}

template <class Deferred>
status fill_box(const Deferred& tensor, const array& out, const options& opts) {
  reference_call call(opts);
  FEWBITS_TRY(call.with(out, role::output).check());
  layout places{};
  FEWBITS_TRY(check_deferred_box(tensor.shape, opts, call, places));
  return spec::fill(call, tensor, out);
}

}  // namespace
}  // namespace fewbits::detail::spec
