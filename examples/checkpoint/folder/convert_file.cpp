#include "folder/convert_file.hpp"

#include <future>
#include <mutex>

#include "folder/in_parallel.hpp"
#include "folder/layers.hpp"
#include "folder/quantize_layer.hpp"
#include "twins.hpp"

namespace checkpoint {
namespace {

// A thread's turn: a few milliseconds, so that setting it up costs little and none finishes long after the others.
struct task {
  std::size_t item;
  portion share;
};

void add_tasks(std::vector<task>& tasks, std::size_t item, const tensor& source) {
  constexpr std::int64_t task_elements = std::int64_t{1} << 22;
  const std::int64_t count = std::max<std::int64_t>(1, divide_up(element_count(source.shape), task_elements));
  for (std::int64_t index = 0; index < count; ++index) tasks.push_back({item, {index, count}});
}

// Layers that a loader fuses get one scale, from the peak of them all. They may lie in different files.
std::vector<float> nvfp4_scales(const folder_job& job, const planned_file& planned) {
  const auto& tensors = job.source.whole().tensors;
  const auto family_of = [&](const planned_tensor& layer) {
    std::vector<const named_tensor*> family;
    if (!layer.is_quantized) return family;
    for (const std::string& name : fused_with(layer.source->first)) {
      const auto found = tensors.find(name);
      if (found != tensors.end() && job.plan.is_quantized(*found)) family.push_back(&*found);
    }
    return family;
  };
  std::map<const named_tensor*, float> peaks;
  std::vector<const named_tensor*> measured;
  std::vector<task> tasks;
  for (const planned_tensor& layer : planned.tensors) {
    for (const named_tensor* member : family_of(layer)) {
      if (!peaks.emplace(member, 0).second) continue;
      add_tasks(tasks, measured.size(), member->second);
      measured.push_back(member);
    }
  }
  std::mutex adding;
  in_parallel(tasks.size(), job.plan.threads(), [&](std::size_t i) {
    const named_tensor* layer = measured[tasks[i].item];
    slab_reader reader(layer->first, layer->second, job.source.files().range(), job.chosen.common.overflow());
    const float peak = reader.peak(tasks[i].share);
    const std::lock_guard lock(adding);
    peaks[layer] = std::max(peaks[layer], peak);
  });
  std::vector<float> scales;
  for (const planned_tensor& layer : planned.tensors) {
    float peak = 0;
    for (const named_tensor* member : family_of(layer)) peak = std::max(peak, peaks[member]);
    scales.push_back(nvfp4_scale_for(peak));
  }
  return scales;
}

class file_conversion {
 public:
  file_conversion(const folder_job& job, const planned_file& planned, const output_file* out)
      : job_(job), tensors_(planned.tensors), out_(out), nvfp4_scales_(tensors_.size(), 1) {
    if (job.chosen.layers && job.chosen.layers->codes == coding::nvfp4) nvfp4_scales_ = nvfp4_scales(job, planned);
    result_.contents.metadata = job.source.metadata(planned.source_file);
    result_.contents.metadata.emplace("format", "pt");  // Transformers before version 5 needs one
    result_.outcomes.resize(tensors_.size());
  }

  converted_file run() && {
    std::vector<task> tasks;
    for (std::size_t item = 0; item < tensors_.size(); ++item) {
      for (const layer_entry& part : entries_for(item))
        result_.contents.entries[name_of(item) + part.ending] = part.array;
      add_tasks(tasks, item, tensors_[item].source->second);
    }
    assign_offsets(result_.contents);
    data_start_ = write_header();
    in_parallel(tasks.size(), job_.plan.threads(), [&](std::size_t i) { carry_out(tasks[i]); });
    return std::move(result_);
  }

 private:
  [[nodiscard]] const std::string& name_of(std::size_t item) const { return tensors_[item].source->first; }

  [[nodiscard]] std::vector<layer_entry> entries_for(std::size_t item) const {
    const named_tensor& source = *tensors_[item].source;
    if (!tensors_[item].is_quantized)
      return {{"", job_.plan.unquantized(source).parts.at(role::codes), role::codes, {}}};
    const extents& shape = source.second.shape;
    return entries_of(*job_.chosen.layers, shape[0], shape[1], job_.source.float_dtype(), nvfp4_scales_[item]);
  }

  [[nodiscard]] std::size_t write_header() const {
    const std::string prefix = serialize_header(result_.contents);
    if (out_ != nullptr) out_->write(0, prefix);
    return prefix.size();
  }

  void write(std::size_t offset, std::string_view bytes) const {
    if (out_ != nullptr) out_->write(data_start_ + offset, bytes);
  }

  void carry_out(const task& turn) {
    const auto& [name, source] = *tensors_[turn.item].source;
    tensor target;
    target.shape = source.shape;
    for (const layer_entry& part : entries_for(turn.item)) {
      const entry& placed = result_.contents.entries.at(name + part.ending);
      if (part.holds) target.parts[*part.holds] = placed;
      if (!part.holds && turn.share.index == 0) write(placed.offset, part.bytes);
    }
    std::size_t done = 0;
    const sinks out{[&](std::size_t offset, std::string_view bytes) { write(offset, bytes); },
                    [&](std::size_t bytes) { done += bytes; }};
    const std::string_view data = job_.source.files().range();
    const settings& common = job_.chosen.common;
    outcome cost;
    if (tensors_[turn.item].is_quantized) {
      layer_target layer{*job_.chosen.layers, target, nvfp4_scales_[turn.item], {}};
      if (job_.importance != nullptr) layer.importance = job_.importance->find(name, source.shape[1]);
      cost = quantize_layer(name, source, data, layer, common.overflow(), out, turn.share);
    } else {
      cost = convert_tensor(name, source, data, target, common, stream_for(name, job_.twins), out, turn.share);
    }
    if (turn.share.index != 0) cost.bytes_in = cost.bytes_out = 0;
    const std::lock_guard lock(reporting_);
    result_.outcomes[turn.item] += cost;
    job_.meter.advance(done);
    keep_disk_busy();
  }

  // Left to itself, the system would write most of the file only at the end. Asking may block, so another thread does.
  void keep_disk_busy() {
    const bool is_asking =
        flushing_.valid() && flushing_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
    if (out_ == nullptr || is_asking) return;
    flushing_ = std::async(std::launch::async | std::launch::deferred, [this] { out_->start_flushing(); });
  }

  const folder_job& job_;
  const std::vector<planned_tensor>& tensors_;
  const output_file* out_;
  std::vector<float> nvfp4_scales_;
  converted_file result_;
  std::size_t data_start_ = 0;
  std::mutex reporting_;
  std::future<void> flushing_;
};

}  // namespace

converted_file convert_file(const folder_job& job, const planned_file& planned, const output_file* out) {
  return file_conversion(job, planned, out).run();
}

}  // namespace checkpoint
