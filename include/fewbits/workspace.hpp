// The size of the workspace that compensation.hpp's operations, and their twins in runtime.hpp, take from the caller.
#pragma once

#include <cstdint>

namespace fewbits {

/// The bytes with which `quantize_compensated` or `encode_compensated` can keep `threads` threads busy on rows of
/// `columns` elements: about 1.3 KiB a column for each thread. It does not depend on the number of rows.
static constexpr std::uint64_t compensation_workspace_size(std::uint64_t columns, std::uint64_t threads = 1) {
  return threads * (1288 * ((columns + 63) / 64 * 64) + 53632);
}

}  // namespace fewbits
