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

// Version 2 adds `rows` to a record. Without it, a tensor has a row for each index of its first dimension.
constexpr const char* first_version = "1";
constexpr const char* version_with_rows = "2";

std::int64_t declared_rows(const json& record, const extents& shape, std::string_view subject) {
  const std::int64_t rows = count_field(record, "rows", subject);
  std::int64_t product = 1;
  for (std::size_t d = 0; d + 1 < shape.size(); ++d) {
    if ((product *= shape[d]) == rows) return rows;
  }
  fail("{}: {} rows are not a product of its first dimensions", subject, rows);
}

tensor declared_tensor(const json& record, bool may_have_rows, std::string_view subject) {
  const std::string format_name = string_field(record, "format", subject);
  const format* declared = find_format(format_name);
  if (declared == nullptr || declared->groups == grouping::none) fail("{}: unknown format '{}'", subject, format_name);
  const extents shape = counts_field(record, "shape", subject);
  if (shape.size() < 2 || element_count(shape) == 0) fail("{}: the shape is empty, or of rank under 2", subject);
  const std::int64_t size = count_field(record, "group_size", subject);
  if (size > 0) {
    const std::int64_t rows =
        may_have_rows && record.contains("rows") ? declared_rows(record, shape, subject) : shape[0];
    tensor result = quantized_tensor(*declared, shape, rows, size);
    if (result.group_size == size) return result;
  }
  fail("{}: {} cannot have groups of {} here", subject, format_name, size);
}

// Moves the entries that a record names out of `unclaimed`, so that no two tensors can share one.
tensor claim_parts(const std::string& name, const json& record, bool may_have_rows,
                   std::map<std::string, entry>& unclaimed) {
  const std::string subject = fmt::format("quantized tensor '{}'", name);
  tensor result = declared_tensor(record, may_have_rows, subject);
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

tensor plain_tensor(const entry& values) {
  return {values.shape, nullptr, 0, 0, {{role::codes, values}}, {}, remark::none};
}

tensor quantized_tensor(const format& target, const extents& shape, std::int64_t rows, std::int64_t chosen_group_size) {
  const std::int64_t columns = element_count(shape) / rows;
  tensor result{shape, &target, rows, group_size(target, columns, chosen_group_size), {}, {}, remark::none};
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

model read_model(header contents) {
  model result{std::move(contents.metadata), {}};
  const auto version = result.metadata.extract(version_key);
  const auto records = result.metadata.extract(quantized_key);
  if (version && version.mapped() != first_version && version.mapped() != version_with_rows) {
    fail("the file has fewbits format version '{}'; this program reads versions 1 and 2", version.mapped());
  }
  if (records) {
    if (!version) fail("the metadata has '{}' but no '{}'", quantized_key, version_key);
    for_each_member(records.mapped(), fmt::format("the metadata's '{}'", quantized_key),
                    [&](const std::string& name, const json& record) {
                      result.tensors[name] =
                          claim_parts(name, record, version.mapped() != first_version, contents.entries);
                    });
  }
  // One at a time, so that the entries are never held twice.
  while (!contents.entries.empty()) {
    const auto unclaimed = contents.entries.extract(contents.entries.begin());
    result.tensors[unclaimed.key()] = plain_tensor(unclaimed.mapped());
  }
  return result;
}

header lay_out(model& target) {
  header contents{target.metadata, {}};
  object_writer records;
  const char* version = nullptr;
  std::vector<std::pair<entry*, const entry*>> copies;
  for (auto& [name, stored] : target.tensors) {
    json record;
    for (auto& [part, array] : stored.parts) {
      const bool is_extra = part != role::codes;
      const std::string part_name = is_extra ? free_name(name + "." + role_name(part), target, contents) : name;
      if (is_extra) record[role_name(part)] = part_name;
      copies.emplace_back(&array, &(contents.entries[part_name] = array));
    }
    if (stored.quantized == nullptr) continue;
    record.update({{"format", stored.quantized->name}, {"shape", stored.shape}, {"group_size", stored.group_size}});
    if (stored.rows != stored.shape[0]) {
      record["rows"] = stored.rows;
      version = version_with_rows;
    } else if (version == nullptr) {
      version = first_version;
    }
    records.add(name, record);
  }
  if (version != nullptr) {
    contents.metadata[version_key] = version;
    contents.metadata[quantized_key] = records.finish();
  }
  assign_offsets(contents);
  for (const auto& [array, copy] : copies) array->offset = copy->offset;
  return contents;
}

}  // namespace checkpoint
