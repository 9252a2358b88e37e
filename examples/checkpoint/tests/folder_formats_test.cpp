// What is written to a folder. tests/loaders checks it against the loaders themselves.
#include <fmt/format.h>

#include <cmath>
#include <fewbits/initializers.hpp>
#include <fewbits/value.hpp>

#include "folder/layers.hpp"
#include "folder_support.hpp"

namespace checkpoint::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::Not;

const std::vector<string_list> quantized_formats = {{"--to", "int8"},
                                                    {"--to", "int8", "--weights-only"},
                                                    {"--to", "fp8"},
                                                    {"--to", "int4", "--group-size", "32"},
                                                    {"--to", "int4", "--group-size", "32", "--zero-points"},
                                                    {"--to", "nvfp4"},
                                                    {"--to", "mxfp4"},
                                                    {"--to", "nf4"}};

string_list with(string_list options, const string_list& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

std::string outline(const saved& file) {
  std::string text;
  for (const auto& [name, stored] : file.contents().entries) {
    text += fmt::format("{} {} [{}]; ", name, stored.dtype, fmt::join(stored.shape, " "));
  }
  return text;
}

class folder_formats : public with_models {
 protected:
  // Of "out" against "in", with column `k` counting `importance[k % size]` times.
  double mean_squared_error(const std::vector<float>& importance = {1}) {
    const auto before = saved(path("in/model.safetensors")).values<float>("a.weight");
    const auto after = convert_folder({"--to", "f32"}, "out", "back").values<float>("a.weight");
    double sum = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
      sum += importance[i % importance.size()] * std::pow(before[i] - after.at(i), 2);
    }
    return sum / static_cast<double>(before.size());
  }
};

TEST_F(folder_formats, each_has_its_loaders_entries_and_comes_back_close) {
  // Rounding values that are even over [-1, 1] to a step s leaves s^2 / 12.
  const std::pair<std::string, double> expected[] = {
      {"a.weight I8 [12 64]; a.weight_scale BF16 [12 1]; ", 6e-6},
      {"a.weight_packed I32 [12 16]; a.weight_scale BF16 [12 1]; a.weight_shape I64 [2]; ", 6e-6},
      {"a.weight F8_E4M3 [12 64]; a.weight_scale BF16 [12 1]; ", 3e-4},
      {"a.weight_packed I32 [12 8]; a.weight_scale BF16 [12 2]; a.weight_shape I64 [2]; ", 2e-3},
      {"a.weight_packed I32 [12 8]; a.weight_scale BF16 [12 2]; a.weight_shape I64 [2]; a.weight_zero_point I32 [2 "
       "2]; ",
       2e-3},
      {"a.weight_global_scale F32 [1]; a.weight_packed U8 [12 32]; a.weight_scale F8_E4M3 [12 4]; ", 5e-3},
      {"a.weight_packed U8 [12 32]; a.weight_scale U8 [12 2]; ", 9e-3},
      {"a.weight U8 [384 1]; a.weight.absmax F32 [12]; a.weight.quant_map F32 [16]; "
       "a.weight.quant_state.bitsandbytes__nf4 U8 [78]; ",
       4e-3}};
  put_model({{matrix_named("a.weight", 12, 64)}}, R"({"torch_dtype": "bfloat16"})");
  for (std::size_t k = 0; k < quantized_formats.size(); ++k) {
    EXPECT_EQ(outline(convert_folder(quantized_formats[k])), expected[k].first);
    EXPECT_LT(mean_squared_error(), expected[k].second) << expected[k].first;
    EXPECT_EQ(json_at("back/config.json"), json({{"torch_dtype", "float32"}}));
  }
}

