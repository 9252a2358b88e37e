// The minmax of groups. These kernels take any length, since an element that is read twice changes no minimum or
// maximum. With fewer than `lanes` elements they still read a whole vector, and they always update whole vectors of
// results.

/// A running minimum and maximum, kept as floats' bit patterns. The unsigned maximum of the patterns is the most
/// negative number, and the signed maximum is the most positive, so each takes one integer operation.
struct bounds {
  vec low, high;
};

/// 16-bit floats are compared without widening, two to a lane, wherever `Length` of them fill a vector.
template <class In, reading Reads, i64 Length = quad_size>
constexpr bool is_paired = format<In>::bits == 16 && Reads != reading::finite&& lanes > 1 && Length >= 2 * lanes;

template <bool IsPaired = false>
FEWBITS_INLINE bounds merged(bounds a, bounds b) {
  if constexpr (IsPaired) return bounds{max_as<u16>(a.low, b.low), max_as<std::int16_t>(a.high, b.high)};
  return bounds{max_unsigned(a.low, b.low), max_signed(a.high, b.high)};
}

/// Merges the two 16-bit bounds in each lane, if they are paired, into fp32 bounds.
template <class In, bool IsPaired>
FEWBITS_INLINE bounds unpaired(bounds b) {
  if constexpr (IsPaired) {
    const bounds both = merged</*IsPaired=*/true>(b, {b.low >> 16, b.high >> 16});
    return bounds{decode<In>(both.low & splat(0xFFFF)), decode<In>(both.high & splat(0xFFFF))};
  } else {
    return b;
  }
}

/// One level of a reduction of many groups at once. `a` and `b` each hold `Count / 2` groups. The result holds all
/// `Count`, each in half as many lanes. Once `Count` is `lanes`, lane k holds group k.
template <int Count, bool IsPaired = false>
FEWBITS_INLINE bounds folded(bounds a, bounds b) {
  const wide low = Count <= 4 ? unzip_in_blocks(a.low, b.low) : unzip_blocks(a.low, b.low);
  const wide high = Count <= 4 ? unzip_in_blocks(a.high, b.high) : unzip_blocks(a.high, b.high);
  return merged<IsPaired>({low.first, high.first}, {low.second, high.second});
}

/// Reduces `Count` groups from `First` into one vector. `group(k)` gives the bounds of each lane over group `k`.
template <bool IsPaired, int Count = lanes, int First = 0, class Group>
FEWBITS_INLINE bounds fold_all(const Group& group) {
  if constexpr (Count == 1) {
    return group(First);
  } else {
    const bounds front = fold_all<IsPaired, Count / 2, First>(group);
    return folded<Count, IsPaired>(front, fold_all<IsPaired, Count / 2, First + Count / 2>(group));
  }
}

template <class In, reading Reads>
FEWBITS_INLINE bounds bounds_at(const byte* in, i64 i) {
  vec x = load_float<In>(in + bytes_for<In>(i));
  if constexpr (Reads == reading::magnitudes) return {splat(0), magnitude(x)};
  if constexpr (Reads == reading::finite) x = select(is_non_finite(x), splat(0), x);
  return {x, x};
}

/// Each lane's bounds over `Length` elements, which must fill 1, 2, 4, ... vectors.
template <class In, reading Reads, i64 Length, bool IsPaired = is_paired<In, Reads, Length>>
FEWBITS_INLINE bounds bounds_over(const byte* in) {
  if constexpr (Length > (IsPaired ? 2 : 1) * lanes) {
    return merged<IsPaired>(bounds_over<In, Reads, Length / 2, IsPaired>(in),
                            bounds_over<In, Reads, Length / 2, IsPaired>(in + bytes_for<In>(Length / 2)));
  } else if constexpr (IsPaired) {
    const vec x = load(in);
    return Reads == reading::magnitudes ? bounds{splat(0), magnitude_of_halves(x)} : bounds{x, x};
  } else {
    return bounds_at<In, Reads>(in, 0);
  }
}

