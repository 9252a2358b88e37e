#include "file_kind.hpp"

#include <fnmatch.h>

#include <utility>

namespace checkpoint {

std::string_view other_file_kind(std::string_view bytes) {
  constexpr std::string_view json = "JSON text, such as a model's index or its config: name the model's folder";
  constexpr std::string_view pickle = "a pickle, such as an old PyTorch .bin file: save the model as safetensors first";
  constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"version https://git-lfs", "a Git LFS pointer, not the model: run git lfs pull"},
      {"GGUF", "a GGUF file: fewbits-gguf, in the Python package, converts those"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch .bin or .pt file: save the model as safetensors first"},
      {"\x80\x02", pickle},
      {"\x80\x03", pickle},
      {"\x80\x04", pickle},
      {"\x80\x05", pickle},
      {"\x93NUMPY", "a NumPy array: save it as safetensors first"},
      {"\x89HDF", "an HDF5 file, such as a Keras model: save the model as safetensors first"},
      {"<", "a web page or other markup, perhaps from a download that failed"},
      {"{", json},
      {"\xEF\xBB\xBF{", json},
      {"\xFF\xFE{", json}};
  for (const auto& [start, kind] : signatures) {
    if (bytes.substr(0, start.size()) == start) return kind;
  }
  return {};
}

bool is_named_as_shard(const std::string& file_name) { return fnmatch("*[0-9]-of-[0-9]*", file_name.c_str(), 0) == 0; }

}  // namespace checkpoint
