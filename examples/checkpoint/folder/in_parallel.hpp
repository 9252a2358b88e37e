#pragma once

#include <cstddef>
#include <functional>

namespace checkpoint {

/// Calls `work` for each index under `count`, on up to `threads` threads. If calls throw, the later ones are not
/// started, and the exception is that of the lowest index, as it would be on one thread.
void in_parallel(std::size_t count, unsigned threads, const std::function<void(std::size_t)>& work);

}  // namespace checkpoint
