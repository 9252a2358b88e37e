// The usual choice for one group under the schemes and recipes of weights.hpp, and the candidates of a search.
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

/// Over a group's finite elements, or 0.
struct group_summary {
  real low, high, peak;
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
  [[nodiscard]] static bool is_storable(choice made) { return made.scale.is_finite() && made.zero.is_finite(); }

  /// For a signed peak, or for a scheme with a mapping.
  [[nodiscard]] choice usual() const {
    choice made = has_float_zero()         ? spread_over(group_.low, group_.high)
                  : maps_ == mapping::book ? for_book()
                                           : by_peak();
    if (has_float_zero() && rule_.clips_nothing && stored_.bits == 16) made = widened_to_hold(made);
    while (is_storable(made) && ends_overflow(made)) {
      made.scale = stored_number(made.scale * 0x1.fcp-1F);
      if (maps_ == mapping::offset) made.zero = stored_number(made.zero * 0x1.fcp-1F);
    }
    return made;
  }

  /// Calls `offer` with each candidate of the first round that can be used.
  template <class Offer>
  void for_each_candidate(choice usual, i64 group_size, Offer offer) const {
    for (int variant = 0; variant < variants(); ++variant) {
      const auto consider = [&](choice made) {
        if (is_usable(made)) offer(made);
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

  /// The last shrink_factor of the first round.
  [[nodiscard]] real edge(i64 group_size) const {
    real last;
    for_each_shrink_factor(group_size, [&](real shrink_factor) { last = shrink_factor; });
    return last;
  }

  /// Calls `offer(candidate, shrink_factor)` for 16 shrink_factors from `first`, but none under `least`. `best` stands
  /// in for a candidate that cannot be used.
  template <class Offer>
  void for_each_far_candidate(choice best, real first, real ratio, real least, Offer offer) const {
    for (int variant = 0; variant < variants(); ++variant) {
      real shrink_factor = first;
      for (int k = 0; k < 16; ++k, shrink_factor = shrink_factor * ratio) {
        const choice made = cut_off(variant, greater(shrink_factor, least));
        offer(is_usable(made) ? made : best, shrink_factor);
      }
    }
  }

  /// How far `x` is from its nearest code, in steps.
  [[nodiscard]] real miss(real x, choice made) const {
    const real v = shifted((maps_ == mapping::offset ? x - made.zero : x) * (1 / outer_ / made.scale), made);
    return v - nearest_level(v, made);
  }

 private:
  [[nodiscard]] int variants() const {
    return (maps_ != mapping::book && !rule_.is_symmetric) || call_.made.has(option::by_peak) ? 2 : 1;
  }

  [[nodiscard]] bool is_usable(choice made) const {
    const bool is_large_enough = !(made.scale.size() < least_scale()) && !(made.scale.size() * outer_ < 0x1p-126F);
    return is_storable(made) && is_large_enough && !overflows_at(lowest_, made) && !overflows_at(highest_, made);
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
    const real size = saturates ? lesser<real>(x.size(), largest_single(type)) : x.size();
    const real nearest = single_from(recode(encode(number_of(size.value), type), type, type_of<float>));
    return x.bits() >> 31 != 0 ? -nearest : nearest;
  }

  [[nodiscard]] real stored_scale(real size) const {
    const real nearest = stored_number(greater<real>(size, rule_.least_scale));
    return nearest.is_zero() ? 0x1p-24F : nearest;
  }

  [[nodiscard]] real covering_scale(real half_width, real count) const {
    const real scale = stored_scale(half_width.is_zero() ? rule_.empty_scale : half_width / (count * 0.5F));
    const bool is_short = (count * 0.5F + 0.5F) * scale < half_width;
    return is_short ? stored_number(neighbour(scale.value, stored_, 1)) : scale;
  }

  [[nodiscard]] choice spread_over(real low, real high) const {
    real half_width = high * 0.5F - low * 0.5F;
    if (half_width.is_zero()) half_width = (low * 0.5F).size();
    if (maps_ == mapping::float_zero && stored_.mantissa_bits == format<f16>::mantissa_bits)
      half_width = greater(half_width, (low * 0.5F).size() * (steps() * 0x1p-14F));
    const real scale = covering_scale(half_width, steps());
    return {scale, stored_number(maps_ == mapping::offset ? low - lowest_ * scale : lowest_ - low / scale)};
  }

  [[nodiscard]] bool holds_ends(choice made) const {
    const auto level = [&](real end) {
      return shifted((maps_ == mapping::offset ? end - made.zero : end) / made.scale, made);
    };
    return !(level(group_.low) < lowest_) && !(level(group_.high) > highest_);
  }

  /// The choice for the least wider range under which, as it is stored, neither end is clipped.
  [[nodiscard]] choice widened_to_hold(choice made) const {
    const real size = greater(greater(group_.low.size(), group_.high.size()), made.scale * steps());
    if (!is_storable(made) || !(size < 0x1p125F) || holds_ends(made)) return made;
    for (int k = 12; k >= 0; --k) {
      const real margin = size * (1 / real(1 << k));
      const choice wider = spread_over(group_.low - margin, group_.high + margin);
      if (is_storable(wider) && holds_ends(wider)) return wider;
    }
    return made;
  }

  [[nodiscard]] choice by_peak() const {
    const real scale = covering_scale(group_.peak.size() * 0.5F, middle() - lowest_);
    return {group_.peak > 0 ? -scale : scale, middle()};
  }

  /// The least scale under which so many steps reach both ends. A side without steps is left out.
  [[nodiscard]] static real reaching(real low, real high, real down, real up) {
    return greater(down > 0 ? positive_part(-low) / down : 0, up > 0 ? positive_part(high) / up : 0);
  }

  [[nodiscard]] choice for_book() const {
    const real exact = reaching(group_.low, group_.high, -lowest_, highest_);
    return {exact.is_zero() && !call_.made.has(option::least_scale) ? 0 : stored_scale(exact), 0};
  }

  [[nodiscard]] real integer_zero(real low, real high, int variant) const {
    if (rule_.is_symmetric) return middle();
    const real depth = positive_part(-low);
    const real exact = depth / (depth + positive_part(high)) * steps();
    return exact.is_finite() ? lowest_ + lesser<real>(static_cast<int>(exact.value) + variant, steps()) : lowest_;
  }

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
    return spread_over(anchor + (group_.low - anchor) / shrink_factor, anchor + (group_.high - anchor) / shrink_factor);
  }

  /// For the range cut off evenly around its point nearest to 0.
  [[nodiscard]] choice cut_off(int variant, real shrink_factor) const {
    if (has_float_zero() && variant == 1) return shrunk(variant, shrink_factor);
    const real anchor = nearest_to_zero();
    const real reach = greater(anchor - group_.low, group_.high - anchor) / shrink_factor;
    const real low = greater(group_.low, anchor - reach), high = lesser(group_.high, anchor + reach);
    return has_float_zero() ? spread_over(low, high) : reaching_choice(low, high, variant, 1);
  }

  [[nodiscard]] real shifted(real v, choice made) const { return maps_ == mapping::float_zero ? v + made.zero : v; }

  /// Counted from an integer zero point.
  [[nodiscard]] real nearest_level(real v, choice made) const {
    if (maps_ == mapping::book) return call_.scheme.book[book_code(call_.scheme, v.value)];
    if (call_.code.is_float)
      return single_from(recode(encode(number_of(v.value), call_.code, no_draw, true), call_.code, type_of<float>));
    const real zero = has_float_zero() ? 0 : made.zero;
    return nearest_between(v, (lowest_ - zero).nearest(), (highest_ - zero).nearest());
  }

  [[nodiscard]] bool overflows_at(real level, choice made) const {
    const real step = outer_ * made.scale;
    const real value = maps_ == mapping::offset ? level * step + made.zero : (level - made.zero) * step;
    return !value.is_finite() || value.size() > largest_single(call_.values_of(group_.low.value, group_.high.value));
  }

  /// Under either `arithmetic`, and any draw.
  [[nodiscard]] bool ends_overflow(choice made) const {
    const real half = call_.how.allows_draws ? 0.5F : 0.0F;
    bool found = false;
    for (const real end : {group_.low, group_.high}) {
      const real rest = maps_ == mapping::offset ? end - made.zero : end;
      for (const real v : {rest / made.scale, rest * (1 / made.scale)}) {
        for (const real dither : {-half, half}) {
          const real level = nearest_level(shifted(v, made) + dither, made);
          found = found || overflows_at(has_float_zero() ? level : level + made.zero, made);
        }
      }
    }
    return found;
  }

  const choosing& call_;
  group_summary group_;
  grading rule_;
  const element_type& stored_;
  mapping maps_;
  real outer_;
  real lowest_;  // of the integer codes, or among the values of a float code or a book
  real highest_;
};

}  // namespace
}  // namespace fewbits::detail::spec