FEWBITS_INLINE bounds only_first(bounds b, i64 count) {
  return {select(first_lanes(count), b.low, splat(0)), select(first_lanes(count), b.high, splat(0))};
}

/// Merges `b` into the results from `i`. Flipping the sign of `b.low` gives a negative number's magnitude, and makes
/// any other number a negative integer, which loses to 0.
FEWBITS_INLINE void merge_into(minmax_arrays out, i64 i, bounds b) {
  store(out.neg_minima + i, max_signed(load(out.neg_minima + i), b.low ^ splat(fp32_sign)));
  store(out.maxima + i, max_signed(load(out.maxima + i), b.high));
}

/// For groups of one element: element `i` belongs to group `i`.
template <class In, reading Reads>
FEWBITS_INLINE void measure_each(const byte* in, i64 count, minmax_arrays out) {
  if (count < lanes) return merge_into(out, 0, only_first(bounds_at<In, Reads>(in, 0), count));
  i64 i = 0;
  for (; i + quad_size <= count; i += quad_size) {
    // The loads and stores of the results leave the CPU little room to read ahead by itself.
    prefetch_elements<In>(in + bytes_for<In>(i), prefetch_distance / 2);
    FEWBITS_UNROLL
    for (int k = 0; k < quad_size; k += lanes) merge_into(out, i + k, bounds_at<In, Reads>(in, i + k));
  }
  // The last vector may overlap the one before.
  FEWBITS_NO_UNROLL
  for (; i < count; i += lanes) {
    const i64 start = lesser(i, count - lanes);
    merge_into(out, start, bounds_at<In, Reads>(in, start));
  }
}

template <class In, reading Reads>
FEWBITS_INLINE bounds with_step(bounds total, const byte* in) {
  return merged<is_paired<In, Reads>>(total, bounds_over<In, Reads, step_size>(in));
}

/// Each lane's bounds over a group of at least `max_step` elements. The first `2 * stream_size` are a two-stream read.
template <class In, reading Reads>
FEWBITS_INLINE bounds long_group(const byte* in, i64 length, i64 stream_size) {
  bounds total = {splat(0), splat(0)};
  for (i64 i = 0; i < stream_size; i += step_size) {
    total = with_step<In, Reads>(total, in + bytes_for<In>(i));
    total = with_step<In, Reads>(total, in + bytes_for<In>(stream_size + i));
  }
  const auto take = [&](i64 /*element*/, const byte* from) FEWBITS_HOT { total = with_step<In, Reads>(total, from); };
  for_each_step(2 * stream_size, length, take, pointer_to<In>{in + bytes_for<In>(2 * stream_size)});
  return total;
}

/// Reduces the result of `long_group` to the group's fp32 bounds, in every lane.
template <class In, reading Reads>
FEWBITS_INLINE bounds across_lanes(bounds total) {
  const bounds b = unpaired<In, is_paired<In, Reads>>(total);
  return {largest_lane(b.low), largest_lane(b.high)};
}

/// `earlier` in the lanes before `k`, and `b` in the rest.
FEWBITS_INLINE bounds with_group(bounds earlier, i64 k, bounds b) {
  const mask keeps = above(splat(static_cast<u32>(k)), lane_numbers());
  return {select(keeps, earlier.low, b.low), select(keeps, earlier.high, b.high)};
}

