#include "guarded.hpp"

#include <sys/mman.h>

#include <new>

namespace {
constexpr std::size_t guard = 65536;  // a whole page on every platform
}

guarded_memory::guarded_memory(std::size_t size) : size_((size + guard - 1) / guard * guard) {
  void* const mapping = mmap(nullptr, size_ + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
  begin_ = static_cast<unsigned char*>(mapping) + guard;
  if (mprotect(begin_, size_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
}

guarded_memory::~guarded_memory() { munmap(begin_ - guard, size_ + 2 * guard); }
