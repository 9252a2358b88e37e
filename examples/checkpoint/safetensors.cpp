#include "safetensors.hpp"

#include <algorithm>
#include <tuple>

#include "error.hpp"
#include "file_kind.hpp"
#include "json_text.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

constexpr std::size_t length_bytes = 8;
constexpr std::int64_t max_elements = std::int64_t{1} << 56;
constexpr const char* metadata_key = "__metadata__";

std::string_view header_text(std::string_view file) {
  if (file.size() < length_bytes) fail("the file has only {} bytes: it is truncated, or not safetensors", file.size());
  std::uint64_t length = 0;
  for (std::size_t i = 0; i < length_bytes; ++i) length |= std::uint64_t{static_cast<std::uint8_t>(file[i])} << (8 * i);
  // Any signature that is shorter than the length could also be the start of one.
  const bool opens_an_object = file.substr(length_bytes, 1).find_first_of("{ \t\r\n") == 0;
  if (length > max_header_bytes || (file.size() > length_bytes && !opens_an_object)) {
    if (const std::string_view kind = other_file_kind(file); !kind.empty()) fail("this is {}", kind);
  }
  if (length > max_header_bytes) {
    fail("this is not a safetensors file: its header would have {} bytes, over the limit of {}", length,
         max_header_bytes);
  }
  const std::string_view text = file.substr(length_bytes, static_cast<std::size_t>(length));
  if (text.size() < length) fail("the file is truncated: it has {} of its header's {} bytes", text.size(), length);
  return text;
}

string_map parse_metadata(const json& object) {
  if (object.is_null()) return {};
  if (!object.is_object()) fail("the metadata is not a JSON object");
  for (const auto& item : object.items()) {
    if (!item.value().is_string()) fail("the metadata's '{}' is not a string", item.key());
  }
  return object.get<string_map>();
}

void check_size(const entry& parsed, std::string_view subject) {
  std::int64_t bits = 0;
  try {
    bits = element_count(parsed.shape) * dtype_bits(parsed.dtype);
  } catch (const error& cause) {
    fail("{}: {}", subject, cause.what());
  }
  if (dtype_bits(parsed.dtype) == 0) return;
  if (bits % 8 != 0) fail("{} does not fill a whole number of bytes", subject);
  if (static_cast<std::uint64_t>(bits / 8) != parsed.bytes) {
    fail("{} has {} bytes, but its shape and dtype need {}", subject, parsed.bytes, bits / 8);
  }
}

entry parse_entry(const std::string& name, const json& object, std::size_t data_bytes) {
  const std::string subject = fmt::format("tensor '{}'", name);
  const extents offsets = counts_field(object, "data_offsets", subject);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("{}: 'data_offsets' is not [begin, end]", subject);
  if (static_cast<std::uint64_t>(offsets[1]) > data_bytes) {
    fail("the file is truncated: {} ends at byte {} of the data, which has {}", subject, offsets[1], data_bytes);
  }
  entry parsed;
  parsed.dtype = string_field(object, "dtype", subject);
  parsed.shape = counts_field(object, "shape", subject);
  parsed.bytes = static_cast<std::size_t>(offsets[1] - offsets[0]);
  parsed.offset = static_cast<std::size_t>(offsets[0]);
  check_size(parsed, subject);
  return parsed;
}

void check_coverage(const header& contents, std::size_t data_bytes) {
  std::vector<std::tuple<std::size_t, std::size_t, std::string_view>> spans;
  for (const auto& [name, stored] : contents.entries) spans.emplace_back(stored.offset, stored.bytes, name);
  std::sort(spans.begin(), spans.end());
  std::size_t covered = 0;
  for (const auto& [offset, bytes, name] : spans) {
    if (offset < covered) fail("tensor '{}' overlaps another", name);
    if (offset > covered) fail("{} bytes before tensor '{}' belong to no tensor", offset - covered, name);
    covered += bytes;
  }
  if (covered < data_bytes) fail("the last {} bytes belong to no tensor", data_bytes - covered);
}

}  // namespace

