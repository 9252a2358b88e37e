// The part of operations.cpp for value.hpp. The references' build makes each result with a call on tensors.
#pragma once

#include "inputs.hpp"

namespace checksum {
namespace {

template <class Element, class Whole, class One>
void keep_values(const char* name, [[maybe_unused]] Whole whole, [[maybe_unused]] One one) {
  Element out[count];
#ifdef CHECKSUM_REFERENCE
  keep(name, whole(flat(out)), out);
#else
  for (unsigned i = 0; i < count; ++i) out[i] = one(i);
  record_values(name, out, sizeof out);
#endif
}

// Generic, so that only the references' build compiles the call.
#define CHECKSUM_WHOLE(call) [&](auto out) { return fb::reference::call; }

/// Under the two ends of fp32's range subnormals matter, as results and as operands.
inline void single_codes(const inputs& in, std::uint32_t pattern, const char* const (&names)[4]) {
  float scale = 0;
  set_bits(scale, pattern);
  const fb::per_tensor plain(scale), shifted(scale, 3);
  const auto divide = fb::arithmetic::divide;
  keep_values<std::int8_t>(names[0], CHECKSUM_WHOLE(quantize(flat(in.weights), out, shifted)),
                           [&](unsigned i) { return fb::quantize_value<std::int8_t>(in.weights[i], scale, 3); });
  keep_values<std::int32_t>(names[1], CHECKSUM_WHOLE(quantize(flat(in.wild), out, shifted, divide)),
                            [&](unsigned i) { return fb::quantize_value<std::int32_t>(in.wild[i], scale, 3, divide); });
  keep_values<fb::e5m2>(names[2], CHECKSUM_WHOLE(quantize(flat(in.wild), out, plain, rng)), [&](unsigned i) {
    return fb::quantize_value<fb::e5m2>(in.wild[i], scale, fb::draw_at(rng, i));
  });
  const auto* const codes = reinterpret_cast<const fb::e5m2*>(in.noise);
  keep_values<float>(names[3], CHECKSUM_WHOLE(dequantize(fb::view(codes, count), out, plain)),
                     [&](unsigned i) { return fb::dequantize_value(codes[i], scale); });
}

inline void single_values(const inputs& in) {
  keep_values<fb::bf16>("value_cast", CHECKSUM_WHOLE(convert(flat(in.wide), out)),
                        [&](unsigned i) { return fb::value_cast<fb::bf16>(in.wide[i]); });
  float single[count];
  for (int i = 0; i < count; ++i) single[i] = fb::to_float(fb::to_bf16(in.weights[i]));
  keep("to_float", {}, single);
  keep_values<fb::f16>("value.stochastic", CHECKSUM_WHOLE(convert(flat(in.wild), out, rng)), [&](unsigned i) {
    return fb::value_cast<fb::f16>(in.wild[i], fb::draws_at(rng, i / 8 * 8)[i % 8]);
  });
  single_codes(in, 0x3D4CCCCD, {"value.int8", "value.int32", "value.e5m2", "value.dequantize"});
  single_codes(in, 0x00812345, {"value.tiny.int8", "value.tiny.int32", "value.tiny.e5m2", "value.tiny.dequantize"});
  single_codes(in, 0xFF012345, {"value.huge.int8", "value.huge.int32", "value.huge.e5m2", "value.huge.dequantize"});
  const fb::deferred tensor = fb::defer({count}, fb::normal{0, 0x1p-126}, 5);
  fb::sampler source;
  const bool is_made = fb::make_sampler(tensor, source).ok();
  keep_values<float>("value_at", CHECKSUM_WHOLE(materialize(tensor, out)),
                     [&](unsigned i) { return is_made ? fb::value_at(source, i) : 0.0F; });
}

#undef CHECKSUM_WHOLE

}  // namespace
}  // namespace checksum
