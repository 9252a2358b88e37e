#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace checkpoint {

/// A failure that the user can act on: a bad file, a bad option, a full disk.
struct error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws an `error` with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw error(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace checkpoint
