// Views of std::mdspan and of anything with its interface, such as Kokkos's and CCCL's. It includes none of them.
#pragma once

#include "../view.hpp"

namespace fewbits {
namespace detail {

template <class Mdspan, std::size_t... Dimensions>
static view<typename Mdspan::element_type> view_of_mdspan(const Mdspan& source,
                                                          std::index_sequence<Dimensions...> /*dimensions*/) {
  const dims shape(source.extent(Dimensions)...);
  // An empty mapping has no first element to ask about.
  if (((source.extent(Dimensions) == 0) || ...)) return {source.data_handle(), shape};
  const auto first = source.mapping()(static_cast<typename Mdspan::index_type>(0 * Dimensions)...);
  return {source.data_handle(), shape, dims(source.stride(Dimensions)...), static_cast<std::int64_t>(first)};
}

}  // namespace detail

/// The same elements as `source`, whose layout must be strided and whose accessor must be a plain pointer's.
template <class Mdspan, class = typename Mdspan::mapping_type, class Element = typename Mdspan::element_type>
static view<Element> view_of(const Mdspan& source) {
  static_assert(Mdspan::rank() <= max_rank, "fewbits: an mdspan's rank is at most 8");
  static_assert(Mdspan::is_always_strided(), "fewbits: an mdspan's layout must be strided");
  static_assert(std::is_same_v<typename Mdspan::data_handle_type, Element*> &&
                    std::is_same_v<typename Mdspan::reference, Element&>,
                "fewbits: an mdspan's accessor must use plain pointers and references");
  return detail::view_of_mdspan(source, std::make_index_sequence<Mdspan::rank()>{});
}

}  // namespace fewbits
