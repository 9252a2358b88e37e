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
        rule_(grading_of(call.code, call.how, *call.made.list)),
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
    while (is_storable(made) && ends_overflow(made)) {
      made.scale = stored_number(made.scale * 0x1.fcp-1F);
      if (maps_ == mapping::offset) made.zero = stored_number(made.zero * 0x1.fcp-1F);
    }
    return made;
  }

  /// Calls `offer` with each candidate that can be used.
  template <class Offer>
  void for_each_candidate(choice usual, i64 group_size, Offer offer) const {
    const bool has_two = maps_ != mapping::book && !rule_.is_symmetric;
    for (int variant = 0; variant < (has_two || call_.made.has(option::by_peak) ? 2 : 1); ++variant) {
      const auto consider = [&](choice made) {
        const bool is_large_enough = !(made.scale.size() < least_scale()) && !(made.scale.size() * outer_ < 0x1p-126F);
        if (is_storable(made) && is_large_enough && !overflows_at(lowest_, made) && !overflows_at(highest_, made))
          offer(made);
      };
      if (call_.scheme.family == scheme_family::nvfp4) {
        const auto code = static_cast<int>(encode(number_of(usual.scale.value), stored_));
        for (const int move : {-2, -1, 1, 2, 3, 4, 5, 6})
          consider({single_from(recode(static_cast<u64>(clamped(code + move, 1, 126)), stored_, type_of<float>)), 0});
      } else if (stored_.bits == 8) {
        for (const float factor : {2.0F, 0.5F, 0.25F}) consider({usual.scale * factor, whole_zero(variant)});
      } else {
        for_each_tightness(group_size, [&](real tightness) { consider(tightened(variant, tightness)); });
      }
    }
  }

  /// How far `x` is from its nearest code, in steps.
  [[nodiscard]] real miss(real x, choice made) const {
    const real v = shifted((maps_ == mapping::offset ? x - made.zero : x) * (1 / outer_ / made.scale), made);
    return v - nearest_level(v, made);
  }

 private:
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

  [[nodiscard]] choice by_peak() const {
    const real scale = covering_scale(group_.peak.size() * 0.5F, middle() - lowest_);
    return {group_.peak > 0 ? -scale : scale, middle()};
  }

  /// The least scale under which so many steps reach both ends. A side without steps is left out.
  [[nodiscard]] real reaching(real down, real up) const {
    return greater(down > 0 ? positive_part(-group_.low) / down : 0, up > 0 ? positive_part(group_.high) / up : 0);
  }

  [[nodiscard]] choice for_book() const {
    const real exact = reaching(-lowest_, highest_);
    return {exact.is_zero() && !call_.made.has(option::least_scale) ? 0 : stored_scale(exact), 0};
  }

  [[nodiscard]] real whole_zero(int variant) const {
    if (rule_.is_symmetric) return middle();
    const real depth = positive_part(-group_.low);
    const real exact = depth / (depth + positive_part(group_.high)) * steps();
    return exact.is_finite() ? lowest_ + lesser<real>(static_cast<int>(exact.value) + variant, steps()) : lowest_;
  }

  template <class Action>
  void for_each_tightness(i64 group_size, Action action) const {
    const bool is_wide = call_.made.has(option::weights) || group_size > 256;
    const i64 count = maps_ == mapping::book ? 15 : rule_.qmax - rule_.qmin;
    const auto series = [&](int below_one, real ratio) {
      real tightness = 1;
      for (int k = 0; k < below_one; ++k) tightness = tightness / ratio;
      for (int k = 0; k < (is_wide ? 24 : 12); ++k, tightness = tightness * ratio) action(tightness);
    };
    if (call_.code.is_float) return series(9, 1.05F);
    if (count < 8) return series(2, is_wide ? 1.08F : 1.06F);
    if (count < 32) return series(4, is_wide ? 1.04F : 1.03F);
    series(8, is_wide ? 1.015F : 1.005F);
  }

  [[nodiscard]] choice tightened(int variant, real tightness) const {
    if (has_float_zero()) {
      const real anchor =
          variant == 0 ? lesser(positive_part(group_.low), group_.high) : group_.low * 0.5F + group_.high * 0.5F;
      return spread_over(anchor + (group_.low - anchor) / tightness, anchor + (group_.high - anchor) / tightness);
    }
    const real zero = maps_ == mapping::book || call_.code.is_float ? 0 : whole_zero(variant);
    if (call_.made.has(option::by_peak) && variant == 1)
      return {-stored_scale(reaching(highest_ - zero, zero - lowest_) / tightness), zero};
    return {stored_scale(reaching(zero - lowest_, highest_ - zero) / tightness), zero};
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
    return !value.is_finite() || value.size() > largest_single(call_.values);
  }

  /// Under either `arithmetic`, and any draw.
  [[nodiscard]] bool ends_overflow(choice made) const {
    const real half = call_.made.has(option::draws) ? 0.5F : 0.0F;
    bool found = false;
    for (const real end : {group_.low, group_.high}) {
      const real rest = maps_ == mapping::offset ? end - made.zero : end;
      for (const real v : {rest / made.scale, rest * (1 / made.scale)}) {
        for (const real nudge : {-half, half}) {
          const real level = nearest_level(shifted(v, made) + nudge, made);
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
