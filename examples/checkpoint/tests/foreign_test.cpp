// Other tools' quantized checkpoints: codes and scales are decoded together, or left untouched together.
#include <cmath>

#include "support.hpp"

namespace checkpoint::test {
namespace {

using testing::ContainsRegex;

constexpr char one = 0x38;  // in e4m3fn

array filled(const std::string& name, const std::string& dtype, const extents& shape, char byte = one) {
  return {name, dtype, shape, std::string(make_entry(dtype, shape).bytes, byte)};
}

array scales(const std::string& name, const extents& shape, float value = 3571.4F) {
  return {name, "F32", shape, bytes_of(std::vector<float>(static_cast<std::size_t>(element_count(shape)), value))};
}

class checkpoint_foreign : public in_folder {
 protected:
  std::vector<float> decoded(const std::vector<array>& arrays) {
    put("in", file_of(arrays));
    const saved out = convert("in", "out", {"--to", "f32"});
    EXPECT_EQ(out.contents().entries.size(), 1U);
    EXPECT_EQ(out.at(arrays[0].name).shape, arrays[0].shape);
    EXPECT_THAT(printed, HasSubstr("F32 (decoded)"));
    return out.values<float>(arrays[0].name);
  }

  /// Beside an ordinary layer, which is still converted.
  void expect_untouched(const std::vector<array>& arrays, const std::vector<std::string>& more = {},
                        const std::string& file = "in") {
    SCOPED_TRACE(arrays.back().name);
    std::vector<array> all = arrays;
    all.push_back(scales("other.weight", {2, 2}));
    put(file, file_of(all));
    for (const char* target : {"bf16", "int4"}) {
      std::vector<std::string> options{"--to", target};
      options.insert(options.end(), more.begin(), more.end());
      const saved out = convert(file, "out", options);
      EXPECT_NE(out.at("other.weight").dtype, "F32");
      for (const array& kept : arrays) {
        EXPECT_EQ(out.at(kept.name).dtype, kept.dtype) << kept.name;
        EXPECT_EQ(out.bytes(kept.name), kept.bytes) << kept.name;
        EXPECT_THAT(printed, ContainsRegex(kept.name + " [^\n]* kept .(quantized|scale|no scale)"));
      }
    }
  }
};

TEST_F(checkpoint_foreign, applies_the_scale_under_each_of_its_names) {
  const auto value = [&](const std::string& dtype, char code, const array& scale) {
    return decoded({filled("a.weight", dtype, {1, 1}, code), scale})[0];
  };
  EXPECT_FLOAT_EQ(value("F8_E4M3", 0x7E, scales("a.weight_scale_inv", {1, 1}, 1e-4F)), 0.0448F);
  EXPECT_FLOAT_EQ(value("F8_E4M3", 0x5D, scales("a.weight_scale", {}, 0.0013F)), 0.0338F);
  EXPECT_FLOAT_EQ(value("F8_E4M3", 0x5D, scales("a.scale_weight", {1}, 0.0013F)), 0.0338F);
  EXPECT_EQ(value("F8_E4M3", 0x78, filled("a.weight_scale", "U8", {1, 1}, 114)), 0.03125F);
  EXPECT_EQ(value("F8_E4M3", 0x78, filled("a.scale", "F8_E8M0", {1, 1}, 114)), 0.03125F);
  EXPECT_EQ(value("F8_E5M2", 0x40, {"a.weight_scale", "BF16", {1}, bytes_of<std::uint16_t>({0x4040})}), 6);
  EXPECT_EQ(value("F8_E4M3FNUZ", 0x48, {"a.weight_scale", "F16", {1}, bytes_of<std::uint16_t>({0x4200})}), 6);
  EXPECT_EQ(value("F8_E5M2FNUZ", 0x44, {"a.weight_scale", "F64", {1}, bytes_of<double>({3})}), 6);
}

TEST_F(checkpoint_foreign, gives_each_code_the_scale_of_its_tile) {
  const std::vector<std::tuple<extents, extents, extents>> cases = {
      // The codes, the scales, and one tile. Several cross the edge of a slab.
      {{3, 5}, {3}, {1, 5}},
      {{300, 300}, {300, 1}, {1, 300}},
      {{3, 5}, {1, 5}, {3, 1}},
      {{576, 200}, {5, 2}, {128, 128}},
      {{192, 64}, {2, 1}, {128, 128}},
      {{128, 192}, {2, 3}, {64, 64}},
      {{4, 256}, {4, 2}, {1, 128}},
      {{3, 200, 130}, {3, 2, 2}, {1, 128, 128}},
      {{3, 4, 5}, {3}, {1, 4, 5}},
      {{3, 4, 5}, {3, 4, 1}, {1, 1, 5}},
      {{3, 4, 5}, {3, 1, 5}, {1, 4, 1}},
      {{2, 3, 2, 2}, {2, 1, 1, 1}, {1, 3, 2, 2}},
      {{6}, {2}, {3}}};
  for (const auto& [shape, grid, tile] : cases) {
    std::vector<float> numbers(static_cast<std::size_t>(element_count(grid)));
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i);
    const std::vector<float> values =
        decoded({filled("up", "F8_E4M3", shape), {"up_scale_inv", "F32", grid, bytes_of(numbers)}});
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::int64_t wanted = 0;
      std::int64_t inner = element_count(shape);
      for (std::size_t d = 0; d < shape.size(); ++d) {
        inner /= shape[d];
        wanted = wanted * divide_up(shape[d], tile[d]) + static_cast<std::int64_t>(i) / inner % shape[d] / tile[d];
      }
      ASSERT_EQ(values[i], static_cast<float>(wanted)) << testing::PrintToString(shape) << " at " << i;
    }
  }
}

