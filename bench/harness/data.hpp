// Buffers, and the values in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace bench {

/// Memory that starts on a huge page and has been touched.
struct buffer {
  std::shared_ptr<unsigned char> bytes;
  std::size_t size = 0;
};

buffer allocate(std::size_t size);

/// The bytes that `count` elements of the named type take. Throws for an unknown name.
std::size_t bytes_of(std::string_view type, std::int64_t count);

/// Fills `size` bytes with the same values each time: standard normal for wide floats, else any finite code.
void fill_random(std::string_view type, void* data, std::size_t size);

/// Fills `count` scales of the named type with values near `typical`.
void fill_scales(std::string_view type, void* data, std::int64_t count, float typical);

}  // namespace bench
