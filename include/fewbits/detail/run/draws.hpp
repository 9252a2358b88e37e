// Random numbers for consecutive positions, made a few at a time so that they stay in L1.
#pragma once

#include "../describe/randomness.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 block_bytes = 16;

/// The most bytes in one reading of the stream: whole iterations of a generator on every target. Starting and ending a
/// reading costs as much as 16 blocks.
constexpr i64 stream_bytes = 256 * block_bytes;

struct draw_source : random_source {
  block_kernel* generate;
  bool has_wide_aes;
  bool is_made_by_kernels;  // ARS is, wherever a long row starts on a block
};

/// How many numbers from the cursor, at most `count`, lie in one row of the stream and share the counter's high word.
FEWBITS_INLINE u64 consecutive_numbers(const layout& places, const row_cursor& row, i64 count, u64 per_block) {
  const u64 per_high_word = per_block << 32;
  const u64 before_wrap = per_high_word - static_cast<u64>(row.offset()) % per_high_word;
  return lesser(before_wrap, static_cast<u64>(row_stride(places) == 1 ? lesser(count, row.left()) : 1));
}

/// Reads the stream as numbers of `Size` bytes. Elements that are neighbours in the global tensor share blocks.
template <int Size>
class stream_reader {
 public:
  static constexpr i64 capacity = stream_bytes / Size;

  explicit stream_reader(const draw_source& source) : source_(source) {}

  /// The numbers for `count` positions, readable to a whole step. `transform(words, count)` sees whole blocks.
  /// For each block, the next `ahead.length` bytes from `ahead.start` are fetched.
  template <class Transform>
  FEWBITS_NOINLINE byte* read(i64 position, i64 count, Transform transform, contiguous ahead = {}) {
    block_input input;
    input.seed = source_.seed;
    input.stream = source_.stream;
    input.rounds = source_.engine == generator::philox10 ? 10 : 7;
    input.has_wide_aes = source_.has_wide_aes;
    input.ahead = address_of(ahead.start);
    input.ahead_bytes = static_cast<u64>(ahead.length);
    row_cursor row(source_.places, position);
    byte* start = nullptr;
    byte* filled = bytes_of(words_);
    while (count > 0) {
      u32* const fresh = words_ + align_up(filled - bytes_of(words_), block_bytes) / 4;
      input.block_high = static_cast<u32>(static_cast<u64>(row.offset()) / per_block >> 32);
      listing listed;
      list_blocks(row, count, input.block_high, max_blocks - (fresh - words_) / 4, listed);
      source_.generate(input, listed.blocks, listed.size, fresh);
      transform(fresh, 4 * listed.total);
      byte* from = bytes_of(fresh);
      if (start == nullptr) start = filled = from + listed.skipped[0];
      for (int i = 0; i < listed.size; ++i) {
        if (filled != from + listed.skipped[i]) std::memmove(filled, from + listed.skipped[i], listed.wanted[i]);
        filled += listed.wanted[i];
        from += listed.blocks[i].count * block_bytes;
      }
    }
    return start;
  }

  /// For a caller who has the numbers already.
  contiguous buffer() { return {bytes_of(words_), capacity}; }

 private:
  static constexpr u64 per_block = block_bytes / Size;
  static constexpr int max_ranges = 64;

  /// Ranges of blocks, and the bytes of each that belong to elements.
  struct listing {
    block_range blocks[max_ranges];
    u16 skipped[max_ranges];
    u16 wanted[max_ranges];
    int size = 0;
    i64 total = 0;
  };

  /// Lists the blocks of as many of `count` elements as share the counter's high word and fit `room`.
  FEWBITS_INLINE void list_blocks(row_cursor& row, i64& count, u32 high, i64 room, listing& listed) const {
    for (; count > 0 && listed.size < max_ranges; ++listed.size) {
      const u64 block = static_cast<u64>(row.offset()) / per_block;
      const u64 skipped = static_cast<u64>(row.offset()) % per_block;
      const u64 length = consecutive_numbers(source_.places, row, count, per_block);
      const auto blocks = static_cast<u32>((skipped + length + per_block - 1) / per_block);
      if (block >> 32 != high || listed.total + blocks > room) break;
      listed.blocks[listed.size] = {static_cast<u32>(block), blocks};
      listed.skipped[listed.size] = static_cast<u16>(skipped * Size);
      listed.wanted[listed.size] = static_cast<u16>(length * Size);
      listed.total += blocks;
      count -= static_cast<i64>(length);
      row.advance(static_cast<i64>(length));
    }
  }

