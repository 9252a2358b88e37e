// Decides what becomes of each tensor, from the header alone.
#pragma once

#include <cstdint>
#include <fewbits/options.hpp>
#include <string>
#include <vector>

#include "model.hpp"

namespace checkpoint {

struct settings {
  const format* target = find_format("bf16");
  bool stochastic = false;  // for bf16 and f16
  std::uint64_t seed = 0;
  std::int64_t group_size = 128;  // for int4 and int2
  bool saturate = false;          // clamp a value that is too large for its new type, instead of failing
  std::vector<std::string> keep;  // shell patterns
  bool rounds_all = false;        // also the fp32 tensors of a 16-bit model
  bool is_shard = false;          // the model has other files

  [[nodiscard]] fewbits::overflow overflow() const {
    return saturate ? fewbits::overflow::saturate : fewbits::overflow::error;
  }
};

/// Whether no format applies to a tensor: a scalar, an empty one, or one whose remark leaves it untouched.
bool is_left_alone(const tensor& stored);

/// Whether a pattern of `keep` matches the name.
bool is_chosen_to_keep(const std::string& name, const settings& chosen);

/// Throws if one of those patterns matches no tensor.
void check_patterns_match(const model& source, const settings& chosen);

/// Remarks on the few fp32 tensors of a 16-bit model. Whoever saved it left them so on purpose: a router's bias, a
/// state-space model's decay. Quantized tensors count as floats of `coded_bits`, or not at all if that is 0.
void mark_wide_tensors(model& source, int coded_bits);

/// `read_model`, with other tools' tensors put together and a remark on each that needs care. The target format makes
/// no difference. Throws if a pattern matches nothing.
model survey(header contents, const settings& chosen);

/// The model that a surveyed one becomes: the same names, each with its new storage.
model plan(const model& source, const settings& chosen);

/// Throws if that model would have too many entries to save, without building it.
void check_plan_fits_a_header(const model& source, const settings& chosen);

/// Whether two forms of one tensor are stored alike, so that copying its bytes converts it.
bool same_storage(const tensor& a, const tensor& b);

}  // namespace checkpoint
