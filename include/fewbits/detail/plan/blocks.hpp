// Plans encoding and decoding the block formats.
#pragma once

#include "../describe/blocks.hpp"
#include "../kernels/blocks/dispatch.hpp"
#include "../run/blocks.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

/// `plan` lacks only its layouts.
inline status encode_by(general_path& path, encoding_plan& plan, const tensor& blocks, const tensor& weights) {
  FEWBITS_TRY(check_encoding(blocks, plan.type.length, weights, path, plan.blocks, plan.weights));
  u32 largest = 0;
  if (weights.bits != 0) FEWBITS_TRY(check_weights(plan.weights, largest));
  return run_encoding(path, plan);
}

template <class In, class Block, bool IsWeighted>
status plan_encode(general_path& path, const options& opts, const tensor& blocks, const tensor& weights) {
  using row = block_format<Block>;
  encoding_plan plan;
  plan.type = block_type_of<row>;
  plan.values = &type_of<In>;
  plan.load_values = FEWBITS_KERNEL(opts.target, load_columns<In, row::group_length>);
  plan.load_weights = nullptr;
  if constexpr (IsWeighted && row::has_search)
    plan.load_weights = FEWBITS_KERNEL(opts.target, load_columns<float, row::group_length>);
  plan.encode = FEWBITS_KERNEL(opts.target, encoder<row, IsWeighted>);
  return encode_by(path, plan, blocks, weights);
}

inline status decode_by(general_path& path, const block_type& type, decoder decode, const tensor& blocks) {
  decoding_plan plan{type, decode, {}};
  FEWBITS_TRY(check_blocks(blocks, type.length, path, plan.blocks));
  return run_decoding(path, plan);
}

template <class Block, class Out>
status plan_decode(general_path& path, const options& opts, const tensor& blocks) {
  using row = block_format<Block>;
  return decode_by(path, block_type_of<row>, FEWBITS_KERNEL(opts.target, decode_blocks<row, Out>), blocks);
}

}  // namespace
}  // namespace fewbits::detail
