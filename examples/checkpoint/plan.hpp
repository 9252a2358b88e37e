// Decides what becomes of each tensor, from the header alone.
#pragma once

#include <cstdint>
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
};

/// The model that `source` becomes: the same names, each with its new storage. Throws if a pattern matches nothing.
model plan(const model& source, const settings& chosen);

/// Whether two forms of one tensor are stored alike, so that copying its bytes converts it.
bool same_storage(const tensor& a, const tensor& b);

}  // namespace checkpoint
