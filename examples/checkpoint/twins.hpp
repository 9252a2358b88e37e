#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "model.hpp"

namespace checkpoint {

/// Whether two tensors are stored alike, with the same bytes.
bool has_same_bytes(const tensor& a, const tensor& b, std::string_view data);

/// For each tensor that `is_rounded` and has the bytes of an earlier one that is too, the name of the first.
string_map find_twins(const model& source, std::string_view data,
                      const std::function<bool(const named_tensor&)>& is_rounded);

/// A tensor's stream of random numbers. Twins share one, so that tied weights stay equal.
std::uint64_t stream_for(const std::string& name, const string_map& twins);

}  // namespace checkpoint
