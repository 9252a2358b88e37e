#include "folder/folder_plan.hpp"

#include <algorithm>

#include "error.hpp"
#include "folder/index.hpp"
#include "folder/layers.hpp"
#include "folder/loaders.hpp"
#include "folder/quantization_config.hpp"
#include "foreign_names.hpp"
#include "slabs.hpp"

namespace checkpoint {
namespace {

// A header takes several times its own size while it is written.
constexpr std::size_t most_tensors_in_a_file = 10'000;

// Integers and masks stay as they are, since a loader builds the model's buffers in their old types.
bool has_values(const tensor& stored) {
  const std::string& dtype = dtype_of(stored);
  return !is_left_alone(stored) &&
         (is_coded(stored) || is_model_float(dtype) || dtype == "F64" || stored.note == remark::unscaled);
}

std::size_t offset_of(const planned_tensor& planned) { return planned.source->second.parts.at(role::codes).offset; }

}  // namespace

folder_plan::folder_plan(const model_folder& source, const folder_settings& chosen, const importance_file* importance)
    : source_(source), chosen_(chosen) {
  check_patterns_match(source.whole(), chosen.common);
  std::vector<planned_tensor> all;
  std::vector<const named_tensor*> layers;
  for (const named_tensor& named : source.whole().tensors) {
    all.push_back({&named, is_quantized(named)});
    if (all.back().is_quantized) layers.push_back(&named);
  }
  std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return offset_of(a) < offset_of(b); });
  for (const planned_tensor& planned : all) {
    const std::size_t file = source.files().file_at(offset_of(planned));
    if (files_.empty() || files_.back().source_file != file || files_.back().tensors.size() == most_tensors_in_a_file) {
      files_.push_back({file, {}});
    }
    files_.back().tensors.push_back(planned);
  }
  choose_threads();
  if (chosen.layers) check_layers(layers, importance);
  if (source.dropped_scales() == 0) return;
  notes_.push_back(
      fmt::format("Scales of activations left out, with the old quantization: {}", source.dropped_scales()));
}

bool folder_plan::is_quantized(const named_tensor& named) const {
  const auto& [name, stored] = named;
  // PyTorch's own attention reads its `out_proj.weight` directly.
  const auto is_in_torch_attention = [&](const std::string& layer) {
    return source_.whole().tensors.count(module_of(layer) + "in_proj_weight") != 0;
  };
  if (!chosen_.layers || !has_values(stored) || stored.note == remark::wide_on_purpose) return false;
  const layer_kind kind = kind_of(name, stored.shape);
  return (kind == layer_kind::linear || (kind == layer_kind::head && chosen_.quantizes_head)) &&
         !is_chosen_to_keep(name, chosen_.common) && !is_in_torch_attention(layer_of(name));
}

tensor folder_plan::unquantized(const named_tensor& named) const {
  const auto& [name, stored] = named;
  const bool is_kept =
      chosen_.layers || stored.note == remark::wide_on_purpose || is_chosen_to_keep(name, chosen_.common);
  if (!is_coded(stored) && (is_kept || !has_values(stored))) return stored;
  const std::string_view dtype = chosen_.layers ? source_.float_dtype() : chosen_.common.target->code_dtype;
  return plain_tensor(make_entry(dtype, stored.shape));
}

std::string folder_plan::config_text() const {
  if (!chosen_.layers) return source_.described().rewritten(chosen_.common.target->code_dtype, nullptr);
  std::vector<std::string> quantized;
  std::vector<std::string> kept;
  for (const planned_file& file : files_) {
    for (const planned_tensor& planned : file.tensors) {
      const auto& [name, stored] = *planned.source;
      if (stored.shape.size() != 2 || leaf_of(name) != "weight") continue;
      (planned.is_quantized ? quantized : kept).push_back(layer_of(name));
    }
  }
  const std::string& dtype = source_.float_dtype();
  return source_.described().rewritten(dtype, quantization_config(*chosen_.layers, dtype, std::move(quantized), kept));
}

void folder_plan::check_layers(const std::vector<const named_tensor*>& layers, const importance_file* importance) {
  const layer_format& target = *chosen_.layers;
  const auto is_head = [](const named_tensor* layer) {
    return kind_of(layer->first, layer->second.shape) == layer_kind::head;
  };
  if (chosen_.quantizes_head &&
      (source_.described().ties_embeddings() || std::none_of(layers.begin(), layers.end(), is_head))) {
    fail("the model has no output head apart from its embeddings, which loaders need as floats: drop --quantize-head");
  }
  warnings_ = check_loaders_take(source_, layers, target, chosen_.common);
  std::size_t entries = source_.whole().tensors.size() - layers.size();
  std::size_t weighted = 0;
  for (const named_tensor* layer : layers) {
    const extents& shape = layer->second.shape;
    for (const layer_entry& part : entries_of(target, shape[0], shape[1], source_.float_dtype(), 1)) {
      ++entries;
      if (!part.ending.empty() && source_.whole().tensors.count(layer->first + part.ending) != 0) {
        fail("the model already has a tensor '{}{}': --keep '{}'", layer->first, part.ending, layer->first);
      }
    }
    if (importance != nullptr && !importance->find(layer->first, shape[1]).empty()) ++weighted;
  }
  if (entries > most_folder_entries) {
    fail("the output would have {} entries, over the limit of {}", entries, most_folder_entries);
  }
  if (importance == nullptr) return;
  if (weighted == 0) {
    fail("'{}' has no importance for any layer, such as '{}'", *chosen_.importance_path, layers[0]->first);
  }
  notes_.push_back(fmt::format("Searched the scales of {} of {} layers by their importance{}", weighted, layers.size(),
                               weighted == layers.size() ? "" : "; the file has none for the others"));
}

void folder_plan::choose_threads() {
  constexpr std::int64_t heap_for_slabs = 64'000'000;
  constexpr std::int64_t bytes_per_element = 12;  // as read, as written, and decoded again
  std::int64_t longest = slab_elements;
  for (const planned_file& file : files_) {
    for (const planned_tensor& planned : file.tensors) {
      const auto& [name, stored] = *planned.source;
      if (!has_values(stored)) continue;
      const std::int64_t columns = planned.is_quantized ? stored.shape[1] : 1;
      const std::int64_t rows =
          planned.is_quantized ? std::min(stored.shape[0], chosen_.layers->rows_together(columns)) : 1;
      longest = std::max(longest, slab_length(stored, rows * columns));
      if (longest > heap_for_slabs / bytes_per_element) {
        fail("tensor '{}' must be converted {} elements at a time, over the limit of {}", name, longest,
             heap_for_slabs / bytes_per_element);
      }
    }
  }
  threads_ = std::min(chosen_.threads, static_cast<unsigned>(heap_for_slabs / bytes_per_element / longest));
}

}  // namespace checkpoint
