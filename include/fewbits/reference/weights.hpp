// Lets the references take the schemes and recipes of weights.hpp. fewbits.hpp includes neither that nor this.
#pragma once

#include "../detail/describe/recipes.hpp"
#include "group_choices.hpp"
#include "importance.hpp"
#include "reference.hpp"

namespace fewbits::detail::spec {
namespace {

class searched_recipes {
 public:
  template <class... Options>
  explicit searched_recipes(const Options&... items) : weights_{importance_among(items...), type_of<float>} {}

  static status check_options(const element_type& code, const scheme_arguments& scheme, const options& opts,
                              checked_recipe& how) {
    return check_search_recipe(code, scheme, opts, how);
  }

  status check_arrays(const choosing& call) {
    layout unused;
    FEWBITS_TRY(check_importance(weights_.source, call.made, call.checked, unused));
    FEWBITS_TRY(check_importance_values(weights_, columns_of(call.made)));
    real largest = 0x1p-126F;
    for (i64 i = 0; call.made.has(option::weights) && i < columns_of(call.made); ++i)
      largest = greater<real>(largest, weights_.single(i));
    weight_factor_ = 1 / lesser<real>(single_from(largest.bits() & fp32_infinity), 0x1p126F);
    return {};
  }

  bool choose(const choosing& call, i64 group, chosen& qparams) const {
    const element_type& stored = *call.scheme.scale_type;
    const group_choices choices(call, summary_of(call, group));
    choice usual;
    if (call.scheme.maps != mapping::integer_zero || call.made.has(option::by_peak)) {
      usual = choices.usual();
      if (!group_choices::is_storable(usual)) return false;
    } else {
      if (!choose_by_range(call, group, qparams)) return false;
      usual = {single_from(recode(qparams.scale, stored, type_of<float>)), single_of(qparams.zero_point)};
    }
    const bool searches = call.made.has(option::searched) && usual.scale.is_finite() && !usual.scale.is_zero();
    const choice best = searches ? best_choice(call, group, choices, usual) : usual;
    qparams = {
        encode(number_of(best.scale.value), stored),
        choices.has_float_zero() ? static_cast<i64>(encode(number_of(best.zero.value), stored)) : best.zero.nearest()};
    return true;
  }

 private:
  static group_summary summary_of(const choosing& call, i64 group) {
    group_summary found;
    bool is_first = true;
    const auto take = [&](real x) {
      if (!x.is_finite()) return;
      if (x.is_zero()) x = 0;
      found = {is_first ? x : lesser(found.low, x), is_first ? x : greater(found.high, x),
               x.abs() > found.signed_absmax.abs() ? x : found.signed_absmax};
      is_first = false;
    };
    if (call.in.type.is_float) {
      call.groups.for_each_in(group, [&](i64 i) { take(call.in.single(i)); });
    } else {
      take(single_from(call.in.pattern(group)));
      take(single_from(call.in.pattern(group) >> 32));
    }
    return found;
  }

  /// The weighted squared error of a group, in units of the scale squared. The order of the sums is part of the result:
  /// in each piece of 32 elements the even and the odd ones have an fp32 sum, and the pieces add up in fp64.
  [[nodiscard]] real error_of(const choosing& call, i64 group, const group_choices& choices, choice candidate) const {
    double total = 0;
    real sums[2];
    i64 count = 0;
    const auto end_piece = [&] {
      total = strict::add(total, strict::to_double((sums[0] + sums[1]).value));
      sums[0] = sums[1] = 0;
    };
    call.groups.for_each_in(group, [&](i64 i) {
      const real weight =
          call.made.has(option::weights) ? weights_.single(i % columns_of(call.made)) * weight_factor_ : 1;
      if (const real x = call.in.single(i); x.is_finite()) {
        const real residual = choices.residual(x, candidate);
        sums[count % 2] += positive_part(residual * residual * weight);
      }
      if (++count % 32 == 0) end_piece();
    });
    end_piece();
    return strict::to_single(total);
  }

  [[nodiscard]] choice best_choice(const choosing& call, i64 group, const group_choices& choices, choice usual) const {
    i64 full_size = 0;
    call.groups.for_each_in(0, [&](i64 /*i*/) { ++full_size; });
    // Errors are compared in the units of the round's first candidate.
    const auto error_beside = [&](choice first, choice candidate) {
      const real ratio = candidate.scale / first.scale;
      return ratio * ratio * error_of(call, group, choices, candidate);
    };
    choice best = usual;
    real least = error_beside(usual, usual);
    choices.for_each_candidate(usual, full_size, [&](choice candidate) {
      if (const real error = error_beside(usual, candidate); error < least) best = candidate, least = error;
    });
    if (full_size <= 256 || call.scheme.scale_type->bits == 8) return best;

    // A large group may gain from clipping far more, so a coarse round goes beyond the grid and a fine one follows.
    const choice first_best = best;
    const real grid_end = choices.last_shrink_factor(full_size);
    real coarse = grid_end;
    least = single_from(fp32_infinity);
    choices.for_each_far_candidate(first_best, grid_end, 1.6F, grid_end, [&](choice candidate, real shrink_factor) {
      if (const real error = error_beside(first_best, candidate); error < least) coarse = shrink_factor, least = error;
    });
    least = error_beside(first_best, first_best) * 0.98F;
    choices.for_each_far_candidate(first_best, coarse * 0.65F, 1.06F, grid_end,
                                   [&](choice candidate, real /*shrink_factor*/) {
                                     if (const real error = error_beside(first_best, candidate); error < least)
                                       best = candidate, least = error;
                                   });
    return best;
  }

  array weights_;
  real weight_factor_;
};

}  // namespace
}  // namespace fewbits::detail::spec