  alignas(cache_line) u32 words_[4 * (max_blocks + spare_blocks)];
  const draw_source& source_;
};

struct keep_words {
  FEWBITS_INLINE void operator()(u32* /*words*/, i64 /*count*/) const {}
};

/// 16-bit draws, from the stream or from the caller. `Features` has `feature::ars` if kernels may make them.
template <unsigned Features>
class draw_buffer : public buffered_draws {
 public:
  /// Tensor `k` is fetched while the draws are made, if it is too large for the cache.
  FEWBITS_INLINE draw_buffer(const draw_source& source, i64 pass_end, int k = 0)
      : buffered_draws{{}, 0, 0, refill}, reader_(source), source_(source), pass_end_(pass_end), tensor_(k) {}

  /// Gives the span the draws for its `output`, generating more if need be, and lowers its count to those at hand.
  FEWBITS_INLINE void fill(span& part, int output = 0) {
    // A block has 8 draws, so its elements take as many bytes as one has bits.
    ahead_ = {part.at[tensor_], part.exceeds_cache ? part.bits[tensor_] : 0};
    stay_consecutive(part);
    pass_end_ = part.pass_end;
    moves_for(part.position, max_step);
    const i64 index = part.position - begin;
    part.count = lesser(part.count, greater(max_step, align_down(end - part.position, max_step)));
    // Philox prefetches the input while it works. ARS would be done before memory answered.
    const bool fetched = !source_.is_callers && source_.engine != generator::ars7;
    part.draws[output] = {draws.made == nullptr ? nullptr : draws.made + index, &keys_,
                          draws.first_block + static_cast<u32>(index >> 3), source_.has_wide_aes, fetched};
  }

 private:
  /// Shorter rows cost less through the buffer than with a call of the kernel for each.
  static constexpr i64 shortest_own_draws = 512;

  /// Lets the kernel make the draws in its registers, if a long row of the stream starts on a block here.
  FEWBITS_INLINE bool leave_to_kernel(i64 position) {
    const row_cursor row(source_.places, position);
    const auto index = static_cast<u64>(row.offset());
    const auto count = static_cast<i64>(consecutive_numbers(source_.places, row, pass_end_ - position, block_draws));
    if (index % block_draws != 0 || count < lesser(shortest_own_draws, pass_end_ - position)) return false;
    make_ars_keys(source_.seed, source_.stream, static_cast<u32>(index / block_draws >> 32), UINT64_MAX, keys_);
    draws = {nullptr, &keys_, static_cast<u32>(index / block_draws), source_.has_wide_aes, /*fetched_input=*/false};
    end = position + count;
    return true;
  }

  FEWBITS_NOINLINE static void refill(buffered_draws& buffered, i64 position) {
    auto& self = static_cast<draw_buffer&>(buffered);
    self.begin = position;
    if constexpr ((Features & feature::ars) != 0) {
      if (self.source_.is_made_by_kernels && self.leave_to_kernel(position)) return;
    }
    contiguous fresh{nullptr, lesser(self.pass_end_ - position, stream_reader<2>::capacity)};
    if (self.source_.is_callers) {
      fresh = read_some(self.source_.places, position, self.pass_end_ - position, max_step, self.reader_.buffer());
    } else {
      fresh.start = self.reader_.read(position, fresh.length, keep_words{}, self.ahead_);
    }
    self.draws.made = static_cast<const u16*>(static_cast<const void*>(fresh.start));
    self.end = position + fresh.length;
  }

  alignas(block_bytes) ars_keys keys_;
  stream_reader<2> reader_;
  const draw_source& source_;
  i64 pass_end_;
  int tensor_;
  contiguous ahead_{};
};

/// Stands in for `draw_buffer` under nearest rounding.
struct no_draws {
  FEWBITS_INLINE no_draws(const draw_source& /*source*/, i64 /*pass_end*/, int /*k*/ = 0) {}
  FEWBITS_INLINE static void fill(span& /*part*/, int /*output*/ = 0) {}
};

template <unsigned Features>
using draws_for = std::conditional_t<Features != 0, draw_buffer<Features>, no_draws>;

}  // namespace
}  // namespace fewbits::detail
