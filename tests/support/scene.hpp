// The tensors of one seeded trial, and the comparison of an operation with its reference on them.
#pragma once

#include <fewbits/value.hpp>
#include <functional>
#include <string>
#include <vector>

#include "paths.hpp"
#include "patterns.hpp"

/// What fills an input.
struct content {
  enum kind {
    bits,     // any pattern
    values,   // finite floats near 1, many of them on or beside a tie
    hostile,  // the same, and here and there zeros, subnormals, huge numbers, infinities and NaNs
    extreme,  // finite floats of one random size, from subnormal to the largest
    scales,   // floats that suit `values`, many of them powers of two
    between,  // integers from `lowest` to `highest`
    ranges,   // valid `range`s
  };

  content(kind given) : what(given) {}
  content(std::int64_t low, std::int64_t high) : what(between), lowest(low), highest(high) {}

  kind what;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

using threads = fb::parallel<std::function<void(std::size_t, fb::task)>>;

/// Each tensor lies against a guard page or at a random alignment, with random bytes around it.
class scene {
 public:
  /// Tensors are contiguous, unless the scene `has_strides`.
  scene(fb::isa set, std::int64_t seed, bool has_strides = false);

  std::uint64_t random();
  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(limit));
  }
  bool one_in(std::int64_t times) { return below(times) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<std::int64_t>(choices.size()))];
  }

  /// A shape of at least `least_rank`, with lengths around those at which the walk changes its method.
  fb::dims shape(std::int64_t least_rank = 0, std::int64_t most_elements = 5000);

  content values_or_hostile() { return one_in(3) ? content::hostile : content::values; }

  fb::stochastic dice();

  /// A box of `local` shape in a larger tensor.
  fb::within box(const fb::dims& local);

  /// An input, which even a call that fails must leave as it is.
  template <class T>
  fb::view<T> input(const fb::dims& lengths, content filling) {
    return typed<T>(place(lengths, type_of<T>(), filling, true, has_strides_));
  }

  template <class T>
  fb::view<T> output(const fb::dims& lengths, content filling = content::bits) {
    return typed<T>(place(lengths, type_of<T>(), filling, false, has_strides_));
  }

  /// An input and an output that start at one address.
  template <class In, class Out>
  std::pair<fb::view<In>, fb::view<Out>> in_place(const fb::dims& lengths, content filling) {
    const auto room = lengths.product() * (sizeof(In) < sizeof(Out) ? 8 : 2);
    In* const data = typed<In>(place(room, type_of<In>(), filling, true, false)).data();
    return {{data, lengths}, {reinterpret_cast<Out*>(data), lengths}};
  }

  /// An output that is no tensor, such as a scheme to choose.
  template <class T>
  T& object() {
    return *new (reserve(sizeof(T), alignof(T), false)) T{};
  }

  /// Later tensors are aligned to their elements, and packed outputs are contiguous.
  void suit_a_gpu() { suits_gpu_ = true; }

  /// Calls `action(start, size)` for the memory of each tensor so far.
  void for_each_region(const std::function<void(unsigned char*, std::size_t)>& action) const {
    for (const region& memory : regions_) action(memory.start, memory.size);
  }

  /// Later calls get `count` threads.
  void use_threads(int count);

  /// Whether both calls give one status and leave the same bytes. Bad arguments count as a failure.
  testing::AssertionResult agrees(const std::function<fb::status()>& reference,
                                  const std::function<fb::status(fb::isa, const threads&)>& kernels);

  /// The status of the last comparison.
  fb::status outcome;

 private:
  struct region {
    unsigned char* start;
    std::size_t size;
    bool is_input;
  };

  struct placed {
    void* data;
    fb::dims shape;
    fb::dims strides;
    std::int64_t first;
    bool is_slice;
  };

  // The library's own description has internal linkage, so it cannot pass between files.
  struct type {
    int bits;
    std::uint64_t (*from_double)(double);
    double largest;
    double smallest;
  };

  template <class T>
  static type type_of() {
    if constexpr (fb::detail::format<fb::detail::storage_t<T>>::is_float) {
      return {fb::limits<T>::bits, [](double x) { return bits_of(fb::value_cast<T>(x)); }, fb::limits<T>::max,
              fb::limits<T>::min_subnormal};
    } else {
      return {fb::detail::format<fb::detail::storage_t<T>>::bits, nullptr, 0, 0};
    }
  }

  template <class T>
  static fb::view<T> typed(const placed& where) {
    T* const data = static_cast<T*>(where.data);
    return where.is_slice ? fb::view<T>(data, where.shape, where.strides, where.first) : fb::view<T>(data, where.shape);
  }

  placed place(const fb::dims& lengths, const type& element, content filling, bool is_input, bool may_stride);
  std::int64_t choose_strides(placed& where, bool may_repeat);
  unsigned char* reserve(std::size_t size, std::size_t alignment, bool is_input);
  double ordinary_value();
  std::uint64_t pattern(const type& element, content filling, double size);
  [[nodiscard]] std::vector<std::string> snapshot() const;

  fb::isa set_;
  std::int64_t seed_;
  std::uint64_t state_;
  bool has_strides_;
  bool suits_gpu_ = false;
  int sign_ = 0;  // of the next ordinary values; 0 for either
  int thread_count_ = 0;
  std::vector<region> regions_;
  std::string description_;
};

/// Asserts that `fb::name(...)` does what `fb::reference::name(...)` does.
#define ASSERT_AGREES(trial, name, ...)                                \
  ASSERT_TRUE(                                                         \
      (trial).agrees([&] { return fb::reference::name(__VA_ARGS__); }, \
                     [&](fb::isa forced, const threads& pool) { return fb::name(__VA_ARGS__, forced, pool); }))

/// The same without `parallel`, which is when the library inlines a call.
#define ASSERT_AGREES_INLINED(trial, name, ...)                                \
  ASSERT_TRUE((trial).agrees([&] { return fb::reference::name(__VA_ARGS__); }, \
                             [&](fb::isa forced, const threads& /*pool*/) { return fb::name(__VA_ARGS__, forced); }))

/// Two steps of the widest kernel and a tail.
constexpr std::int64_t longest_tail = 131;

/// Calls `trial(scene, shape)` for every length up to `longest_tail`, and then for `shapes` random shapes with strides.
void for_lengths_and_shapes(fb::isa set, int shapes, const std::function<void(scene&, const fb::dims&)>& trial);