TEST_F(checkpoint_foreign, reads_e8m0_blocks_of_32_with_a_short_last_one) {
  const std::vector<float> values =
      decoded({filled("a.weight", "F8_E4M3", {2, 40}), {"a.weight_scale", "U8", {2, 2}, "\x7F\x80\x81\x82"}});
  EXPECT_THAT((std::vector{values[31], values[32], values[40], values[79]}), ElementsAre(1, 2, 4, 8));
}

TEST_F(checkpoint_foreign, quantizes_the_decoded_values_and_keeps_the_input_scale) {
  const array input = scales("a.input_scale", {1});
  put("in", file_of({filled("a.weight", "F8_E4M3", {2, 2, 40}), scales("a.weight_scale", {2}, 0.3F), input,
                     scales("a.bias", {2})}));
  EXPECT_EQ(convert("in", "plain", {"--to", "f32"}).bytes(input.name), input.bytes);
  for (const char* target : {"bf16", "e4m3fn", "nvfp4"}) {
    EXPECT_EQ(convert("in", "direct", {"--to", target}).bytes(input.name), input.bytes);
    convert("plain", "expected", {"--to", target});
    EXPECT_TRUE(read_file(path("direct")) == read_file(path("expected"))) << target;
  }
}

TEST_F(checkpoint_foreign, refuses_a_scale_that_is_not_finite) {
  for (const array& scale :
       {scales("a.weight_scale", {1}, std::nanf("")), filled("a.weight_scale", "U8", {1}, '\xFF')}) {
    put("in", file_of({filled("a.weight", "F8_E4M3", {2, 2}), scale}));
    EXPECT_EQ(run_program({path("in")}), 1);
    EXPECT_THAT(logged, HasSubstr("tensor 'a.weight': a scale is invalid"));
  }
}

