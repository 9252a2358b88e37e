// How schemes and options hold the caller's arrays, so that a temporary container does not die before they do.
// Throughout, `Tensor` is deduced from a forwarding reference: it is a reference unless the argument is a temporary.
#pragma once

#include <new>

#include "tensor_traits.hpp"

namespace fewbits::detail {

template <class Tensor>
using if_container = std::enable_if_t<is_tensor<Tensor> && !is_view<bare_t<Tensor>>, int>;

/// `std::span` and its likes.
template <class T, class = void>
inline constexpr bool is_span = false;
template <class T>
inline constexpr bool is_span<T, std::void_t<typename T::element_type>> = std::is_trivially_destructible_v<T>;

template <class Tensor>
constexpr bool may_own_and_die = !std::is_reference_v<Tensor> && !is_span<bare_t<Tensor>>;

// On a public constructor where possible, because compilers are silent inside a header that is installed.
#define FEWBITS_NOT_KEPT \
  [[deprecated("fewbits: this temporary container cannot be kept, and dies with the statement: give it a name")]]

template <class Tensor>
FEWBITS_NOT_KEPT FEWBITS_MEMBER void warn_of_temporary() {}

/// A container's memory.
template <class T>
struct borrowed {
  T* start;
  std::size_t length;

  [[nodiscard]] FEWBITS_MEMBER T* data() const { return start; }
  [[nodiscard]] FEWBITS_MEMBER std::size_t size() const { return length; }
};

/// The container itself. As with a borrowed one, choosing writes to it through a const scheme.
template <class Tensor>
struct owned {
  mutable bare_t<Tensor> container;

  [[nodiscard]] FEWBITS_MEMBER pointee_t<Tensor>* data() const { return static_cast<Tensor&>(container).data(); }
  [[nodiscard]] FEWBITS_MEMBER std::size_t size() const { return static_cast<std::size_t>(container.size()); }
};

template <class Tensor>
constexpr bool is_moved_in = may_own_and_die<Tensor>&& std::is_convertible_v<Tensor&&, bare_t<Tensor>>;

template <class Tensor>
using held_t = std::conditional_t<is_view<bare_t<Tensor>>, bare_t<Tensor>,
                                  std::conditional_t<is_moved_in<Tensor>, owned<Tensor>, borrowed<pointee_t<Tensor>>>>;

/// For a scheme, whose type follows that of its arrays.
template <class Tensor>
FEWBITS_MEMBER held_t<Tensor> hold(Tensor& source) {
  if constexpr (is_view<bare_t<Tensor>>) {
    // Built anew, which the compiler does in place. Copying the bytes of a view that was just made stalls the CPU.
    if (source.is_slice() || source.shape().size() != 1) return source;
    return {source.data(), source.shape()[0]};
  } else if constexpr (is_moved_in<Tensor>) {
    return {static_cast<Tensor&&>(source)};
  } else {
    if constexpr (may_own_and_die<Tensor>) warn_of_temporary<Tensor>();
    return {source.data(), static_cast<std::size_t>(source.size())};
  }
}

template <class T, class = void>
inline constexpr bool has_allocator = false;
template <class T>
inline constexpr bool has_allocator<T, std::void_t<typename T::allocator_type>> = true;

template <class T, class = void>
inline constexpr bool is_std_array = false;
template <class T>
inline constexpr bool is_std_array<T, std::void_t<decltype(std::tuple_size<T>::value)>> = true;

/// Whether the elements certainly die with the scheme. Any other container that it keeps may be a handle.
template <class Held>
inline constexpr bool owns_elements = false;
template <class Tensor>
inline constexpr bool owns_elements<owned<Tensor>> = has_allocator<bare_t<Tensor>> || is_std_array<bare_t<Tensor>>;

// `per_tensor` copies an element only if it dies with its container, because choosing must write through a handle.

/// A temporary with a destructor and no allocator may be an owner or a handle.
template <class Tensor>
constexpr bool is_of_unknown_life =
    may_own_and_die<Tensor> && !has_allocator<bare_t<Tensor>> && !std::is_trivially_destructible_v<Tensor>;

template <class Tensor>
FEWBITS_MEMBER bool takes_elements_away(Tensor& source) {
  const auto start = reinterpret_cast<std::uintptr_t>(&reinterpret_cast<const byte&>(source));
  const bool are_inside = reinterpret_cast<std::uintptr_t>(source.data()) - start < sizeof(Tensor);
  return !std::is_reference_v<Tensor> && (has_allocator<bare_t<Tensor>> || are_inside);
}

/// For `noise`, which is one type: room for a container the size of a few pointers, such as a vector.
class kept_draws {
 public:
  static constexpr std::size_t capacity = 64;

  template <class Tensor>
  static constexpr bool must_let_die =
      may_own_and_die<Tensor> && !(std::is_copy_constructible_v<bare_t<Tensor>> && sizeof(Tensor) <= capacity &&
                                   alignof(Tensor) <= alignof(std::max_align_t));

  FEWBITS_MEMBER kept_draws() = default;
  FEWBITS_MEMBER ~kept_draws() { clear(); }
  kept_draws(const kept_draws&) = delete;
  kept_draws& operator=(const kept_draws&) = delete;

  /// Returns the container to view: `source`, or what it was moved into. Nothing may be kept yet.
  template <class Tensor>
  FEWBITS_MEMBER const bare_t<Tensor>& keep(Tensor& source) {
    using container = bare_t<Tensor>;
    if constexpr (may_own_and_die<Tensor> && !must_let_die<Tensor>) {
      const container* const kept = ::new (static_cast<void*>(room_)) container(static_cast<Tensor&&>(source));
      copy_ = [](const void* from, void* to) -> const u16* {
        const container* const twin = ::new (to) container(*static_cast<const container*>(from));
        return twin->data();
      };
      destroy_ = [](void* room) { static_cast<container*>(room)->~container(); };
      start_ = kept->data();
      return *kept;
    } else {
      return source;
    }
  }

  /// Becomes a copy of `other`. Returns `draws`, moved over to the copy if they are the ones that `other` keeps.
  FEWBITS_MEMBER view<const u16> copy(const kept_draws& other, const view<const u16>& draws) {
    if (other.start_ == nullptr || draws.data() != other.start_) return draws;
    clear();
    start_ = other.copy_(other.room_, room_);
    copy_ = other.copy_;
    destroy_ = other.destroy_;
    if (draws.is_slice()) return {start_, draws.shape(), draws.strides(), draws.first()};
    return {start_, draws.shape()};
  }

 private:
  FEWBITS_MEMBER void clear() {
    if (destroy_ != nullptr) destroy_(room_);
    destroy_ = nullptr;
    start_ = nullptr;
  }

  alignas(std::max_align_t) byte room_[capacity];
  const u16* start_ = nullptr;
  const u16* (*copy_)(const void* from, void* to) = nullptr;
  void (*destroy_)(void* room) = nullptr;
};

}  // namespace fewbits::detail
