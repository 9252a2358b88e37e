// The loops that kernels share, and small helpers built from the target's operations.
//
// A span is the consecutive positions that one call of a kernel gets. A quad is four vectors, the unrolled body of a
// kernel. A step is `max_step` (64) elements, which is a whole number of quads on every target.

constexpr int quad_size = 4 * lanes;

/// The size of `count` elements, which must fill whole bytes.
template <class T>
FEWBITS_INLINE constexpr i64 bytes_for(i64 count) {
  return format<T>::bits < 8 ? count >> (format<T>::bits == 4 ? 1 : 2) : count * (format<T>::bits / 8);
}

/// Applies `function` to the first vectors of the quads, then to the second ones, and so on.
template <class Function, class... Fours>
FEWBITS_INLINE auto each(Function function, const Fours&... quads) -> four<decltype(function(quads.a...))> {
  return {function(quads.a...), function(quads.b...), function(quads.c...), function(quads.d...)};
}

FEWBITS_INLINE quad repeated(vec v) { return {v, v, v, v}; }

/// The index in its quad of each vector's first element, to pass to `each`.
constexpr four<int> starts = {0, lanes, 2 * lanes, 3 * lanes};

/// The usual prefetch distance: about the memory's bandwidth times its latency.
constexpr u64 prefetch_distance = 2048;

/// For a loop that pauses now and then, to choose scales or to load them. Two pages ahead, memory works meanwhile.
constexpr u64 far_prefetch_distance = 8192;

/// Prefetches `Count` elements, starting `distance` bytes after `in`.
template <class T, i64 Count = quad_size, bool IsOuter = false>
FEWBITS_INLINE void prefetch_elements(const byte* in, u64 distance = prefetch_distance) {
  constexpr u64 bytes = bytes_for<T>(Count);
  const u64 start = address_of(opaque(in));
  FEWBITS_UNROLL
  for (u64 line = 0; line < bytes; line += cache_line)
    IsOuter ? prefetch_outer(start + line + distance) : prefetch(start + line + distance);
}

/// Aligns the stack frame of a kernel that may spill registers. clang aligns a frame only for its variables, and a
/// spill slot that straddled two pages would make the loop several times slower.
FEWBITS_INLINE void align_spills() {
#if FEWBITS_X86_TARGETS && FEWBITS_GNU && defined(__clang__)
  if constexpr (lanes > 1) {
    alignas(sizeof(vec)) byte anchor;
    __asm__ volatile("" : "=m"(anchor));
  }
#endif
}

constexpr bool is_streaming_target = std::is_same_v<vec, streaming::vec>;

/// Whether a kernel should leave its work to the `streaming` target's copy of itself. A quad of AVX-512 asks memory for
/// so many lines at once that AMD's cores deliver up to a quarter less than they do to AVX2. So its width pays only if
/// arithmetic can set the pace: with draws, with fp8 and smaller floats, or if both tensors have narrow elements.
template <class In, class Out, unsigned Features = 0, class Span>
FEWBITS_INLINE bool hands_over(const Span& work) {
  constexpr bool is_light = (Features & feature::draws) == 0 && !is_small_float<In> && !is_small_float<Out> &&
                            greater(format<In>::bits, format<Out>::bits) >= 32;
  return !is_streaming_target && is_light && FEWBITS_RARELY(work.exceeds_cache);
}

struct do_nothing {
  template <class... Arguments>
  FEWBITS_INLINE void operator()(Arguments... /*ignored*/) const {}
};

/// The loop of the element-wise kernels. Calls `body(in, out, index, extras(index)...)` for each `Length` elements.
///
/// It takes the span in segments, and calls `start(begin, end)` before each. Usually the whole span is one segment.
/// With gaps, each row is one. In a two-stream read, segments of `turn_length` alternate between the span's two halves.
template <class In, class Out, i64 Length = quad_size, bool HasDraws = false, class Body, class Start = do_nothing,
          class... Extras>
