#include "layout.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace fuzz {
namespace {

namespace fb = fewbits;

constexpr std::int64_t usual_elements = 1500;
constexpr std::int64_t most_elements = 300000;

// Each element has a place of its own: the dimensions nest in some order, with gaps, in either direction.
fb::dims nested_strides(choices& in, const fb::dims& shape) {
  std::array<std::size_t, fb::max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  fb::dims strides = shape;
  std::int64_t stride = 1;
  for (std::size_t left = shape.size(); left > 0; --left) {
    std::swap(order[left - 1], order[left - 1 - static_cast<std::size_t>(in.pick(static_cast<int>(left)))]);
    const int twist = in.pick(8);
    stride += twist >= 6 ? 1 + in.pick(3) : 0;
    strides[order[left - 1]] = twist == 5 || twist == 6 ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[order[left - 1]], 1);
  }
  return strides;
}

layout invalid_layout(choices& in) {
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  const std::array<layout, 6> cases{{{{2, -1}, {}},
                                     {{1, 1, 1, 1, 1, 1, 1, 1, 1}, {}},
                                     {{huge, 4}, {}},
                                     {{2, 2}, {1}, true},
                                     {{5}, {huge}, true},
                                     {{3, 3}, {INT64_MIN, INT64_MAX}, true}}};
  layout chosen = cases[static_cast<std::size_t>(in.pick(6))];
  chosen.is_invalid = true;
  return chosen;
}

}  // namespace

fb::dims pick_shape(choices& in) {
  const bool is_large = in.pick(256) == 255;
  std::int64_t room = is_large ? most_elements : usual_elements;
  fb::dims shape;
  constexpr std::array<int, 12> ranks{1, 2, 2, 2, 3, 3, 4, 0, 5, 6, 7, 8};
  const int rank = ranks[static_cast<std::size_t>(in.pick(12))];
  for (int d = 0; d < rank; ++d) {
    const std::int64_t wanted = in.pick(2) == 0 ? 1 + in.pick(5) : in.pick(256) * (is_large ? 1171 : 1);
    shape.push_back(wanted == 0 ? 0 : 1 + (wanted - 1) % room);
    room /= std::max<std::int64_t>(shape[d], 1);
  }
  if (in.pick(2) == 1) std::reverse(&shape[0], &shape[0] + rank);
  return shape;
}

layout pick_layout(choices& in, const fb::dims& shape) {
  const auto count = static_cast<std::int64_t>(shape.product());
  if (in.rarely()) return invalid_layout(in);
  const int kind = in.pick(8);
  if (kind < 4) return {kind == 3 ? fb::dims{count} : shape, {}, false, 0, count};

  layout slice{shape, nested_strides(in, shape), true, in.pick(4)};
  if (kind == 7) {
    for (std::size_t d = 0; d < shape.size(); ++d) slice.strides[d] = in.around_zero(6);
  }
  if (count == 0) return slice;
  slice.unused = slice.first;
  slice.span = slice.first + 1;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const std::int64_t reach = (shape[d] - 1) * slice.strides[d];
    slice.span += std::abs(reach);
    slice.first -= std::min<std::int64_t>(reach, 0);
  }
  return slice;
}

}  // namespace fuzz