int dtype_bits(std::string_view dtype) {
  static const std::map<std::string_view, int> bits = {
      {"F4", 4},      {"F6_E2M3", 6},     {"F6_E3M2", 6},     {"BOOL", 8},    {"U8", 8},   {"I8", 8},
      {"F8_E4M3", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E5M2", 8}, {"I16", 16}, {"F8_E8M0", 8},
      {"U16", 16},    {"F16", 16},        {"BF16", 16},       {"I32", 32},    {"U32", 32}, {"F32", 32},
      {"I64", 64},    {"U64", 64},        {"F64", 64},        {"C64", 64}};
  const auto found = bits.find(dtype);
  return found == bits.end() ? 0 : found->second;
}

std::int64_t element_count(const extents& shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (count > max_elements / extent) fail("the shape has more than 2^56 elements");
    count *= extent;
  }
  return count;
}

entry make_entry(std::string_view dtype, const extents& shape) {
  return {std::string(dtype), shape, static_cast<std::size_t>(element_count(shape) * dtype_bits(dtype) / 8), 0};
}

safetensors_file parse_safetensors(std::string_view file) {
  const std::string_view text = header_text(file);
  safetensors_file parsed{{}, file.substr(length_bytes + text.size())};
  for_each_member(text, "the header", [&](const std::string& key, const json& value) {
    if (key == metadata_key) {
      parsed.contents.metadata = parse_metadata(value);
    } else {
      parsed.contents.entries.emplace(key, parse_entry(key, value, parsed.data.size()));
    }
  });
  check_coverage(parsed.contents, parsed.data.size());
  return parsed;
}

safetensors_file parse_safetensors(std::string_view file, const std::string& path) {
  try {
    return parse_safetensors(file);
  } catch (const error& cause) {
    fail("'{}': {}", path, cause.what());
  }
}

void assign_offsets(header& contents) {
  std::vector<entry*> order;
  for (auto& [name, stored] : contents.entries) order.push_back(&stored);
  std::stable_sort(order.begin(), order.end(),
                   [](const entry* a, const entry* b) { return dtype_bits(a->dtype) > dtype_bits(b->dtype); });
  std::size_t end = 0;
  for (entry* stored : order) {
    stored->offset = end;
    end += stored->bytes;
  }
}

// The object, the dtype, two lists, two offsets, and the extents.
std::size_t header_values(const entry& array) { return 6 + array.shape.size(); }

void check_header_values(std::size_t count) {
  if (count > max_json_values) {
    fail(
        "the output would have too many entries: its header needs {} JSON values, over the limit of {}. Split the "
        "model into several files",
        count, max_json_values);
  }
}

std::string serialize_header(const header& contents) {
  object_writer root;
  const auto add_entries = [&](auto begin, auto end) {
    std::for_each(begin, end, [&](const auto& named) {
      const entry& stored = named.second;
      root.add(named.first, {{"dtype", stored.dtype},
                             {"shape", stored.shape},
                             {"data_offsets", {stored.offset, stored.offset + stored.bytes}}});
    });
  };
  // Keys are in order, the metadata's too.
  const auto after_metadata = contents.entries.lower_bound(metadata_key);
  add_entries(contents.entries.begin(), after_metadata);
  if (!contents.metadata.empty()) root.add(metadata_key, contents.metadata);
  add_entries(after_metadata, contents.entries.end());
  std::string text = root.finish();
  text.append((8 - text.size() % 8) % 8, ' ');
  if (text.size() > max_header_bytes) {
    fail("the output's header would have {} bytes, over the limit of {}", text.size(), max_header_bytes);
  }
  check_json(text, "the output's header");
  std::string length(length_bytes, '\0');
  for (std::size_t i = 0; i < length_bytes; ++i) length[i] = static_cast<char>(std::uint64_t{text.size()} >> (8 * i));
  return length + text;
}

}  // namespace checkpoint
