// Checks a deferred tensor's initialiser, and turns it into a `distribution`.
#pragma once

#include "../../initializers.hpp"
#include "../element/functions.hpp"
#include "tensors.hpp"

namespace fewbits::detail {
namespace {

inline status check_uniform(double from, double to, distribution& law) {
  const float lo = strict::to_single(from);
  const float hi = strict::to_single(to);
  const float width = strict::sub(hi, lo);
  if (!strict::is_finite(width) || strict::is_less(to, from)) return errc::invalid_distribution;
  const u32 top = strict::bits(hi);
  const u32 below_top = top == 0 ? fp32_sign + 1 : top >= fp32_sign ? top + 1 : top - 1;
  const u32 start = strict::bits(lo);
  law = {distribution_kind::uniform, start, strict::bits(width), start,
         strict::bits(width) << 1 == 0 ? start : below_top};
  return {};
}

inline status check_normal(double mean, double stddev, distribution& law) {
  const float location = strict::to_single(mean);
  const float deviation = strict::to_single(stddev);
  law = {distribution_kind::normal, strict::bits(location), strict::bits(deviation)};
  const bool is_valid = strict::is_finite(location) && strict::is_finite(deviation) && !strict::is_less(stddev, 0.0);
  return is_valid ? errc::ok : errc::invalid_distribution;
}

inline status check_truncated_normal(const double (&numbers)[4], distribution& law) {
  FEWBITS_TRY(check_normal(numbers[0], numbers[1], law));
  if (law.spread << 1 == 0 || strict::is_nan(numbers[2]) || strict::is_nan(numbers[3]))
    return errc::invalid_distribution;
  law.kind = distribution_kind::truncated_normal;
  law.lowest = strict::bits(strict::to_single(numbers[2]));
  law.highest = strict::bits(strict::to_single(numbers[3]));
  const auto widened = [](u32 pattern) { return strict::to_double(bit_cast<float>(pattern)); };
  const double a = strict::div(strict::sub(widened(law.lowest), widened(law.location)), widened(law.spread));
  const double b = strict::div(strict::sub(widened(law.highest), widened(law.location)), widened(law.spread));
  const double below = strict::normal_tail(strict::negated(a));
  const double above = strict::normal_tail(b);
  // fp32 resolves a quantile to about 2^-21 of a deviation, too coarse for so narrow an interval. The density across
  // it is even to 0.2%.
  if (strict::is_less(widened(law.lowest), widened(law.highest)) && strict::is_less(b, strict::add(a, 0x1p-13))) {
    const bool is_far = strict::is_less(below, 0x1p-90) || strict::is_less(above, 0x1p-90);
    return is_far ? errc::invalid_distribution : check_uniform(numbers[2], numbers[3], law);
  }
  // A difference of two small tails keeps its digits; one of two numbers near 1 would not.
  const double mass = strict::is_less(0.0, a) ? strict::sub(strict::normal_tail(a), above)
                                              : strict::sub(strict::normal_tail(strict::negated(b)), below);
  law.mass_below = strict::bits(strict::to_single(below));
  law.mass = strict::bits(strict::to_single(mass));
  law.mass_above = strict::bits(strict::to_single(above));
  // With less, the smallest probability drawn would be subnormal.
  return strict::is_less(mass, 0x1p-90) ? errc::invalid_distribution : errc::ok;
}

inline status check_by_fan(const initializer& source, const dims& shape, distribution& law) {
  const double* const numbers = source.numbers;
  if (shape.size() < 2) return errc::invalid_axis;
  if (strict::bits(numbers[1]) == 0 && strict::bits(numbers[2]) == 0) return errc::invalid_option;
  const auto length = [&](std::size_t d) { return strict::from_integer(greater<i64>(shape[d], 1)); };
  double fans = strict::add(strict::mul(numbers[1], length(1)), strict::mul(numbers[2], length(0)));
  for (std::size_t d = 2; d < shape.size(); ++d) fans = strict::mul(fans, length(d));
  const bool is_uniform = source.kind == initializer_kind::uniform_by_fan;
  const double size = strict::mul(numbers[0], strict::sqrt(strict::div(is_uniform ? 3.0 : 1.0, fans)));
  return is_uniform ? check_uniform(strict::negated(size), size, law) : check_normal(0, size, law);
}

/// For a random tensor whose shape is checked.
FEWBITS_NOINLINE inline status check_distribution(const deferred& tensor, distribution& law) {
  const initializer& source = tensor.source;
  switch (source.kind) {
    case initializer_kind::uniform: return check_uniform(source.numbers[0], source.numbers[1], law);
    case initializer_kind::normal: return check_normal(source.numbers[0], source.numbers[1], law);
    case initializer_kind::truncated_normal: return check_truncated_normal(source.numbers, law);
    default: return check_by_fan(source, tensor.shape, law);
  }
}

inline status check_sampler(const deferred& tensor, sampler& result) {
  u64 count = 0;
  FEWBITS_TRY(check_shape(tensor.shape, count, UINT64_MAX));
  sampler made;
  made.seed = tensor.seed;
  made.stream = tensor.stream;
  made.constant = strict::bits(tensor.source.numbers[0]);
  made.is_random = tensor.is_random();
  if (made.is_random) FEWBITS_TRY(check_distribution(tensor, made.law));
  result = made;
  return {};
}

/// A user's function gives fp32, or else is read as fp64.
template <class Function>
using result_of_index =
    std::conditional_t<std::is_same_v<decltype(std::declval<const Function&>()(u64{})), float>, float, double>;

}  // namespace
}  // namespace fewbits::detail
