// The reference for one group's qparams under the schemes and recipes of weights.hpp: those without a search, and the
// candidates that a scale search tries. A shrink factor divides the group's range, so one above 1 clips its outliers
// for a finer scale.
#pragma once

#include <initializer_list>

#include "qparams.hpp"
#include "real.hpp"

namespace fewbits::detail::spec {
namespace {

/// A scale, and a zero point of either kind or an offset.
struct choice {
  real scale, zero;
};

/// The minimum, the maximum and the first value of largest magnitude among a group's finite elements, or 0.
struct group_summary {
  real low, high, signed_absmax;
};

inline real positive_part(real x) { return x > 0 ? x : 0; }

class group_choices {
 public:
  group_choices(const choosing& call, const group_summary& group)
      : call_(call),
        group_(group),
        rule_(call.rule()),
        stored_(*call.scheme.scale_type),
        maps_(call.scheme.maps),
        outer_(outer_scale(call.scheme, call.code)),
        lowest_(maps_ == mapping::book ? call.scheme.book[0]
                : call.code.is_float   ? -real(rule_.divisor)
                                       : single_of(rule_.qmin)),
        highest_(maps_ == mapping::book ? call.scheme.book[15]
                 : call.code.is_float   ? rule_.divisor
                                        : single_of(rule_.qmax)) {}

  [[nodiscard]] bool has_float_zero() const { return maps_ == mapping::float_zero || maps_ == mapping::offset; }
  [[nodiscard]] static bool is_storable(choice qparams) {
    return qparams.scale.is_finite() && qparams.zero.is_finite();
  }

  /// The qparams without a search, under `signed_peak` or a mapping other than `integer_zero`.
  [[nodiscard]] choice usual() const {
    choice qparams = has_float_zero()         ? for_range(group_.low, group_.high)
                     : maps_ == mapping::book ? for_book()
                                              : for_signed_peak();
    if (has_float_zero() && rule_.avoids_clipping && stored_.bits == 16) qparams = widened_to_avoid_clipping(qparams);
    while (is_storable(qparams) && minmax_overflows(qparams)) {
      qparams.scale = stored_number(qparams.scale * 0x1.fcp-1F);
      if (maps_ == mapping::offset) qparams.zero = stored_number(qparams.zero * 0x1.fcp-1F);
    }
    return qparams;
  }

  /// Calls `offer` with each candidate of the first round that can be used.
  template <class Offer>
  void for_each_candidate(choice usual, i64 group_size, Offer offer) const {
    for (int variant = 0; variant < variants(); ++variant) {
      const auto consider = [&](choice qparams) {
        if (is_usable(qparams)) offer(qparams);
      };
      if (call_.scheme.family == scheme_family::nvfp4) {
        const auto code = static_cast<int>(encode(number_of(usual.scale.value), stored_));
        for (const int move : {-2, -1, 1, 2, 3, 4, 5, 6})
          consider({single_from(recode(static_cast<u64>(clamped(code + move, 1, 126)), stored_, type_of<float>)), 0});
      } else if (stored_.bits == 8) {
        const real zero = integer_zero(group_.low, group_.high, variant);
        consider({usual.scale * 2.0F, zero});
        for (int k = 1; k <= (group_size > 256 ? 12 : 2); ++k) consider({usual.scale * (1 / real(1 << k)), zero});
      } else {
        for_each_shrink_factor(group_size, [&](real shrink_factor) { consider(shrunk(variant, shrink_factor)); });
      }
    }
  }

  /// The largest shrink factor of the first round's search grid.
  [[nodiscard]] real last_shrink_factor(i64 group_size) const {
    real last;
    for_each_shrink_factor(group_size, [&](real shrink_factor) { last = shrink_factor; });
    return last;
  }

  /// For the later rounds. Calls `offer(candidate, shrink_factor)` for 16 shrink factors that start at `first` and grow
  /// by `ratio`. Those under `least` are raised to it. `best` stands in for a candidate that cannot be used.
  template <class Offer>
  void for_each_far_candidate(choice best, real first, real ratio, real least, Offer offer) const {
    for (int variant = 0; variant < variants(); ++variant) {
      real shrink_factor = first;
      for (int k = 0; k < 16; ++k, shrink_factor = shrink_factor * ratio) {
        const choice qparams = cut_off(variant, greater(shrink_factor, least));
        offer(is_usable(qparams) ? qparams : best, shrink_factor);
      }
    }
  }

  /// How far `x` is from its nearest code, in steps.
  [[nodiscard]] real residual(real x, choice qparams) const {
    const real v = shifted((maps_ == mapping::offset ? x - qparams.zero : x) * (1 / outer_ / qparams.scale), qparams);
    return v - nearest_level(v, qparams);
  }