TEST_F(folder_formats, codes_are_in_the_loaders_order) {
  put_model({{array_of<float>("a.weight", "F32", {2, 8}, {-7.5, -7, -1, 0, 1, 2, 3, 7, -3, 0, 1, 2, 3, 4, 5, 12})}});
  const saved symmetric = convert_folder({"--to", "int4", "--group-size", "8"});
  EXPECT_EQ(symmetric.values<std::uint32_t>("a.weight_packed")[0], 0xFBA98710);
  EXPECT_THAT(symmetric.values<std::int64_t>("a.weight_shape"), ElementsAre(2, 8));
  const saved shifted = convert_folder({"--to", "int4", "--group-size", "8", "--zero-points"});
  EXPECT_EQ(shifted.values<std::uint32_t>("a.weight_packed")[1], 0xF8765430);
  EXPECT_THAT(shifted.values<std::uint32_t>("a.weight_zero_point"), ElementsAre(0x38));

  put_model({{array_of<float>("a.weight", "F32", {1, 3}, {-2, 2, 0})}});
  const saved nf4 = convert_folder({"--to", "nf4"});
  EXPECT_THAT(nf4.values<std::uint8_t>("a.weight"), ElementsAre(0x0F, 0x70));
  EXPECT_THAT(nf4.values<float>("a.weight.absmax"), ElementsAre(2));
}

TEST_F(folder_formats, the_config_says_what_was_done) {
  put_model({{matrix_named("model.embed_tokens.weight", 4, 32), matrix_named("model.layers.0.gate.weight", 2, 32),
              matrix_named("model.layers.0.up.weight", 4, 32), matrix_named("model.layers.10.up.weight", 4, 32)}},
            R"({"model_type": "llama", "eps": 1e-05})");
  const saved file = convert_folder({"--to", "int4", "--group-size", "16", "--zero-points", "--keep", "*.0.up.*"});
  EXPECT_EQ(file.bytes("model.layers.0.up.weight"), matrix_named("model.layers.0.up.weight", 4, 32).bytes);
  EXPECT_EQ(file.contents().metadata, (string_map{{"format", "pt"}}));
  EXPECT_THAT(printed, testing::ContainsRegex("model.layers.\\*.gate.weight +1 +F32 +kept .router."));
  EXPECT_EQ(json_at("out/config.json"), json_of(R"({"model_type": "llama", "eps": 1e-05, "dtype": "float32",
    "quantization_config": {"quant_method": "compressed-tensors", "format": "pack-quantized",
      "quantization_status": "compressed",
      "ignore": ["lm_head", "re:.*embed_tokens$", "re:.*gate$", "re:.*layers\\.0\\.up$", "re:.*lm_head$"],
      "config_groups": {"group_0": {"targets": ["Linear"], "format": "pack-quantized", "input_activations": null,
        "weights": {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 16, "symmetric": false,
                    "dynamic": false}}}}})"));
  convert_folder({"--to", "nf4"});
  EXPECT_EQ(json_at("out/config.json")["quantization_config"]["llm_int8_skip_modules"],
            json({"embed_tokens", "gate", "lm_head"}));
  convert_folder({"--to", "fp8"});
  EXPECT_EQ(json_at("out/config.json")["quantization_config"]["config_groups"]["group_0"]["input_activations"],
            json_of(R"({"num_bits": 8, "type": "float", "strategy": "token", "symmetric": true, "dynamic": true})"));
}

TEST_F(folder_formats, the_head_is_quantized_on_request_unless_it_is_tied) {
  const std::vector<array> arrays{matrix_named("model.embed_tokens.weight", 2, 2),
                                  matrix_named("lm_head.weight", 2, 2)};
  put_model({arrays});
  EXPECT_EQ(convert_folder({"--to", "int8", "--quantize-head"}).at("lm_head.weight").dtype, "I8");
  EXPECT_EQ(json_at("out/config.json")["quantization_config"]["ignore"], json({"re:.*embed_tokens$"}));
  put_model({arrays}, R"({"tie_word_embeddings": true})");
  expect_refusal({"--to", "int8", "--quantize-head"}, "no output head apart");
}

TEST(folder_layers, are_told_by_their_names) {
  const std::pair<layer_kind, string_list> kinds[] = {
      {layer_kind::linear, {"layers.0.mlp.gate_proj", "h.1.attention.output.dense", "decoder.layers.2.fc1", "ffn.0"}},
      {layer_kind::embedding, {"transformer.wte", "shared", "decoder.embed_tokens.3", "a.relative_attention_bias"}},
      {layer_kind::head, {"lm_head", "language_model.lm_head", "output", "cls.predictions.decoder", "score"}},
      {layer_kind::router, {"mlp.gate", "mlp.router", "moe.router.layer", "mlp.shared_expert_gate"}},
      {layer_kind::norm, {"self_attn.q_norm", "output.LayerNorm"}},
      {layer_kind::fragile, {"block.0.layer.1.DenseReluDense.wo"}}};
  for (const auto& [kind, layers] : kinds) {
    for (const std::string& layer : layers) EXPECT_EQ(kind_of(layer + ".weight", {8, 8}), kind) << layer;
  }
  EXPECT_EQ(kind_of("mixer.A_log", {8, 8}), layer_kind::other);
  EXPECT_EQ(kind_of("mixer.conv1d.weight", {8, 1, 4}), layer_kind::other);
}

