// Runs the scale search of weights.hpp: it gathers each group's statistics, makes the usual choice, and perhaps tries
// candidates for a better one.
#pragma once

#include "../describe/schemes.hpp"
#include "batches.hpp"
#include "pieces.hpp"
#include "qparam_writer.hpp"

namespace fewbits::detail {
namespace {

struct search_plan {
  const checked_scheme& scheme;
  const piece_source& source;
  stats_kernel* add_to_stats;
  recipe_kernel* choose_from_minmax;  // null if `kernels` make the usual choice
  const search_kernels& kernels;
  const search_constants& how;
  qparam_writer writer;
  non_finite on_non_finite;
};

/// Chooses for a few groups at a time. Either each has a lane, or all lanes hold the same one, with a piece each.
class group_chooser {
 public:
  FEWBITS_INLINE group_chooser(const search_plan& plan, bool shares_lanes)
      : plan_(plan), shares_lanes_(shares_lanes), reader_(plan.source, shares_lanes) {}

  /// Fills a vector of the widest target in each array, for `count` groups. The result is `saw_non_finite`, or one more
  /// than the first group whose parameters are too large to store.
  FEWBITS_INLINE task_result choose(i64 first, i64 count, u32* scales, u32* zeros) {
    longest_ = reader_.take_groups(first, count);
    const unsigned non_finite_lanes = gather_stats();
    if (non_finite_lanes != 0 && plan_.on_non_finite == non_finite::error) return saw_non_finite;
    const i64 valid = choose_usual(plan_.on_non_finite == non_finite::skip ? 0 : non_finite_lanes);
    if (valid < count) return static_cast<u64>(first + valid) + 1;
    if (plan_.how.grid != search_grid::none) search(search_round::first);
    if (plan_.how.looks_far) {
      search(search_round::coarse);
      search(search_round::fine);
    }
    copy_bytes(scales, all_.scales[0], sizeof all_.scales[0]);
    copy_bytes(zeros, all_.zeros[0], sizeof all_.zeros[0]);
    return no_fault;
  }

 private:
  /// Gathers the groups' statistics. Returns a bit for each lane whose group holds NaN or infinity.
  unsigned gather_stats() {
    for (int k = 0; k < max_lanes; ++k) {
      found_.lows[k] = fp32_infinity;
      found_.highs[k] = fp32_infinity | fp32_sign;
      found_.signed_absmax[k] = 0;
    }
    unsigned non_finite_lanes = 0;
    for (i64 first = 0; first < longest_; first += reader_.reach()) {
      has_others_ = reader_.read_values(first);
      plan_.add_to_stats(reader_.columns, piece_length(), has_others_, found_);
      for (int k = 0; has_others_ && k < max_lanes; ++k) {
        if (found_.left_out[k] != piece_length() - reader_.size_in(k, first))
          non_finite_lanes |= shares_lanes_ ? ~0U : 1U << k;
      }
      if (shares_lanes_) merge_lanes();
    }
    return non_finite_lanes;
  }

  [[nodiscard]] FEWBITS_INLINE int piece_length() const { return static_cast<int>(plan_.source.length); }

  void merge_lanes() {
    u32 low = found_.lows[0], high = found_.highs[0], signed_absmax = found_.signed_absmax[0];
    for (int k = 1; k < max_lanes; ++k) {
      low = rank_of(found_.lows[k]) < rank_of(low) ? found_.lows[k] : low;
      high = rank_of(found_.highs[k]) > rank_of(high) ? found_.highs[k] : high;
      signed_absmax = (found_.signed_absmax[k] & fp32_magnitude) > (signed_absmax & fp32_magnitude)
                          ? found_.signed_absmax[k]
                          : signed_absmax;
    }
    for (int k = 0; k < max_lanes; ++k)
      found_.lows[k] = low, found_.highs[k] = high, found_.signed_absmax[k] = signed_absmax;
  }

