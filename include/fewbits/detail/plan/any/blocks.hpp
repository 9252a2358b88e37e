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
encoding encoding_of(isa target, dtype in, bool is_weighted) {
  constexpr int length = Format::group_length;
  return {block_type_of<Format>,
          row_for(in).element,
          FEWBITS_PICK(column_kernel*, T, in, trained_types, FEWBITS_KERNEL(target, load_columns<T, length>)),
          is_weighted && Format::has_search ? FEWBITS_KERNEL(target, load_columns<float, length>) : nullptr,
          is_weighted ? FEWBITS_KERNEL(target, encoder<Format, true>) : FEWBITS_KERNEL(target, encoder<Format, false>),
          {},
          {}};
}

/// Called as a `decoding_kernel`.
struct any_decoder {
  block_type type;
  decoding_kernel* kernel;  // to fp32
  staging_cast narrowing;   // to 16 bits

  bool operator()(const byte* blocks, i64 count, byte* out, bool non_temporal) const {
    if (narrowing.store == nullptr) return kernel(blocks, count, out, non_temporal);
    alignas(cache_line) byte values[4 * staging_words];
    bool are_finite = true;
    for (i64 done = 0; done < count; done += staging_words) {
      const i64 length = lesser(staging_words, count - done);
      are_finite &= kernel(blocks + done / type.length * type.size, length, values, false);
      cast_elements(narrowing.store, values, out + 2 * done, length, narrowing.rule, nullptr,
                    non_temporal && address_of(out) % cache_line == 0);
    }
    return are_finite;
  }
};

template <bool ToTiles>
status swizzle_any(const any_view& in, const any_view& out, options& opts) {
  // Scales are moved as bytes, so a small build need not list their type.
  if (row_for(in).bits != 8) return refuse(argument::input, in.type());
  if (out.type() != in.type()) return refuse(argument::output, out.type());
  if (out.is_read_only()) return errc::read_only;
  FEWBITS_TRY(check_any_options(opts, 0));
  return perform_any(ToTiles ? call_on(in, role::input) : call_on(out, role::output), opts,
                     [&](general_path& path, const options& same) {
                       return plan_swizzle<ToTiles>(path, same, describe_any(ToTiles ? out : in));
                     });
}

}  // namespace

status linked::encode(const any_view& in, const any_view& blocks, erased_options opts) {
  FEWBITS_TRY(check_input(in, holds_up_to_fp32(in)));
  FEWBITS_TRY(check_output(blocks, holds_blocks(blocks)));
  FEWBITS_TRY(check_any_options(opts, option::weights));
  encoding plan = FEWBITS_PICK(encoding, T, blocks.type(), block_types,
                               encoding_of<block_format<T>>(opts.target, in.type(), has(opts, option::weights)));
  return perform_any(call_on(in, role::input), opts, [&](general_path& path, const options& /*same*/) {
    return encode_by(path, plan, describe_any(blocks), opts.weights);
  });
}

status linked::decode(const any_view& blocks, const any_view& out, erased_options opts) {
  FEWBITS_TRY(check_input(blocks, holds_blocks(blocks)));
  FEWBITS_TRY(check_output(out, holds_up_to_fp32(out)));
  FEWBITS_TRY(check_any_options(opts, 0));
  any_decoder decode = FEWBITS_PICK(
      any_decoder, T, blocks.type(), block_types,
      any_decoder{
          block_type_of<block_format<T>>, FEWBITS_KERNEL(opts.target, decode_blocks<block_format<T>, float>), {}});
  decode.narrowing = storing_values(opts.target, out.type());
  decode.narrowing.rule.saturates = out.type() == dtype::f16;
  return perform_any(call_on(out, role::output), opts, [&](general_path& path, const options& /*same*/) {
    return decode_by(path, decode.type, decode, describe_any(blocks));
  });
}

status linked::swizzle_scales(const any_view& in, const any_view& out, erased_options opts) {
  return swizzle_any<true>(in, out, opts);
}

status linked::unswizzle_scales(const any_view& in, const any_view& out, erased_options opts) {
  return swizzle_any<false>(in, out, opts);
}

}  // namespace fewbits::detail
