#include "model.hpp"

#include <fmt/format.h>

#include "error.hpp"
#include "json_text.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

const char* role_name(role part) {
  switch (part) {
    case role::scales: return "scales";
    case role::zero_points: return "zero_points";
    case role::tensor_scale: return "tensor_scale";
    default: return "codes";
  }
}

std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

// Removes our keys from the metadata and returns the records of the quantized tensors.
json take_records(string_map& metadata) {
  const auto version = metadata.extract(version_key);
  const auto records = metadata.extract(quantized_key);
  if (version && version.mapped() != format_version) {
    fail("the file has fewbits format version '{}'; this program reads version {}", version.mapped(), format_version);
  }
  if (!records) return json::object();
  if (!version) fail("the metadata has '{}' but no '{}'", quantized_key, version_key);
  return parse_json_object(records.mapped(), fmt::format("the metadata's '{}'", quantized_key));
}

tensor declared_tensor(const json& record, std::string_view subject) {
  const std::string format_name = string_field(record, "format", subject);
  const format* declared = find_format(format_name);
  if (declared == nullptr || declared->groups == grouping::none) fail("{}: unknown format '{}'", subject, format_name);
  const extents shape = counts_field(record, "shape", subject);
  if (shape.size() < 2 || element_count(shape) == 0) fail("{}: the shape is empty, or of rank under 2", subject);
  const std::int64_t size = count_field(record, "group_size", subject);
  if (size > 0) {
    tensor result = quantized_tensor(*declared, shape, size);
    if (result.group_size == size) return result;
  }
  fail("{}: {} cannot have groups of {} here", subject, format_name, size);
}

// Moves the entries that a record names out of `unclaimed`, so that no two tensors can share one.
tensor claim_parts(const std::string& name, const json& record, std::map<std::string, entry>& unclaimed) {
  const std::string subject = fmt::format("quantized tensor '{}'", name);
  tensor result = declared_tensor(record, subject);
  for (auto& [part, expected] : result.parts) {
    const std::string part_name = part == role::codes ? name : string_field(record, role_name(part), subject);
    const auto found = unclaimed.extract(part_name);
    if (!found) fail("{}: its {}, '{}', are missing or belong to another", subject, role_name(part), part_name);
    if (found.mapped().dtype != expected.dtype || found.mapped().shape != expected.shape) {
      fail("{}: its {} should be {} [{}]", subject, role_name(part), expected.dtype, fmt::join(expected.shape, ", "));
    }
    expected = found.mapped();
  }
  return result;
}

std::string free_name(const std::string& wanted, const model& target, const header& contents) {
  std::string name = wanted;
  for (int n = 2; target.tensors.count(name) + contents.entries.count(name) != 0; ++n) {
    name = fmt::format("{}_{}", wanted, n);
  }
  return name;
}

}  // namespace

tensor plain_tensor(const entry& values) { return {values.shape, nullptr, 0, {{role::codes, values}}}; }

tensor quantized_tensor(const format& target, const extents& shape, std::int64_t chosen_group_size) {
  const std::int64_t rows = shape[0];
  const std::int64_t columns = element_count(shape) / rows;
  tensor result{shape, &target, group_size(target, columns, chosen_group_size), {}};
  const extents packed{rows, divide_up(columns, target.codes_per_byte)};
  const extents grid{rows, divide_up(columns, result.group_size)};
  result.parts[role::codes] = make_entry(target.code_dtype, target.codes_per_byte > 1 ? packed : shape);
  result.parts[role::scales] = make_entry(scale_dtype(target), grid);
  if (target.groups == grouping::chosen) result.parts[role::zero_points] = make_entry("U8", grid);
  if (target.groups == grouping::nvfp4) result.parts[role::tensor_scale] = make_entry("F32", {});
  return result;
}

const std::string& dtype_of(const tensor& stored) { return stored.parts.at(role::codes).dtype; }

std::size_t stored_bytes(const tensor& stored) {
  std::size_t total = 0;
  for (const auto& [part, array] : stored.parts) total += array.bytes;
  return total;
}

model read_model(const header& contents) {
  model result{contents.metadata, {}};
  const json records = take_records(result.metadata);
  std::map<std::string, entry> unclaimed = contents.entries;
  for (const auto& item : records.items())
    result.tensors[item.key()] = claim_parts(item.key(), item.value(), unclaimed);
  for (const auto& [name, values] : unclaimed) result.tensors[name] = plain_tensor(values);
  return result;
}

header lay_out(model& target) {
  header contents{target.metadata, {}};
  json records = json::object();
  std::map<std::string, entry*> placed;
  for (auto& [name, stored] : target.tensors) {
    if (stored.quantized != nullptr) {
      records[name] = {{"format", stored.quantized->name}, {"shape", stored.shape}, {"group_size", stored.group_size}};
    }
    for (auto& [part, array] : stored.parts) {
      const bool is_extra = part != role::codes;
      const std::string part_name = is_extra ? free_name(name + "." + role_name(part), target, contents) : name;
      if (is_extra) records[name][role_name(part)] = part_name;
      contents.entries[part_name] = array;
      placed[part_name] = &array;
    }
  }
  if (!records.empty()) {
    contents.metadata[version_key] = format_version;
    contents.metadata[quantized_key] = records.dump();
  }
  assign_offsets(contents);
  for (const auto& [name, array] : placed) array->offset = contents.entries.at(name).offset;
  return contents;
}

}  // namespace checkpoint
