// A trial is one random test case: it makes tensors from a seed, and checks that an operation does to them exactly what
// its scalar reference does. A typical test is:
//
//   TEST_P(convert, agrees) {
//     for_lengths_and_shapes(target(), 10, [](trial& t, const fb::dims& shape) {
//       const auto in = t.input<float>(shape, content::specials);
//       const auto out = t.output<fb::bf16>(shape);
//       ASSERT_AGREES(t, convert, in, out);
//     });
//   }
#pragma once

#include <fewbits/value.hpp>
#include <functional>
#include <string>
#include <vector>

#include "patterns.hpp"
#include "targets.hpp"

/// What fills an input.
struct content {
  enum kind {
    bits,      // any pattern
    values,    // finite floats near 1, many of them on or beside a tie
    specials,  // the same, and here and there zeros, subnormals, huge numbers, infinities and NaNs
    extreme,   // finite floats of one random size, from subnormal to the largest
    scales,    // floats that suit `values`, many of them powers of two
    between,   // integers from `lowest` to `highest`
    ranges,    // valid `range`s
  };

  content(kind given) : what(given) {}
  content(std::int64_t low, std::int64_t high) : what(between), lowest(low), highest(high) {}

  kind what;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

using threads = fb::parallel<std::function<void(std::size_t, fb::task)>>;

/// Each tensor lies against a guard page or at a random alignment, with random bytes around it, so that stray reads and
/// writes show. Trials reuse the same memory, so use only one at a time.
class trial {
 public:
  /// Tensors are contiguous, unless `has_strides`. A seed that is a multiple of 3 also lowers the library's size
  /// thresholds, so that small tensors take the code for large ones.
  trial(fb::isa target, std::int64_t seed, bool has_strides = false);

  std::uint64_t random();
  /// A random number from 0 to `limit - 1`.
  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(limit));
  }
  bool one_in(std::int64_t times) { return below(times) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<std::int64_t>(choices.size()))];
  }

  /// A random shape, with lengths around those at which the library's loops change their method.
  fb::dims shape(std::int64_t min_rank = 0, std::int64_t max_elements = 5000);

  content values_or_specials() { return one_in(3) ? content::specials : content::values; }

  /// A random seed, stream and offset.
  fb::stochastic pick_stochastic();

  /// A `within` option that puts a tensor of shape `local` at a random place in a larger one.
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

  /// From now on tensors are aligned to their elements and packed outputs are contiguous, as cuda.cuh requires.
  void use_gpu_layouts() { has_gpu_layouts_ = true; }

  /// Calls `action(start, size)` for the memory of each tensor so far.
  void for_each_region(const std::function<void(unsigned char*, std::size_t)>& action) const {
    for (const region& memory : regions_) action(memory.start, memory.size);
  }

  /// Later calls get `count` threads.
  void use_threads(int count);

  /// Runs `reference`, restores the tensors, and runs `kernels`. Both must give the same status and leave the same
  /// bytes; after an error in the data, only the inputs are compared. Arguments that the reference refuses fail the
  /// test.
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

  // An element type. The library's `element_type` has internal linkage, so it cannot pass between files.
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

  fb::isa target_;
  std::int64_t seed_;
  std::uint64_t state_;
  bool has_strides_;
  bool has_gpu_layouts_ = false;
  int sign_ = 0;  // of the next ordinary values; 0 for either
  int thread_count_ = 0;
  std::vector<region> regions_;
  std::string description_;
};

/// Asserts that `fb::name(...)` does what `fb::reference::name(...)` does.
#define ASSERT_AGREES(t, name, ...)                                        \
  ASSERT_TRUE((t).agrees([&] { return fb::reference::name(__VA_ARGS__); }, \
                         [&](fb::isa forced, const threads& pool) { return fb::name(__VA_ARGS__, forced, pool); }))

/// The same without the `parallel` option. The library inlines only such calls.
#define ASSERT_AGREES_INLINED(t, name, ...)                                \
  ASSERT_TRUE((t).agrees([&] { return fb::reference::name(__VA_ARGS__); }, \
                         [&](fb::isa forced, const threads& /*pool*/) { return fb::name(__VA_ARGS__, forced); }))

/// Two steps of 64 elements, and a tail.
constexpr std::int64_t longest_tail = 131;

/// Calls `body(t, shape)` with a new trial for every length up to `longest_tail`, and then for `shapes` random shapes
/// with strides. The seeds follow from the test's name, so renaming a test changes its inputs.
void for_lengths_and_shapes(fb::isa target, int shapes, const std::function<void(trial&, const fb::dims&)>& body);