TEST_F(folder_formats, fused_layers_share_a_tensor_scale_across_shards) {
  const auto layer = [](const char* name, float peak) {
    return array_of(std::string(name) + ".weight", "F32", {1, 16}, std::vector<float>(16, -peak));
  };
  put_model({{layer("0.q_proj", 1), layer("0.o_proj", 2), layer("0.gate_proj", 8), layer("1.q_proj", 0)},
             {layer("0.k_proj", 4), layer("0.v_proj", 1), layer("0.up_proj", 1)}});
  ASSERT_EQ(run_folder({"--to", "nvfp4"}), 0) << logged;
  const json index = json_at("out/model.safetensors.index.json");
  const std::map<std::string, float> peaks = {{"0.q_proj", 4},    {"0.k_proj", 4},  {"0.v_proj", 4},   {"0.o_proj", 2},
                                              {"0.gate_proj", 8}, {"0.up_proj", 8}, {"1.q_proj", 2688}};
  for (const auto& [name, peak] : peaks) {
    const std::string scale = name + ".weight_global_scale";
    const saved file(path("out/" + index["weight_map"][scale].get<std::string>()));
    EXPECT_FLOAT_EQ(file.values<float>(scale).at(0), 448 * 6 / peak) << name;
  }
  EXPECT_EQ(index["weight_map"].size(), 7 * 3U);
  EXPECT_EQ(index["metadata"]["total_size"], 7 * (8 + 1 + 4));
}

// Rows do not depend on each other, so a tall matrix of one block of rows, repeated, must decode to repeats.
TEST_F(folder_formats, slabs_and_threads_leave_no_seam) {
  const std::pair<string_list, std::int64_t> cases[] = {{{"--to", "int4", "--group-size", "2", "--zero-points"}, 1002},
                                                        {{"--to", "int8", "--weights-only"}, 1001},
                                                        {{"--to", "nf4"}, 1001},
                                                        {{"--to", "nvfp4"}, 1008}};
  for (const auto& [options, columns] : cases) {
    array block = matrix_named("a.weight", 64, columns);
    put_model({{block}});
    convert_folder(options);
    const std::string once = convert_folder({"--to", "f32"}, "out", "back").bytes("a.weight");
    const int repeats = columns == 1008 ? 67 : 3;  // 67 make two tasks
    std::string expected = once;
    for (int k = 1; k < repeats; ++k, expected += once) block.bytes.append(block.bytes, 0, once.size());
    block.shape[0] *= repeats;
    put_model({{block}});
    convert_folder(with(options, {"--threads", "3"}));
    EXPECT_TRUE(convert_folder({"--to", "f32", "--threads", "3"}, "out", "back").bytes("a.weight") == expected);
  }
}

TEST_F(folder_formats, the_files_are_the_same_on_every_machine) {
  put_model({{matrix_named("a.q_proj.weight", 20, 128), matrix_named("a.k_proj.weight", 4, 128, 0.25F)}},
            R"({"dtype": "bfloat16"})");
  std::vector<float> importance(128);
  for (std::size_t k = 0; k < importance.size(); ++k) importance[k] = static_cast<float>(k * k % 17);
  put("importance", file_of({array_of("a.q_proj.weight", "F32", {128}, importance)}));
  std::vector<std::uint64_t> hashes;
  for (const string_list& options : quantized_formats) {
    convert_folder(with(options, {"--importance", path("importance")}));
    hashes.push_back(fewbits::stream_of(read_file(path("out/model.safetensors"))) >> 32U);
  }
  EXPECT_THAT(hashes,
              ElementsAre(779749996, 3428554243, 1678670310, 2408329165, 480860916, 356494398, 1701515342, 2830730810));
}

