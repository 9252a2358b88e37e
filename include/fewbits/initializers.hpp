// Tensors that are recorded without storage, for `materialize` to fill any part of.
#pragma once

#include "detail/traits/distributions.hpp"
#include "detail/traits/tensor_traits.hpp"

namespace fewbits {

// Initialisers take PyTorch's meanings and defaults. Random ones work in fp32; docs/reference/initialisation.md has the
// steps.

/// Every element is `value`, rounded once.
struct constant {
  double value = 0;
};

/// From `lo` up to, but not including, `hi`.
struct uniform {
  double lo = 0;
  double hi = 1;
};

/// Gaussian, out to 6.55 standard deviations.
struct normal {
  double mean = 0;
  double stddev = 1;
};

/// Gaussian, limited to values from `lo` to `hi`. Either may be infinite.
struct truncated_normal {
  double mean = 0;
  double stddev = 1;
  double lo = -2;
  double hi = 2;
};

/// Which fan Kaiming's initialisers use: dimension 1 or dimension 0, times all dimensions after the second.
enum class fan { in, out };

/// Uniform within `gain * sqrt(6 / (fan_in + fan_out))` of zero.
struct xavier_uniform {
  double gain = 1;
};

/// Normal, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`.
struct xavier_normal {
  double gain = 1;
};

/// Uniform within `gain * sqrt(3 / fan)` of zero. The default gain is ReLU's.
struct kaiming_uniform {
  double gain = 1.4142135623730951;
  fan mode = fan::in;
};

/// Normal, with a standard deviation of `gain * sqrt(1 / fan)`. The default gain is ReLU's.
struct kaiming_normal {
  double gain = 1.4142135623730951;
  fan mode = fan::in;
};

/// Each element is `function(index)`, where `index` is its row-major position in the global tensor as a `uint64_t`.
/// The function may be called more than once for an element, and under `parallel` from several threads.
template <class Function>
struct from_index {
  Function function;

  FEWBITS_MEMBER explicit from_index(Function given) : function(static_cast<Function&&>(given)) {}
};

namespace detail {

enum class initializer_kind { constant, uniform, normal, truncated_normal, uniform_by_fan, normal_by_fan };

/// Any initialiser but `from_index`. Those that use fans keep the gain, then the weights of fan in and fan out.
struct initializer {
  initializer_kind kind;
  double numbers[4];
};

static constexpr initializer erase(constant c) { return {initializer_kind::constant, {c.value}}; }
static constexpr initializer erase(uniform u) { return {initializer_kind::uniform, {u.lo, u.hi}}; }
static constexpr initializer erase(normal n) { return {initializer_kind::normal, {n.mean, n.stddev}}; }
static constexpr initializer erase(truncated_normal n) {
  return {initializer_kind::truncated_normal, {n.mean, n.stddev, n.lo, n.hi}};
}
static constexpr initializer erase(xavier_uniform x) { return {initializer_kind::uniform_by_fan, {x.gain, 0.5, 0.5}}; }
static constexpr initializer erase(xavier_normal x) { return {initializer_kind::normal_by_fan, {x.gain, 0.5, 0.5}}; }
static constexpr initializer erase(initializer_kind kind, double gain, fan mode) {
  return {kind, {gain, mode == fan::in ? 1.0 : 0.0, mode == fan::out ? 1.0 : 0.0}};
}
static constexpr initializer erase(kaiming_uniform k) {
  return erase(initializer_kind::uniform_by_fan, k.gain, k.mode);
}
static constexpr initializer erase(kaiming_normal k) { return erase(initializer_kind::normal_by_fan, k.gain, k.mode); }

struct shaped {
  dims shape;  ///< Of the global tensor.

  /// The bytes that a tensor of shape `local` takes as `T`, or UINT64_MAX if that is no size.
  template <class T>
  [[nodiscard]] FEWBITS_MEMBER std::uint64_t bytes(const dims& local) const {
    u64 total = sizeof(T);
    bool fits = local.size() <= max_rank;
    for (const i64 length : local) {
      if (length == 0) return 0;
      fits = fits && length > 0 && total <= UINT64_MAX / static_cast<u64>(length);
      total *= static_cast<u64>(length);
    }
    return fits ? total : UINT64_MAX;
  }

  /// The bytes that the whole tensor takes as `T`.
  template <class T>
  [[nodiscard]] FEWBITS_MEMBER std::uint64_t bytes() const {
    return bytes<T>(shape);
  }
};

}  // namespace detail

/// What `defer` returns for every initialiser but `from_index`, so that one container can hold a whole model.
struct deferred : detail::shaped {
  detail::initializer source{};
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;

  /// Whether its values come from the random stream.
  [[nodiscard]] FEWBITS_MEMBER bool is_random() const { return source.kind != detail::initializer_kind::constant; }
};

/// What `defer` returns for `from_index`.
template <class Function>
struct deferred_function : detail::shaped {
  Function function;

  /// It draws nothing.
  [[nodiscard]] FEWBITS_MEMBER bool is_random() const { return false; }
};

/// A deferred tensor that `make_sampler` has checked and prepared for `value_at`. It is plain data, to pass to a kernel
/// by value; its members are the library's. Until it is set, every value is 0.
struct sampler {
  FEWBITS_MEMBER constexpr sampler() = default;

  detail::distribution law{};
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;
  std::uint64_t constant = 0;
  bool is_random = false;
};

/// Records a tensor of the global `shape`. Give each tensor its own `stream`, such as `stream_of` its name. The
/// arguments are checked by `materialize`.
template <class Initializer>
static deferred defer(const dims& shape, const Initializer& initializer, std::uint64_t seed, std::uint64_t stream = 0) {
  return {{shape}, detail::erase(initializer), seed, stream};
}

/// Records a constant tensor, which needs no seed.
template <class Initializer>
static deferred defer(const dims& shape, const Initializer& initializer) {
  static_assert(std::is_same_v<Initializer, constant>, "fewbits: a random initialiser needs a seed");
  return fewbits::defer(shape, initializer, 0);
}

/// Records a tensor that is a function of the index. It ignores a seed and a stream.
template <class Function>
static deferred_function<Function> defer(const dims& shape, const from_index<Function>& initializer,
                                         std::uint64_t /*seed*/ = 0, std::uint64_t /*stream*/ = 0) {
  return {{shape}, initializer.function};
}

/// A stream for the parameter called `name`: the 64-bit FNV-1a hash of its bytes, in every release.
template <class Text, class = decltype(std::declval<const Text&>().size())>
static constexpr std::uint64_t stream_of(const Text& name) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3;
  return hash;
}

/// The same for a name that ends at a zero byte.
static constexpr std::uint64_t stream_of(const char* name) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (; *name != 0; ++name) hash = (hash ^ static_cast<unsigned char>(*name)) * 0x100000001B3;
  return hash;
}

}  // namespace fewbits