TEST_F(checkpoint_foreign, leaves_layouts_that_it_cannot_decode_untouched) {
  // compressed-tensors' NVFP4 and int4, ModelOpt's NVFP4, MLX, GPTQ, gpt-oss, bitsandbytes twice, HQQ and EXL3.
  expect_untouched({filled("a.weight_packed", "U8", {2, 8}), filled("a.weight_scale", "F8_E4M3", {2, 1}),
                    scales("a.weight_global_scale", {1}), scales("a.input_global_scale", {1})});
  expect_untouched({filled("a.weight_packed", "I32", {2, 8}), scales("a.weight_scale", {2, 2}),
                    filled("a.weight_shape", "I64", {2})});
  expect_untouched(
      {filled("a.weight", "U8", {2, 8}), filled("a.weight_scale", "F8_E4M3", {2, 1}), scales("a.weight_scale_2", {1})});
  expect_untouched(
      {filled("a.weight", "U32", {2, 8}), filled("a.scales", "F16", {2, 2}), filled("a.biases", "F16", {2, 2})});
  expect_untouched(
      {filled("a.qweight", "I32", {8, 2}), filled("a.qzeros", "I32", {2, 1}), filled("a.scales", "F16", {2, 2})});
  expect_untouched({filled("a.up_blocks", "U8", {2, 1, 16}), filled("a.up_scales", "U8", {2, 1})});
  expect_untouched(
      {filled("a.weight", "BF16", {8, 1}), scales("a.weight.absmax", {1}), scales("a.weight.quant_map", {16})});
  expect_untouched({filled("a.weight", "I8", {2, 2}), scales("a.SCB", {2})});
  expect_untouched({filled("a.W_q", "U8", {2, 2}), scales("a.scale", {2, 1}), scales("a.zero", {2, 1})});
  expect_untouched({filled("a.trellis", "I16", {2, 2}), filled("a.suh", "F16", {2})});
}

TEST_F(checkpoint_foreign, leaves_fp8_untouched_if_anything_is_in_doubt) {
  const array codes = filled("a.weight", "F8_E4M3", {256, 512});
  const array scale = scales("a.weight_scale", {2, 4});
  expect_untouched({codes, scales("a.weight_scale", {4, 2})});
  expect_untouched({codes, scales("a.weight_scale", {8})});
  expect_untouched({codes, scales("a.weight_scale", {3, 3})});
  expect_untouched({filled("a.weight", "F8_E4M3", {200, 200}), scales("a.weight_scale", {4, 4})});  // 50, or 64?
  expect_untouched({codes, filled("a.weight_scale", "I32", {1})});
  expect_untouched({codes, scale, scales("a.weight_zero_point", {2, 4})});
  expect_untouched({codes, scale, scales("a.pre_quant_scale", {512})});
  expect_untouched({codes, scale}, {"--keep", "a.weight"});
  expect_untouched({codes, scale}, {"--keep", "*_scale"});
}

TEST_F(checkpoint_foreign, leaves_what_a_shard_holds_without_its_partner_untouched) {
  for (const char* name :
       {"a.weight_scale_inv", "a.weight_scale", "a.scale_weight", "a.scale", "a.scales", "a.biases", "a.input_scale"}) {
    expect_untouched({scales(name, {2, 2})});
  }
  const array codes = filled("b.weight", "F8_E4M3", {2, 2});
  expect_untouched({scales("a.weight_scale_inv", {1, 1}), codes});
  expect_untouched({codes}, {}, "model-00002-of-00002.safetensors");
}

TEST_F(checkpoint_foreign, converts_ordinary_tensors_with_such_names_and_plain_fp8) {
  put("in", file_of({scales("norm.scale", {2}), scales("block.layer_scale", {2}), scales("fc.weights", {2, 2}),
                     scales("fc.biases", {2}), scales("logit_scale", {1}), filled("a.weight", "F8_E4M3", {2, 2}),
                     scales("a.bias", {2})}));
  const saved out = convert("in", "out");
  for (const auto& [name, stored] : out.contents().entries) EXPECT_EQ(stored.dtype, "BF16") << name;
  EXPECT_THAT(printed, ContainsRegex("a.weight [^\n]* BF16 .unscaled."));
}

}  // namespace
}  // namespace checkpoint::test
