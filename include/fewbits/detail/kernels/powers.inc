// Between bf16 and the small floats, a scale that is a power of two only moves exponents. So a span whose scales are
// all such powers, as MX's are, stays in narrow lanes.

/// The exponent of the largest factor that `has_plain_powers` allows.
constexpr int plain_reach = 64;

/// Whether each vector of a span has one factor, which is a power of two from 2^-63 to 2^64. Times that, a small float
/// stays well inside bf16's range.
template <broadcast Broadcast>
FEWBITS_INLINE bool has_plain_powers(const span_qparams& found, i64 count) {
  if (Broadcast != broadcast::uniform && found.kind != broadcast::aligned) return false;
  const auto stray_bits = [](vec factor) FEWBITS_HOT {
    return (factor - splat(power_of_two<1 - plain_reach>)) & splat(~((2U * plain_reach - 1) << 23));
  };
  if (any_bit(stray_bits(splat(*found.factors)))) return false;
  // A per-tensor factor has no room after it for a vector.
  if (Broadcast == broadcast::uniform || found.increment == 0) return true;
  const auto last = static_cast<i64>((found.start + static_cast<u64>(count - 1) * found.increment) >> 32);
  vec stray = splat(0);
  i64 i = 0;
  for (; i + lanes <= last; i += lanes) stray = stray | stray_bits(load(found.factors + i));
  return !any_bit(stray | select(first_lanes(last + 1 - i), stray_bits(load(found.factors + i)), splat(0)));
}

/// The factors of the quad at element `i` as bf16, in a span that `has_plain_powers`.
template <broadcast Broadcast>
FEWBITS_INLINE wide powers_at(const qparam_reader& params, i64 i) {
  if constexpr (Broadcast == broadcast::uniform) {
    const vec both = params.first | params.first >> 16;
    return wide{both, both};
  } else if constexpr (lanes == max_lanes) {
    const quad factors = qparams_at<broadcast::aligned>(params, i);
    return wide{pack_high_halves(factors.a, factors.b), pack_high_halves(factors.c, factors.d)};
  } else {
    const auto power = [&](i64 start) FEWBITS_HOT {
      const u64 position = params.start + static_cast<u64>(i + start / max_lanes * max_lanes) * params.increment;
      return splat_half(read_as<u16>(bytes_of(params.words + (position >> 32)) + 2));
    };
    return wide{power(0), power(2 * lanes)};
  }
}

/// Whether a kernel has a second form, for spans that `has_plain_powers`.
template <class Value, class Code, broadcast Broadcast>
constexpr bool may_shift_exponents =
    (Broadcast != broadcast::each) &&
    (Broadcast != broadcast::ragged) && std::is_same<Value, bf16>::value&& has_byte_kernels<Code>;

/// Quantizes and stores the quad at element `i` of such a span. Returns false instead if it has NaN or infinity.
template <class Code, broadcast Broadcast>
FEWBITS_INLINE bool quantize_by_shifting(const byte* in, byte* out, const qparam_reader& factors, i64 i,
                                         bool non_temporal) {
  const wide x = load_wide(in);
  if (FEWBITS_RARELY(any_non_finite(x))) return false;
  const wide powers = powers_at<Broadcast>(factors, i);
  store_from_bf16<Code>(out, x, {floors_under<Code>(powers.first), floors_under<Code>(powers.second)},
                        /*saturates=*/true, non_temporal);
  return true;
}

/// The same for dequantizing. The codes are decoded under the largest factor, and their exponents then lowered.
template <class Code, broadcast Broadcast>
FEWBITS_INLINE bool dequantize_by_shifting(const byte* in, byte* out, const qparam_reader& scales, i64 i,
                                           bool non_temporal) {
  const wide lifted = load_as_bf16<Code, 16, plain_reach>(in);
  if (format<Code>::has_nan && FEWBITS_RARELY(any_non_finite(lifted))) return false;
  // Saturation keeps +0, and the signed minimum keeps -0.
  const auto lowered = [](vec x, vec power) FEWBITS_HOT {
    return min_as<std::int16_t>(saturating_sub<u16>(x, splat(in_both_halves(bf16_power(plain_reach))) - power), x);
  };
  const wide powers = powers_at<Broadcast>(scales, i);
  put(out, non_temporal, lowered(lifted.first, powers.first), lowered(lifted.second, powers.second));
  return true;
}
