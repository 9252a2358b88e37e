#include "mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "error.hpp"

namespace checkpoint {

mapped_file::mapped_file(const std::string& path) {
  std::error_code cause;
  const std::filesystem::file_status status = std::filesystem::status(path, cause);
  if (is_directory(status)) fail("'{}' is a folder: name a .safetensors file in it", path);
  if (!cause && !is_regular_file(status)) fail("'{}' is not a regular file, so it cannot be mapped", path);
  if (!cause) size_ = static_cast<std::size_t>(std::filesystem::file_size(path, cause));
  if (cause) fail("cannot read '{}': {}", path, cause.message());
  if (size_ == 0) return;

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  address_ = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  cause.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (address_ == MAP_FAILED) fail("cannot read '{}': {}", path, cause.message());
}

mapped_file::~mapped_file() {
  if (address_ != nullptr) munmap(address_, size_);
}

}  // namespace checkpoint
