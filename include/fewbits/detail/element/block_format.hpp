// One row of traits for each block format. The kernels derive everything else from the row.
#pragma once

#include "../../ggml_blocks.hpp"
#include "planes.hpp"

namespace fewbits::detail {
namespace {

/// How ggml fits a group without importance.
enum class fitting {
  size,           // the scale is the largest magnitude over the highest level
  peak,           // the peak takes the lowest level
  ends,           // the ends take the ends of the levels
  around_peak,    // the best least-squares fit near `peak`
  around_ends,    // the same near `ends`
  one_at_a_time,  // from `peak`, each code moves while that improves the fit
  power,          // the scale is a power of two that the peak's exponent gives, and the levels are e2m1's
};

/// A value is `scale * level + offset`, where its group has the scale and the offset. A block with several groups
/// stores those as `multiples` of one fp16 number each, and subtracts the second.
struct block_defaults {
  static constexpr int group_length = 32;
  static constexpr int offset_at = -1;      // the byte of the second fp16 number, if there is one
  static constexpr int lowest_level = 0;    // which has code 0
  static constexpr bool has_table = false;  // levels are `iq4_levels`
  static constexpr int lowest_multiple = 0;
  static constexpr byte code_flip = 0;  // makes a code two's complement
  static constexpr byte multiple_flip = 0;
  static constexpr bool has_search = true;        // for importance
  static constexpr u32 reach = power_of_two<30>;  // beyond fp16 scales; under it no sum of a search overflows into NaN
  using multiples = void;
};

constexpr float iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

template <class Block>
struct block_row;

template <>
struct block_row<ggml::q8_0> : block_defaults {
  static constexpr fitting method = fitting::size;
  static constexpr int lowest_level = -128;
  static constexpr byte code_flip = 0x80;
  using codes = plane<offsetof(ggml::q8_0, codes), 8, 32>;
};

template <>
struct block_row<ggml::q4_0> : block_defaults {
  static constexpr fitting method = fitting::peak;
  static constexpr int lowest_level = -8;
  using codes = plane<offsetof(ggml::q4_0, codes), 4, 16>;
};

template <>
struct block_row<ggml::q4_1> : block_defaults {
  static constexpr fitting method = fitting::ends;
  static constexpr int offset_at = offsetof(ggml::q4_1, offset);
  using codes = plane<offsetof(ggml::q4_1, codes), 4, 16>;
};

template <>
struct block_row<ggml::q5_0> : block_defaults {
  static constexpr fitting method = fitting::peak;
  static constexpr int lowest_level = -16;
  using codes = planes<plane<offsetof(ggml::q5_0, codes), 4, 16>, plane<offsetof(ggml::q5_0, high_bits), 1, 1>>;
};

template <>
struct block_row<ggml::q5_1> : block_defaults {
  static constexpr fitting method = fitting::ends;
  static constexpr int offset_at = offsetof(ggml::q5_1, offset);
  using codes = planes<plane<offsetof(ggml::q5_1, codes), 4, 16>, plane<offsetof(ggml::q5_1, high_bits), 1, 1>>;
};

template <>
struct block_row<ggml::iq4_nl> : block_defaults {
  static constexpr fitting method = fitting::around_peak;
  static constexpr int lowest_level = -127;
  static constexpr bool has_table = true;
  using codes = plane<offsetof(ggml::iq4_nl, codes), 4, 16>;
};

template <>
struct block_row<ggml::mxfp4> : block_defaults {
  static constexpr fitting method = fitting::power;
  static constexpr bool has_search = false;
  static constexpr u32 reach = fp32_infinity;
  using codes = plane<offsetof(ggml::mxfp4, codes), 4, 16>;
};

template <>
struct block_row<ggml::q2_k> : block_defaults {
  static constexpr fitting method = fitting::around_ends;
  static constexpr int group_length = 16;
  static constexpr int offset_at = offsetof(ggml::q2_k, depth);
  using codes = plane<offsetof(ggml::q2_k, codes), 2, 32>;
  using multiples = plane<offsetof(ggml::q2_k, multiples), 4, 16>;
};

template <>
struct block_row<ggml::q3_k> : block_defaults {
  static constexpr fitting method = fitting::one_at_a_time;
  static constexpr int group_length = 16;
  static constexpr int lowest_level = -4;
  static constexpr int lowest_multiple = -32;
  static constexpr int multiples_at = offsetof(ggml::q3_k, multiples);
  using codes = planes<plane<offsetof(ggml::q3_k, codes), 2, 32>, plane<offsetof(ggml::q3_k, high_bits), 1, 32>>;
  using multiples = planes<plane<multiples_at, 4, 8>, plane<multiples_at + 8, 2, 4>>;
};

template <>
struct block_row<ggml::q4_k> : block_defaults {
  static constexpr fitting method = fitting::around_ends;
  static constexpr int offset_at = offsetof(ggml::q4_k, depth);
  using codes = plane<offsetof(ggml::q4_k, codes), 4, 32>;
  using multiples = six_bit_sets<offsetof(ggml::q4_k, multiples)>;
};

template <>
struct block_row<ggml::q5_k> : block_defaults {
  static constexpr fitting method = fitting::around_ends;
  static constexpr int offset_at = offsetof(ggml::q5_k, depth);
  using codes = planes<plane<offsetof(ggml::q5_k, codes), 4, 32>, plane<offsetof(ggml::q5_k, high_bits), 1, 32>>;
  using multiples = six_bit_sets<offsetof(ggml::q5_k, multiples)>;
};

template <>
struct block_row<ggml::q6_k> : block_defaults {
  static constexpr fitting method = fitting::around_peak;
  static constexpr int group_length = 16;
  static constexpr int lowest_level = -32;
  static constexpr int lowest_multiple = -128;
  static constexpr byte multiple_flip = 0x80;
  using codes = planes<plane<offsetof(ggml::q6_k, codes), 4, 64>, plane<offsetof(ggml::q6_k, high_bits), 2, 32>>;
  using multiples = plane<offsetof(ggml::q6_k, multiples), 8, 16>;
};

template <>
struct block_row<ggml::iq4_xs> : block_defaults {
  static constexpr fitting method = fitting::around_peak;
  static constexpr int lowest_level = -127;
  static constexpr bool has_table = true;
  static constexpr int lowest_multiple = -32;
  static constexpr int multiples_at = offsetof(ggml::iq4_xs, multiples);
  using codes = plane<offsetof(ggml::iq4_xs, codes), 4, 16>;
  using multiples = planes<plane<multiples_at + 2, 4, 1>, plane<multiples_at, 2, 1>>;
};

template <class Block>
struct block_format : block_row<Block> {
  using row = block_row<Block>;
  static constexpr int length = Block::elements;
  static constexpr int size = sizeof(Block);
  static constexpr int scale_at = offsetof(Block, scale);
  static constexpr int unit_size = sizeof(Block::scale);  // fp16, or else e8m0fnu
  static constexpr u32 unit_mask = unit_size == 2 ? format<f16>::magnitude_mask : 0xFF;
  static constexpr u32 largest_unit = unit_size == 2 ? format<f16>::max_code : 0xFE;
  static constexpr int groups = length / row::group_length;
  static constexpr bool has_offset = row::offset_at >= 0;
  static constexpr int sets = has_offset ? 2 : 1;  // of units, and of multiples
  static constexpr int highest_code = (1 << row::codes::bits) - 1;
  static constexpr int highest_level = row::has_table ? 113 : row::lowest_level + highest_code;
};

template <class Format>
constexpr int highest_multiple = Format::lowest_multiple + (1 << Format::multiples::bits) - 1;

}  // namespace
}  // namespace fewbits::detail
