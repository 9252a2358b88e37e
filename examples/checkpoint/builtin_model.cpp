#include "builtin_model.hpp"

#include <cstring>
#include <fewbits/runtime.hpp>

#include "error.hpp"
#include "safetensors.hpp"

namespace checkpoint {

std::string builtin_model() {
  namespace fb = fewbits;
  header contents{{{"format", "pt"}},
                  {{"attention.out.weight", make_entry("F32", {256, 256})},
                   {"attention.qkv.bias", make_entry("F32", {768})},
                   {"attention.qkv.weight", make_entry("F32", {768, 256})},
                   {"embedding.position_ids", make_entry("I64", {1, 512})},
                   {"embedding.weight", make_entry("F32", {4096, 256})},
                   {"logit_scale", make_entry("F32", {})},
                   {"mlp.down.weight", make_entry("F32", {256, 1024})},
                   {"mlp.up.weight", make_entry("F32", {1024, 256})}}};
  assign_offsets(contents);
  std::string file = serialize_header(contents);
  const std::size_t data_start = file.size();
  for (const auto& [name, array] : contents.entries) file.append(array.bytes, '\0');

  for (const auto& [name, array] : contents.entries) {
    char* data = file.data() + data_start + array.offset;
    const std::int64_t count = element_count(array.shape);
    if (array.dtype == "I64") {
      for (std::int64_t id = 0; id < count; ++id) std::memcpy(data + 8 * id, &id, sizeof id);
      continue;
    }
    const auto weights = fb::defer(count, fb::normal{0.0F, 0.02F}, 0, fb::stream_of(name));
    const fb::status status = fb::runtime::materialize(weights, fb::view(reinterpret_cast<float*>(data), count));
    if (!status.ok()) fail("the built-in model: {}", fb::message(status));
  }
  return file;
}

}  // namespace checkpoint
