#include "report.hpp"

#include <fmt/core.h>

#include <fewbits/isa.hpp>

namespace checkpoint {

std::string storage_name(const tensor& stored) {
  if (stored.layout != nullptr) return stored.layout;
  return stored.quantized != nullptr ? std::string(stored.quantized->name) : dtype_of(stored);
}

std::string fate_of(const tensor& stored, const tensor& wanted) {
  const std::string fate = same_storage(stored, wanted) ? "kept" : storage_name(wanted);
  return stored.note == remark::none ? fate : fmt::format("{} ({})", fate, text_of(stored.note).label);
}

std::string legend(const model& source) {
  std::map<remark, std::size_t> counts;
  for (const auto& [name, stored] : source.tensors) ++counts[stored.note];
  counts.erase(remark::none);
  std::string text;
  for (const auto& [note, count] : counts) {
    text += fmt::format("({}), {} of {} tensors: {}\n", text_of(note).label, count, source.tensors.size(),
                        text_of(note).meaning);
  }
  return text;
}

std::string describe(const settings& chosen) {
  const std::string_view name = chosen.target->name;
  if (chosen.stochastic) return fmt::format("{}, stochastic with seed {}", name, chosen.seed);
  if (chosen.target->groups == grouping::row) return fmt::format("{} per channel", name);
  if (chosen.target->groups == grouping::chosen) return fmt::format("{} in groups of {}", name, chosen.group_size);
  return std::string(name);
}

std::string isa_line() { return fmt::format("Instruction set: {}\n", fewbits::name(fewbits::active_isa())); }

}  // namespace checkpoint
