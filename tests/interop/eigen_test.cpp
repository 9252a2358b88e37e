#include <fewbits/interop/eigen.hpp>

#include "foreign_type.hpp"

namespace {

namespace fb = fewbits;

TEST(eigen, bfloat16) { expect_agrees_with_own_casts<Eigen::bfloat16>(); }

TEST(eigen, half) { expect_agrees_with_own_casts<Eigen::half>(); }

// These would be read as if they were contiguous and row-major, so they do not compile without `view_of`.
using rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
static_assert(fb::detail::hides_strides<Eigen::MatrixXf> && fb::detail::hides_strides<Eigen::Block<rows>> &&
              fb::detail::hides_strides<Eigen::MatrixXf::RowXpr> && fb::detail::hides_strides<Eigen::Transpose<rows>>);
static_assert(fb::detail::hides_strides<Eigen::Ref<rows>> && fb::detail::hides_strides<Eigen::Map<Eigen::MatrixXf>> &&
              fb::detail::hides_strides<Eigen::Map<rows, 0, Eigen::OuterStride<>>>);

TEST(eigen, contiguous_vectors_and_row_major_matrices_need_no_view) {
  const rows source = rows::Constant(2, 3, 1.5F);
  Eigen::MatrixXd target = Eigen::MatrixXd::Zero(6, 2);
  ASSERT_TRUE(fb::convert(source, target.col(1)).ok());
  ASSERT_TRUE(fb::convert(Eigen::Map<const rows>(source.data(), 2, 3), target.col(0)).ok());
  EXPECT_EQ(target.sum(), 18);
}

TEST(eigen, views_follow_blocks_transposes_and_storage_order) {
  using row_major = Eigen::Matrix<Eigen::bfloat16, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::MatrixXf source = Eigen::VectorXf::LinSpaced(35, -3.3F, 9.1F).reshaped(5, 7);
  row_major ours = row_major::Zero(6, 6);
  row_major expected = ours;

  ASSERT_TRUE(fb::convert(fb::view_of(source.block(1, 2, 3, 4).transpose()), fb::view_of(ours.block(2, 1, 4, 3))).ok());
  expected.block(2, 1, 4, 3) = source.block(1, 2, 3, 4).transpose().cast<Eigen::bfloat16>();
  ASSERT_TRUE(fb::convert(fb::view_of(source.row(4).head(6)), fb::view_of(ours.row(0))).ok());
  expected.row(0) = source.row(4).head(6).cast<Eigen::bfloat16>();
  EXPECT_TRUE(ours == expected);
}

}  // namespace
