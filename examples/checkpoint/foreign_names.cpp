#include "foreign_names.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <optional>

namespace checkpoint {
namespace {

// Too loose to go by, unless there are codes beside it: ordinary layers have a `scale` or an `offset` too.
bool may_be_parameter(const std::string& text) {
  return matches_any(text,
                     {"*scale*", "*zero*", "*zp", "*offset*", "*biases", "*absmax", "*quant*", "*shape", "*g_idx"});
}

bool holds_codes(const tensor& stored) {
  const std::string& dtype = dtype_of(stored);
  const bool is_integer = dtype[0] == 'I' || dtype[0] == 'U';
  return stored.quantized == nullptr && dtype != "BOOL" && dtype_bits(dtype) <= (is_integer ? 32 : 8);
}

const tensor* find(const model& source, const std::string& name) {
  const auto found = source.tensors.find(name);
  return found == source.tensors.end() || found->second.quantized != nullptr ? nullptr : &found->second;
}

// `w` or `w_packed` for `w_scale`, and `weight` for `weight.absmax`.
std::optional<std::string> extended_codes(const std::string& name, const model& source) {
  constexpr std::size_t longest_suffix = 64;
  const std::size_t first = name.size() - std::min(name.size(), longest_suffix);
  for (std::size_t end = first; (end = name.find_first_of("._", end)) != std::string::npos; ++end) {
    if (!may_be_parameter(name.substr(end))) break;
    for (const char* ending : {"", "_packed", "_blocks", "_qdata", "._data"}) {
      const std::string codes = name.substr(0, end) + ending;
      const tensor* stored = codes == name ? nullptr : find(source, codes);
      if (stored == nullptr) continue;
      // bitsandbytes may pack its codes into a float type, and a float weight may be codes that were widened.
      if (holds_codes(*stored) ||
          matches_any(leaf_of(name), {"*absmax", "*quant_map", "bitsandbytes__*", "*weight_scale*", "*_scale_inv"}))
        return codes;
    }
  }
  return std::nullopt;
}

}  // namespace

bool matches_any(const std::string& text, std::initializer_list<const char*> patterns) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const char* pattern) { return fnmatch(pattern, text.c_str(), 0) == 0; });
}

std::string without_ending(const std::string& name, std::string_view ending) {
  const std::size_t stem = name.size() - std::min(name.size(), ending.size());
  return std::string_view(name).substr(stem) == ending ? name.substr(0, stem) : name;
}

std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }

bool is_coded_weight(const std::string& name, const tensor& stored) {
  return holds_codes(stored) &&
         matches_any(leaf_of(name), {"weight", "weight_packed", "qweight", "q_weight", "W_q", "codes", "trellis"});
}

bool describes_activations(const std::string& name) {
  return matches_any(leaf_of(name), {"input_scale*", "input_global_scale", "input_zero_point", "scale_input",
                                     "output_scale", "output_zero_point", "activation_scale", "[qkv]_scale",
                                     "[qkv]_zero_point", "kv_scale", "prob_scale"});
}

bool is_quantizer_parameter(const std::string& name, const model& source) {
  const std::string leaf = leaf_of(name);
  if (describes_activations(name) ||
      matches_any(leaf,
                  {"*weight_scale*", "scale_weight", "*_scale_inv", "*_global_scale", "*_input_scale", "*_proj_scale",
                   "*zero_point*", "qzeros", "g_idx", "weight_shape", "*absmax", "*quant_map", "SCB"})) {
    return true;
  }
  // Beside a weight of floats, these are ordinary parameters. So is the vector that some norms call `scale`.
  const bool is_doubtful = matches_any(leaf, {"scales", "*_scales", "biases"}) ||
                           (leaf == "scale" && source.tensors.at(name).shape.size() == 2);
  return is_doubtful &&
         source.tensors.count(module_of(name) + "weight") + source.tensors.count(module_of(name) + "weights") == 0;
}

std::map<std::string, std::string> find_owners(const model& source) {
  std::map<std::string, std::string> weight_of_module;
  for (const auto& [name, stored] : source.tensors) {
    if (is_coded_weight(name, stored)) weight_of_module.emplace(module_of(name), name);
  }
  std::map<std::string, std::string> owners;
  for (const auto& [name, stored] : source.tensors) {
    if (stored.quantized != nullptr) continue;
    if (const auto codes = extended_codes(name, source)) {
      owners[name] = *codes;
      continue;
    }
    const auto weight = weight_of_module.find(module_of(name));
    if (weight == weight_of_module.end() || weight->second == name || describes_activations(name)) continue;
    // A layer's entries all concern its weight, whatever their names. Those outside any layer need not.
    const bool is_related = weight->first.empty() ? may_be_parameter(name) : !matches_any(name, {"*bias"});
    if (is_related) owners[name] = weight->second;
  }
  return owners;
}

}  // namespace checkpoint
