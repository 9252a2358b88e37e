// Random numbers for consecutive positions, made a few at a time so that they stay in the first cache.
#pragma once

#include "../describe/randomness.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 block_bytes = 16;

inline philox_input make_philox_input(u64 seed, u64 stream, int rounds) {
  philox_input input{};
  for (u32 round = 0; round < 10; ++round) {
    input.keys[round][0] = static_cast<u32>(seed) + round * 0x9E3779B9;
    input.keys[round][1] = static_cast<u32>(seed >> 32) + round * 0xBB67AE85;
  }
  input.stream_low = static_cast<u32>(stream);
  input.stream_high = static_cast<u32>(stream >> 32);
  input.rounds = rounds;
  return input;
}

/// Reads the stream as numbers of `Size` bytes. Elements that are neighbours in the global tensor share blocks.
template <int Size>
class stream_reader {
 public:
  /// The most numbers in one call: whole batches of blocks on every layer.
  static constexpr i64 capacity = 128 * block_bytes / Size;

  stream_reader(const random_source& source, isa set)
      : places_(source.places),
        input_(make_philox_input(source.seed, source.stream, source.rounds)),
        philox_(FEWBITS_KERNEL(set, philox)) {}

  /// The numbers for `count` positions, readable to a whole granule. `transform(words, count)` sees whole blocks.
  template <class Transform>
  FEWBITS_NOINLINE byte* read(i64 position, i64 count, Transform transform) {
    row_cursor row(places_, position);
    byte* start = nullptr;
    byte* filled = bytes_of(words_);
    while (count > 0) {
      u32* const fresh = words_ + align_up(filled - bytes_of(words_), block_bytes) / 4;
      const int run_count = list_runs(row, count, max_blocks - (fresh - words_) / 4);
      philox_(input_, blocks_, run_count, fresh);
      transform(fresh, 4 * listed_blocks_);
      byte* from = bytes_of(fresh);
      if (start == nullptr) start = filled = from + wanted_[0].skipped;
      for (int i = 0; i < run_count; ++i) {
        if (filled != from + wanted_[i].skipped) std::memmove(filled, from + wanted_[i].skipped, wanted_[i].length);
        filled += wanted_[i].length;
        from += blocks_[i].count * block_bytes;
      }
    }
    return start;
  }

  void look_ahead(lookahead wanted) { input_.ahead = wanted; }

  /// For a caller who has the numbers already.
  byte* buffer() { return bytes_of(words_); }

 private:
  static constexpr u64 per_block = block_bytes / Size;
  static constexpr int max_runs = 64;

  /// The bytes of a run of blocks that belong to elements.
  struct wanted_bytes {
    u16 skipped;
    u16 length;
  };

  /// Lists the blocks of as many of `count` elements as share the counter's high word and fit `room`.
  FEWBITS_INLINE int list_runs(row_cursor& row, i64& count, i64 room) {
    int runs = 0;
    listed_blocks_ = 0;
    input_.block_high = static_cast<u32>(static_cast<u64>(row.offset()) / per_block >> 32);
    for (; count > 0 && runs < max_runs; ++runs) {
      const auto index = static_cast<u64>(row.offset());
      const u64 block = index / per_block;
      const u64 skipped = index % per_block;
      const u64 before_wrap = ((u64{1} << 32) - static_cast<u32>(block)) * per_block - skipped;
      const u64 length =
          lesser(before_wrap, static_cast<u64>(row_stride(places_) == 1 ? lesser(count, row.left()) : 1));
      const auto blocks = static_cast<u32>((skipped + length + per_block - 1) / per_block);
      if (block >> 32 != input_.block_high || listed_blocks_ + blocks > room) break;
      blocks_[runs] = {static_cast<u32>(block), blocks};
      wanted_[runs] = {static_cast<u16>(skipped * Size), static_cast<u16>(length * Size)};
      listed_blocks_ += blocks;
      count -= static_cast<i64>(length);
      row.advance(static_cast<i64>(length));
    }
    return runs;
  }

  alignas(cache_line) u32 words_[4 * (max_blocks + spare_blocks)];
  const layout& places_;
  philox_input input_;
  decltype(&scalar::philox) philox_;
  i64 listed_blocks_ = 0;
  block_run blocks_[max_runs];
  wanted_bytes wanted_[max_runs];
};

/// The elements of operand `k` from `start`, if the job is too large for the cache.
FEWBITS_INLINE lookahead elements_ahead(const job& work, int k, const byte* start) {
  return {address_of(start), static_cast<u64>(work.is_uncached ? work.layouts[k].bits : 0)};  // 8 draws to a block
}

/// 16-bit draws, from the stream or from the caller.
class draw_buffer {
 public:
  draw_buffer(const random_source& source, isa set) : reader_(source, set), source_(source) {}

  /// The draws from `position`. Lowers `count`, a whole number of granules, to what is at hand.
  FEWBITS_INLINE const u16* at(i64 position, i64& count, i64 horizon, lookahead ahead = {}) {
    if (position < begin_ || position + granule > end_) refill(position, horizon, ahead);
    count = lesser(count, greater(granule, align_down(end_ - position, granule)));
    return static_cast<const u16*>(static_cast<const void*>(start_ + 2 * (position - begin_)));
  }

 private:
  FEWBITS_NOINLINE void refill(i64 position, i64 horizon, lookahead ahead) {
    span fresh{nullptr, lesser(horizon - position, reader_.capacity)};
    if (source_.is_callers) {
      fresh = read_some(source_.places, position, horizon - position, reader_.buffer(), reader_.capacity);
    } else {
      reader_.look_ahead(ahead);
      fresh.start = reader_.read(position, fresh.length, [](u32* /*words*/, i64 /*count*/) {});
    }
    start_ = fresh.start;
    begin_ = position;
    end_ = position + fresh.length;
  }

  stream_reader<2> reader_;
  const random_source& source_;
  const byte* start_ = nullptr;
  i64 begin_ = 0;
  i64 end_ = 0;
};

/// Stands in for `draw_buffer` under nearest rounding.
struct no_draws {
  no_draws(const random_source& /*source*/, isa /*set*/) {}
  FEWBITS_INLINE static const u16* at(i64 /*position*/, i64& /*count*/, i64 /*horizon*/, lookahead /*ahead*/) {
    return nullptr;
  }
};

template <bool Stochastic>
using draws_for = std::conditional_t<Stochastic, draw_buffer, no_draws>;

}  // namespace
}  // namespace fewbits::detail