FEWBITS_INLINE void for_each_quad(const span& work, Body body, Start start = {}, Extras... extras) {
  const i64 count = work.count;
  const i64 turn_length = thresholds.two_stream_turn;
  const bool prefetches = lanes > 1 && (format<Out>::bits < 8 ? work.exceeds_cache : work.stores_non_temporal);
  const i64 stream_size = lanes > 1 && work.reads_two_streams ? stream_length(count, thresholds.two_stream_span) : 0;
  // A panel or a staging buffer is in L1 already, and so is what a generator has fetched.
  const bool is_at_hand = !work.exceeds_cache || (HasDraws && work.draws[0].fetched_input);
  // Two streams keep the hardware prefetcher busy, and more than a short lead only disturbs it.
  const u64 distance = is_at_hand ? 0 : stream_size != 0 ? prefetch_distance / 4 : far_prefetch_distance;
  FEWBITS_ASSERT(count > 0 && count % max_step == 0);
  align_spills();
  i64 done = 0;
  for (i64 row = 0;; ++row) {
    i64 i = done;
    i64 end = count;
    const byte* in = work.at[0];
    byte* out = work.at[1];
    if (done < 2 * stream_size) {
      i = align_down(done >> 1, turn_length) + ((done & turn_length) != 0 ? stream_size : 0);
      end = i + turn_length;
    } else if (FEWBITS_RARELY(work.has_gaps)) {
      FEWBITS_ASSERT((work.left_in_row | work.row_length) % max_step == 0 && stream_size == 0);
      end = lesser(count, work.left_in_row + row * work.row_length);
      in += row * work.gaps[0];
      out += row * work.gaps[1];
    }
    done += end - i;
    start(i, end);
    in += bytes_for<In>(i);
    out += bytes_for<Out>(i);
    do {
      body(in, out, i, extras(i)...);
      // The body's store ends with the same test, so the compiler merges the two.
      if (FEWBITS_RARELY(prefetches)) prefetch_elements<In, Length, /*IsOuter=*/true>(in, distance);
      in += bytes_for<In>(Length);
      out += bytes_for<Out>(Length);
    } while ((i += Length) < end);
    if (done == count) return;
  }
}

/// The elements that `for_each_step` takes at a time: a step, or just a quad on the scalar target.
constexpr int step_size = lanes > 1 ? max_step : quad_size;

/// A pointer that advances by elements of `T`. It hides its value from the optimiser, since g++ would otherwise
/// recompute each of a loop's addresses from the index in every iteration.
template <class T, class Byte = const byte>
struct pointer_to {
  Byte* at;

  FEWBITS_INLINE void advance(i64 count) { at = opaque(at + bytes_for<T>(count)); }
};

/// Calls `body(i, addresses...)` for each `step_size` elements from `begin`, which is where the pointers start. If the
/// length is no multiple of that, the last call moves back to finish at `end`, and overlaps the one before.
template <class Body, class... Pointers>
FEWBITS_INLINE void for_each_step(i64 begin, i64 end, Body body, Pointers... pointers) {
  const i64 last = end - step_size;
  FEWBITS_ASSERT(last >= 0);
  // The inner loop is entered again for the overlapping step, so that `body` is compiled only once.
  for (i64 left = last - begin;;) {
    if (FEWBITS_RARELY(left < 0)) {
      (pointers.advance(left), ...);
      left = 0;
    }
    do {
      body(last - left, pointers.at...);
      (pointers.advance(step_size), ...);
    } while ((left -= step_size) >= 0);
    if (!FEWBITS_RARELY(left != -step_size)) return;
  }
}

/// Stores consecutive vectors.
template <class... Vectors>
FEWBITS_INLINE void put(byte* to, bool non_temporal, Vectors... vectors) {
  FEWBITS_ASSERT(!non_temporal || address_of(to) % sizeof(vec) == 0);
  if (has_non_temporal_stores && FEWBITS_RARELY(non_temporal)) {
    ((store_non_temporal(to, vectors), to += sizeof(vec)), ...);
  } else {
    ((store(to, vectors), to += sizeof(vec)), ...);
  }
}

/// Passed in place of `bool non_temporal` when the output is aligned only to 16 bytes. That happens where the groups,
/// and not the cache lines, decide where each quad starts.
struct non_temporal_blocks {
  bool non_temporal;

  FEWBITS_INLINE explicit operator bool() const { return has_non_temporal_stores && FEWBITS_RARELY(non_temporal); }
};

