// Recognises the two kinds of tensor argument, containers and views, and erases their element type.
#pragma once

#include "../../view.hpp"
#include "format.hpp"

namespace fewbits::detail {

template <class T>
using bare_t = std::remove_cv_t<std::remove_reference_t<T>>;

template <class T>
inline constexpr bool is_view = false;
template <class T>
inline constexpr bool is_view<view<T>> = true;

struct not_a_tensor {};

/// An Eigen map that was given no strides.
template <class T, class = void>
inline constexpr bool is_unstrided_map = false;
template <template <class, int, class> class Map, class Plain, int Alignment, class Strides>
inline constexpr bool
    is_unstrided_map<Map<Plain, Alignment, Strides>, std::void_t<decltype(Strides::OuterStrideAtCompileTime)>> =
        int{Strides::OuterStrideAtCompileTime} == 0 && int{Strides::InnerStrideAtCompileTime} == 0;

/// Eigen's blocks and column-major matrices have `data()` and `size()` like a container, but are not contiguous in
/// row-major order.
template <class T, class = void>
inline constexpr bool hides_strides = false;
template <class T>
inline constexpr bool hides_strides<T, std::void_t<typename T::PlainObject, decltype(T::InnerStrideAtCompileTime)>> =
    int{T::IsVectorAtCompileTime} != 0
        ? int{T::InnerStrideAtCompileTime} != 1
        : int{T::IsRowMajor} == 0 || !(std::is_base_of_v<typename T::PlainObject, T> || is_unstrided_map<T>);

template <class Tensor>
static constexpr bool check_contiguous() {
  static_assert(!hides_strides<bare_t<Tensor>>,
                "fewbits: this Eigen object may have strides: pass view_of(it), from interop/eigen.hpp");
  return true;
}

template <class Tensor, class = void>
struct tensor_traits {
  using pointee = not_a_tensor;
};

template <class Tensor>
struct tensor_traits<
    Tensor, std::void_t<decltype(std::declval<Tensor&>().size()), decltype(sizeof(*std::declval<Tensor&>().data()))>> {
  using pointee = std::remove_pointer_t<decltype(std::declval<Tensor&>().data())>;
  static_assert(check_contiguous<Tensor>());
};

template <class Tensor>
using pointee_t = typename tensor_traits<std::remove_reference_t<Tensor>>::pointee;

template <class Tensor>
using element_t = storage_t<pointee_t<Tensor>>;

template <class Tensor>
constexpr bool is_tensor = !std::is_same_v<pointee_t<Tensor>, not_a_tensor>;

template <class Tensor>
constexpr bool is_writable = !std::is_const_v<pointee_t<Tensor>>;

/// An unchecked tensor argument. It points into the view that it describes.
struct tensor {
  byte* data;
  i64 first;            // the offset of the first element, in elements
  u64 size;             // of a container, in elements
  const dims* shape;    // null for a container
  const dims* strides;  // null unless a slice
  int bits;             // of one element
};

struct view_access {
  template <class T>
  FEWBITS_MEMBER static const dims* strides(const view<T>& source) {
    return source.is_slice_ ? &source.strides_ : nullptr;
  }
};

template <class Tensor>
FEWBITS_MEMBER tensor describe(Tensor& source) {
  constexpr int bits = format<element_t<Tensor>>::bits;
  auto* data = static_cast<byte*>(const_cast<void*>(static_cast<const void*>(source.data())));
  if constexpr (is_view<bare_t<Tensor>>) {
    return {data, source.first(), 0, &source.shape(), view_access::strides(source), bits};
  } else {
    return {data, 0, static_cast<u64>(source.size()) * (bits < 8 ? 8 / bits : 1), nullptr, nullptr, bits};
  }
}

}  // namespace fewbits::detail