/// Each lane's bounds over four groups side by side, repeating group `last` in place of any past it.
template <class In, reading Reads>
FEWBITS_INLINE four<bounds> short_groups(const byte* in, i64 first, i64 last, i64 length) {
  // Each address is derived from the one before. Four similar products would tempt clang to vectorise the addresses.
  const auto after = [&](const byte* begin, int k)
                         FEWBITS_HOT { return first + k < last ? begin + bytes_for<In>(length) : begin; };
  four<const byte*> begins{in + bytes_for<In>(lesser(first, last) * length), nullptr, nullptr, nullptr};
  begins.b = after(begins.a, 0);
  begins.c = after(begins.b, 1);
  begins.d = after(begins.c, 2);
  const i64 end = greater<i64>(length - lanes, 0);
  four<bounds> total = each([&](const byte* begin) FEWBITS_HOT { return bounds_at<In, Reads>(begin, end); }, begins);
  if (length < lanes) return each([&](bounds b) FEWBITS_HOT { return only_first(b, length); }, total);
  for (i64 i = 0; i < end; i += lanes)
    total = each([&](bounds b, const byte* begin) FEWBITS_HOT { return merged(b, bounds_at<In, Reads>(begin, i)); },
                 total, begins);
  return total;
}

/// The bounds of `Count` groups from `first`, each folded into `lanes / Count` lanes.
template <class In, reading Reads, int Count>
FEWBITS_INLINE bounds folded_groups(const byte* in, i64 first, i64 last, i64 length) {
  if constexpr (Count > 4) {
    // Unrolled, this reads from memory at two thirds of the speed on Zen 3.
    bounds halves[2];
    FEWBITS_NO_UNROLL
    for (int k = 0; k < 2; ++k)
      halves[k] = folded_groups<In, Reads, Count / 2>(in, first + k * Count / 2, last, length);
    return folded<Count>(halves[0], halves[1]);
  } else {
    const four<bounds> b = short_groups<In, Reads>(in, first, last, length);
    return Count == 1 ? b.a : folded<4>(folded<2>(b.a, b.b), folded<2>(b.c, b.d));
  }
}

/// The `measure_kernel`, for `groups` consecutive groups of `length` elements. Reducing `lanes` short groups together
/// costs far less than reducing each alone.
template <class In, reading Reads>
void measure(const byte* in, i64 groups, i64 length, minmax_arrays out) {
  if (length == 1) return measure_each<In, Reads>(in, groups, out);
  for (i64 first = 0; first < groups; first += lanes) {
    const i64 count = lesser<i64>(groups - first, lanes);
    bounds found = {splat(0), splat(0)};
    if (length < (count > 2 ? 4 * max_step : max_step)) {
      found = folded_groups<In, Reads, lanes>(in, first, groups - 1, length);
    } else {
      for (i64 k = 0; k < count; ++k) {
        const bounds total = long_group<In, Reads>(in + bytes_for<In>((first + k) * length), length,
                                                   stream_length(length, thresholds.two_stream_group));
        found = with_group(found, k, across_lanes<In, Reads>(total));
      }
    }
    merge_into(out, first, only_first(found, count));
  }
}

/// Writes `range`s, with +0 for a side of zero that has no values, and reports any that is not finite.
inline faults store_ranges(minmax_arrays ranges, i64 count, u32* pairs) {
  vec absmax = splat(0);
  for (i64 i = 0; i < count; i += lanes) {
    const vec neg_min = load(ranges.neg_minima + i);
    const vec maximum = load(ranges.maxima + i);
    absmax = max_signed(absmax, max_signed(neg_min, maximum));
    store_wide(pairs + 2 * i, join(select(equal(neg_min, splat(0)), neg_min, neg_min | splat(fp32_sign)), maximum));
  }
  return any(is_non_finite(absmax)) ? found_non_finite : 0;
}

/// Widens the output's `range`s to cover zero and the input's.
inline faults merge_pairs(const span& work, const conversion& /*rule*/) {
  for (i64 i = 0; i < work.count; i += lanes) {
    const wide from = load_wide(work.at[0] + 8 * i);
    const wide into = load_wide(work.at[1] + 8 * i);
    const bounds both = merged({low_words(from), high_words(from)}, {low_words(into), high_words(into)});
    const vec low = select(above(both.low ^ splat(fp32_sign), splat(0)), both.low, splat(0));
    store_wide(work.at[1] + 8 * i, join(low, max_signed(both.high, splat(0))));
  }
  return 0;
}
