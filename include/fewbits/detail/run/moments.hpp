// Runs the calls on 8-bit moments, a batch of blocks at a time. Only a batch's moments are ever fp32, and they stay in
// L1.
#pragma once

#include "../describe/moments.hpp"
#include "../kernels/moment_batch.hpp"
#include "adam.hpp"

namespace fewbits::detail {
namespace {

struct moments_plan : checked_moments {
  layout first_codes;
  layout second_codes;

  [[nodiscard]] FEWBITS_INLINE i64 position_of(i64 block) const {
    const i64 row_blocks = divide_up(row_length, moment_block);
    return block / row_blocks * row_length + block % row_blocks * moment_block;
  }
};

/// Goes through a range of blocks in batches. Kernels take codes and scales where they lie if they can, or else a copy.
class moment_cursor : public moment_batch {
 public:
  FEWBITS_INLINE moment_cursor(const moments_plan& plan, i64 first_block, i64 end_block)
      : plan_(plan),
        block_(first_block),
        end_block_(end_block),
        position_(plan.position_of(first_block)),
        column_(position_ % plan.row_length) {
    blocks = starts[0] = 0;
  }

  /// Moves to the next batch, or to the first. Returns false if there is none.
  FEWBITS_INLINE bool advance() {
    block_ += blocks;
    position_ += count();
    if (block_ == end_block_) return false;
    const bool is_ragged = take_blocks();
    if (is_ragged) {
      clear_bytes(first + count(), 4 * max_step);
      clear_bytes(second + count(), 4 * max_step);
    }
    const contiguous firsts = contiguous_at(plan_.first_codes, position_);
    const contiguous seconds = contiguous_at(plan_.second_codes, position_);
    const contiguous own_scales = contiguous_at(plan_.scales, scales_per_block * block_);
    copies_codes_ = is_ragged || lesser(firsts.length, seconds.length) < count();
    first_codes = firsts.start;
    second_codes = seconds.start;
    scales = own_scales.length >= scales_per_block * blocks ? own_scales.start : scale_copy_;
    return true;
  }

  [[nodiscard]] FEWBITS_INLINE i64 position() const { return position_; }

  /// Copied codes borrow the dithers' room, so they must all be decoded before Adam starts.
  FEWBITS_INLINE void prepare_decoding() {
    decodes_by_steps = !copies_codes_;
    if (copies_codes_) {
      use_copies(bytes_of(dithers));
      clear_bytes(first_codes + count(), max_step);
      clear_bytes(second_codes + count(), max_step);
    }
    transfer_copies(/*to_buffer=*/true);
    for (int block = 0; block < blocks; ++block) {
      levels[block] = read_scales(scales_of(block));
      // The next block replaces what a short one sets too many.
      std::memset(block_of_step + starts[block] / max_step, block, moment_block / max_step);
    }
  }

  FEWBITS_NOINLINE void encode(moment_encoder* kernel, bool from_step) {
    alignas(cache_line) byte copies[2 * room];
    if (copies_codes_) use_copies(copies);
    kernel(*this, from_step);
    transfer_copies(/*to_buffer=*/false);
    first_codes = second_codes = nullptr;
  }

 private:
  /// Returns whether any of them is not whole steps, so that kernels go past its end.
  FEWBITS_INLINE bool take_blocks() {
    const i64 most = lesser<i64>(max_batch_blocks, end_block_ - block_);
    i64 total = 0;
    i64 lengths = 0;
    for (blocks = 0; blocks < most; starts[++blocks] = static_cast<int>(total)) {
      const i64 length = lesser(moment_block, plan_.row_length - column_);
      if (total + length > max_batch_length) break;
      total += length;
      lengths |= length;
      column_ = column_ + length == plan_.row_length ? 0 : column_ + length;
    }
    return lengths % max_step != 0;
  }

  FEWBITS_INLINE void use_copies(byte* copies) {
    first_codes = copies;
    second_codes = copies + room;
  }

  FEWBITS_INLINE void transfer_copies(bool to_buffer) {
    if (scales == scale_copy_)
      transfer(plan_.scales, scales_per_block * block_, scales_per_block * blocks, scales, to_buffer);
    if (!copies_codes_) return;
    transfer(plan_.first_codes, position_, count(), first_codes, to_buffer);
    transfer(plan_.second_codes, position_, count(), second_codes, to_buffer);
  }