template <class... Vectors>
FEWBITS_INLINE void put(byte* to, non_temporal_blocks how, Vectors... vectors) {
  FEWBITS_ASSERT(!how.non_temporal || lanes == 1 || address_of(to) % 16 == 0);
  if (!how) return put(to, /*non_temporal=*/false, vectors...);
  ((store_blocks_non_temporal(to, vectors), to += sizeof(vec)), ...);
}

FEWBITS_INLINE void put(byte* to, bool non_temporal, const four<wide>& w) {
  put(to, non_temporal, w.a.first, w.a.second, w.b.first, w.b.second, w.c.first, w.c.second, w.d.first, w.d.second);
}

FEWBITS_INLINE wide load_wide(const void* from) {
  return {load(from), load(static_cast<const byte*>(from) + sizeof(vec))};
}
FEWBITS_INLINE void store_wide(void* to, wide w) {
  put(static_cast<byte*>(to), /*non_temporal=*/false, w.first, w.second);
}
FEWBITS_INLINE vec low_words(wide w) { return evens(w.first, w.second); }
FEWBITS_INLINE vec high_words(wide w) { return odds(w.first, w.second); }
FEWBITS_INLINE wide join(vec low, vec high) { return {zip_first(low, high), zip_second(low, high)}; }
FEWBITS_INLINE wide splat_wide(u64 bits) {
  return join(splat(static_cast<u32>(bits)), splat(static_cast<u32>(bits >> 32)));
}

FEWBITS_INLINE wide select(mask m, wide yes, wide no) {
  return join(select(m, low_words(yes), low_words(no)), select(m, high_words(yes), high_words(no)));
}

FEWBITS_INLINE vec splat_signed(i32 value) { return splat(static_cast<u32>(value)); }

FEWBITS_INLINE vec splat_byte(i32 value) { return splat(0x01010101U * static_cast<byte>(value)); }

FEWBITS_INLINE vec lane_numbers() {
  static constexpr u32 numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

/// True in the first `count` lanes.
FEWBITS_INLINE mask first_lanes(i64 count) {
  return above(splat(static_cast<u32>(clamped<i64>(count, 0, lanes))), lane_numbers());
}

FEWBITS_INLINE vec one_if(mask m) { return select(m, splat(1), splat(0)); }
FEWBITS_INLINE bool any_bit(vec v) { return any_common(v, v); }

inline u64 sum_of_lanes(vec v) {
  u32 words[lanes];
  store(words, v);
  u64 sum = 0;
  for (const u32 word : words) sum += word;
  return sum;
}

/// The first lane that is not zero. There must be one.
inline i64 first_set_lane(vec v) {
  u32 words[lanes];
  store(words, v);
  i64 lane = 0;
  while (lane < lanes - 1 && words[lane] == 0) ++lane;
  return lane;
}

FEWBITS_INLINE vec clamp_signed(vec v, vec lowest, vec highest) { return min_signed(max_signed(v, lowest), highest); }
FEWBITS_INLINE vec largest_of(const quad& q) { return max_unsigned(max_unsigned(q.a, q.b), max_unsigned(q.c, q.d)); }

// Floats are classified by their bits, which no compiler flag affects.

FEWBITS_INLINE vec magnitude(vec x) { return x & splat(fp32_magnitude); }
FEWBITS_INLINE vec sign_of(vec x) { return x & splat(fp32_sign); }
FEWBITS_INLINE mask is_nan(vec x) { return above(magnitude(x), splat(fp32_infinity)); }
FEWBITS_INLINE mask is_non_finite(vec x) { return above(magnitude(x), splat(fp32_largest)); }
FEWBITS_INLINE mask is_negative(vec x) { return above(splat(0), x); }

/// `a < b`, for fp64 numbers other than NaN and -0.
FEWBITS_INLINE mask is_less(wide a, wide b) { return is_negative(high_words(fsub(a, b))); }

/// Whether any magnitude is above `limit`, as NaN always is.
FEWBITS_INLINE bool any_beyond(const quad& x, u32 limit) {
  return any(above(largest_of({magnitude(x.a), magnitude(x.b), magnitude(x.c), magnitude(x.d)}), splat(limit)));
}
