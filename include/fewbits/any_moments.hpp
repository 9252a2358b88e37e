// 8-bit moments whose types are checked at run time.
#pragma once

#include "any_view.hpp"
#include "moments.hpp"

namespace fewbits {

/// `quantized_moments` for runtime.hpp. The operation that receives it checks the types.
struct any_moments {
  any_view first;   // int8
  any_view second;  // uint8
  any_view scales;  // fp32
};

}  // namespace fewbits
