#include "foreign.hpp"

#include <vector>

#include "foreign_names.hpp"

namespace checkpoint {
namespace {

// Scales that lie without their codes, and codes without their scales.
void mark_strays(model& source, bool may_have_scales_elsewhere) {
  for (auto& [name, stored] : source.tensors) {
    if (stored.note != remark::none || stored.quantized != nullptr || !is_quantizer_parameter(name, source)) continue;
    stored.note = remark::lone_parameter;
    may_have_scales_elsewhere = true;
  }
  for (auto& [name, stored] : source.tensors) {
    if (stored.note != remark::none || stored.quantized != nullptr) continue;
    if (find_fp8_format(dtype_of(stored)) == nullptr) {
      if (is_coded_weight(name, stored)) stored.note = remark::undecoded;
    } else if (stored.shape.size() >= 2) {
      stored.note = may_have_scales_elsewhere ? remark::scale_missing : remark::unscaled;
    }
  }
}

}  // namespace

const entry* bundle::in_layer(const char* leaf) const {
  const auto found = parameters.find(module_of(name) + leaf);
  return found == parameters.end() ? nullptr : &found->second;
}

void gather_foreign(model& source, const layout_reader& read, bool is_shard) {
  const std::map<std::string, std::string> owners = find_owners(source);
  std::map<std::string, std::vector<std::string>> parameters_of;
  for (const auto& [name, codes] : owners) parameters_of[codes].push_back(name);

  for (const auto& [name, parameters] : parameters_of) {
    const auto entry_of = [&](const std::string& member) { return source.tensors.at(member).parts.at(role::codes); };
    bundle found{name, entry_of(name), {}};
    // Where bundles share an entry, decoding one would take it from the other.
    bool may_decode = owners.count(name) == 0;
    for (const std::string& member : parameters) {
      found.parameters[member] = entry_of(member);
      may_decode = may_decode && parameters_of.count(member) == 0;
    }
    if (std::optional<tensor> whole = may_decode ? read(found) : std::nullopt) {
      whole->note = remark::decoded;
      source.tensors.at(name) = std::move(*whole);
      for (const std::string& member : parameters) source.tensors.erase(member);
    } else {
      source.tensors.at(name).note = remark::undecoded;
      for (const std::string& member : parameters) source.tensors.at(member).note = remark::undecoded;
    }
  }
  mark_strays(source, is_shard || !owners.empty());
}

}  // namespace checkpoint
