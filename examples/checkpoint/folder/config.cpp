#include "folder/config.hpp"

#include <algorithm>
#include <set>

#include "error.hpp"
#include "folder/json_file.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

constexpr std::size_t most_config_bytes = 8'000'000;
constexpr json_limits config_limits{32, 250'000, true};
constexpr const char* quantization_keys[] = {"quantization_config", "compression_config"};
constexpr const char* dtype_keys[] = {"dtype", "torch_dtype"};

// The top of the config, and the sections in it such as `text_config`.
template <class Json>
std::vector<Json*> sections_of(Json& root) {
  std::vector<Json*> sections{&root};
  for (const auto& member : root.items()) {
    if (member.value().is_object() && matches_any(member.key(), {"*_config", "encoder", "decoder"}) &&
        !matches_any(member.key(), {quantization_keys[0], quantization_keys[1], "transformers.js_config"})) {
      sections.push_back(&member.value());
    }
  }
  return sections;
}

const json& member_or_null(const json& object, const char* key) {
  static const json null;
  return object.contains(key) ? object[key] : null;
}

void check_is_readable(const json& quantization, const std::string& subject) {
  static const std::set<std::string> methods = {"bitsandbytes", "compressed-tensors", "fbgemm_fp8",
                                                "fp8",          "modelopt",           "mxfp4"};
  if (!quantization.is_object()) fail("{} is not a JSON object", subject);
  if (quantization.contains("quant_method")) {
    const std::string method = string_field(quantization, "quant_method", subject);
    if (methods.count(method) == 0) {
      fail("the model is quantized by '{}', which this program cannot undo: convert the model that it was made from",
           method);
    }
  }
  if (!member_or_null(quantization, "transform_config").empty()) {
    fail("the model's weights were rotated (transform_config): convert the model that it was made from");
  }
}

void add_tiles(const json& weights, const std::string& subject, std::set<tile>& tiles) {
  for (const char* key : {"weight_block_size", "block_structure"}) {
    if (member_or_null(weights, key).is_null()) continue;
    const extents sides = counts_field(weights, key, subject);
    if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0) fail("{}: '{}' is not two sizes", subject, key);
    tiles.emplace(sides[0], sides[1]);
  }
  // -1 stands for a whole row.
  if (const json& size = member_or_null(weights, "group_size"); size.is_number_unsigned() && size != 0) {
    tiles.emplace(1, count_field(weights, "group_size", subject));
  }
}

}  // namespace

config::config(const std::filesystem::path& folder) {
  constexpr std::size_t most_tiles = 64;
  const std::string path = (folder / config_name).string();
  std::error_code absent;
  if (std::filesystem::symlink_status(path, absent).type() == std::filesystem::file_type::not_found) {
    fail("'{}' is a folder without a {}: name a model's folder, or a .safetensors file", folder.string(), config_name);
  }
  root_ = read_json_file(path, most_config_bytes, config_limits);
  std::set<tile> tiles;
  for (json* section : sections_of(root_)) {
    for (const char* key : quantization_keys) {
      const json quantization = member_or_null(*section, key);
      section->erase(key);
      if (quantization.is_null()) continue;
      const std::string subject = fmt::format("the {} of '{}'", key, path);
      check_is_readable(quantization, subject);
      is_quantized_ = true;
      add_tiles(quantization, subject, tiles);
      for (const json& group : member_or_null(quantization, "config_groups")) {
        const json& weights = member_or_null(group, "weights");
        add_tiles(weights, subject, tiles);
        if (weights.contains("num_bits")) declared_.code_bits.insert(count_field(weights, "num_bits", subject));
      }
    }
  }
  if (tiles.size() > most_tiles) fail("'{}' has more than {} sizes of groups", path, most_tiles);
  declared_.tiles.assign(tiles.begin(), tiles.end());
}

bool config::has_model_type(std::initializer_list<const char*> patterns) const {
  const std::vector<const json*> sections = sections_of(root_);
  return std::any_of(sections.begin(), sections.end(), [&](const json* section) {
    const json& type = member_or_null(*section, "model_type");
    return type.is_string() && matches_any(type.get<std::string>(), patterns);
  });
}

bool config::ties_embeddings() const { return member_or_null(root_, "tie_word_embeddings") == true; }

std::string config::float_dtype() const {
  for (const json* section : sections_of(root_)) {
    for (const char* key : dtype_keys) {
      for (const char* dtype : {"BF16", "F16", "F32"}) {
        if (member_or_null(*section, key) == torch_name(dtype)) return dtype;
      }
    }
  }
  return {};
}

std::string config::rewritten(std::string_view dtype, const json& quantization) const {
  json root = root_;
  if (!root.contains("dtype") && !root.contains("torch_dtype")) root["dtype"] = nullptr;
  for (json* section : sections_of(root)) {
    for (const char* key : dtype_keys) {
      const json& old = member_or_null(*section, key);
      const bool is_float = old.is_string() && matches_any(old.get<std::string>(), {"*float*"});
      if (section == &root ? section->contains(key) : is_float) (*section)[key] = torch_name(dtype);
    }
  }
  if (!quantization.is_null()) root["quantization_config"] = quantization;
  return json_file_text(root);
}

std::string_view torch_name(std::string_view dtype) {
  return dtype == "BF16" ? "bfloat16" : dtype == "F16" ? "float16" : "float32";
}

}  // namespace checkpoint
