#include "folder/model_folder.hpp"

#include <algorithm>

#include "error.hpp"
#include "folder/index.hpp"
#include "folder/readers.hpp"
#include "foreign_names.hpp"
#include "plan.hpp"
#include "twins.hpp"

namespace checkpoint {
namespace {

constexpr std::size_t longest_name = 512;

std::optional<tensor> read_any_layout(const bundle& found, std::string_view data, const declared_layouts& declared) {
  std::optional<tensor> whole = read_scaled_fp8(found, declared.tiles);
  if (!whole) whole = read_integers(found, data, declared);
  if (!whole) whole = read_fp4(found, data);
  if (!whole) whole = read_gpt_oss(found);
  return whole ? std::move(whole) : read_bitsandbytes(found, data);
}

// A new config could not describe codes that stay as they are.
void check_all_is_decoded(const model& source, bool is_quantized) {
  for (const auto& [name, stored] : source.tensors) {
    if (stored.note == remark::scale_missing || (stored.note == remark::unscaled && is_quantized)) {
      fail("tensor '{}' has fp8 codes, but no file of the model has its scale", name);
    }
    if (stored.note == remark::lone_parameter && is_quantized && matches_any(leaf_of(name), {"weight_*"})) {
      fail("tensor '{}' belongs to a weight that no file of the model has", name);
    }
    if (stored.note == remark::undecoded && (is_quantized || is_coded_weight(name, stored))) {
      fail(
          "tensor '{}' is quantized in a layout that this program cannot read, or lacks a part: convert the model that "
          "it was made from",
          name);
    }
  }
}

void give_float_names(model& source) {
  for (auto named = source.tensors.begin(); named != source.tensors.end();) {
    const auto current = named++;
    if (!current->second.decode) continue;
    const std::string name = without_ending(without_ending(current->first, "_packed"), "_blocks");
    if (name == current->first) continue;
    auto node = source.tensors.extract(current);
    node.key() = name;
    if (!source.tensors.insert(std::move(node)).inserted) fail("the model has '{}' both as codes and as floats", name);
  }
}

std::string dtype_of_largest_floats(const model& source) {
  const entry* largest = nullptr;
  for (const auto& [name, stored] : source.tensors) {
    const entry& values = stored.parts.at(role::codes);
    if (is_model_float(values.dtype) && (largest == nullptr || values.bytes > largest->bytes)) largest = &values;
  }
  return largest != nullptr ? largest->dtype : "BF16";
}

}  // namespace

model_folder::model_folder(const std::filesystem::path& path, bool rounds_all) : config_(path) {
  read_files(path);
  decode_layouts();
  if (model_.tensors.empty()) fail("the model in '{}' has no tensors", path.string());
  float_dtype_ = config_.float_dtype();
  if (float_dtype_.empty()) float_dtype_ = dtype_of_largest_floats(model_);
  if (!rounds_all) mark_wide_tensors(model_, dtype_bits(float_dtype_));
}

void model_folder::read_files(const std::filesystem::path& path) {
  weight_files listed = find_weight_files(path);
  file_names_ = listed.names;
  std::vector<std::string> paths;
  for (const std::string& name : file_names_) paths.push_back((path / name).string());
  files_.emplace(paths);

  for (std::size_t file = 0; file < paths.size(); ++file) {
    safetensors_file parsed = parse_safetensors(files_->bytes(file), paths[file]);
    // An entry that the index does not list is loaded all the same, as Transformers does.
    for (auto& [name, array] : parsed.contents.entries) {
      if (name.size() > longest_name) fail("'{}' has a tensor's name of over {} bytes", paths[file], longest_name);
      array.offset += static_cast<std::size_t>(parsed.data.data() - files_->range().data());
      const auto place = listed.file_of.find(name);
      if (place != listed.file_of.end() && place->second == file) listed.file_of.erase(place);
    }
    if (model_.tensors.size() + parsed.contents.entries.size() > most_folder_entries) {
      fail("the model has more than {} entries", most_folder_entries);
    }
    model part = read_model(std::move(parsed.contents));
    model_.tensors.merge(part.tensors);
    metadata_.push_back(std::move(part.metadata));
    for (const auto& [name, copy] : part.tensors) {
      if (!has_same_bytes(copy, model_.tensors.at(name), files_->range())) {
        fail("tensor '{}' is also in '{}', with other values", name, file_names_[file]);
      }
    }
  }
  if (!listed.file_of.empty()) {
    const auto& [name, file] = *listed.file_of.begin();
    fail("the index puts tensor '{}' in '{}', which does not have it", name, file_names_[file]);
  }
}

void model_folder::decode_layouts() {
  gather_foreign(
      model_, [&](const bundle& found) { return read_any_layout(found, files_->range(), config_.declared()); },
      /*is_shard=*/false);
  const bool is_quantized =
      config_.is_quantized() || std::any_of(model_.tensors.begin(), model_.tensors.end(),
                                            [](const named_tensor& named) { return bool(named.second.decode); });
  check_all_is_decoded(model_, is_quantized);
  give_float_names(model_);
  for (auto named = model_.tensors.begin(); named != model_.tensors.end();) {
    remark& note = named->second.note;
    if (is_quantized && note == remark::lone_parameter && describes_activations(named->first)) {
      named = model_.tensors.erase(named);
      ++dropped_scales_;
      continue;
    }
    if (note == remark::decoded) note = remark::none;  // its advice is for a single file
    ++named;
  }
}

}  // namespace checkpoint
