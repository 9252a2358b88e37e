#include "plan.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "error.hpp"
#include "foreign.hpp"

namespace checkpoint {
namespace {

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// The bits of a tensor of unquantized floats that could be converted, and otherwise 0.
int float_bits(const tensor& stored) {
  static const std::set<std::string> dtypes = {"F64", "F32", "F16", "BF16"};
  return !is_left_alone(stored) && dtypes.count(dtype_of(stored)) != 0 ? dtype_bits(dtype_of(stored)) : 0;
}

bool holds_floats(const tensor& stored) {
  return stored.quantized != nullptr || float_bits(stored) != 0 || find_fp8_format(dtype_of(stored)) != nullptr;
}

// A stack of matrices has its rows along the last dimension. A convolution, whose last dimensions are its short
// kernel, has one for each output channel.
std::int64_t row_count(const std::string& name, const extents& shape) {
  constexpr std::int64_t shortest_row = 32;
  const bool is_stack =
      (shape.size() == 3 || shape[0] == 1) && shape.back() >= shortest_row && !matches("*[Cc]onv*", name);
  return is_stack ? element_count(shape) / shape.back() : shape[0];
}

tensor converted(const std::string& name, const tensor& stored, const settings& chosen) {
  static const std::map<std::string, std::string> narrower = {{"I64", "I32"}, {"U64", "U32"}, {"F64", "F32"}};
  const format& target = *chosen.target;
  if (is_left_alone(stored) || stored.note == remark::wide_on_purpose || is_chosen_to_keep(name, chosen)) return stored;
  if (stored.quantized == &target) {
    // Quantizing it again, only to give it other rows, would add error.
    const tensor alike = quantized_tensor(target, stored.shape, stored.rows, chosen.group_size);
    if (same_storage(stored, alike)) return stored;
  }
  if (holds_floats(stored)) {
    if (target.groups == grouping::none) return plain_tensor(make_entry(target.code_dtype, stored.shape));
    if (stored.shape.size() >= 2)
      return quantized_tensor(target, stored.shape, row_count(name, stored.shape), chosen.group_size);
    // Vectors are biases and norms: tiny, and sensitive to error.
    if (stored.decode) return plain_tensor(make_entry("F32", stored.shape));
  }
  const auto narrowed = narrower.find(dtype_of(stored));
  return narrowed == narrower.end() ? stored : plain_tensor(make_entry(narrowed->second, stored.shape));
}

}  // namespace

bool is_left_alone(const tensor& stored) {
  return stored.shape.empty() || element_count(stored.shape) == 0 || text_of(stored.note).leaves_untouched;
}

bool is_chosen_to_keep(const std::string& name, const settings& chosen) {
  return std::any_of(chosen.keep.begin(), chosen.keep.end(),
                     [&](const auto& pattern) { return matches(pattern, name); });
}

void check_patterns_match(const model& source, const settings& chosen) {
  for (const std::string& pattern : chosen.keep) {
    if (std::none_of(source.tensors.begin(), source.tensors.end(),
                     [&](const auto& named) { return matches(pattern, named.first); })) {
      fail("--keep '{}' matches no tensor", pattern);
    }
  }
}

void mark_wide_tensors(model& source, int coded_bits) {
  struct elements {
    std::int64_t narrow = 0;
    std::int64_t wide = 0;
  } vectors, matrices;
  for (const auto& [name, stored] : source.tensors) {
    if (const int bits = is_coded(stored) ? coded_bits : float_bits(stored)) {
      elements& kind = stored.shape.size() < 2 ? vectors : matrices;
      (bits == 16 ? kind.narrow : kind.wide) += element_count(stored.shape);
    }
  }
  const elements& bulk = matrices.narrow + matrices.wide != 0 ? matrices : vectors;
  if (bulk.narrow <= bulk.wide) return;
  const bool has_few_wide_matrices = matrices.wide < matrices.narrow / 100;
  for (auto& [name, stored] : source.tensors) {
    if (float_bits(stored) == 32 && (stored.shape.size() < 2 || has_few_wide_matrices))
      stored.note = remark::wide_on_purpose;
  }
}

model survey(header contents, const settings& chosen) {
  model source = read_model(std::move(contents));
  check_patterns_match(source, chosen);
  const auto read_unless_kept = [&](const bundle& found) {
    const bool is_kept = is_chosen_to_keep(found.name, chosen) ||
                         std::any_of(found.parameters.begin(), found.parameters.end(),
                                     [&](const auto& named) { return is_chosen_to_keep(named.first, chosen); });
    return is_kept ? std::nullopt : read_scaled_fp8(found, {});
  };
  gather_foreign(source, read_unless_kept, chosen.is_shard);
  if (!chosen.rounds_all) mark_wide_tensors(source, 0);
  return source;
}

model plan(const model& source, const settings& chosen) {
  model target{source.metadata, {}};
  for (const auto& [name, stored] : source.tensors) target.tensors[name] = converted(name, stored, chosen);
  return target;
}

void check_plan_fits_a_header(const model& source, const settings& chosen) {
  std::size_t values = 0;
  for (const auto& [name, stored] : source.tensors) {
    const tensor wanted = converted(name, stored, chosen);
    for (const auto& [part, array] : wanted.parts) values += header_values(array);
  }
  check_header_values(values);
}

bool same_storage(const tensor& a, const tensor& b) {
  return a.quantized == b.quantized && a.rows == b.rows && a.group_size == b.group_size && dtype_of(a) == dtype_of(b);
}

}  // namespace checkpoint
