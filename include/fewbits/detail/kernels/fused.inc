// Measuring, choosing and quantizing in one kernel, a vector of groups at a time.

/// Quantizes `count` groups from `first`, whose factors are in the lanes of `lane_factors`.
template <class In, class Code, unsigned Features, bool IsLong>
FEWBITS_INLINE void quantize_groups(const group_run& work, i64 first, i64 count, vec lane_factors,
                                    const u32* zero_points, code_rule rule) {
  u32 factors[lanes];
  store(factors, lane_factors);
  const auto factor_at = [&](i64 k) FEWBITS_HOT { return splat(factors[k]); };
  const auto zero_at = [&](i64 k)
                           FEWBITS_HOT { return splat((Features & feature::zero_points) != 0 ? zero_points[k] : 0); };
  const byte* in = work.in + first * work.pitches[0];
  byte* out = work.out + first * work.pitches[1];
  i64 position = work.position + first * work.length;
  const auto tile_at = [&](i64 i, const quad& its_factors, const quad& zeros) FEWBITS_HOT {
    const u16* const draws = (Features & feature::draws) != 0 ? work.draws->at(position + i, tile) : nullptr;
    quantize_tile<Code, Features, true>(out + bytes_for<Code>(i), load_floats<In>(in + bytes_for<In>(i)), its_factors,
                                        zeros, draws, rule, false);
  };
  if constexpr (IsLong) {
    for (i64 k = 0; k < count; ++k, in += work.pitches[0], out += work.pitches[1], position += work.length) {
      const vec factor = factor_at(k);
      const vec zero = zero_at(k);
      for_each_step(0, work.length, [&](i64 i) FEWBITS_HOT {
        tile_at(i, {factor, factor, factor, factor}, {zero, zero, zero, zero});
      });
    }
  } else {
    const u64 step = step_for(work.length);
    for (i64 i = 0; i < count * work.length; i += tile) {
      const auto group_of = [&](int start) FEWBITS_HOT {
        return static_cast<i64>(static_cast<u64>(i + align_down(start, max_lanes)) * step >> 32);
      };
      tile_at(i, each(factor_at, each(group_of, starts)), each(zero_at, each(group_of, starts)));
    }
  }
}

/// Without a `Code` it only chooses.
template <class In, class Code, unsigned Features, recipe_kind Kind, bool IsLong>
bool fused(const group_run& given, const recipe_constants& rule, fused_parameters& chosen) {
  constexpr bool has_both_ends = (Features & feature::both_ends) != 0;
  constexpr bool has_zero_points = (Features & feature::zero_points) != 0;
  constexpr reading reads = has_both_ends ? reading::all : reading::magnitudes;
  const group_run work = given;
  FEWBITS_ASSERT(work.groups <= max_tile &&
                 (IsLong || (work.length % max_lanes | work.groups * work.length % max_tile) == 0));
  // The groups must still be in the first cache when they are quantized.
  const i64 most = IsLong && work.length > 1024 ? 1 : lanes;
  for (i64 first = 0; first < work.groups; first += most) {
    const i64 count = lesser(most, work.groups - first);
    const byte* in = work.in + first * work.pitches[0];
    bounds b = {splat(0), splat(0)};
    if constexpr (IsLong) {
      for (i64 k = 0; k < count; ++k, in += work.pitches[0])
        b = with_group(b, k, long_group<In, reads>(in, work.length, 0));
    } else {
      b = folded_groups<In, reads, lanes>(in, 0, count - 1, work.length);
    }
    const vec height = IsLong || !has_both_ends ? b.high : max_signed(b.high, splat(0));
    const vec depth = has_both_ends ? max_signed(b.low ^ splat(fp32_sign), splat(0)) : height;
    const parameters out{chosen.scales, chosen.zero_points, chosen.exact_scales};
    vec scale;
    if (FEWBITS_RARELY(any(choose_lanes<Kind, has_zero_points>(depth, height, first, rule, out, scale)))) return false;
    if constexpr (!std::is_void_v<Code>) {
      quantize_groups<In, Code, Features, IsLong>(work, first, count, factor_of(scale, rule.to_entries),
                                                  chosen.zero_points + first,
                                                  {rule.qmin, rule.qmax, !rule.to_entries.inverts, false});
    }
  }
  return true;
}
