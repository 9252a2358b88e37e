// Which group each element belongs to. Every grouping cuts the tensor into boxes, which are numbered row-major.
#pragma once

#include "../detail/describe/groups.hpp"
#include "elements.hpp"

namespace fewbits::detail::spec {
namespace {

class boxes {
 public:
  boxes() = default;

  /// `by` is checked.
  boxes(const grouping& by, const dims& shape) : shape_(shape), sides_(shape), counts_(shape) {
    const auto rank = static_cast<i64>(shape.size());
    for (i64 d = 0; d < rank; ++d) {
      switch (by.kind) {
        case grouping_kind::tensor: break;
        case grouping_kind::channel: sides_[d] = d == by.axis ? 1 : shape[d]; break;
        case grouping_kind::token: sides_[d] = d == rank - 1 ? shape[d] : 1; break;
        case grouping_kind::block: sides_[d] = d == by.axis ? by.rows : 1; break;
        case grouping_kind::tile: sides_[d] = d == rank - 1 ? by.columns : d == rank - 2 ? by.rows : 1; break;
      }
      counts_[d] = divide_up(shape[d], greater<i64>(sides_[d], 1));
    }
  }

  [[nodiscard]] i64 group_of(i64 i) const {
    const dims indices = indices_of(i, shape_);
    i64 group = 0;
    for (std::size_t d = 0; d < shape_.size(); ++d) group = group * counts_[d] + indices[d] / sides_[d];
    return group;
  }

  /// Calls `action(i)` for each element of a group.
  template <class Action>
  void for_each_in(i64 group, Action action) const {
    if (shape_.product() == 0) return;
    const dims corner = indices_of(group, counts_);
    dims sides = sides_;
    for (std::size_t d = 0; d < shape_.size(); ++d) sides[d] = lesser(sides_[d], shape_[d] - corner[d] * sides_[d]);
    for (i64 k = 0; k < static_cast<i64>(sides.product()); ++k) {
      const dims inside = indices_of(k, sides);
      i64 i = 0;
      for (std::size_t d = 0; d < shape_.size(); ++d) i = i * shape_[d] + corner[d] * sides_[d] + inside[d];
      action(i);
    }
  }

 private:
  dims shape_;
  dims sides_;
  dims counts_;
};

}  // namespace
}  // namespace fewbits::detail::spec