  /// Returns the first lane whose parameters are too large to store, or more than any.
  i64 choose_usual(unsigned non_finite_lanes) {
    if (plan_.choose_from_minmax == nullptr) return plan_.kernels.choose(found_, plan_.how, all_);
    // Of patterns with the sign that is wanted, this leaves the magnitude, and of others 0.
    const auto positive = [](u32 pattern)
                              FEWBITS_HOT { return static_cast<u32>(greater(static_cast<i32>(pattern), 0)); };
    u32 neg_minima[max_lanes], maxima[max_lanes];
    for (int k = 0; k < max_lanes; ++k) {
      neg_minima[k] = positive(found_.lows[k] ^ fp32_sign);
      maxima[k] = positive(found_.highs[k]);
    }
    for (int k = 0; non_finite_lanes != 0 && k < max_lanes; ++k)
      neg_minima[k] = (non_finite_lanes >> k & 1U) != 0 ? fp32_nan : neg_minima[k];
    return plan_.choose_from_minmax({neg_minima, maxima}, max_lanes, plan_.how.rule,
                                    {all_.scales[0], all_.zeros[0], all_.errors[0]});
  }

  FEWBITS_NOINLINE void search(search_round round) {
    const search_constants& how = plan_.how;
    plan_.kernels.propose(found_, how, round, all_);
    const auto clear_errors = [&]() FEWBITS_HOT { clear_bytes(all_.errors, all_.count * i64{sizeof all_.errors[0]}); };
    clear_errors();
    double totals[most_candidates];
    for (int c = 0; shares_lanes_ && c < all_.count; ++c) totals[c] = 0;
    for (i64 first = 0; first < longest_; first += reader_.reach()) {
      if (longest_ > reader_.reach()) {
        has_others_ = reader_.read_values(first);
        // This makes infinities NaN again, and changes nothing else.
        if (has_others_) plan_.add_to_stats(reader_.columns, piece_length(), /*has_others=*/true, found_);
      }
      plan_.kernels.add_errors(reader_.columns, reader_.read_weights(first, has_others_), piece_length(), how, all_);
      for (int k = 0; shares_lanes_ && k < max_lanes; ++k) {
        for (int c = 0; c < all_.count; ++c) totals[c] = strict::add(totals[c], bit_cast<double>(all_.errors[c][k]));
      }
      if (shares_lanes_) clear_errors();
    }
    for (int c = 0; shares_lanes_ && c < all_.count; ++c) {
      for (u64& error : all_.errors[c]) error = strict::bits(totals[c]);
    }
    plan_.kernels.keep_best(how, round, all_);
  }

  const search_plan& plan_;
  const bool shares_lanes_;
  bool has_others_ = false;
  i64 longest_ = 0;
  group_stats found_;
  piece_reader reader_;
  alignas(cache_line) candidates all_;
};

FEWBITS_NOINLINE inline task_result search_groups(const search_plan& plan, i64 step, i64 begin, i64 end) {
  // Storing so many together costs little more than storing a few.
  constexpr i64 capacity = 4 * max_step;
  alignas(cache_line) u32 words[2][capacity + max_lanes];
  alignas(cache_line) u64 room[capacity];
  group_chooser chooser(plan, step == 1);
  task_result found = no_fault;
  for (i64 first = begin; first < end && found != saw_non_finite; first += capacity) {
    const i64 count = lesser(capacity, end - first);
    for (i64 k = 0; k < count; k += step)
      found = lesser(found, chooser.choose(first + k, lesser(step, count - k), words[0] + k, words[1] + k));
    if (found != no_fault) continue;
    store_qparams(plan.writer, {words[0], words[1], room}, count, [&](int k, const void* elements) {
      scatter(k == 0 ? plan.scheme.scales : plan.scheme.zero_points, first, count, elements);
    });
  }
  return found;
}

inline task_result search_all(const general_path& path, const search_plan& plan) {
  const i64 groups = plan.scheme.groups.groups;
  if (groups == 0) return no_fault;
  // A few long groups would leave most lanes idle, so each of those takes them all.
  const i64 step = groups < max_lanes && plan.source.values.count / groups >= max_lanes * longest_piece ? 1 : max_lanes;
  return run_tasks(path.threads, path.count, 0, groups, round_up(divide_up(groups, max_tasks), step),
                   [&](i64 begin, i64 end) { return search_groups(plan, step, begin, end); });
}

}  // namespace
}  // namespace fewbits::detail
