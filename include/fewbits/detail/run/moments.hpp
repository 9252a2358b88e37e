// Runs the calls on 8-bit moments, a batch of blocks at a time. Only a batch's moments are ever fp32, and they stay in
// L1.
#pragma once

#include "../describe/moments.hpp"
#include "adam.hpp"

namespace fewbits::detail {
namespace {

/// The most elements in a batch, whose draws are one reading of the stream.
constexpr i64 moment_batch_length = stream_reader<2>::capacity;

/// With the step that kernels may go past a batch's end.
constexpr i64 moment_batch_room = moment_batch_length + max_step;

struct moments_plan : checked_moments {
  moment_decoder* decode;
  moment_encoder* encode;
  layout first_codes;
  layout second_codes;

  [[nodiscard]] FEWBITS_INLINE i64 row_blocks() const { return divide_up(row_length, moment_block); }

  [[nodiscard]] FEWBITS_INLINE i64 position_of(i64 block) const {
    return block / row_blocks() * row_length + block % row_blocks() * moment_block;
  }
};

/// Goes through a range of blocks in batches, and holds the fp32 moments of one.
class moment_cursor {
 public:
  FEWBITS_INLINE moment_cursor(const moments_plan& plan, i64 first_block, i64 end_block)
      : plan_(plan),
        block_(first_block),
        end_block_(end_block),
        position_(plan.position_of(first_block)),
        column_(position_ % plan.row_length) {
    batch_.blocks = batch_.starts[0] = 0;
    batch_.at = {first_, second_, nullptr, nullptr, nullptr};
  }

  /// Moves to the next batch, or to the first. Returns false if there is none.
  FEWBITS_INLINE bool advance() {
    block_ += batch_.blocks;
    position_ += count();
    is_ragged_ = false;
    for (batch_.blocks = 0; batch_.blocks < lesser<i64>(max_batch_blocks, end_block_ - block_); ++batch_.blocks) {
      const i64 length = lesser(moment_block, plan_.row_length - column_);
      if (count() + length > moment_batch_length) break;
      batch_.starts[batch_.blocks + 1] = static_cast<int>(count() + length);
      column_ = column_ + length == plan_.row_length ? 0 : column_ + length;
      is_ragged_ = is_ragged_ || length % max_step != 0;
    }
    if (is_ragged_) {
      clear_bytes(first_ + count(), 4 * max_step);
      clear_bytes(second_ + count(), 4 * max_step);
    }
    return batch_.blocks > 0;
  }

  [[nodiscard]] FEWBITS_INLINE i64 position() const { return position_; }
  [[nodiscard]] FEWBITS_INLINE i64 count() const { return batch_.count(); }
  [[nodiscard]] FEWBITS_INLINE byte* first() { return bytes_of(first_); }
  [[nodiscard]] FEWBITS_INLINE byte* second() { return bytes_of(second_); }

  /// Reads the batch's codes and scales into the fp32 moments.
  FEWBITS_NOINLINE void decode() {
    alignas(cache_line) byte copies[2][moment_batch_room];
    const auto read = [&](const layout& codes, byte* copy) {
      byte* const place = place_for(codes, copy);
      if (place != copy) return place;
      gather(codes, position_, count(), copy, /*unit=*/1);
      clear_bytes(copy + count(), max_step);
      return copy;
    };
    batch_.at.first_codes = read(plan_.first_codes, copies[0]);
    batch_.at.second_codes = read(plan_.second_codes, copies[1]);
    gather(plan_.scales, scales_per_block * block_, scales_per_block * batch_.blocks, bytes_of(batch_.scales), 1);
    plan_.decode(batch_);
  }

  /// The reverse, with a draw for each element.
  FEWBITS_NOINLINE void encode(const void* draws) {
    alignas(cache_line) byte copies[2][moment_batch_room];
    batch_.at.first_codes = place_for(plan_.first_codes, copies[0]);
    batch_.at.second_codes = place_for(plan_.second_codes, copies[1]);
    batch_.at.draws = static_cast<const u16*>(draws);
    plan_.encode(batch_);
    if (batch_.at.first_codes == copies[0]) scatter(plan_.first_codes, position_, count(), copies[0]);
    if (batch_.at.second_codes == copies[1]) scatter(plan_.second_codes, position_, count(), copies[1]);
    scatter(plan_.scales, scales_per_block * block_, scales_per_block * batch_.blocks, batch_.scales);
  }