TEST_F(folder_formats, importance_lowers_the_error_that_it_weighs) {
  for (const std::int64_t columns : {128, 72}) {
    std::vector<float> importance(static_cast<std::size_t>(columns), 0.001F);
    for (std::size_t k = 0; k < importance.size(); k += 16) importance[k] = 1;
    put("importance", file_of({array_of("model.a.weight", "F32", {columns}, importance)}));
    put_model({{matrix_named("a.weight", 64, columns), matrix_named("b.weight", 1, columns)}});
    for (const string_list& options : quantized_formats) {
      if (columns == 72 && options[1] != "nf4") continue;
      const std::string unweighted =
          convert_folder(options).bytes(options[1] == "nf4" ? "b.weight.absmax" : "b.weight_scale");
      const double plain = mean_squared_error(importance);
      const saved file = convert_folder(with(options, {"--importance", path("importance")}));
      EXPECT_THAT(printed, HasSubstr("1 of 2 layers"));
      EXPECT_EQ(file.bytes(options[1] == "nf4" ? "b.weight.absmax" : "b.weight_scale"), unweighted);
      EXPECT_LT(mean_squared_error(importance), 0.75 * plain) << options[1];
    }
  }
}

TEST_F(folder_formats, importance_that_does_not_suit_is_refused) {
  put_model({{matrix_named("a.weight", 2, 2)}});
  const std::pair<std::string, std::string> cases[] = {
      {file_of({array_of<float>("a.weight", "F32", {3}, {1, 1, 1})}), "needs 2 floats"},
      {file_of({array_of<int>("a.weight", "I32", {2}, {1, 1})}), "needs 2 floats"},
      {file_of({array_of<float>("a.weight", "F32", {2}, {1, -1})}), "negative, NaN or infinite"},
      {file_of({array_of<float>("a.weight", "F32", {2}, {1, NAN})}), "negative, NaN or infinite"},
      {file_of({array_of<float>("b.weight", "F32", {2}, {1, 1})}), "no importance for any layer"},
      {"GGUF\3\3\3\3\3\3\3\3", "importance': this is a GGUF file"}};
  for (const auto& [bytes, words] : cases) {
    put("importance", bytes);
    expect_refusal({"--to", "int8", "--importance", path("importance")}, words);
  }
}

TEST_F(folder_formats, floats_round_to_nearest_unless_asked_and_tied_weights_stay_equal) {
  const std::vector<float> values(256, 1 + 0x1p-9F);
  put_model({{array_of("embed.weight", "F32", {2, 128}, values), array_of<std::int64_t>("ids", "I64", {1}, {7})},
             {array_of("lm_head.weight", "F32", {2, 128}, values)}},
            R"({"dtype": "float32", "text_config": {"torch_dtype": "float32"}})");
  const auto rounded = [&](const char* name, int shard) {
    return saved(path(fmt::format("out/model-0000{}-of-00002.safetensors", shard))).values<std::uint16_t>(name);
  };
  ASSERT_EQ(run_folder({}), 0) << logged;
  EXPECT_THAT(rounded("embed.weight", 1), testing::Each(0x3F80));
  EXPECT_THAT(rounded("ids", 1), ElementsAre(7, 0, 0, 0));
  EXPECT_EQ(json_at("out/config.json"),
            json_of(R"({"dtype": "bfloat16", "text_config": {"torch_dtype": "bfloat16"}})"));
  ASSERT_EQ(run_folder({"--rounding", "stochastic", "--seed", "3"}), 0) << logged;
  EXPECT_THAT(rounded("embed.weight", 1), testing::AllOf(Contains(0x3F80), Contains(0x3F81)));
  EXPECT_EQ(rounded("embed.weight", 1), rounded("lm_head.weight", 2));
}

TEST_F(folder_formats, the_largest_f16_comes_back_finite_and_a_wide_bias_stays_wide) {
  put_model({{array_of("a.weight", "F16", {1, 64}, std::vector<std::uint16_t>(64, 0xFBFF)),
              array_of<float>("gate.bias", "F32", {1}, {7.001F})}});
  for (const string_list& options : quantized_formats) {
    convert_folder(options);
    const saved back = convert_folder({"--to", "f16"}, "out", "back");
    EXPECT_LT(fewbits::to_float(back.values<fewbits::f16>("a.weight").at(0)), -45000) << options[1];
    EXPECT_EQ(back.at("gate.bias").dtype, "F32") << options[1];
  }
}

