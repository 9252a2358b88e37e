#include "folder/layers.hpp"

#include <algorithm>

#include "foreign_names.hpp"

namespace checkpoint {
namespace {

bool is_index(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

// The last part that is a word: "embed_tokens" of "decoder.embed_tokens.3".
std::string last_word(std::string layer) {
  while (is_index(leaf_of(layer)) && !module_of(layer).empty()) layer.resize(layer.rfind('.'));
  return leaf_of(layer);
}

bool is_head(const std::string& layer) {
  const auto is_named = [&](const std::string& head) { return matches_any("." + layer, {("*." + head).c_str()}); };
  return std::any_of(head_names().begin(), head_names().end(), is_named) ||
         matches_any(layer, {"output", "head", "lm_head.*", "*.lm_head.*", "classifier.*", "*qa_outputs"});
}

}  // namespace

// Keeping a linear layer costs only its size, while quantizing anything else breaks the model. So doubt keeps.
layer_kind kind_of(const std::string& name, const extents& shape) {
  if (shape.size() == 3 && !matches_any(name, {"*bias", "*conv*"}) &&
      matches_any(name, {"*.experts.*", "*.input_linear.weight", "*.output_linear.weight"})) {
    return layer_kind::expert_stack;
  }
  if (leaf_of(name) != "weight" || name == "weight") return layer_kind::other;
  const std::string layer = layer_of(name);
  const std::string word = last_word(layer);
  if (matches_any(word, {"*[Nn]orm*", "ln", "ln_*"})) return layer_kind::norm;
  if (shape.size() != 2) return layer_kind::other;
  if (is_head(layer)) return layer_kind::head;
  if (matches_any(word,
                  {"*[Ee]mb*", "wte", "wpe", "shared", "w", "pe_k", "*_token", "*_tokens", "*bias*", "*codebook"})) {
    return layer_kind::embedding;
  }
  if (matches_any(word, {"gate", "*expert_gate"}) || matches_any(layer, {"*router*", "*.gate.wg"})) {
    return layer_kind::router;
  }
  // Transformers holds these in fp32 in an f16 model, and does not build them as bitsandbytes' layers.
  if (matches_any(layer, {"*.DenseReluDense.wo", "*.indexer.weights_proj", "*qformer.*"})) return layer_kind::fragile;
  return layer_kind::linear;
}

std::string_view label_of(layer_kind kind) {
  switch (kind) {
    case layer_kind::embedding: return "embedding";
    case layer_kind::head: return "head";
    case layer_kind::router: return "router";
    case layer_kind::norm: return "norm";
    case layer_kind::fragile: return "fragile";
    default: return {};
  }
}

std::string layer_of(const std::string& weight) { return without_ending(weight, ".weight"); }

std::string name_without_indices(const std::string& name) {
  std::string pattern;
  for (std::size_t begin = 0; begin <= name.size();) {
    const std::size_t end = std::min(name.find('.', begin), name.size());
    const std::string_view part = std::string_view(name).substr(begin, end - begin);
    pattern.append(begin == 0 ? "" : ".").append(is_index(part) ? "*" : part);
    begin = end + 1;
  }
  return pattern;
}

std::vector<std::string> fused_with(const std::string& weight) {
  static const std::vector<std::vector<std::string>> families = {
      {"q_proj", "k_proj", "v_proj"},     {"query", "key", "value"}, {"wq", "wk", "wv"},
      {"q_a_proj", "kv_a_proj_with_mqa"}, {"gate_proj", "up_proj"},  {"w1", "w3"},
      {"in_proj_qkv", "in_proj_z"},       {"in_proj_b", "in_proj_a"}};
  const std::string layer = layer_of(weight);
  for (const std::vector<std::string>& family : families) {
    if (std::find(family.begin(), family.end(), leaf_of(layer)) == family.end()) continue;
    std::vector<std::string> weights = family;
    for (std::string& member : weights) member.insert(0, module_of(layer)).append(".weight");
    return weights;
  }
  return {weight};
}

const std::vector<std::string>& head_names() {
  static const std::vector<std::string> names = {"lm_head",
                                                 "lm_head.decoder",
                                                 "predictions.decoder",
                                                 "head.decoder",
                                                 "decoder",
                                                 "embed_out",
                                                 "proj_out",
                                                 "lm_loss",
                                                 "pred_layer.proj",
                                                 "generator_lm_head",
                                                 "output_projection",
                                                 "vocab_projector",
                                                 "classifier",
                                                 "score"};
  return names;
}

}  // namespace checkpoint
