// Other tools' layouts, the index and the config.
#include "folder_support.hpp"

namespace checkpoint::test {
namespace {

using byte_list = std::vector<std::uint8_t>;

class folder_reading : public with_models {
 protected:
  // With the parameters in a shard of their own.
  std::vector<float> decoded(const array& codes, const std::vector<array>& parameters, const std::string& name,
                             const std::string& quantization = "{}") {
    put_model({parameters, {codes}}, R"({"quantization_config": )" + quantization + "}");
    const saved file = convert_folder({"--to", "f32"});
    EXPECT_EQ(file.contents().entries.size(), 1U);
    EXPECT_FALSE(json_at("out/config.json").contains("quantization_config"));
    shape = file.at(name).shape;
    return file.values<float>(name);
  }

  extents shape;
};

TEST_F(folder_reading, deepseeks_tiles_are_those_of_its_config) {
  // Without the config, 5 columns in 2 tiles could be 3 or 4 to a tile.
  const auto values = decoded(array_of("a.weight", "F8_E4M3", {3, 5}, byte_list(15, 0x40)),
                              {array_of<float>("a.weight_scale_inv", "F32", {2, 2}, {1, 2, 3, 4})}, "a.weight",
                              R"({"quant_method": "fp8", "weight_block_size": [2, 4]})");
  EXPECT_EQ(values, (std::vector<float>{2, 2, 2, 2, 4, 2, 2, 2, 2, 4, 6, 6, 6, 6, 8}));
}

TEST_F(folder_reading, integers_with_zero_points) {
  const array scales = array_of<float>("a.weight_scale", "F32", {2, 1}, {1, 2});
  EXPECT_THAT(decoded(array_of<std::int8_t>("a.weight", "I8", {2, 2}, {-128, 127, 0, 5}),
                      {scales, array_of<std::int8_t>("a.weight_zero_point", "I8", {2, 1}, {-1, 3})}, "a.weight"),
              ElementsAre(-127, 128, -6, 4));
  const auto values =
      decoded(array_of<std::uint32_t>("a.weight_packed", "I32", {2, 1}, {0x76543210, 0xFEDCBA98}),
              {scales, array_of<std::int64_t>("a.weight_shape", "I64", {2}, {2, 7}),
               array_of<std::uint32_t>("a.weight_zero_point", "I32", {1, 1}, {0x91})},
              "a.weight", R"({"config_groups": {"g": {"weights": {"num_bits": 4, "type": "int", "group_size": -1}}}})");
  EXPECT_EQ(values, (std::vector<float>{-1, 0, 1, 2, 3, 4, 5, -2, 0, 2, 4, 6, 8, 10}));
}

TEST_F(folder_reading, modelopt_multiplies_by_its_tensor_scale_and_compressed_tensors_divides) {
  const byte_list codes{0xF1, 0, 0, 0, 0, 0, 0, 0};  // 0.5 and -6
  const array scale = array_of("a.weight_scale", "F8_E4M3", {1, 1}, byte_list{0x40});
  auto values = decoded(
      array_of("a.weight", "U8", {1, 8}, codes),
      {scale, array_of<float>("a.weight_scale_2", "F32", {}, {4}), array_of<float>("a.input_scale", "F32", {}, {9})},
      "a.weight");
  EXPECT_THAT(printed, HasSubstr("left out, with the old quantization: 1"));
  EXPECT_THAT((std::vector{values.at(0), values.at(1)}), ElementsAre(4, -48));
  values = decoded(array_of("a.weight_packed", "U8", {1, 8}, codes),
                   {scale, array_of<float>("a.weight_global_scale", "F32", {1}, {4})}, "a.weight");
  EXPECT_THAT((std::vector{values.at(0), values.at(1)}), ElementsAre(0.25, -3));
}

TEST_F(folder_reading, gpt_oss_comes_out_transposed) {
  // Two experts of 3 outputs and 64 inputs. Input 1 of each block is 1, and block k has the scale 2^k.
  byte_list blocks(12 * 16);
  byte_list scales(12);
  std::vector<float> expected(2 * 64 * 3);
  for (std::size_t k = 0; k < 12; ++k) {
    blocks[16 * k] = 0x20;
    scales[k] = static_cast<std::uint8_t>(127 + k);
    expected[(k / 6 * 64 + k % 2 * 32 + 1) * 3 + k / 2 % 3] = static_cast<float>(1U << k);
  }
  EXPECT_EQ(decoded(array_of("mlp.experts.up_blocks", "U8", {2, 3, 2, 16}, blocks),
                    {array_of("mlp.experts.up_scales", "U8", {2, 3, 2}, scales)}, "mlp.experts.up"),
            expected);
  EXPECT_EQ(shape, (extents{2, 64, 3}));
}

TEST_F(folder_reading, bitsandbytes_with_double_quantization_and_codes_stored_as_floats) {
  std::vector<float> levels(256);
  for (std::size_t k = 0; k < levels.size(); ++k) levels[k] = -static_cast<float>(k);
  const std::string state = R"({"blocksize": 3, "shape": [2, 4], "nested_blocksize": 2, "nested_offset": 0.5})";
  const auto values =
      decoded(array_of("a.weight", "F32", {1, 1}, byte_list{0x12, 0x34, 0x56, 0x7F}),
              {array_of("a.weight.absmax", "U8", {3}, byte_list{1, 2, 3}),
               array_of("a.weight.quant_map", "F32", {16}, std::vector(levels.begin(), levels.begin() + 16)),
               array_of("a.weight.nested_quant_map", "F32", {256}, levels),
               array_of<float>("a.weight.nested_absmax", "F32", {2}, {1.5, 2}),
               {"a.weight.quant_state.bitsandbytes__fp4", "U8", {static_cast<std::int64_t>(state.size())}, state}},
              "a.weight");
  EXPECT_EQ(values, (std::vector<float>{1, 2, 3, 10, 12.5, 15, 38.5, 82.5}));
}

TEST_F(folder_reading, shards_that_were_converted_one_at_a_time) {
  put_model({{matrix_named("a.weight", 4, 32)}, {matrix_named("b.weight", 4, 32)}});
  convert("in/part1.safetensors", "private", {"--to", "int4"});
  const std::string expected = convert("private", "floats", {"--to", "f32"}).bytes("b.weight");
  std::filesystem::rename(path("private"), path("in/part1.safetensors"));
  ASSERT_EQ(run_folder({"--to", "f32"}), 0) << logged;
  EXPECT_EQ(saved(path("out/model-00002-of-00002.safetensors")).bytes("b.weight"), expected);
}

TEST_F(folder_reading, codes_that_cannot_be_decoded_are_refused) {
  const array words = array_of<int>("a.weight_packed", "I32", {1, 3}, {0, 0, 0});
  const array scale = array_of<float>("a.weight_scale", "F32", {1, 1}, {1});
  const auto shape_of = [](std::int64_t columns) {
    return array_of("a.weight_shape", "I64", {2}, extents{1, columns});
  };
  const std::vector<array> unreadable[] = {
      {words, scale},
      {words, shape_of(24)},
      {words, scale, shape_of(32)},  // 3 bits
      {words, scale, shape_of(-24)},
      {words, scale, shape_of(24), array_of<int>("a.weight_g_idx", "I32", {1}, {0})},
      {array_of<int>("a.qweight", "I32", {1, 1}, {0}), array_of<float>("a.scales", "F32", {1, 1}, {1})}};
  for (const std::vector<array>& arrays : unreadable) {
    put_model({arrays});
    expect_refusal({}, "a layout that this program cannot read");
  }
  put_model({{array_of("a.weight", "F8_E4M3", {1, 1}, byte_list{0x7E})}}, R"({"quantization_config": {}})");
  expect_refusal({}, "no file of the model has its scale");
  put_model({{scale}}, R"({"quantization_config": {}})");
  expect_refusal({}, "belongs to a weight that no file");
}

std::string as_utf16(const std::u16string& text, bool is_big_endian) {
  std::string bytes = bytes_of(std::vector(text.begin(), text.end()));
  for (std::size_t i = 0; is_big_endian && i < bytes.size(); i += 2) std::swap(bytes[i], bytes[i + 1]);
  return bytes;
}

TEST_F(folder_reading, json_as_editors_windows_and_python_save_it) {
  put_model({{matrix_named("caf\u00e9.weight", 1, 2)}, {}});
  const std::string config =
      "{\r\n\t\"limit\": [-Infinity, Infinity, NaN],\r\n\t\"name\": \"caf\u00e9 NaN\"\r\n}\r\n\r\n";
  const std::string index = "{\"weight_map\":\r\n{\"caf\u00e9.weight\": \".\\\\part0.safetensors\"}}";
  const std::u16string wide_config =
      u"\uFEFF{\"limit\": [-Infinity, Infinity, NaN],\r\n\"name\": \"caf\u00e9 NaN\"}\r\n";
  const std::u16string wide_index = u"\uFEFF{\"weight_map\": {\"caf\u00e9.weight\": \"./part0.safetensors\"}}";
  const std::pair<std::string, std::string> forms[] = {{config, index},
                                                       {"\xEF\xBB\xBF" + config, "\xEF\xBB\xBF" + index},
                                                       {as_utf16(wide_config, false), as_utf16(wide_index, false)},
                                                       {as_utf16(wide_config, true), as_utf16(wide_index, true)}};
  for (const auto& [config_bytes, index_bytes] : forms) {
    put("in/config.json", config_bytes);
    put("in/model.safetensors.index.json", index_bytes);
    EXPECT_EQ(convert_folder({}).at("caf\u00e9.weight").dtype, "BF16");
    EXPECT_EQ(read_file(path("out/config.json")),
              "{\n  \"dtype\": \"bfloat16\",\n  \"limit\": [\n    -Infinity,\n    Infinity,\n    NaN\n  ],\n"
              "  \"name\": \"caf\u00e9 NaN\"\n}\n");
  }
}

TEST_F(folder_reading, a_broken_config_is_explained) {
  const string_map cases = {{"", "unexpected end of input"},
                            {"[]", "not a JSON object"},
                            {"{\n\"a\": 1,\n}", "line 3"},
                            {"{\"a\": \"caf\xE9\"}", "UTF-8"},
                            {"\xFF\xFE{", "not valid UTF-16"},
                            {R"({"a": 1, "a": 2})", "the key 'a' twice"},
                            {std::string(100000, '['), "nests deeper"},
                            {std::string(8000001, ' '), "over the limit"},
                            {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
                            {R"({"quantization_config": 4})", "quantization_config of"},
                            {R"({"text_config": {"quantization_config": {"quant_method": "gptq"}}})", "by 'gptq'"},
                            {R"({"quantization_config": {"weight_block_size": [0, 1]}})", "not two sizes"},
                            {R"({"quantization_config": {"transform_config": {"a": 1}}})", "rotated"}};
  for (const auto& [text, words] : cases) {
    put_model({{matrix_named("a.weight", 1, 2)}}, text);
    expect_refusal({}, words);
  }
  std::filesystem::remove(path("in/config.json"));
  expect_refusal({}, "without a config.json");
}

TEST_F(folder_reading, a_broken_index_is_explained) {
  put_model({{matrix_named("a.weight", 1, 2)}, {matrix_named("b.weight", 1, 2)}});
  put("outside", file_of({matrix_named("a.weight", 1, 2)}));
  put("in/other", file_of({matrix_named("a.weight", 1, 2, 2), matrix_named("b.weight", 1, 2)}));
  const auto index_of = [](const nlohmann::json& file) {
    return nlohmann::json{{"weight_map", {{"a.weight", "part0.safetensors"}, {"b.weight", file}}}}.dump();
  };
  const string_map cases = {{"{}", "no 'weight_map'"},
                            {R"({"weight_map": [1]})", "no 'weight_map'"},
                            {index_of(1), "not a string"},
                            {index_of(""), "no file can have"},
                            {index_of(std::string("part1.safetensors\0", 18)), "no file can have"},
                            {index_of("../outside"), "outside its folder"},
                            {index_of("x/../../outside"), "outside its folder"},
                            {index_of("..\\outside"), "outside its folder"},
                            {index_of("C:\\outside"), "outside its folder"},
                            {index_of(path("outside")), "outside its folder"},
                            {index_of("."), "is a folder"},
                            {index_of("absent\x1b"), "absent\\x1b': No such file"},
                            {index_of("config.json"), "config.json': the file has only"},
                            {index_of("part0.safetensors"), "which does not have it"},
                            {index_of("other"), "with other values"}};
  for (const auto& [text, words] : cases) {
    put("in/model.safetensors.index.json", text);
    expect_refusal({}, words);
  }
  std::filesystem::remove(path("in/model.safetensors.index.json"));
  expect_refusal({}, "to say which files hold the model");
  std::filesystem::remove(path("in/part0.safetensors"));
  EXPECT_EQ(convert_folder({}).at("b.weight").dtype, "BF16");
  std::filesystem::remove(path("in/part1.safetensors"));
  expect_refusal({}, "has no .safetensors file");
  put_model({{matrix_named(std::string(513, '.'), 1, 2)}});
  expect_refusal({}, "name of over 512 bytes");
}

}  // namespace
}  // namespace checkpoint::test