 private:
  /// Each shrink factor is tried once, or twice where there are two zero points, anchors or signs to choose from.
  [[nodiscard]] int variants() const {
    return (maps_ != mapping::book && !rule_.is_symmetric) || call_.made.has(option::by_peak) ? 2 : 1;
  }

  [[nodiscard]] bool is_usable(choice qparams) const {
    const bool is_large_enough = !(qparams.scale.abs() < least_scale()) && !(qparams.scale.abs() * outer_ < 0x1p-126F);
    return is_storable(qparams) && is_large_enough && !overflows_at(lowest_, qparams) &&
           !overflows_at(highest_, qparams);
  }

  [[nodiscard]] real steps() const { return single_of(rule_.qmax - rule_.qmin); }
  [[nodiscard]] real middle() const { return single_of((rule_.qmin + rule_.qmax + 1) / 2); }

  [[nodiscard]] real least_scale() const {
    return call_.scheme.family == scheme_family::nvfp4 && !follows_nvidia(call_.scheme) ? 0x1p-6F : rule_.least_scale;
  }

  /// To nearest. Only f16 overflows.
  [[nodiscard]] real stored_number(real x) const {
    const element_type& type = stored_.bits == 64 ? type_of<float> : stored_;
    const bool saturates = type.mantissa_bits != format<f16>::mantissa_bits;
    const real magnitude = saturates ? lesser<real>(x.abs(), largest_single(type)) : x.abs();
    const real nearest = single_from(recode(encode(number_of(magnitude.value), type), type, type_of<float>));
    return x.bits() >> 31 != 0 ? -nearest : nearest;
  }

  [[nodiscard]] real stored_scale(real magnitude) const {
    const real nearest = stored_number(greater<real>(magnitude, rule_.least_scale));
    return nearest.is_zero() ? 0x1p-24F : nearest;
  }

  [[nodiscard]] real covering_scale(real half_width, real count) const {
    const real scale = stored_scale(half_width.is_zero() ? rule_.empty_scale : half_width / (count * 0.5F));
    const bool is_short = (count * 0.5F + 0.5F) * scale < half_width;
    return is_short ? stored_number(neighbour(scale.value, stored_, 1)) : scale;
  }

  [[nodiscard]] choice for_range(real low, real high) const {
    real half_width = high * 0.5F - low * 0.5F;
    if (half_width.is_zero()) half_width = (low * 0.5F).abs();
    if (maps_ == mapping::float_zero && stored_.mantissa_bits == format<f16>::mantissa_bits)
      half_width = greater(half_width, (low * 0.5F).abs() * (steps() * 0x1p-14F));
    const real scale = covering_scale(half_width, steps());
    return {scale, stored_number(maps_ == mapping::offset ? low - lowest_ * scale : lowest_ - low / scale)};
  }

  [[nodiscard]] bool clips_nothing(choice qparams) const {
    const auto level = [&](real x) {
      return shifted((maps_ == mapping::offset ? x - qparams.zero : x) / qparams.scale, qparams);
    };
    return !(level(group_.low) < lowest_) && !(level(group_.high) > highest_);
  }

  /// Widens the range by growing margins until, with the qparams rounded for storing, no value is clipped.
  [[nodiscard]] choice widened_to_avoid_clipping(choice qparams) const {
    const real magnitude = greater(greater(group_.low.abs(), group_.high.abs()), qparams.scale * steps());
    if (!is_storable(qparams) || !(magnitude < 0x1p125F) || clips_nothing(qparams)) return qparams;
    for (int k = 12; k >= 0; --k) {
      const real margin = magnitude * (1 / real(1 << k));
      const choice wider = for_range(group_.low - margin, group_.high + margin);
      if (is_storable(wider) && clips_nothing(wider)) return wider;
    }
    return qparams;
  }

  [[nodiscard]] choice for_signed_peak() const {
    const real scale = covering_scale(group_.signed_absmax.abs() * 0.5F, middle() - lowest_);
    return {group_.signed_absmax > 0 ? -scale : scale, middle()};
  }

  /// The least scale under which `down` steps reach `low` and `up` steps reach `high`. A side without steps is ignored.
  [[nodiscard]] static real reaching(real low, real high, real down, real up) {
    return greater(down > 0 ? positive_part(-low) / down : 0, up > 0 ? positive_part(high) / up : 0);
  }

  [[nodiscard]] choice for_book() const {
    const real exact = reaching(group_.low, group_.high, -lowest_, highest_);
    return {exact.is_zero() && !call_.made.has(option::least_scale) ? 0 : stored_scale(exact), 0};
  }

  [[nodiscard]] real integer_zero(real low, real high, int variant) const {
    if (rule_.is_symmetric) return middle();
    const real neg_min = positive_part(-low);
    const real exact = neg_min / (neg_min + positive_part(high)) * steps();
    return exact.is_finite() ? lowest_ + lesser<real>(static_cast<int>(exact.value) + variant, steps()) : lowest_;
  }

