#include <gtest/gtest.h>

#include <fewbits/convert.hpp>
#include <fewbits/interop/mdspan.hpp>
#include <numeric>
#include <vector>

#if __has_include(<mdspan>)
#include <mdspan>
#endif

#ifdef __cpp_lib_mdspan
namespace md = std;
#define FEWBITS_HAS_MDSPAN
#elif __has_include(<cuda/std/mdspan>)
#include <cuda/std/array>
#include <cuda/std/mdspan>
namespace md = cuda::std;
#define FEWBITS_HAS_MDSPAN
#endif

namespace {

#ifdef FEWBITS_HAS_MDSPAN

namespace fb = fewbits;
using matrix = md::dextents<std::size_t, 2>;

TEST(mdspan, converts_between_layouts) {
  std::vector<float> source(24);
  std::iota(source.begin(), source.end(), 0.0F);
  const md::layout_stride::mapping<matrix> stepped(matrix(2, 3), md::array<std::size_t, 2>{12, 2});
  const md::mdspan<const float, matrix, md::layout_stride> in(source.data() + 1, stepped);
  std::vector<double> result(6);

  const md::mdspan<double, md::extents<int, 2, 3>> by_rows(result.data());
  ASSERT_TRUE(fb::convert(fb::view_of(in), fb::view_of(by_rows)).ok());
  EXPECT_EQ(result, (std::vector<double>{1, 3, 5, 13, 15, 17}));

  const md::mdspan<double, matrix, md::layout_left> by_columns(result.data(), 2, 3);
  ASSERT_TRUE(fb::convert(fb::view_of(in), fb::view_of(by_columns)).ok());
  EXPECT_EQ(result, (std::vector<double>{1, 13, 3, 15, 5, 17}));
}

TEST(mdspan, takes_scalars_and_empty_tensors) {
  const float value = 2.5F;
  std::vector<double> result(1);
  ASSERT_TRUE(fb::convert(fb::view_of(md::mdspan<const float, md::extents<int>>(&value)), result).ok());
  EXPECT_EQ(result[0], 2.5);

  const auto empty = fb::view_of(md::mdspan<const float, matrix>(nullptr, 3, 0));
  EXPECT_EQ(empty.shape(), fb::dims(3, 0));
  result.clear();
  EXPECT_TRUE(fb::convert(empty, result).ok());
}

#else

TEST(mdspan, converts_between_layouts) { GTEST_SKIP() << "neither std::mdspan nor CCCL's is installed"; }

#endif

}  // namespace
