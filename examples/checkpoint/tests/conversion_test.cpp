#include <cmath>
#include <fewbits/initializers.hpp>
#include <fewbits/reference/reference.hpp>

#include "convert_tensor.hpp"
#include "support.hpp"

namespace checkpoint::test {
namespace {

namespace fb = fewbits;
using checkpoint_conversion = in_folder;

TEST_F(checkpoint_conversion, passes_through_what_it_does_not_convert) {
  const std::vector<array> arrays = {
      {"scalar", "F64", {}, "12345678"},      {"empty", "F32", {0, 3}, ""},    {"mask", "BOOL", {1, 3}, "\1\1\1"},
      {"complex", "C64", {1, 1}, "abcdefgh"}, {"packed", "F4", {2, 3}, "xyz"}, {"future", "F13", {2, 2}, "1234567"},
      {"head.w", "F32", {1, 1}, "abcd"},      {"q", "I8", {1, 2}, "ab"},       {"q_scale", "F32", {1, 1}, "wxyz"}};
  put("in", file_of(arrays, {{"format", "pt"}, {"note", "caf\u00e9 \"quoted\""}}));
  for (const char* target : {"bf16", "int4"}) {
    const saved out = convert("in", "out", {"--to", target, "--keep", "head.*"});
    EXPECT_EQ(out.contents().metadata, (string_map{{"format", "pt"}, {"note", "caf\u00e9 \"quoted\""}}));
    EXPECT_EQ(out.contents().entries.size(), arrays.size());
    for (const array& kept : arrays) {
      EXPECT_EQ(out.at(kept.name).dtype, kept.dtype);
      EXPECT_EQ(out.at(kept.name).shape, kept.shape);
      EXPECT_EQ(out.bytes(kept.name), kept.bytes);
    }
  }
}

TEST_F(checkpoint_conversion, narrows_64_bit_tensors) {
  put("in", file_of({{"i", "I64", {2}, bytes_of<std::int64_t>({INT32_MIN, 7})},
                     {"u", "U64", {1}, bytes_of<std::uint64_t>({UINT32_MAX})},
                     {"f", "F64", {1}, bytes_of<double>({1.003906251})}}));
  const saved out = convert("in", "out", {"--to", "int8"});
  EXPECT_THAT(out.values<std::int32_t>("i"), ElementsAre(INT32_MIN, 7));
  EXPECT_THAT(out.values<std::uint32_t>("u"), ElementsAre(UINT32_MAX));
  EXPECT_THAT(out.values<float>("f"), ElementsAre(1.00390625F));
  // Going through fp32 would make it a tie, and give 0x3F80.
  EXPECT_THAT(convert("in", "out", {"--rounding", "nearest"}).values<std::uint16_t>("f"), ElementsAre(0x3F81));
}

TEST_F(checkpoint_conversion, names_the_element_that_does_not_fit_in_a_later_slab) {
  std::vector<std::int64_t> ids(slab_elements + 2);
  ids.back() = INT64_MAX;
  std::vector<float> values(ids.size());
  values.back() = std::nanf("");
  const extents shape{slab_elements / 2 + 1, 2};
  const std::string position = "element " + std::to_string(slab_elements + 1);
  put("in", file_of({{"ids", "I64", shape, bytes_of(ids)}, {"w", "F32", shape, bytes_of(values)}}));
  EXPECT_EQ(run_program({path("in")}), 1);
  EXPECT_THAT(logged, HasSubstr("'ids': " + position + " is too large"));
  for (const char* target : {"int8", "int4", "mxfp4", "nvfp4"}) {
    EXPECT_EQ(run_program({path("in"), "--to", target, "--keep", "ids"}), 1);
    EXPECT_THAT(logged, HasSubstr("'w': " + position + " is NaN")) << target;
  }
  EXPECT_EQ(convert("in", "out", {"--saturate"}).values<std::int32_t>("ids").back(), INT32_MAX);
}

TEST_F(checkpoint_conversion, rounds_stochastically_as_one_call_on_the_tensor_would) {
  const std::vector<float> values = weights(2 * slab_elements + 5);
  put("in", file_of({{"w", "F32", {2 * slab_elements + 5}, bytes_of(values)}}));
  std::vector<fb::bf16> expected(values.size());
  ASSERT_TRUE(fb::reference::convert(values, expected, fb::stochastic{42, fb::stream_of("w")}).ok());
  EXPECT_TRUE(convert("in", "out", {"--seed", "42"}).bytes("w") == bytes_of(expected));
}

TEST_F(checkpoint_conversion, keeps_tied_weights_equal) {
  std::vector<float> values = weights(300);
  const array embedding{"embed_tokens", "F32", {3, 100}, bytes_of(values)};
  values.back() = 0.5F;
  put("alone", file_of({embedding}));
  put("in",
      file_of(
          {embedding, {"lm_head", "F32", {3, 100}, embedding.bytes}, {"other", "F32", {3, 100}, bytes_of(values)}}));
  const saved out = convert("in", "out");
  EXPECT_EQ(out.bytes("lm_head"), out.bytes("embed_tokens"));
  EXPECT_EQ(out.bytes("embed_tokens"), convert("alone", "expected").bytes("embed_tokens"));
  EXPECT_NE(out.bytes("other").substr(0, 500), out.bytes("embed_tokens").substr(0, 500));
}

TEST_F(checkpoint_conversion, keeps_the_few_fp32_tensors_of_a_16_bit_model) {
  std::vector<float> bias(256);
  for (std::size_t i = 0; i < bias.size(); ++i) bias[i] = 7 + static_cast<float>(i) / 1000;
  const array router{"gate.e_score_correction_bias", "F32", {256}, bytes_of(bias)};
  const array decay{"mixer.A_log", "F32", {2, 2}, bytes_of(weights(4))};
  put("in", file_of({router, decay, {"w", "BF16", {10, 100}, std::string(2000, '\0')}}));
  for (const char* target : {"bf16", "f16", "int8"}) {
    const saved out = convert("in", "out", {"--to", target});
    EXPECT_EQ(out.bytes(router.name), router.bytes);
    EXPECT_EQ(out.bytes(decay.name), decay.bytes);
    EXPECT_THAT(printed, testing::ContainsRegex("correction_bias +.256. +F32 +kept .fp32."));
    EXPECT_THAT(printed, HasSubstr("--round-all converts it"));
  }
  EXPECT_EQ(convert("in", "out", {"--round-all"}).at(router.name).dtype, "BF16");
  // So many fp32 weights are a part of the model, and no exception.
  put("mixed", file_of({decay, {"w", "BF16", {10, 10}, std::string(200, '\0')}}));
  EXPECT_EQ(convert("mixed", "out").at(decay.name).dtype, "BF16");
}

TEST_F(checkpoint_conversion, gives_each_row_of_a_stack_its_own_scale) {
  constexpr std::size_t expert = 64 * 128;
  std::vector<float> values = weights(4 * expert);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= i % expert < 128 ? 300.0F : 1.0F;
  put("in", file_of({{"experts", "F32", {4, 64, 128}, bytes_of(values)}}));
  EXPECT_EQ(convert("in", "out", {"--to", "int8"}).contents().metadata.at(version_key), "2");
  const std::vector<float> back = convert("out", "back", {"--to", "f32"}).values<float>("experts");
  for (std::size_t i = 0; i < values.size(); ++i) ASSERT_NEAR(back[i], values[i], i % expert < 128 ? 1.2 : 0.004) << i;

  const std::vector<std::tuple<std::string, extents, std::int64_t>> rows = {{"position_embeddings", {1, 137, 384}, 137},
                                                                            {"pos_embed", {1, 4, 4, 64}, 16},
                                                                            {"stem.weight", {8, 80, 3}, 8},
                                                                            {"pos_conv.weight", {8, 4, 128}, 8},
                                                                            {"patch.weight", {8, 3, 32, 32}, 8}};
  for (const auto& [name, shape, count] : rows) {
    put("in", file_of({{name, "F32", shape, bytes_of(weights(static_cast<std::size_t>(element_count(shape))))}}));
    const saved out = convert("in", "out", {"--to", "int8"});
    EXPECT_EQ(out.at(name + ".scales").shape, (extents{count, 1})) << name;
    EXPECT_EQ(out.contents().metadata.at(version_key), count == shape[0] ? "1" : "2") << name;
  }
}

TEST_F(checkpoint_conversion, writes_int8_per_channel) {
  put("in", file_of({{"w", "F32", {2, 1, 3}, bytes_of<float>({127, -2.5F, 3.5F, 0, -254, 5})}}));
  const saved out = convert("in", "out", {"--to", "int8"});
  EXPECT_EQ(out.at("w").shape, (extents{2, 1, 3}));
  EXPECT_THAT(out.values<std::int8_t>("w"), ElementsAre(127, -2, 4, 0, -127, 2));
  EXPECT_THAT(out.values<float>("w.scales"), ElementsAre(1, 2));
  EXPECT_EQ(
      out.contents().metadata,
      (string_map{{version_key, "1"},
                  {quantized_key, R"({"w":{"format":"int8","group_size":3,"scales":"w.scales","shape":[2,1,3]}})"}}));
}

TEST_F(checkpoint_conversion, writes_grouped_int4_with_rows_padded_to_bytes) {
  put("in", file_of({{"w", "F32", {2, 3}, bytes_of<float>({-1, 14, 30, 0, 0, -15})}}));
  const saved out = convert("in", "out", {"--to", "int4", "--group-size", "2"});
  EXPECT_THAT(out.values<std::uint8_t>("w"), ElementsAre(0xF0, 0x0F, 0x00, 0x00));
  EXPECT_THAT(out.values<float>("w.scales"), ElementsAre(1, 2, 1, 1));
  EXPECT_THAT(out.values<std::uint8_t>("w.zero_points"), ElementsAre(1, 0, 0, 15));
}

TEST_F(checkpoint_conversion, reads_fp16_and_fp8) {
  // Each holds 1 and -2.
  const std::vector<array> arrays = {{"a", "F16", {2}, bytes_of<std::uint16_t>({0x3C00, 0xC000})},
                                     {"b", "BF16", {2}, bytes_of<std::uint16_t>({0x3F80, 0xC000})},
                                     {"c", "F8_E4M3", {2}, "\x38\xC0"},
                                     {"d", "F8_E5M2", {2}, "\x3C\xC0"},
                                     {"e", "F8_E4M3FNUZ", {2}, "\x40\xC8"},
                                     {"f", "F8_E5M2FNUZ", {2}, "\x40\xC4"}};
  put("in", file_of(arrays));
  const saved out = convert("in", "out", {"--to", "fp16"});
  for (const array& each : arrays) EXPECT_EQ(out.bytes(each.name), arrays[0].bytes) << each.name;
}

TEST_F(checkpoint_conversion, every_format_decodes_to_within_its_step_and_converts_to_itself_unchanged) {
  const std::map<std::string_view, float> largest_error = {
      {"f32", 0},        {"f16", 0x1p-12F},   {"bf16", 0x1p-8F},      {"int8", 0.004F},
      {"e4m3fn", 0.04F}, {"e4m3fnuz", 0.04F}, {"e5m2", 0.08F},        {"e5m2fnuz", 0.08F},
      {"mxfp8", 0.125F}, {"mxfp6", 0.0625F},  {"mxfp8-e5m2", 0.125F}, {"mxfp6-e3m2", 0.125F},
      {"nvfp4", 0.18F},  {"mxfp4", 0.25F},    {"int4", 0.07F},        {"int2", 0.34F}};
  std::vector<float> values = weights(501 * 3 * 47);  // two slabs, odd rows, short last groups
  std::fill(values.begin() + 400 * 141, values.end(), 0.0F);
  put("in", file_of({{"w", "F32", {501, 3, 47}, bytes_of(values)}}));
  for (const format& each : formats) {
    const std::string name(each.name);
    convert("in", "once", {"--to", name});
    convert("once", "twice", {"--to", name});
    EXPECT_TRUE(read_file(path("once")) == read_file(path("twice"))) << name;
    const saved back = convert("once", "back", {"--to", "f32"});
    EXPECT_EQ(back.contents().entries.size(), 1U) << name;
    EXPECT_EQ(back.at("w").shape, (extents{501, 3, 47})) << name;
    const std::vector<float> decoded = back.values<float>("w");
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(std::abs(decoded[i] - values[i]) <= largest_error.at(each.name))) ++wrong;
    }
    EXPECT_EQ(wrong, 0U) << name;
  }
}

