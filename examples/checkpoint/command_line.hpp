#pragma once

#include <ostream>

#include "jobs.hpp"

namespace checkpoint {

/// The whole program. Returns its exit status: 0 for success, 1 for a failure, 2 for bad usage.
int run(int argc, const char* const* argv, std::ostream& out, progress_stream log);

}  // namespace checkpoint