 private:
  /// Where the batch's codes lie, if a kernel can take them there, or else `copy`.
  FEWBITS_INLINE byte* place_for(const layout& codes, byte* copy) const {
    const contiguous there = contiguous_at(codes, position_);
    return !is_ragged_ && there.length >= count() ? there.start : copy;
  }

  alignas(cache_line) u32 first_[moment_batch_room];
  alignas(cache_line) u32 second_[moment_batch_room];
  moment_batch batch_;
  const moments_plan& plan_;
  i64 block_;
  i64 end_block_;
  i64 position_;
  i64 column_;              // of the block after the batch
  bool is_ragged_ = false;  // a block is not whole steps, so kernels go past its end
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
inline status run_quantize_moments(const general_path& path, const moments_plan& plan) {
  return over_moment_blocks(path, plan, [&](i64 first_block, i64 end_block) {
    u16 draws[moment_batch_room];
    for (u16& draw : draws) draw = middle_draw;
    for (moment_cursor batch(plan, first_block, end_block); batch.advance();) {
      gather(path.layouts[0], batch.position(), batch.count(), batch.first());
      gather(path.layouts[1], batch.position(), batch.count(), batch.second());
      batch.encode(draws);
    }
    return no_fault;
  });
}

/// The call's last two tensors are the fp32 moments.
inline status run_dequantize_moments(const general_path& path, const moments_plan& plan) {
  return over_moment_blocks(path, plan, [&](i64 first_block, i64 end_block) {
    for (moment_cursor batch(plan, first_block, end_block); batch.advance();) {
      batch.decode();
      scatter(path.layouts[2], batch.position(), batch.count(), batch.first());
      scatter(path.layouts[3], batch.position(), batch.count(), batch.second());
    }
    return no_fault;
  });
}

/// In a frame of its own, so that these draws and the copies that `walk` makes are not on the stack together.
FEWBITS_NOINLINE inline void encode_with_draws(moment_cursor& batch, const draw_source& random) {
  stream_reader<2> reader(random);
  batch.encode(reader.read(batch.position(), batch.count(), keep_words{}));
}

/// `path` has only the gradients and the parameters, and `step.kernel` takes fp32 moments.
template <unsigned Draws>
FEWBITS_NOINLINE void step_blocks(const general_path& path, const adam_plan& step, const moments_plan& plan,
                                  i64 first_block, i64 end_block) {
  const i64 end = plan.position_of(end_block);
  draw_buffer<Draws> parameter_draws(step.random[0], end, 1);
  moment_cursor batch(plan, first_block, end_block);
  const auto update = [&](span& part) -> faults {
    part.pass_end = end;
    if (step.is_rounded[0]) parameter_draws.fill(part);
    part.at[2] = batch.first() + 4 * (part.position - batch.position());
    part.at[3] = batch.second() + 4 * (part.position - batch.position());
    step.kernel(part, step.constants);
    return 0;
  };
  while (batch.advance()) {
    batch.decode();
    static_cast<void>(for_each_span(path, {batch.position(), batch.position() + batch.count()}, update));
    encode_with_draws(batch, step.random[2]);
  }
}

template <unsigned Draws>
FEWBITS_NOINLINE status run_quantized_adam(general_path& path, const adam_plan& step, const moments_plan& plan) {
  path.operand_count = 2;
  path.exceeds_cache = exceeds_cache(path.count, path.layouts[0].bits + path.layouts[1].bits);
  // A short head would be padded, and the kernel would update the moments after it twice.
  path.head_multiple = max_step;
  return over_moment_blocks(path, plan, [&](i64 first_block, i64 end_block) {
    step_blocks<Draws>(path, step, plan, first_block, end_block);
    return no_fault;
  });
}

}  // namespace
}  // namespace fewbits::detail