TEST_F(folder_formats, what_a_loader_would_not_take_gets_advice) {
  put_model({{matrix_named("h.0.up.weight", 2, 192), matrix_named("h.0.down.weight", 2, 256)}});
  expect_refusal({"--to", "int4"}, "Use --group-size 64");
  put_model({{matrix_named("h.0.up.weight", 2, 24), matrix_named("h.0.down.weight", 2, 256)}});
  expect_refusal({"--to", "nvfp4"}, "--keep 'h.*.up.weight'");
  EXPECT_EQ(run_folder({"--to", "nvfp4", "--keep", "h.*.up.weight"}), 0);
  EXPECT_THAT(logged, HasSubstr("dtype=torch.bfloat16"));
  expect_refusal({"--to", "int8", "--keep", "*"}, "no linear layer");
  expect_refusal({"--to", "int8", "--keep", "typo"}, "matches no tensor");

  put_model({{matrix_named("h.0.attn.c_proj.weight", 8, 8)}}, R"({"model_type": "gpt2"})");
  expect_refusal({"--to", "int8"}, "stored transposed");
  put_model({{matrix_named("a.weight", 8, 2), array_of<float>("a.bias", "F32", {2}, {0, 0})}});
  expect_refusal({"--to", "nf4"}, "stored transposed");
  put_model({{matrix_named("a.weight", 2, 2), array_of<float>("h.0.experts.up", "F32", {1, 1, 1}, {0})}});
  expect_refusal({"--to", "fp8"}, "--keep 'h.*.experts.up'");
  put_model({{matrix_named("h.0.experts.0.up.weight", 2, 16)}}, R"({"dtype": "bfloat16"})");
  EXPECT_EQ(run_folder({"--to", "nvfp4"}), 0);
  EXPECT_THAT(logged, HasSubstr("wrong values for experts"));
  EXPECT_EQ(run_folder({"--to", "fp8"}), 0);
  EXPECT_EQ(logged, "");
}

TEST_F(folder_formats, options_that_cannot_apply_are_bad_usage) {
  put_model({{matrix_named("a.weight", 2, 32)}});
  const std::string file = path("in/model.safetensors");
  const std::pair<string_list, std::string> cases[] = {
      {{path("in"), "--to", "int2"}, "not one of: f32 f16 bf16 int8 fp8 int4 nvfp4 mxfp4 nf4"},
      {{path("in"), "--to", "int8", "--zero-points"}, "int4 only"},
      {{path("in"), "--to", "nf4", "--weights-only"}, "int8 and fp8 only"},
      {{path("in"), "--to", "nf4", "--group-size", "32"}, "int4 and int2 only"},
      {{path("in"), "--to", "int8", "--rounding", "stochastic"}, "bf16 and f16 only"},
      {{path("in"), "--seed", "1"}, "stochastic rounding only"},
      {{path("in"), "--importance", file}, "formats with scales only"},
      {{path("in"), "--threads", "0"}, "from 1"},
      {{file, "--to", "nf4"}, "needs a model's folder"},
      {{file, "--to", "int4", "--importance", file}, "folder only"}};
  for (const auto& [options, words] : cases) {
    EXPECT_EQ(run_program(options), 2) << words;
    EXPECT_THAT(logged, HasSubstr(words));
  }
}

TEST_F(folder_formats, are_compared_without_writing) {
  put_model({{matrix_named("a.weight", 2, 32)}});
  ASSERT_EQ(run_program({path("in"), "--compare"}), 0) << logged;
  EXPECT_THAT(printed, testing::ContainsRegex("\nmxfp4 +256 B +34 B "));
  EXPECT_THAT(printed, HasSubstr("\nint4 in groups of 128 failed: "));
  ASSERT_EQ(run_program({path("in"), "--to", "int8"}), 0) << logged;
  EXPECT_THAT(printed, Not(HasSubstr("Wrote")));
  EXPECT_THAT(listing(), ElementsAre("in"));
}

}  // namespace
}  // namespace checkpoint::test
