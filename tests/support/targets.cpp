#include "targets.hpp"

testing::AssertionResult gives(fb::status found, fb::errc code, std::uint64_t index) {
  if (found.code == code && found.index == index) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got \"" << fb::message(found) << "\" at " << found.index << ", wanted \""
                                     << fb::message(code) << "\" at " << index;
}
