#include "folder/folder_jobs.hpp"

#include <fmt/format.h>

#include <chrono>
#include <memory>

#include "error.hpp"
#include "folder/atomic_folder.hpp"
#include "folder/convert_file.hpp"
#include "folder/index.hpp"
#include "folder/other_files.hpp"
#include "folder/summary.hpp"
#include "report.hpp"
#include "table.hpp"
#include "twins.hpp"

namespace checkpoint {
namespace {

std::uint64_t bytes_of(const model& source) {
  std::uint64_t total = 0;
  for (const auto& [name, stored] : source.tensors) total += stored_bytes(stored);
  return total;
}

std::string describe(const folder_settings& chosen) {
  return chosen.layers ? describe(*chosen.layers) : describe(chosen.common);
}

std::unique_ptr<importance_file> open_importance(const std::optional<std::string>& path) {
  return path ? std::make_unique<importance_file>(*path) : nullptr;
}

std::vector<std::string> new_names(const folder_plan& plan, std::vector<std::string> names) {
  const std::size_t count = plan.files().size();
  names.emplace_back(config_name);
  if (count > 1) names.emplace_back(index_name);
  for (std::size_t file = 0; file < count; ++file) names.push_back(weight_file_name(file, count));
  return names;
}

// Writes them, with their index, if `out` is not null.
summary convert_weights(const folder_job& job, const atomic_folder* out) {
  const std::vector<planned_file>& files = job.plan.files();
  std::optional<index_writer> index;
  if (out != nullptr && files.size() > 1) index.emplace(out->create(index_name));
  summary kinds(job.chosen, job.plan);
  std::optional<output_file> previous;  // flushed a file later, by when the disk has had time for it
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::string name = weight_file_name(file, files.size());
    std::optional<output_file> written;
    if (out != nullptr) written.emplace(out->create(name));
    const converted_file result = convert_file(job, files[file], written ? &*written : nullptr);
    if (previous) previous->flush();
    if (written) previous.emplace(std::move(*written));
    job.source.files().release_pages();
    for (std::size_t i = 0; i < result.outcomes.size(); ++i) kinds.add(files[file].tensors[i], result.outcomes[i]);
    if (index) index->add(name, result.contents);
  }
  if (previous) previous->flush();
  if (index) index->finish();
  return kinds;
}

std::string others_line(const other_files& others) {
  constexpr std::size_t most_shown = 12;
  const auto list = [&](const char* lead, std::vector<std::string> names) {
    const std::string more = names.size() > most_shown ? fmt::format(" and {} more", names.size() - most_shown) : "";
    names.resize(std::min(names.size(), most_shown));
    return names.empty() ? "" : printable(fmt::format("{}: {}{}", lead, fmt::join(names, ", "), more)) + '\n';
  };
  return list("Copied", others.carried) + list("Not copied", others.left_out);
}

std::vector<folder_settings> all_settings(const folder_settings& common) {
  std::vector<folder_settings> all;
  for (const char* name : {"f16", "bf16"}) {
    all.push_back(common);
    all.back().common.target = find_format(name);
    all.back().layers.reset();
  }
  for (std::size_t k = 0; k < coding_names.size(); ++k) {
    all.push_back(common);
    all.back().layers = layer_format{static_cast<coding>(k), common.common.group_size};
    if (all.back().layers->codes != coding::int4) continue;
    all.push_back(all.back());
    all.back().layers->has_zero_points = true;
  }
  return all;
}

}  // namespace

std::string convert_folder(const std::string& path, const folder_settings& chosen,
                           const std::optional<std::string>& out_path, progress_stream log) {
  const auto start = std::chrono::steady_clock::now();
  const model_folder source(path, chosen.common.rounds_all);
  const std::unique_ptr<importance_file> importance = open_importance(chosen.importance_path);
  const folder_plan plan(source, chosen, importance.get());
  for (const std::string& warning : plan.warnings()) log.out << "warning: " << warning << '\n';

  std::optional<atomic_folder> out;
  std::string ending = "Nothing was written: --out FOLDER saves the result";
  if (out_path) {
    const other_files others = find_other_files(path, source.file_names());
    out.emplace(*out_path, new_names(plan, others.carried));
    out->put(config_name, plan.config_text());
    for (const std::string& name : others.carried) {
      out->put(name, mapped_files({(std::filesystem::path(path) / name).string()}).bytes());
    }
    ending = others_line(others);
  }
  const auto is_rounded = [&](const named_tensor& named) {
    return !same_storage(named.second, plan.unquantized(named));
  };
  const string_map twins =
      chosen.common.stochastic ? find_twins(source.whole(), source.files().range(), is_rounded) : string_map{};
  progress meter(log.out, log.is_terminal, bytes_of(source.whole()));
  const summary kinds = convert_weights({source, chosen, plan, importance.get(), twins, meter}, out ? &*out : nullptr);
  if (out) {
    out->commit();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    ending += fmt::format("Wrote {} ({} of weights) in {:.2f} s", printable(*out_path),
                          size_text(kinds.total().bytes_out), taken.count());
  }
  std::string notes = legend(source.whole());
  for (const std::string& note : plan.notes()) notes += printable(note) + '\n';
  return fmt::format("{}\n{}Format: {}\n{}Threads: {}\n{}\n", kinds.text(), notes, describe(chosen), isa_line(),
                     plan.threads(), ending);
}

std::string compare_folder_formats(const std::string& path, const folder_settings& common, progress_stream log) {
  const model_folder source(path, common.common.rounds_all);
  check_patterns_match(source.whole(), common.common);
  const std::unique_ptr<importance_file> importance = open_importance(common.importance_path);
  const std::vector<folder_settings> candidates = all_settings(common);
  const std::uint64_t bytes = bytes_of(source.whole());
  progress meter(log.out, log.is_terminal, bytes * candidates.size());
  table report({"format"});
  std::string failures;
  for (const folder_settings& chosen : candidates) {
    const std::uint64_t end = meter.done() + bytes;
    try {
      const folder_plan plan(source, chosen, importance.get());
      report.add({describe(chosen)},
                 convert_weights({source, chosen, plan, importance.get(), {}, meter}, nullptr).total());
    } catch (const error& cause) {
      failures += fmt::format("{} failed: {}\n", describe(chosen), printable(cause.what()));
      meter.advance(end - meter.done());
    }
  }
  return fmt::format("{}\n{}{}{}", report.text(), legend(source.whole()), failures, isa_line());
}

}  // namespace checkpoint