  /// The first round's search grid: a geometric series around 1, which is finer where there are more codes.
  template <class Action>
  void for_each_shrink_factor(i64 group_size, Action action) const {
    const i64 count = maps_ == mapping::book ? 15 : rule_.qmax - rule_.qmin;
    const bool is_wide = call_.made.has(option::weights) || group_size > 256 || (!call_.code.is_float && count < 4);
    const auto series = [&](int below_one, real ratio) {
      real shrink_factor = 1;
      for (int k = 0; k < below_one; ++k) shrink_factor = shrink_factor / ratio;
      for (int k = 0; k < (is_wide ? 24 : 12); ++k, shrink_factor = shrink_factor * ratio) action(shrink_factor);
    };
    if (call_.code.is_float) return series(9, 1.05F);
    if (count < 8) return series(2, is_wide ? 1.08F : 1.06F);
    if (count < 32) return series(4, is_wide ? 1.04F : 1.03F);
    series(8, is_wide ? 1.015F : 1.005F);
  }

  [[nodiscard]] real nearest_to_zero() const { return lesser(positive_part(group_.low), group_.high); }

  /// The scale that just reaches `low` and `high`, over `shrink_factor`.
  [[nodiscard]] choice reaching_choice(real low, real high, int variant, real shrink_factor) const {
    const real zero = maps_ == mapping::book || call_.code.is_float ? 0 : integer_zero(low, high, variant);
    if (call_.made.has(option::by_peak) && variant == 1)
      return {-stored_scale(reaching(low, high, highest_ - zero, zero - lowest_) / shrink_factor), zero};
    return {stored_scale(reaching(low, high, zero - lowest_, highest_ - zero) / shrink_factor), zero};
  }

  [[nodiscard]] choice shrunk(int variant, real shrink_factor) const {
    if (!has_float_zero()) return reaching_choice(group_.low, group_.high, variant, shrink_factor);
    const real anchor = variant == 0 ? nearest_to_zero() : group_.low * 0.5F + group_.high * 0.5F;
    return for_range(anchor + (group_.low - anchor) / shrink_factor, anchor + (group_.high - anchor) / shrink_factor);
  }

  /// The qparams for the range clipped to an interval around its point nearest to 0.
  [[nodiscard]] choice cut_off(int variant, real shrink_factor) const {
    if (has_float_zero() && variant == 1) return shrunk(variant, shrink_factor);
    const real anchor = nearest_to_zero();
    const real radius = greater(anchor - group_.low, group_.high - anchor) / shrink_factor;
    const real low = greater(group_.low, anchor - radius), high = lesser(group_.high, anchor + radius);
    return has_float_zero() ? for_range(low, high) : reaching_choice(low, high, variant, 1);
  }

  [[nodiscard]] real shifted(real v, choice qparams) const {
    return maps_ == mapping::float_zero ? v + qparams.zero : v;
  }

  /// The value of the nearest code, less the zero point if that is an integer.
  [[nodiscard]] real nearest_level(real v, choice qparams) const {
    if (maps_ == mapping::book) return call_.scheme.book[book_code(call_.scheme, v.value)];
    if (call_.code.is_float)
      return single_from(
          recode(encode(number_of(v.value), call_.code, no_draw, /*saturates=*/true), call_.code, type_of<float>));
    const real zero = has_float_zero() ? 0 : qparams.zero;
    return nearest_between(v, (lowest_ - zero).nearest(), (highest_ - zero).nearest());
  }

  [[nodiscard]] bool overflows_at(real level, choice qparams) const {
    const real step = outer_ * qparams.scale;
    const real value = maps_ == mapping::offset ? level * step + qparams.zero : (level - qparams.zero) * step;
    return !value.is_finite() || value.abs() > largest_single(call_.values_of(group_.low.value, group_.high.value));
  }

  /// Whether the minimum or the maximum may dequantize beyond the value type, under either `arithmetic` and any draw.
  [[nodiscard]] bool minmax_overflows(choice qparams) const {
    const real half = call_.how.allows_draws ? 0.5F : 0.0F;
    bool found = false;
    for (const real x : {group_.low, group_.high}) {
      const real rest = maps_ == mapping::offset ? x - qparams.zero : x;
      for (const real v : {rest / qparams.scale, rest * (1 / qparams.scale)}) {
        for (const real dither : {-half, half}) {
          const real level = nearest_level(shifted(v, qparams) + dither, qparams);
          found = found || overflows_at(has_float_zero() ? level : level + qparams.zero, qparams);
        }
      }
    }
    return found;
  }

  const choosing& call_;
  group_summary group_;
  code_limits rule_;
  const element_type& stored_;
  mapping maps_;
  real outer_;
  real lowest_;  // of the integer codes, or among the values of a float code or a book
  real highest_;
};

}  // namespace
}  // namespace fewbits::detail::spec
