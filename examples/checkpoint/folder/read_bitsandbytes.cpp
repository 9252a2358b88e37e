#include <algorithm>
#include <cstring>

#include "error.hpp"
#include "folder/readers.hpp"
#include "foreign_names.hpp"
#include "json_text.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

float float_at(std::string_view data, std::size_t offset, std::int64_t index) {
  float value = 0;
  std::memcpy(&value, data.data() + offset + index * 4, sizeof value);
  return value;
}

// Blocks run over the flat tensor, so they may cross rows. FP4's levels do not rise, so they are no `code_book`.
struct block_decoder {
  std::int64_t columns;
  std::int64_t block;
  std::size_t codes;
  std::size_t levels;
  std::size_t absmax;
  std::int64_t nested_block = 0;  // if `absmax` is itself in codes
  std::size_t nested_levels = 0;
  std::size_t nested_absmax = 0;
  float nested_offset = 0;

  [[nodiscard]] float scale_of(std::string_view data, std::int64_t index) const {
    if (nested_block == 0) return float_at(data, absmax, index);
    const auto code = static_cast<std::uint8_t>((data.data() + absmax)[index]);
    return float_at(data, nested_levels, code) * float_at(data, nested_absmax, index / nested_block) + nested_offset;
  }

  fewbits::status operator()(std::string_view data, std::int64_t first_row, std::int64_t rows, float* out) const {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(data.data() + codes);
    const std::int64_t end = (first_row + rows) * columns;
    for (std::int64_t i = first_row * columns; i < end;) {
      const float scale = scale_of(data, i / block);
      float values[16];
      for (int code = 0; code < 16; ++code) values[code] = float_at(data, levels, code) * scale;
      const std::int64_t block_end = i + std::min(end - i, block - i % block);
      if (i % 2 != 0) *out++ = values[bytes[i++ / 2] & 15];
      for (; i + 2 <= block_end; i += 2) {
        *out++ = values[bytes[i / 2] >> 4];
        *out++ = values[bytes[i / 2] & 15];
      }
      if (i < block_end) *out++ = values[bytes[i++ / 2] >> 4];
    }
    return {};
  }
};

bool is_array(const entry* array, const char* dtype, std::int64_t count) {
  return array != nullptr && array->dtype == dtype && element_count(array->shape) == count;
}

bool add_nesting(block_decoder& decode, const bundle& found, const json& state, std::int64_t blocks,
                 std::string_view subject) {
  const entry* levels = found.in_layer("weight.nested_quant_map");
  const entry* absmax = found.in_layer("weight.nested_absmax");
  decode.nested_block = count_field(state, "nested_blocksize", subject);
  if (decode.nested_block == 0 || !state.contains("nested_offset") || !state["nested_offset"].is_number() ||
      !is_array(levels, "F32", 256) || !is_array(absmax, "F32", divide_up(blocks, decode.nested_block))) {
    return false;
  }
  decode.nested_levels = levels->offset;
  decode.nested_absmax = absmax->offset;
  decode.nested_offset = state["nested_offset"].get<float>();
  return true;
}

}  // namespace

std::optional<tensor> read_bitsandbytes(const bundle& found, std::string_view data) {
  constexpr std::size_t most_state_bytes = 4096;
  const entry* nf4_state = found.in_layer("weight.quant_state.bitsandbytes__nf4");
  const entry* stored_state = nf4_state != nullptr ? nf4_state : found.in_layer("weight.quant_state.bitsandbytes__fp4");
  if (leaf_of(found.name) != "weight" || stored_state == nullptr || stored_state->bytes > most_state_bytes) {
    return std::nullopt;
  }
  const std::string subject = fmt::format("the quant_state of '{}'", found.name);
  const std::string_view text = data.substr(stored_state->offset, stored_state->bytes);
  check_json(text, subject);
  const json state = json::parse(text);
  const extents shape = counts_field(state, "shape", subject);
  const std::int64_t count = element_count(shape);
  const std::int64_t block = count_field(state, "blocksize", subject);
  if (shape.empty() || count == 0 || block == 0) return std::nullopt;

  const bool is_nested = state.contains("nested_blocksize");
  const entry* levels = found.in_layer("weight.quant_map");
  const entry* absmax = found.in_layer("weight.absmax");
  if (found.parameters.size() != (is_nested ? 5U : 3U) || !is_array(levels, "F32", 16) ||
      !is_array(absmax, is_nested ? "U8" : "F32", divide_up(count, block)) ||
      found.codes.bytes != static_cast<std::size_t>(divide_up(count, 2))) {
    return std::nullopt;
  }
  block_decoder decode{shape.back(), block, found.codes.offset, levels->offset, absmax->offset};
  if (is_nested && !add_nesting(decode, found, state, divide_up(count, block), subject)) return std::nullopt;
  // Its codes may be stored as floats.
  entry codes = make_entry("U8", {divide_up(count, 2)});
  codes.offset = found.codes.offset;
  tensor whole = decoded_tensor(shape, codes, *absmax, decode);
  whole.layout = nf4_state != nullptr ? "nf4" : "fp4";
  return whole;
}

}  // namespace checkpoint
