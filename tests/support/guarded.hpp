// Memory between two guard pages, so that an access outside it faults.
#pragma once

#include <cstddef>

class guarded_memory {
 public:
  /// At least `size` bytes of zeros. Only the pages that are written take memory.
  explicit guarded_memory(std::size_t size);
  ~guarded_memory();
  guarded_memory(const guarded_memory&) = delete;
  guarded_memory& operator=(const guarded_memory&) = delete;

  [[nodiscard]] unsigned char* begin() const { return begin_; }
  [[nodiscard]] unsigned char* end() const { return begin_ + size_; }

 private:
  unsigned char* begin_;
  std::size_t size_;
};
