#include "error.hpp"
#include "json_text.hpp"
#include "support.hpp"

namespace checkpoint::test {
namespace {

std::string complaint(const std::string& file) {
  try {
    read_model(parse_safetensors(file).contents);
  } catch (const error& cause) {
    return cause.what();
  }
  return "accepted";
}

std::string one_tensor(const std::string& fields, const std::string& data = "abcd") {
  return raw_file(R"({"w":{)" + fields + "}}", data);
}

TEST(checkpoint_reader, refuses_every_truncation) {
  const std::string file = file_of({{"a", "F32", {2}, "12345678"}, {"b", "U8", {3}, "abc"}}, {{"k", "v"}});
  EXPECT_EQ(complaint(file), "accepted");
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(complaint(file.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(checkpoint_reader, names_each_inconsistency) {
  const std::string f32 = R"("dtype":"F32",)";
  const std::string whole = R"(,"data_offsets":[0,4])";
  const std::string four = f32 + R"("shape":[1])" + whole;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {raw_file("{"), "not valid JSON"},
      {raw_file(std::string("{}\0x", 4)), "zero byte"},
      {raw_file("{\"\xff\":1}"), "not valid JSON"},
      {raw_file(R"({"a":1e999})"), "not valid JSON"},
      {raw_file("[]"), "not a JSON object"},
      {raw_file("7"), "not a JSON object"},
      {raw_file(R"({"w":7})"), "tensor 'w' has no 'data_offsets'"},
      {raw_file(R"({"__metadata__":{"k":1}})"), "'k' is not a string"},
      {raw_file(R"({"__metadata__":[]})"), "metadata is not a JSON object"},
      {raw_file(R"({"w":{)" + four + R"(},"w":{)" + four + "}}", "abcd"), "'w' twice"},
      {raw_file(R"({"v":{)" + four + R"(},"w":{)" + four + "}}", "abcd"), "'w' overlaps"},
      {one_tensor(four, "abcdef"), "last 2 bytes belong to no tensor"},
      {one_tensor(f32 + R"("shape":[1],"data_offsets":[1,5])", "abcde"), "1 bytes before tensor 'w'"},
      {one_tensor(f32 + R"("shape":[1],"data_offsets":[4,0])"), "not [begin, end]"},
      {one_tensor(f32 + R"("shape":[2])" + whole), "has 4 bytes, but its shape and dtype need 8"},
      {one_tensor(f32 + R"("shape":[-1])" + whole), "'shape' is not a list of whole numbers"},
      {one_tensor(f32 + R"("shape":[1.0])" + whole), "'shape' is not a list of whole numbers"},
      {one_tensor(f32 + R"("shape":[4611686018427387905])" + whole), "more than 2^56"},
      {one_tensor(R"("dtype":4,"shape":[1])" + whole), "'dtype' is not a string"},
      {one_tensor(R"("dtype":"F4","shape":[9])" + whole), "whole number of bytes"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {std::string("GGUF\3\0\0\0\1\0\0\0", 12), "this is a GGUF file"},
      {std::string("PK\3\4\0\0\10\10\0\0", 10), "PyTorch .bin"},
      {std::string("PK\3\4\0\0\0\0\0\0", 10), "PyTorch .bin"},
      {"\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j", "old PyTorch .bin"},
      {"{\n  \"metadata\": {}, \"weight_map\": {}}", "model's index"},
      {"\xEF\xBB\xBF{\r\n  \"weight_map\": {}}", "model's index"},
      {"some other kind of file", "not a safetensors file"},
      // These lengths start as JSON and a pickle do.
      {raw_file("{}" + std::string('{' - 2, ' ')), "accepted"},
      {raw_file("{}" + std::string(0x280 - 2, ' ')), "accepted"},
      {one_tensor(f32 + R"("shape":[1099511627776,1048576,0],"data_offsets":[0,0])", ""), "accepted"},
  };
  for (const auto& [file, words] : cases) EXPECT_THAT(complaint(file), HasSubstr(words));
}

TEST(checkpoint_reader, limits_the_header_size) {
  EXPECT_EQ(complaint(raw_file("{}" + std::string(100'000'000 - 2, ' '))), "accepted");
  // The length alone is enough to refuse it.
  EXPECT_THAT(complaint(bytes_of<std::uint64_t>({max_header_bytes + 1})), HasSubstr("over the limit"));
  EXPECT_THAT(complaint(bytes_of<std::uint64_t>({UINT64_MAX})), HasSubstr("over the limit"));
  EXPECT_THROW(serialize_header({{{"k", std::string(max_header_bytes, 'v')}}, {}}), error);
}

TEST(checkpoint_reader, limits_nesting) {
  const auto nested = [](std::size_t levels) {
    return one_tensor(R"("dtype":"F32","shape":[],"data_offsets":[0,4],"extra":)" + std::string(levels - 2, '[') +
                      std::string(levels - 2, ']'));
  };
  EXPECT_EQ(complaint(nested(max_json_nesting)), "accepted");
  EXPECT_THAT(complaint(nested(max_json_nesting + 1)), HasSubstr("nests deeper"));
  EXPECT_THAT(complaint(nested(1000000)), HasSubstr("nests deeper"));
}

// A reader that searched the list after each of them would take most of an hour.
TEST(checkpoint_reader, takes_a_long_list_of_objects) {
  std::string list = "[{}";
  for (std::size_t i = 0; i < max_json_values - 100; ++i) list += ",{}";
  EXPECT_EQ(complaint(one_tensor(R"("dtype":"F32","shape":[],"data_offsets":[0,4],"extra":)" + list + "]")),
            "accepted");
}

TEST(checkpoint_reader, limits_the_number_of_values) {
  // Beside its extents, this header has seven values.
  const auto with_values = [](std::size_t count) {
    return header{{}, {{"w", make_entry("U8", extents(count - 7, 0))}}};
  };
  EXPECT_EQ(complaint(serialize_header(with_values(max_json_values))), "accepted");
  EXPECT_THROW(serialize_header(with_values(max_json_values + 1)), error);
  std::string list = "[0";
  for (std::size_t i = 0; i < max_json_values; ++i) list += ",0";
  EXPECT_THAT(complaint(raw_file(list + "]")), HasSubstr("more than 2097152 values"));
}

TEST(checkpoint_reader, checks_the_metadata_against_the_entries) {
  const std::vector<array> arrays = {{"w", "I8", {1, 2}, "ab"}, {"s", "F32", {1, 1}, "abcd"}};
  const auto with = [&](const std::string& fields) {
    return complaint(file_of(arrays, {{version_key, "1"}, {quantized_key, R"({"w":{)" + fields + "}}"}}));
  };
  EXPECT_EQ(with(R"("format":"int8","shape":[1,2],"group_size":2,"scales":"s")"), "accepted");
  EXPECT_THAT(with(R"("format":"int8","shape":[1,2],"group_size":2,"scales":"w")"), HasSubstr("missing or belong"));
  EXPECT_THAT(with(R"("format":"int8","shape":[1,9],"group_size":9,"scales":"s")"), HasSubstr("should be I8 [1, 9]"));
  EXPECT_THAT(with(R"("format":"int4","shape":[1,2],"group_size":0,"scales":"s")"), HasSubstr("groups of 0"));
  EXPECT_THAT(with(R"("format":"int8","shape":[0,2],"group_size":2,"scales":"s")"), HasSubstr("shape is empty"));
  EXPECT_THAT(with(R"("format":"int3")"), HasSubstr("unknown format 'int3'"));
  EXPECT_THAT(complaint(file_of(arrays, {{version_key, "3"}})), HasSubstr("format version '3'"));
  EXPECT_THAT(complaint(file_of(arrays, {{quantized_key, "{}"}})), HasSubstr("but no 'fewbits.format_version'"));
}

TEST(checkpoint_reader, takes_rows_from_version_2_on) {
  const auto with = [&](const char* version, const std::string& rows) {
    const std::string records =
        R"({"w":{"format":"int8","shape":[2,2,1],"group_size":1,"scales":"s","rows":)" + rows + "}}";
    return complaint(file_of({{"w", "I8", {2, 2, 1}, "abcd"}, {"s", "F32", {4, 1}, std::string(16, 's')}},
                             {{version_key, version}, {quantized_key, records}}));
  };
  EXPECT_EQ(with("2", "4"), "accepted");
  EXPECT_THAT(with("1", "4"), HasSubstr("cannot have groups of 1"));
  for (const char* rows : {"0", "1", "3", "8"}) EXPECT_THAT(with("2", rows), HasSubstr("not a product")) << rows;
}

TEST(checkpoint_writer, aligns_every_entry) {
  header contents{{}, {{"a", make_entry("U8", {3})}, {"b", make_entry("F16", {1})}, {"c", make_entry("F64", {1})}}};
  assign_offsets(contents);
  const std::string prefix = serialize_header(contents);
  EXPECT_EQ(prefix.size() % 8, 0U);
  for (const auto& [name, stored] : parse_safetensors(prefix + std::string(13, 'x')).contents.entries) {
    EXPECT_EQ(stored.offset * 8 % static_cast<std::size_t>(dtype_bits(stored.dtype)), 0U) << name;
  }
}

}  // namespace
}  // namespace checkpoint::test
