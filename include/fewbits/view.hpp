// Shapes, and tensors in memory that someone else owns.
#pragma once

#include <type_traits>
#include <utility>

#include "detail/platform/compiler.hpp"

namespace fewbits {
namespace detail {
struct view_access;
}

/// The most dimensions that a tensor or a mesh may have.
constexpr std::size_t max_rank = 8;

/// A shape, strides or offsets, counted in elements. A list longer than `max_rank` keeps its length, so that the
/// operation that receives it reports `errc::rank_too_large`.
class dims {
 public:
  /// Rank 0.
  FEWBITS_MEMBER constexpr dims() = default;

  /// From integers of any types.
  template <class... Integers, std::enable_if_t<(std::is_integral_v<Integers> && ...), int> = 0>
  FEWBITS_MEMBER constexpr dims(Integers... values) {
    (push_back(static_cast<std::int64_t>(values)), ...);
  }

  /// From a container or an initializer list of integers.
  template <class Container, class Value = std::decay_t<decltype(*std::declval<const Container&>().begin())>,
            std::enable_if_t<std::is_integral_v<Value>, int> = 0>
  FEWBITS_MEMBER constexpr dims(const Container& values) {
    for (const Value value : values) push_back(static_cast<std::int64_t>(value));
  }

  /// From an array of integers.
  template <class Integer, std::size_t Rank, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  FEWBITS_MEMBER constexpr explicit dims(Integer (&values)[Rank]) : dims(from(values, Rank)) {}

  /// From `rank` integers at `values`.
  template <class Integer, class Rank>
  FEWBITS_MEMBER static constexpr dims from(const Integer* values, Rank rank) {
    dims result;
    for (Rank i = 0; i < rank && result.size_ <= max_rank; ++i) result.push_back(static_cast<std::int64_t>(values[i]));
    return result;
  }

  /// Adds a last dimension.
  FEWBITS_MEMBER constexpr void push_back(std::int64_t value) {
    if (size_ < max_rank) values_[size_] = value;
    ++size_;
  }

  /// The rank.
  [[nodiscard]] FEWBITS_MEMBER constexpr std::size_t size() const { return size_; }

  /// The product of the entries modulo 2^64: a shape's number of elements.
  [[nodiscard]] FEWBITS_MEMBER constexpr std::uint64_t product() const {
    std::uint64_t result = 1;
    for (const std::int64_t value : *this) result *= static_cast<std::uint64_t>(value);
    return result;
  }

  /// Entry `i`, which must be under `size()` and `max_rank`.
  template <class Integer>
  FEWBITS_MEMBER constexpr std::int64_t operator[](Integer i) const {
    return values_[i];
  }
  template <class Integer>
  FEWBITS_MEMBER constexpr std::int64_t& operator[](Integer i) {
    return values_[i];
  }

  [[nodiscard]] FEWBITS_MEMBER constexpr const std::int64_t* data() const { return values_; }
  [[nodiscard]] FEWBITS_MEMBER constexpr const std::int64_t* begin() const { return values_; }
  [[nodiscard]] FEWBITS_MEMBER constexpr const std::int64_t* end() const {
    return values_ + (size_ < max_rank ? size_ : max_rank);
  }

  FEWBITS_MEMBER constexpr bool operator==(const dims& other) const {
    bool same = size_ == other.size_;
    for (std::size_t i = 0; same && i < size_ && i < max_rank; ++i) same = values_[i] == other.values_[i];
    return same;
  }
  FEWBITS_MEMBER constexpr bool operator!=(const dims& other) const { return !(*this == other); }

 private:
  std::int64_t values_[max_rank] = {};
  std::size_t size_ = 0;
};

/// A tensor of `T` that owns nothing. It is checked by the operation that receives it, not when it is made.
template <class T>
class view {
 public:
  using element_type = T;

  /// No elements.
  FEWBITS_MEMBER constexpr view() : shape_(0) {}

  /// A whole row-major tensor. If it is packed and ends inside a byte, writing it clears the rest of that byte.
  FEWBITS_MEMBER constexpr view(T* data, const dims& shape) : data_(data), shape_(shape) {}

  /// A slice, whose element (i, j, ...) lies `first + i * strides[0] + j * strides[1] + ...` elements from `data`.
  /// Strides may be negative, and zero in an input. Writing a packed slice changes only its own bits.
  FEWBITS_MEMBER constexpr view(T* data, const dims& shape, const dims& strides, std::int64_t first = 0)
      : data_(data), shape_(shape), strides_(strides), first_(first), is_slice_(true) {}

  /// Adds const.
  template <class Mutable, std::enable_if_t<std::is_same_v<const Mutable, T>, int> = 0>
  FEWBITS_MEMBER constexpr view(const view<Mutable>& other)
      : data_(other.data_),
        shape_(other.shape_),
        strides_(other.strides_),
        first_(other.first_),
        is_slice_(other.is_slice_) {}

  [[nodiscard]] FEWBITS_MEMBER constexpr T* data() const { return data_; }
  [[nodiscard]] FEWBITS_MEMBER constexpr const dims& shape() const { return shape_; }

  /// The number of elements.
  [[nodiscard]] FEWBITS_MEMBER constexpr std::uint64_t size() const { return shape_.product(); }

  /// Whether strides were given.
  [[nodiscard]] FEWBITS_MEMBER constexpr bool is_slice() const { return is_slice_; }

  /// How many elements lie between `data()` and the first one.
  [[nodiscard]] FEWBITS_MEMBER constexpr std::int64_t first() const { return first_; }

  /// The given strides, or row-major ones.
  [[nodiscard]] FEWBITS_MEMBER constexpr dims strides() const {
    if (is_slice_ || shape_.size() > max_rank) return strides_;
    dims result = shape_;
    std::uint64_t stride = 1;
    for (std::size_t d = shape_.size(); d-- > 0;) {
      result[d] = static_cast<std::int64_t>(stride);
      stride *= static_cast<std::uint64_t>(shape_[d]);
    }
    return result;
  }

 private:
  template <class>
  friend class view;
  friend struct detail::view_access;

  T* data_ = nullptr;
  dims shape_;
  dims strides_;
  std::int64_t first_ = 0;
  bool is_slice_ = false;
};

}  // namespace fewbits
