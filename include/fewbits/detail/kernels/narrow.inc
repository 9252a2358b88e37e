// Conversion between integer types: 64 bits to 32, and 32 bits to any width.

/// Not zero where a 64-bit integer does not fit 32 bits of the same signedness.
template <bool Signed>
FEWBITS_INLINE vec excess(vec low, vec high) {
  return Signed ? high ^ shift_signed(low, 31) : high;
}

template <bool Signed>
FEWBITS_INLINE vec saturate_to_32(vec low, vec high) {
  const vec limit = Signed ? shift_signed(high, 31) ^ splat(INT32_MAX) : splat(UINT32_MAX);
  return select(equal(excess<Signed>(low, high), splat(0)), low, limit);
}

template <bool Signed>
faults narrow(const span& work, const conversion& given) {
  if (hands_over<u64, u32>(work)) return streaming::narrow<Signed>(work, given);
  const conversion rule = given;
  const bool non_temporal = work.stores_non_temporal;
  vec lost = splat(0);
  for_each_quad<u64, u32>(work, [&](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
    const four<wide> x = load_wides(in);
    quad low = {low_words(x.a), low_words(x.b), low_words(x.c), low_words(x.d)};
    if (rule.saturates) {
      low = each([](vec v, wide w) FEWBITS_HOT { return saturate_to_32<Signed>(v, high_words(w)); }, low, x);
    } else if (rule.reports_overflow) {
      const quad over = each([](vec v, wide w) FEWBITS_HOT { return excess<Signed>(v, high_words(w)); }, low, x);
      lost = lost | (over.a | over.b) | (over.c | over.d);
    }
    store_codes<u32>(out, low, non_temporal);
  });
  return any_bit(lost) ? found_overflow : 0;
}

/// Stores 32-bit integers as `Out`, which must hold them.
template <class Out>
faults resize_integers(const span& work, const conversion& rule) {
  if (hands_over<u32, Out>(work)) return streaming::resize_integers<Out>(work, rule);
  const bool non_temporal = work.stores_non_temporal;
  for_each_quad<u32, Out>(work, [&](const byte* in, byte* out, i64 /*i*/)
                                    FEWBITS_HOT { store_codes<Out>(out, load_codes<u32>(in), non_temporal); });
  return 0;
}
