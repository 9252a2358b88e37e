#include "jobs.hpp"

#include <fmt/format.h>

#include <fewbits/isa.hpp>

#include "atomic_file.hpp"
#include "convert_tensor.hpp"
#include "error.hpp"
#include "progress.hpp"
#include "table.hpp"

namespace checkpoint {
namespace {

std::string storage_name(const tensor& stored) {
  return stored.quantized != nullptr ? std::string(stored.quantized->name) : dtype_of(stored);
}

std::string describe(const settings& chosen) {
  const std::string_view name = chosen.target->name;
  if (chosen.stochastic) return fmt::format("{}, stochastic with seed {}", name, chosen.seed);
  if (chosen.target->groups == grouping::row) return fmt::format("{} per channel", name);
  if (chosen.target->groups == grouping::chosen) return fmt::format("{} in groups of {}", name, chosen.group_size);
  return std::string(name);
}

std::string isa_line() { return fmt::format("Instruction set: {}\n", fewbits::name(fewbits::active_isa())); }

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
  const safetensors_file file = parse_safetensors(bytes);
  const model source = read_model(file.contents);
  model target = plan(source, chosen);

  std::optional<atomic_file> output;
  std::string prefix;
  if (out_path) {
    prefix = serialize_header(lay_out(target));
    output.emplace(*out_path).write(0, prefix);
  }
  progress meter(log.out, log.is_terminal, file.data.size());
  const sinks out{[&](std::size_t offset, std::string_view part) {
                    if (output) output->write(prefix.size() + offset, part);
                  },
                  [&](std::size_t done) { meter.advance(done); }};

  table report({"tensor", "shape", "from", "to"});
  outcome total;
  for (const auto& [name, stored] : source.tensors) {
    const tensor& wanted = target.tensors.at(name);
    const outcome result = convert_tensor(name, stored, file.data, wanted, chosen, out);
    report.add({name, fmt::format("[{}]", fmt::join(stored.shape, ", ")), storage_name(stored),
                same_storage(stored, wanted) ? "kept" : storage_name(wanted)},
               result);
    total += result;
  }
  report.add({"total", "", "", ""}, total);
  if (output) output->commit();

  const std::string ending = output
                                 ? fmt::format("Wrote {} ({})", *out_path, size_text(prefix.size() + total.bytes_out))
                                 : "Nothing was written: --out FILE saves the result";
  return fmt::format("{}\nFormat: {}\n{}{}\n", report.text(), describe(chosen), isa_line(), ending);
}

std::string compare_formats(std::string_view bytes, const settings& common, progress_stream log) {
  const safetensors_file file = parse_safetensors(bytes);
  const model source = read_model(file.contents);
  const std::vector<settings> candidates = all_settings(common);
  progress meter(log.out, log.is_terminal, std::uint64_t{file.data.size()} * candidates.size());
  std::size_t remaining = 0;
  const sinks out{[](std::size_t /*offset*/, std::string_view /*part*/) {},
                  [&](std::size_t done) {
                    meter.advance(done);
                    remaining -= done;
                  }};

  table report({"format"});
  std::string failures;
  for (const settings& chosen : candidates) {
    const model target = plan(source, chosen);
    remaining = file.data.size();
    try {
      outcome total;
      for (const auto& [name, stored] : source.tensors) {
        total += convert_tensor(name, stored, file.data, target.tensors.at(name), chosen, out);
      }
      report.add({describe(chosen)}, total);
    } catch (const error& cause) {
      failures += fmt::format("{} failed: {}\n", describe(chosen), printable(cause.what()));
      meter.advance(remaining);
    }
  }
  return fmt::format("{}\n{}{}", report.text(), failures, isa_line());
}

}  // namespace checkpoint
