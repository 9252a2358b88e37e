// Stages with no input, which make each element from its position in the global tensor.
#pragma once

#include "stages.hpp"

namespace fewbits::detail {
namespace {

class draws_stage final : public stage {
 public:
  draws_stage(const random_source& source, const job& work) : draws_(source, work.set) {}

  faults process(const piece& part) override {
    for (i64 done = 0; done < part.count;) {
      i64 count = part.count - done;
      const u16* const fresh = draws_.at(part.position + done, count, part.horizon);
      copy_bytes(part.at[0] + 2 * done, fresh, 2 * count);
      done += count;
    }
    return 0;
  }

 private:
  draw_buffer draws_;
};

template <class Source>
struct generating_plan {
  typename Source::plan source;
  random_source random;
  conversion_kernel* store;
};

/// `Source::read(position, count)` makes up to `Source::capacity` numbers, which the plan's kernel stores.
template <class Source>
class generating_stage final : public stage {
 public:
  generating_stage(const generating_plan<Source>& plan, const job& work)
      : source_(plan.source, plan.random, work.set), store_(plan.store), size_(work.layouts[0].bits / 8) {}

  faults process(const piece& part) override {
    for (i64 done = 0; done < part.count; done += Source::capacity) {
      const i64 position = part.position + done;
      const i64 count = lesser(Source::capacity, part.count - done);
      const byte* const numbers = source_.read(position, lesser(count, part.horizon - position));
      store_({numbers, part.at[0] + done * size_, count, nullptr, part.memory}, {});
    }
    return 0;
  }

 private:
  Source source_;
  conversion_kernel* store_;
  i64 size_;
};

/// Random fp32 numbers.
class distribution_source {
 public:
  using plan = distribution;
  static constexpr i64 capacity = stream_reader<4>::capacity;

  distribution_source(const plan& law, const random_source& random, isa set)
      : reader_(random, set), law_(law), distribute_(FEWBITS_KERNEL(set, distribute)) {}

  const byte* read(i64 position, i64 count) {
    return reader_.read(position, count, [this](u32* words, i64 length) { distribute_(words, length, law_); });
  }

 private:
  stream_reader<4> reader_;
  const distribution& law_;
  decltype(&scalar::distribute) distribute_;
};

/// One `Number`, given as its pattern, again and again.
template <class Number>
class constant_source {
 public:
  using plan = u64;
  static constexpr i64 capacity = 512;

  constant_source(plan pattern, const random_source& /*random*/, isa /*set*/) {
    for (auto& copy : copies_) copy = static_cast<unsigned_of<format<Number>::bits>>(pattern);
  }

  const byte* read(i64 /*position*/, i64 /*count*/) { return bytes_of(copies_); }

 private:
  alignas(cache_line) unsigned_of<format<Number>::bits> copies_[capacity];
};

/// The results of a user's function, as `Number`s.
template <class Function, class Number>
class function_source {
 public:
  using plan = const Function*;
  static constexpr i64 capacity = 256;

  function_source(plan function, const random_source& random, isa /*set*/)
      : function_(*function), places_(random.places) {}

  const byte* read(i64 position, i64 count) {
    row_cursor row(places_, position);
    for (i64 i = 0; i < count; ++i, row.advance(1))
      results_[i] = static_cast<Number>(function_(static_cast<u64>(row.offset())));
    return bytes_of(results_);
  }

 private:
  alignas(cache_line) Number results_[capacity] = {};
  const Function& function_;
  const layout& places_;
};

}  // namespace
}  // namespace fewbits::detail