  const moments_plan& plan_;
  i64 block_;
  i64 end_block_;
  i64 position_;
  i64 column_;  // of the block after the batch
  bool copies_codes_ = false;
  byte scale_copy_[4 * scales_per_block * max_batch_blocks];
};

/// Calls `body(first_block, end_block)` for ranges that cover the call, on its threads.
FEWBITS_NOINLINE inline status over_moment_blocks(const general_path& path, const moments_plan& plan,
                                                  function_ref<task_result, i64, i64> body) {
  if (path.count == 0) return {};
  const i64 blocks = plan.scales.count / scales_per_block;
  const i64 length = greater(divide_up(thresholds.task_length, moment_block), divide_up(blocks, max_tasks));
  run_tasks(path.threads, path.count, 0, blocks, length, body);
  return {};
}

/// The call's first two tensors are the fp32 moments.
inline status run_quantize_moments(const general_path& path, const moments_plan& plan, moment_encoder* encode) {
  return over_moment_blocks(path, plan, [&](i64 first_block, i64 end_block) {
    moment_cursor batch(plan, first_block, end_block);
    for (u16& dither : batch.dithers) dither = middle_dither;
    while (batch.advance()) {
      gather(path.layouts[0], batch.position(), batch.count(), bytes_of(batch.first));
      gather(path.layouts[1], batch.position(), batch.count(), bytes_of(batch.second));
      batch.encode(encode, /*from_step=*/false);
    }
    return no_fault;
  });
}

/// The call's last two tensors are the fp32 moments.
inline status run_dequantize_moments(const general_path& path, const moments_plan& plan, moment_decoder* decode) {
  return over_moment_blocks(path, plan, [&](i64 first_block, i64 end_block) {
    for (moment_cursor batch(plan, first_block, end_block); batch.advance();) {
      batch.prepare_decoding();
      decode(batch, batch.count());
      scatter(path.layouts[2], batch.position(), batch.count(), batch.first);
      scatter(path.layouts[3], batch.position(), batch.count(), batch.second);
    }
    return no_fault;
  });
}

struct quantized_adam_plan : adam_settings {
  moments_plan moments;
  quantized_adam_kernel* kernel;
  moment_encoder* encode;
};

/// `path` has only the gradients and the parameters.
template <unsigned Draws>
FEWBITS_NOINLINE void step_blocks(const general_path& path, const quantized_adam_plan& plan, i64 first_block,
                                  i64 end_block) {
  const i64 end = plan.moments.position_of(end_block);
  draw_buffer<Draws> parameter_draws(plan.random[0], end, 1);
  draw_buffer<Draws> moment_draws(plan.random[2], end, 0);
  moment_cursor batch(plan.moments, first_block, end_block);
  const auto update = [&](span& part) -> faults {
    part.pass_end = end;  // so that a reading of the stream can serve the next batch too
    if (plan.is_rounded[0]) parameter_draws.fill(part, 0);
    moment_draws.fill(part, 2);
    plan.kernel(part, plan.constants, batch, part.position - batch.position());
    return 0;
  };
  while (batch.advance()) {
    batch.prepare_decoding();
    static_cast<void>(for_each_span(path, {batch.position(), batch.position() + batch.count()}, update));
    batch.encode(plan.encode, /*from_step=*/true);
  }
}

template <unsigned Draws>
FEWBITS_NOINLINE status run_quantized_adam(general_path& path, const quantized_adam_plan& plan) {
  path.operand_count = 2;
  // Even a small parameter comes from memory, as one of a model's many, and encoding stalls the CPU's own prefetcher.
  path.exceeds_cache = true;
  // A short head would be padded, and the kernel would update the moments after it twice.
  path.head_multiple = max_step;
  return over_moment_blocks(path, plan.moments, [&](i64 first_block, i64 end_block) {
    step_blocks<Draws>(path, plan, first_block, end_block);
    return no_fault;
  });
}

}  // namespace
}  // namespace fewbits::detail
