// The least and greatest values of groups. These kernels take any length, since reading an element twice changes no
// extreme. Under `lanes` elements they read a whole vector, and they always update whole vectors of extremes.

struct bounds {
  vec low, high;
};

FEWBITS_INLINE bounds no_bounds() { return {splat(fp32_sign), splat(0)}; }
FEWBITS_INLINE bounds merged(bounds a, bounds b) { return {max_unsigned(a.low, b.low), max_signed(a.high, b.high)}; }

/// Halves the lanes that each group of `a` and then of `b` takes.
FEWBITS_INLINE bounds folded(bounds a, bounds b) {
  return merged({evens(a.low, b.low), evens(a.high, b.high)}, {odds(a.low, b.low), odds(a.high, b.high)});
}

template <class In, bool Skips>
FEWBITS_INLINE bounds bounds_at(const byte* in, i64 i) {
  vec x = load_float<In>(in + bytes_for<In>(i));
  if constexpr (Skips) x = select(is_non_finite(x), splat(0), x);
  return {x, x};
}

FEWBITS_INLINE bounds only_first(bounds b, i64 count) {
  return {select(first_lanes(count), b.low, splat(0)), select(first_lanes(count), b.high, splat(0))};
}

FEWBITS_INLINE void merge_into(extremes out, i64 i, bounds b) {
  const bounds total = merged({load(out.lows + i), load(out.highs + i)}, b);
  store(out.lows + i, total.low);
  store(out.highs + i, total.high);
}

/// Element `i` belongs to group `i`.
template <class In, bool Skips>
FEWBITS_INLINE void measure_each(const byte* in, i64 count, extremes out) {
  if (count < lanes) return merge_into(out, 0, only_first(bounds_at<In, Skips>(in, 0), count));
  for (i64 i = 0; i < count - lanes; i += lanes) merge_into(out, i, bounds_at<In, Skips>(in, i));
  merge_into(out, count - lanes, bounds_at<In, Skips>(in, count - lanes));
}

/// Each lane's bounds over a group of at least a tile.
template <class In, bool Skips>
FEWBITS_INLINE bounds long_group(const byte* in, i64 length) {
  const auto tile_at = [&](i64 i) FEWBITS_HOT {
    const four<bounds> b = each([&](int start) FEWBITS_HOT { return bounds_at<In, Skips>(in, i + start); }, starts);
    return merged(merged(b.a, b.b), merged(b.c, b.d));
  };
  const i64 half = stream_length(length);
  bounds total = tile_at(length - tile);
  for (i64 i = 0; i < half; i += tile) total = merged(total, merged(tile_at(i), tile_at(half + i)));
  for (i64 i = 2 * half; i < length - tile; i += tile) total = merged(total, tile_at(i));
  return total;
}

/// Each lane's bounds over four groups side by side, repeating group `last` in place of any past it.
template <class In, bool Skips>
FEWBITS_INLINE four<bounds> short_groups(const byte* in, i64 first, i64 last, i64 length) {
  const four<i64> begins =
      each([&](int k) FEWBITS_HOT { return lesser(first + k, last) * length; }, four<int>{0, 1, 2, 3});
  const i64 end = greater<i64>(length - lanes, 0);
  four<bounds> total = each([&](i64 begin) FEWBITS_HOT { return bounds_at<In, Skips>(in, begin + end); }, begins);
  if (length < lanes) return each([&](bounds b) FEWBITS_HOT { return only_first(b, length); }, total);
  for (i64 i = 0; i < end; i += lanes) {
    total = each([&](bounds b, i64 begin) FEWBITS_HOT { return merged(b, bounds_at<In, Skips>(in, begin + i)); }, total,
                 begins);
  }
  return total;
}

/// `groups` consecutive groups of `length` elements. `lanes` groups fold into one vector together, which costs far
/// less than reducing each alone.
template <class In, bool Skips>
void measure(const byte* in, i64 groups, i64 length, extremes out) {
  if (length == 1) return measure_each<In, Skips>(in, groups, out);
  constexpr int quarters = lanes < 4 ? 1 : lanes / 4;
  for (i64 first = 0; first < groups; first += lanes) {
    bounds parts[quarters];
    for (int quarter = 0; quarter < quarters; ++quarter) {
      const i64 group = first + 4 * quarter;
      four<bounds> b;
      if (lanes > 1 && length < 4 * granule) {
        b = short_groups<In, Skips>(in, group, groups - 1, length);
      } else if (lanes == 1) {
        b.a = no_bounds();
        for (i64 i = 0; i < length; ++i) b.a = merged(b.a, bounds_at<In, Skips>(in, group * length + i));
      } else {
        bounds whole[4] = {no_bounds(), no_bounds(), no_bounds(), no_bounds()};
        for (i64 k = 0; k < 4 && group + k < groups; ++k) {
          whole[k] = long_group<In, Skips>(in + bytes_for<In>((group + k) * length), length);
        }
        b = {whole[0], whole[1], whole[2], whole[3]};
      }
      parts[quarter] = lanes == 1 ? b.a : folded(folded(b.a, b.b), folded(b.c, b.d));
    }
    FEWBITS_UNROLL
    for (int count = quarters / 2; count > 0; count /= 2) {
      FEWBITS_UNROLL
      for (int k = 0; k < count; ++k) parts[k] = folded(parts[2 * k], parts[2 * k + 1]);
    }
    merge_into(out, first, only_first(parts[0], groups - first));
  }
}

FEWBITS_INLINE vec peak_at(extremes ranges, i64 i) {
  return max_signed(magnitude(load(ranges.lows + i)), load(ranges.highs + i));
}

/// Whether any group, in `count` rounded up to whole vectors, has a magnitude above `limit`, as NaN always is.
inline bool any_peak_above(extremes ranges, i64 count, u32 limit) {
  vec largest = splat(0);
  for (i64 i = 0; i < count; i += lanes) largest = max_signed(largest, peak_at(ranges, i));
  return any(above(largest, splat(limit)));
}

/// `range`s, with +0 for an absent end.
FEWBITS_INLINE wide as_ranges(bounds b) {
  return join(select(equal(b.low, splat(fp32_sign)), splat(0), b.low), b.high);
}

inline void store_ranges(extremes ranges, i64 count, u32* pairs) {
  for (i64 i = 0; i < count; i += lanes)
    store_wide(pairs + 2 * i, as_ranges({load(ranges.lows + i), load(ranges.highs + i)}));
}

/// Widens the output's `range`s to cover zero and the input's.
inline faults merge_pairs(const run& work, conversion /*rule*/) {
  for (i64 i = 0; i < work.count; i += lanes) {
    const wide from = load_wide(work.in + 8 * i);
    const wide into = load_wide(work.out + 8 * i);
    const bounds both = merged({low_words(from), high_words(from)}, {low_words(into), high_words(into)});
    store_wide(work.out + 8 * i, as_ranges(merged(both, no_bounds())));
  }
  return 0;
}
