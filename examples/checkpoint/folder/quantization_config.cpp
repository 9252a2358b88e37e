#include "folder/quantization_config.hpp"

#include <algorithm>
#include <set>

#include "folder/config.hpp"
#include "folder/layers.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

// A loader may put a layer under another parent than the file does: "model." comes and goes, and the parts of a
// vision model move. So a kept layer is named by its shortest ending that no quantized one has.
class endings {
 public:
  explicit endings(std::vector<std::string> quantized) : reversed_(std::move(quantized)) {
    for (std::string& name : reversed_) {
      for (std::string rest = name; !rest.empty(); rest = without_ending(module_of(rest), "."))
        words_.insert(leaf_of(rest));
      std::reverse(name.begin(), name.end());
    }
    std::sort(reversed_.begin(), reversed_.end());
  }

  // In bitsandbytes' list, loaders also match a word anywhere in a name, and a part of a word at its end.
  [[nodiscard]] bool is_free(const std::string& ending) const {
    const std::string wanted(ending.rbegin(), ending.rend());
    const auto next = std::lower_bound(reversed_.begin(), reversed_.end(), wanted);
    return words_.count(ending) == 0 && (next == reversed_.end() || next->rfind(wanted, 0) != 0);
  }

  [[nodiscard]] std::optional<std::string> shortest_free(const std::string& layer) const {
    for (std::size_t begin = layer.size(); begin-- > 0;) {
      if ((begin == 0 || layer[begin - 1] == '.') && is_free(layer.substr(begin))) return layer.substr(begin);
    }
    return std::nullopt;
  }

 private:
  std::vector<std::string> reversed_;
  std::set<std::string> words_;
};

std::string regex_of(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

std::set<std::string> exclusions(coding codes, const endings& taken, std::vector<std::string> kept) {
  // A head that is tied to the embeddings has nothing in the files. Models that are laid out as Llama name it alike.
  const bool is_like_llama = std::count(kept.begin(), kept.end(), "model.embed_tokens") != 0;
  for (const std::string& head : head_names()) {
    if (taken.is_free(head) && (head == "lm_head" || !is_like_llama)) kept.push_back(head);
  }
  std::set<std::string> list;
  for (const std::string& layer : kept) {
    const std::optional<std::string> ending = taken.shortest_free(layer);
    if (codes != coding::nf4) {
      if (layer == "lm_head") list.insert(layer);  // some loaders look for just this
      list.insert(!ending ? layer : "re:.*" + regex_of(*ending) + "$");
    } else {
      list.insert(ending.value_or(regex_of(layer) + "$"));
      // Other loaders compare whole names, or single words.
      if (ending && ending->find('.') != std::string::npos) list.insert(layer);
    }
  }
  return list;
}

json compressed_tensors(const layer_format& target, const std::set<std::string>& ignored) {
  const bool is_integer = target.codes == coding::int8 || target.codes == coding::int4;
  json weights{{"num_bits", target.code_bits()},
               {"type", is_integer ? "int" : "float"},
               {"strategy", "channel"},
               {"symmetric", !target.has_zero_points},
               {"dynamic", false}};
  json activations;
  std::string format = target.is_in_words() ? "pack-quantized" : is_integer ? "int-quantized" : "float-quantized";
  if (target.code_bits() == 4) {
    weights.update({{"strategy", "group"}, {"group_size", target.group_size(0)}});
  } else if (!target.is_weights_only) {
    activations = weights;
    activations.update({{"strategy", "token"}, {"dynamic", true}});
  } else if (!is_integer) {
    format = "naive-quantized";
  }
  if (target.codes == coding::nvfp4) {
    format = "nvfp4-pack-quantized";
    weights.update({{"strategy", "tensor_group"}, {"scale_dtype", "torch.float8_e4m3fn"}});
  } else if (target.codes == coding::mxfp4) {
    format = "mxfp4-pack-quantized";
    weights["scale_dtype"] = "torch.uint8";
  }
  const json group{
      {"targets", {"Linear"}}, {"format", format}, {"weights", weights}, {"input_activations", activations}};
  return {{"quant_method", "compressed-tensors"},
          {"format", format},
          {"quantization_status", "compressed"},
          {"ignore", ignored},
          {"config_groups", {{"group_0", group}}}};
}

}  // namespace

json quantization_config(const layer_format& target, const std::string& float_dtype, std::vector<std::string> quantized,
                         const std::vector<std::string>& kept) {
  const std::set<std::string> excluded = exclusions(target.codes, endings(std::move(quantized)), kept);
  if (target.codes != coding::nf4) return compressed_tensors(target, excluded);
  return {{"quant_method", "bitsandbytes"},
          {"load_in_4bit", true},
          {"load_in_8bit", false},
          {"bnb_4bit_quant_type", "nf4"},
          {"bnb_4bit_compute_dtype", torch_name(float_dtype)},
          {"bnb_4bit_use_double_quant", false},
          {"bnb_4bit_quant_storage", "uint8"},
          {"llm_int8_skip_modules", excluded}};
}

}  // namespace checkpoint
