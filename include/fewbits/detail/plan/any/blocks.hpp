// ggml's block formats and swizzled scales, by dtype.
#pragma once

#include "../blocks.hpp"
#include "../swizzle.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

using block_types = types<ggml::q8_0, ggml::q4_0, ggml::q4_1, ggml::q5_0, ggml::q5_1, ggml::q2_k, ggml::q3_k,
                          ggml::q4_k, ggml::q5_k, ggml::q6_k, ggml::iq4_nl, ggml::iq4_xs, ggml::mxfp4>;

inline bool holds_blocks(const any_view& source) { return row_for(source).bits > 64; }

template <class Format>
encoding encoding_of(isa set, dtype in, bool is_weighted) {
  constexpr int length = Format::group_length;
  return {block_type_of<Format>,
          row_for(in).element,
          FEWBITS_PICK(column_kernel*, T, in, trained_types, FEWBITS_KERNEL(set, load_columns<T, length>)),
          is_weighted && Format::has_search ? FEWBITS_KERNEL(set, load_columns<float, length>) : nullptr,
          is_weighted ? FEWBITS_KERNEL(set, encoder<Format, true>) : FEWBITS_KERNEL(set, encoder<Format, false>),
          {},
          {}};
}

/// Called as a `decoding_kernel`.
struct any_decoder {
  block_type type;
  decoding_kernel* kernel;  // to fp32
  bridge narrowing;         // to 16 bits

  bool operator()(const byte* blocks, i64 count, byte* out, bool bypasses) const {
    if (narrowing.store == nullptr) return kernel(blocks, count, out, bypasses);
    alignas(cache_line) byte values[4 * bridge_words];
    bool are_finite = true;
    for (i64 done = 0; done < count; done += bridge_words) {
      const i64 length = lesser(bridge_words, count - done);
      are_finite &= kernel(blocks + done / type.length * type.size, length, values, false);
      cross(narrowing.store, values, out + 2 * done, length, narrowing.rule, nullptr,
            bypasses && address_of(out) % cache_line == 0);
    }
    return are_finite;
  }
};

template <bool ToTiles>
status swizzle_any(const any_view& in, const any_view& out, options& list) {
  // Scales are moved as bytes, so a small build need not list their type.
  if (row_for(in).bits != 8) return refuse(argument::input, in.type());
  if (out.type() != in.type()) return refuse(argument::output, out.type());
  if (out.is_read_only()) return errc::read_only;
  FEWBITS_TRY(admit_options(list, 0));
  return perform_any(ToTiles ? call_on(in, role::input) : call_on(out, role::output), list,
                     [&](job& work, const options& same) {
                       return plan_swizzle<ToTiles>(work, same, describe_any(ToTiles ? out : in));
                     });
}

}  // namespace

status linked::encode(const any_view& in, const any_view& blocks, erased_options list) {
  FEWBITS_TRY(check_input(in, holds_up_to_fp32(in)));
  FEWBITS_TRY(check_output(blocks, holds_blocks(blocks)));
  FEWBITS_TRY(admit_options(list, option::weights));
  encoding plan = FEWBITS_PICK(encoding, T, blocks.type(), block_types,
                               encoding_of<block_format<T>>(list.set, in.type(), has(list, option::weights)));
  return perform_any(call_on(in, role::input), list, [&](job& work, const options& /*same*/) {
    return encode_by(work, plan, describe_any(blocks), list.weights);
  });
}

status linked::decode(const any_view& blocks, const any_view& out, erased_options list) {
  FEWBITS_TRY(check_input(blocks, holds_blocks(blocks)));
  FEWBITS_TRY(check_output(out, holds_up_to_fp32(out)));
  FEWBITS_TRY(admit_options(list, 0));
  any_decoder decode = FEWBITS_PICK(
      any_decoder, T, blocks.type(), block_types,
      any_decoder{block_type_of<block_format<T>>, FEWBITS_KERNEL(list.set, decode_blocks<block_format<T>, float>), {}});
  decode.narrowing = storing_values(list.set, out.type());
  decode.narrowing.rule.saturates = out.type() == dtype::f16;
  return perform_any(call_on(out, role::output), list, [&](job& work, const options& /*same*/) {
    return decode_by(work, decode.type, decode, describe_any(blocks));
  });
}

status linked::swizzle_scales(const any_view& in, const any_view& out, erased_options list) {
  return swizzle_any<true>(in, out, list);
}

status linked::unswizzle_scales(const any_view& in, const any_view& out, erased_options list) {
  return swizzle_any<false>(in, out, list);
}

}  // namespace fewbits::detail
