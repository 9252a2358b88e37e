// Plans encoding and decoding the block formats.
#pragma once

#include "../describe/blocks.hpp"
#include "../kernels/blocks/dispatch.hpp"
#include "../run/blocks.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

/// `plan` lacks only its layouts.
inline status encode_by(job& work, encoding& plan, const tensor& blocks, const tensor& weights) {
  FEWBITS_TRY(check_encoding(blocks, plan.type.length, weights, work, plan.blocks, plan.weights));
  u32 largest = 0;
  if (weights.bits != 0) FEWBITS_TRY(check_weights(plan.weights, largest));
  return run_encoding(work, plan);
}

template <class In, class Block, bool IsWeighted>
status plan_encode(job& work, const options& list, const tensor& blocks, const tensor& weights) {
  using row = block_format<Block>;
  encoding plan;
  plan.type = block_type_of<row>;
  plan.values = &type_of<In>;
  plan.load_values = FEWBITS_KERNEL(list.set, load_columns<In, row::group_length>);
  plan.load_weights = nullptr;
  if constexpr (IsWeighted && row::has_search)
    plan.load_weights = FEWBITS_KERNEL(list.set, load_columns<float, row::group_length>);
  plan.encode = FEWBITS_KERNEL(list.set, encoder<row, IsWeighted>);
  return encode_by(work, plan, blocks, weights);
}

inline status decode_by(job& work, const block_type& type, decoder decode, const tensor& blocks) {
  decoding plan{type, decode, {}};
  FEWBITS_TRY(check_blocks(blocks, type.length, work, plan.blocks));
  return run_decoding(work, plan);
}

template <class Block, class Out>
status plan_decode(job& work, const options& list, const tensor& blocks) {
  using row = block_format<Block>;
  return decode_by(work, block_type_of<row>, FEWBITS_KERNEL(list.set, decode_blocks<row, Out>), blocks);
}

}  // namespace
}  // namespace fewbits::detail
