#include "folder/loaders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "error.hpp"
#include "folder/layers.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

using layer_list = std::vector<const named_tensor*>;

std::string keep_options(const std::set<std::string>& patterns) {
  constexpr std::size_t most_shown = 8;
  std::vector<std::string> options;
  for (const std::string& pattern : patterns) {
    if (options.size() < most_shown) options.push_back(fmt::format("--keep '{}'", pattern));
  }
  return fmt::format("{}{}", fmt::join(options, " "), patterns.size() > most_shown ? " and so on" : "");
}

// A bias has one value for each output, which here are the columns.
bool has_bias_of_transposed(const model& source, const named_tensor& weight) {
  const extents& shape = weight.second.shape;
  const auto bias = source.tensors.find(layer_of(weight.first) + ".bias");
  return bias != source.tensors.end() && shape[0] != shape[1] && bias->second.shape == extents{shape[1]};
}

void refuse_transposed(const model_folder& source, const layer_list& layers) {
  const bool is_gpt2 =
      source.described().has_model_type({"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer"});
  for (const named_tensor* layer : layers) {
    if (has_bias_of_transposed(source.whole(), *layer) ||
        (is_gpt2 && matches_any(leaf_of(layer_of(layer->first)), {"c_attn", "q_attn", "c_proj", "c_fc"}))) {
      fail(
          "'{}' is stored transposed, as GPT-2's Conv1D layers are, and loaders quantize only Linear layers. Use --to "
          "bf16 or --to f16, or make a GGUF file with llama.cpp and quantize that with fewbits-gguf",
          layer->first);
    }
  }
}

void refuse_expert_stacks(const model_folder& source, const settings& chosen) {
  std::set<std::string> patterns;
  for (const auto& [name, stored] : source.whole().tensors) {
    if (kind_of(name, stored.shape) == layer_kind::expert_stack && !is_chosen_to_keep(name, chosen)) {
      patterns.insert(name_without_indices(name));
    }
  }
  if (patterns.empty()) return;
  fail(
      "the model's experts are stacked in tensors of rank 3, which loaders of this format take only as floats. Use "
      "--to bf16, or quantize just the other layers with {}",
      keep_options(patterns));
}

void refuse_partial_groups(const layer_list& layers, const layer_format& target) {
  constexpr std::int64_t least_useful_group = 16;
  std::set<std::string> patterns;
  const named_tensor* first = nullptr;
  std::int64_t common = 0;
  for (const named_tensor* layer : layers) {
    const std::int64_t columns = layer->second.shape[1];
    common = std::gcd(common, columns);
    if (columns % target.group_size(columns) == 0) continue;
    patterns.insert(name_without_indices(layer->first));
    if (first == nullptr) first = layer;
  }
  if (first == nullptr) return;
  const std::int64_t group = std::gcd(common, std::int64_t{128});
  const std::int64_t columns = first->second.shape[1];
  fail("'{}' has rows of {}, which groups of {} do not divide, so a loader would refuse it. Use {}", first->first,
       columns, target.group_size(columns),
       target.codes == coding::int4 && group >= least_useful_group
           ? fmt::format("--group-size {}, which divides every layer", group)
           : fmt::format("--to int8 or --to nf4, or {}", keep_options(patterns)));
}

// The files are as each format's own tools write them, so other loaders may well take them. tests/loaders shows that
// each of these holds.
std::vector<std::string> faults_of_transformers(const model_folder& source, const layer_list& layers,
                                                const layer_format& target) {
  const bool is_fp4 = target.codes == coding::nvfp4 || target.codes == coding::mxfp4;
  const bool has_experts = std::any_of(layers.begin(), layers.end(), [](const named_tensor* layer) {
    return matches_any(layer->first, {"*.experts.[0-9]*"});
  });
  const bool takes_experts =
      target.codes == coding::fp8 || target.codes == coding::mxfp4 || (target.is_in_words() && !target.has_zero_points);
  std::vector<std::string> faults;
  if (has_experts && !takes_experts) {
    faults.push_back(fmt::format(
        "{} experts in this format. For it, use --to fp8, --to mxfp4, --to int4 without zero points, --to int8 "
        "--weights-only, or --keep '*.experts.*'",
        target.codes == coding::nvfp4 ? "silently loads wrong values for" : "does not load"));
  }
  if (is_fp4 && source.float_dtype() != "BF16")
    faults.emplace_back("runs fp4 only if loaded with dtype=torch.bfloat16");
  if (target.codes == coding::nf4 && source.described().has_model_type({"falcon"})) {
    faults.emplace_back("does not load Falcon in nf4. For it, use --to int8 or --to fp8");
  }
  // Their code reads each layer's `weight` while they are built, and these formats have `weight_packed` in its place.
  if ((is_fp4 || target.is_in_words()) &&
      source.described().has_model_type({"falcon", "gpt_bigcode", "*t5", "*mamba*", "modernbert*", "nanochat", "rwkv",
                                         "recurrent_gemma", "siglip*", "xlstm"})) {
    faults.emplace_back(
        "may load this architecture only with quantization_config=CompressedTensorsConfig(dequantize=True)");
  }
  for (std::string& fault : faults) fault.insert(0, "Transformers 5.27 ");
  return faults;
}

}  // namespace

std::vector<std::string> check_loaders_take(const model_folder& source, const layer_list& layers,
                                            const layer_format& target, const settings& chosen) {
  refuse_transposed(source, layers);
  refuse_expert_stacks(source, chosen);
  if (layers.empty()) fail("the model has no linear layer to quantize, other than those that are kept");
  if (target.codes != coding::nf4) refuse_partial_groups(layers, target);
  return faults_of_transformers(source, layers, target);
}

}  // namespace checkpoint