TEST_F(checkpoint_conversion, converts_a_converted_file_as_it_would_its_decoded_values) {
  put("in", file_of({{"w", "F32", {4, 50}, bytes_of(weights(200))}}));
  convert("in", "int4", {"--to", "int4"});
  convert("int4", "decoded", {"--to", "f32"});
  convert("decoded", "expected", {"--to", "int8"});
  convert("int4", "direct", {"--to", "int8"});
  EXPECT_EQ(read_file(path("direct")), read_file(path("expected")));
}

TEST_F(checkpoint_conversion, steps_around_names_that_are_taken) {
  put("in", file_of({{"w", "F32", {1, 1}, bytes_of<float>({254})},
                     {"w.scales", "F32", {1, 1}, bytes_of<float>({508})},
                     {"w.scales_2", "U8", {1}, "x"}}));
  EXPECT_THAT(convert("in", "out", {"--to", "int8"}).values<float>("w.scales_3"), ElementsAre(2));
  const saved back = convert("out", "back", {"--to", "f32"});
  EXPECT_THAT(back.values<float>("w"), ElementsAre(254));
  EXPECT_THAT(back.values<float>("w.scales"), ElementsAre(508));
  EXPECT_EQ(back.bytes("w.scales_2"), "x");
}

// The fixture has one tensor for each format, named after it, each made from weights(2 * 37). Never rewrite it.
TEST_F(checkpoint_conversion, opens_format_version_1) {
  put("old", read_file(FIXTURES "/version_1.safetensors"));
  const saved decoded = convert("old", "decoded", {"--to", "f32"});
  const saved expected(FIXTURES "/version_1_decoded.safetensors");
  ASSERT_EQ(decoded.contents().entries.size(), 16U);
  for (const auto& [name, stored] : expected.contents().entries) {
    EXPECT_EQ(decoded.at(name).shape, stored.shape) << name;
    EXPECT_EQ(decoded.values<float>(name), expected.values<float>(name)) << name;
  }
}

