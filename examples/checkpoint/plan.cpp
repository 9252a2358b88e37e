#include "plan.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "error.hpp"

namespace checkpoint {
namespace {

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool holds_floats(const tensor& stored) {
  static const std::set<std::string> readable = {"F64",     "F32",     "F16",         "BF16",
                                                 "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ"};
  return stored.quantized != nullptr || readable.count(dtype_of(stored)) != 0;
}

// Other tools keep `w_scale` or `w_scale_inv` beside 8-bit codes `w`. Rounding it would move a whole channel at once.
bool is_foreign_scale(const std::string& name, const model& source) {
  const std::size_t suffix = name.rfind("_scale");
  if (suffix == std::string::npos) return false;
  const auto codes = source.tensors.find(name.substr(0, suffix));
  return codes != source.tensors.end() && codes->second.quantized == nullptr &&
         dtype_bits(dtype_of(codes->second)) <= 8;
}

bool is_kept(const std::string& name, const model& source, const settings& chosen) {
  const extents& shape = source.tensors.at(name).shape;
  return shape.empty() || element_count(shape) == 0 || is_foreign_scale(name, source) ||
         std::any_of(chosen.keep.begin(), chosen.keep.end(),
                     [&](const auto& pattern) { return matches(pattern, name); });
}

tensor converted(const tensor& stored, const settings& chosen) {
  static const std::map<std::string, std::string> narrower = {{"I64", "I32"}, {"U64", "U32"}, {"F64", "F32"}};
  const format& target = *chosen.target;
  if (holds_floats(stored)) {
    if (target.groups == grouping::none) return plain_tensor(make_entry(target.code_dtype, stored.shape));
    // Vectors are biases and norms: tiny, and sensitive to error.
    if (stored.shape.size() >= 2) return quantized_tensor(target, stored.shape, chosen.group_size);
  }
  const auto narrowed = narrower.find(dtype_of(stored));
  return narrowed == narrower.end() ? stored : plain_tensor(make_entry(narrowed->second, stored.shape));
}

}  // namespace

model plan(const model& source, const settings& chosen) {
  for (const std::string& pattern : chosen.keep) {
    if (std::none_of(source.tensors.begin(), source.tensors.end(),
                     [&](const auto& named) { return matches(pattern, named.first); })) {
      fail("--keep '{}' matches no tensor", pattern);
    }
  }
  model target{source.metadata, {}};
  for (const auto& [name, stored] : source.tensors) {
    target.tensors[name] = is_kept(name, source, chosen) ? stored : converted(stored, chosen);
  }
  return target;
}

bool same_storage(const tensor& a, const tensor& b) {
  return a.quantized == b.quantized && a.group_size == b.group_size && dtype_of(a) == dtype_of(b);
}

}  // namespace checkpoint
