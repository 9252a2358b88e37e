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

/// Whether the argument is a temporary whose elements may be destroyed with it.
template <class Tensor>
constexpr bool may_be_owning_temporary = !std::is_reference_v<Tensor> && !is_span<bare_t<Tensor>>;

// Put this on a public constructor where possible. Compilers suppress the warning if the use is in a system header, as
// an installed one may be.
#define FEWBITS_NOT_KEPT \
  [[deprecated("fewbits: this temporary container cannot be kept, and dies with the statement: give it a name")]]

template <class Tensor>
FEWBITS_NOT_KEPT FEWBITS_MEMBER void warn_of_temporary() {}

/// Points into a container that the caller keeps alive.
template <class T>
struct borrowed {
  T* start;
  std::size_t length;

  [[nodiscard]] FEWBITS_MEMBER T* data() const { return start; }
  [[nodiscard]] FEWBITS_MEMBER std::size_t size() const { return length; }
};

/// Holds a temporary container by value. It is mutable because choosing qparams writes through a const scheme, as it
/// does to a borrowed container.
template <class Tensor>
struct owned {
  mutable bare_t<Tensor> container;

  [[nodiscard]] FEWBITS_MEMBER pointee_t<Tensor>* data() const { return static_cast<Tensor&>(container).data(); }
  [[nodiscard]] FEWBITS_MEMBER std::size_t size() const { return static_cast<std::size_t>(container.size()); }
};

template <class Tensor>
constexpr bool is_moved_in = may_be_owning_temporary<Tensor>&& std::is_convertible_v<Tensor&&, bare_t<Tensor>>;

template <class Tensor>
using held_t = std::conditional_t<is_view<bare_t<Tensor>>, bare_t<Tensor>,
                                  std::conditional_t<is_moved_in<Tensor>, owned<Tensor>, borrowed<pointee_t<Tensor>>>>;

/// What a scheme stores for an array: a copy of a view, a moved temporary, or a pointer into a named container.
template <class Tensor>
FEWBITS_MEMBER held_t<Tensor> hold(Tensor& source) {
  if constexpr (is_view<bare_t<Tensor>>) {
    // A one-dimensional view is constructed again, which the compiler does in place. Copying the bytes of a view that
    // was just written stalls the CPU.
    if (source.is_slice() || source.shape().size() != 1) return source;
    return {source.data(), source.shape()[0]};
  } else if constexpr (is_moved_in<Tensor>) {
    return {static_cast<Tensor&&>(source)};
  } else {
    if constexpr (may_be_owning_temporary<Tensor>) warn_of_temporary<Tensor>();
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

/// Whether the elements are certainly destroyed with the scheme. Any other container that a scheme holds may be a
/// handle to memory that lives on.
template <class Held>
inline constexpr bool owns_elements = false;
template <class Tensor>
inline constexpr bool owns_elements<owned<Tensor>> = has_allocator<bare_t<Tensor>> || is_std_array<bare_t<Tensor>>;

// `per_tensor` copies its element only if that would be destroyed with a temporary container. Otherwise it keeps a
// pointer, so that choosing qparams writes to the memory behind a handle.

/// A temporary with a destructor and no allocator may be an owner or a handle.
template <class Tensor>
constexpr bool is_of_unknown_life =
    may_be_owning_temporary<Tensor> && !has_allocator<bare_t<Tensor>> && !std::is_trivially_destructible_v<Tensor>;

/// Whether `source` is a temporary that owns its elements: it has an allocator, or they lie inside it.
template <class Tensor>
FEWBITS_MEMBER bool takes_elements_away(Tensor& source) {
  const auto start = reinterpret_cast<std::uintptr_t>(&reinterpret_cast<const byte&>(source));
  const bool are_inside = reinterpret_cast<std::uintptr_t>(source.data()) - start < sizeof(Tensor);
  return !std::is_reference_v<Tensor> && (has_allocator<bare_t<Tensor>> || are_inside);
}

/// Keeps a temporary container of draws alive for the `noise` option. That option is not a template, so this erases the
/// container's type. It has room for one the size of a few pointers, such as a vector.
class kept_draws {
 public:
  static constexpr std::size_t capacity = 64;

  /// Whether the argument is a temporary that cannot be stored here.
  template <class Tensor>
  static constexpr bool must_let_die =
      may_be_owning_temporary<Tensor> && !(std::is_copy_constructible_v<bare_t<Tensor>> && sizeof(Tensor) <= capacity &&
                                           alignof(Tensor) <= alignof(std::max_align_t));

  FEWBITS_MEMBER kept_draws() = default;
  FEWBITS_MEMBER ~kept_draws() { clear(); }
  kept_draws(const kept_draws&) = delete;
  kept_draws& operator=(const kept_draws&) = delete;

  /// Returns the container to view: `source`, or what it was moved into. Nothing may be kept yet.
  template <class Tensor>
  FEWBITS_MEMBER const bare_t<Tensor>& keep(Tensor& source) {
    using container = bare_t<Tensor>;
    if constexpr (may_be_owning_temporary<Tensor> && !must_let_die<Tensor>) {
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
