#pragma once

#include <cstddef>

#include "harness/registry.hpp"

namespace bench {

/// The bytes of stack that `run` touches beyond what an empty call does. `run` must not throw.
std::size_t stack_depth(call run);

}  // namespace bench
