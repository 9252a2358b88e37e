#include "jobs.hpp"

#include <fmt/format.h>

#include "atomic_file.hpp"
#include "convert_tensor.hpp"
#include "error.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "table.hpp"
#include "twins.hpp"

namespace checkpoint {
namespace {

// Calls `report(name, outcome)` for each tensor, and returns the total.
template <class Report>
outcome convert_tensors(const model& source, std::string_view data, const model& target, const settings& chosen,
                        const sinks& out, Report report) {
  const auto is_rounded = [&](const named_tensor& named) {
    return !same_storage(named.second, target.tensors.at(named.first));
  };
  const string_map twins = chosen.stochastic ? find_twins(source, data, is_rounded) : string_map{};
  outcome total;
  for (const auto& [name, stored] : source.tensors) {
    const outcome result =
        convert_tensor(name, stored, data, target.tensors.at(name), chosen, stream_for(name, twins), out);
    report(name, result);
    total += result;
  }
  return total;
}

std::vector<settings> all_settings(settings chosen) {
  std::vector<settings> all;
  for (const format& target : formats) {
    if (target.name == "f32") continue;
    chosen.target = &target;
    chosen.stochastic = false;
    all.push_back(chosen);
    chosen.stochastic = true;
    if (target.groups == grouping::none) all.push_back(chosen);
  }
  return all;
}

}  // namespace

std::string convert_checkpoint(std::string_view bytes, const settings& chosen,
                               const std::optional<std::string>& out_path, progress_stream log) {
  safetensors_file file = parse_safetensors(bytes);
  const model source = survey(std::move(file.contents), chosen);
  if (out_path) check_plan_fits_a_header(source, chosen);
  model target = plan(source, chosen);

  std::optional<atomic_file> output;
  std::size_t data_start = 0;
  if (out_path) {
    const std::string prefix = serialize_header(lay_out(target));
    data_start = prefix.size();
    output.emplace(*out_path).write(0, prefix);
  }
  progress meter(log.out, log.is_terminal, file.data.size());
  const sinks out{[&](std::size_t offset, std::string_view part) {
                    if (output) output->write(data_start + offset, part);
                  },
                  [&](std::size_t done) { meter.advance(done); }};

  table report({"tensor", "shape", "from", "to"});
  const auto add_row = [&](const std::string& name, const outcome& result) {
    const tensor& stored = source.tensors.at(name);
    report.add({name, fmt::format("[{}]", fmt::join(stored.shape, ", ")), storage_name(stored),
                fate_of(stored, target.tensors.at(name))},
               result);
  };
  const outcome total = convert_tensors(source, file.data, target, chosen, out, add_row);
  report.add({"total", "", "", ""}, total);
  if (output) output->commit();

  const std::string ending =
      output ? fmt::format("Wrote {} ({})", printable(*out_path), size_text(data_start + total.bytes_out))
             : "Nothing was written: --out FILE saves the result";
  return report.text() + fmt::format("\n{}Format: {}\n{}{}\n", legend(source), describe(chosen), isa_line(), ending);
}

std::string compare_formats(std::string_view bytes, const settings& common, progress_stream log) {
  safetensors_file file = parse_safetensors(bytes);
  const model source = survey(std::move(file.contents), common);
  const std::vector<settings> candidates = all_settings(common);
  progress meter(log.out, log.is_terminal, std::uint64_t{file.data.size()} * candidates.size());
  const sinks out{[](std::size_t /*offset*/, std::string_view /*part*/) {},
                  [&](std::size_t done) { meter.advance(done); }};

  table report({"format"});
  std::string failures;
  for (const settings& chosen : candidates) {
    const model target = plan(source, chosen);
    const std::uint64_t end = meter.done() + file.data.size();
    try {
      const auto ignore = [](const std::string& /*name*/, const outcome& /*result*/) {};
      report.add({describe(chosen)}, convert_tensors(source, file.data, target, chosen, out, ignore));
    } catch (const error& cause) {
      failures += fmt::format("{} failed: {}\n", describe(chosen), printable(cause.what()));
      meter.advance(end - meter.done());
    }
  }
  return fmt::format("{}\n{}{}{}", report.text(), legend(source), failures, isa_line());
}

}  // namespace checkpoint
