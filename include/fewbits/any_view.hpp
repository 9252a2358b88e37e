// Tensors whose element type is known only at run time, as it is in an inference runtime.
#pragma once

#include "detail/traits/format.hpp"
#include "ggml_blocks.hpp"
#include "status.hpp"
#include "view.hpp"

namespace fewbits {
namespace detail {

struct any_access;

template <class Storage>
inline constexpr dtype dtype_of_storage = dtype::unknown;
#define FEWBITS_ROW(label, type, extra) \
  template <>                           \
  inline constexpr dtype dtype_of_storage<type> = dtype::label;
FEWBITS_DTYPES(FEWBITS_ROW, ~)
#undef FEWBITS_ROW

}  // namespace detail

/// The dtype of `T`, which may be const or a foreign type that `storage_traits` admits; else `dtype::unknown`.
template <class T>
inline constexpr dtype dtype_of = detail::dtype_of_storage<detail::storage_t<T>>;

/// A `view` that keeps its element type as data. One made from a pointer to const is read-only.
class any_view {
 public:
  /// No elements, of no type.
  FEWBITS_MEMBER constexpr any_view() = default;

  /// A whole row-major tensor of `element`s; the pointer's own type says only whether they may be written.
  template <class Pointee>
  FEWBITS_MEMBER constexpr any_view(dtype element, Pointee* data, const dims& shape)
      : layout_(data, shape), type_(element), is_read_only_(std::is_const_v<Pointee>) {}

  /// A slice, with `strides` and `first` counted in `element`s as for `view`.
  template <class Pointee>
  FEWBITS_MEMBER constexpr any_view(dtype element, Pointee* data, const dims& shape, const dims& strides,
                                    std::int64_t first = 0)
      : layout_(data, shape, strides, first), type_(element), is_read_only_(std::is_const_v<Pointee>) {}

  /// Forgets the static type.
  template <class T>
  FEWBITS_MEMBER constexpr any_view(const view<T>& typed)
      : layout_(retyped<const void>(typed)), type_(dtype_of<T>), is_read_only_(std::is_const_v<T>) {}

  [[nodiscard]] FEWBITS_MEMBER constexpr dtype type() const { return type_; }
  [[nodiscard]] FEWBITS_MEMBER constexpr bool is_read_only() const { return is_read_only_; }
  [[nodiscard]] FEWBITS_MEMBER constexpr const dims& shape() const { return layout_.shape(); }

  /// The number of elements.
  [[nodiscard]] FEWBITS_MEMBER constexpr std::uint64_t size() const { return layout_.size(); }

  /// Sets `typed` to the same tensor. Leaves it alone and returns `errc::unsupported_type` if the elements are not
  /// `T`s, or `errc::read_only` if they are read-only and `T` is not const.
  template <class T>
  FEWBITS_MEMBER constexpr status get(view<T>& typed) const {
    static_assert(dtype_of<T> != dtype::unknown, "fewbits: this is not an element type");
    if (type_ != dtype_of<T>) return errc::unsupported_type;
    if (is_read_only_ && !std::is_const_v<T>) return errc::read_only;
    typed = retyped<T>(layout_);
    return {};
  }

 private:
  friend struct detail::any_access;

  template <class To, class From>
  FEWBITS_MEMBER static constexpr view<To> retyped(const view<From>& from) {
    auto* data = static_cast<To*>(const_cast<void*>(static_cast<const void*>(from.data())));
    return from.is_slice() ? view<To>(data, from.shape(), from.strides(), from.first()) : view<To>(data, from.shape());
  }

  view<const void> layout_;
  dtype type_ = dtype::unknown;
  bool is_read_only_ = false;
};

/// Returns `action(view<T>)`, a status, for the first listed `T` that is the tensor's type, and
/// `errc::unsupported_type` if none is. List an input's types as const. Only the listed types are compiled.
template <class T, class... Others, class Action>
static status visit(const any_view& tensor, Action&& action) {
  constexpr bool gives_status = std::is_convertible_v<decltype(action(std::declval<view<T>&>())), status>;
  static_assert(gives_status, "fewbits: visit's action must return a status");
  if constexpr (!gives_status) {
    return {};
  } else if (tensor.type() == dtype_of<T>) {
    view<T> typed;
    FEWBITS_TRY(tensor.get(typed));
    return action(typed);
  } else if constexpr (sizeof...(Others) > 0) {
    return fewbits::visit<Others...>(tensor, action);
  } else {
    return errc::unsupported_type;
  }
}

}  // namespace fewbits