// The release that wrote version 1 made both files from weights(2 * 3 * 37), as [2, 3, 37]. Never rewrite them.
TEST_F(checkpoint_conversion, opens_the_stacks_of_format_version_1) {
  put("old", read_file(FIXTURES "/version_1_stacks.safetensors"));
  put("expected", read_file(FIXTURES "/version_1_stacks_decoded.safetensors"));
  convert("old", "decoded", {"--to", "f32"});
  EXPECT_TRUE(read_file(path("decoded")) == read_file(path("expected")));
  // Rows of another length: it is requantized as its values would be, but not to its own format.
  const saved direct = convert("old", "direct", {"--to", "int4"});
  EXPECT_EQ(direct.bytes("int8"), convert("expected", "again", {"--to", "int4"}).bytes("int8"));
  EXPECT_EQ(direct.bytes("int4"), saved(path("old")).bytes("int4"));
}

// The same values in format version 2. Never rewrite these either.
TEST_F(checkpoint_conversion, opens_format_version_2) {
  put("old", read_file(FIXTURES "/version_2.safetensors"));
  convert("old", "decoded", {"--to", "f32"});
  EXPECT_TRUE(read_file(path("decoded")) == read_file(FIXTURES "/version_2_decoded.safetensors"));
}

}  // namespace
}  // namespace checkpoint::test
