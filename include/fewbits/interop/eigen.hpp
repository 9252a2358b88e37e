// Eigen's 16-bit floats as element types, and views of its dense matrices. Needs Eigen 3.4 or later.
#pragma once

#include <Eigen/Core>

#include "../types.hpp"
#include "../view.hpp"

namespace fewbits {

template <>
struct storage_traits<Eigen::bfloat16> {
  using type = bf16;
};

template <>
struct storage_traits<Eigen::half> {
  using type = f16;
};

/// The rows x columns of a matrix, array, map, block or transpose, in either storage order. Only contiguous vectors
/// and whole row-major matrices can be passed without it. The view owns nothing, so the matrix must outlive it.
template <class Dense, class = decltype(std::declval<Dense&>().rowStride())>
static auto view_of(Dense&& source) {
  return view(source.data(), {source.rows(), source.cols()}, {source.rowStride(), source.colStride()});
}

}  // namespace fewbits
