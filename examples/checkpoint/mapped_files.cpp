#include "mapped_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "error.hpp"

namespace checkpoint {
namespace {

std::size_t size_of_file(const std::string& path) {
  std::error_code cause;
  const std::filesystem::file_status status = std::filesystem::status(path, cause);
  if (is_directory(status)) fail("'{}' is a folder, where a file is needed", path);
  if (!cause && !is_regular_file(status)) fail("'{}' is not a regular file, so it cannot be mapped", path);
  const auto size = cause ? 0 : static_cast<std::size_t>(std::filesystem::file_size(path, cause));
  if (cause) fail("cannot read '{}': {}", path, cause.message());
  return size;
}

[[noreturn]] void fail_to_read(const std::string& path, int cause) {
  fail("cannot read '{}': {}", path, std::generic_category().message(cause));
}

// At least a byte more than the file, so that its end is never the start of the next. It is a multiple of any page
// size, and lets the system use huge pages.
std::size_t room_for(std::size_t size) {
  constexpr std::size_t step = std::size_t{2} << 20;
  return (size / step + 1) * step;
}

}  // namespace

mapped_files::mapped_files(const std::vector<std::string>& paths) {
  std::vector<std::size_t> sizes;
  std::size_t total = 0;
  for (const std::string& path : paths) total += room_for(sizes.emplace_back(size_of_file(path)));
  void* reserved = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) fail_to_read(paths.at(0), errno);
  range_ = {static_cast<char*>(reserved), {total}};

  char* next = range_.get();
  for (std::size_t i = 0; i < paths.size(); next += room_for(sizes[i++])) {
    files_.emplace_back(next, sizes[i]);
    if (sizes[i] == 0) continue;
    const int descriptor = open(paths[i].c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) fail_to_read(paths[i], errno);
    const bool is_mapped = mmap(next, sizes[i], PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) != MAP_FAILED;
    const int cause = errno;
    close(descriptor);
    if (!is_mapped) fail_to_read(paths[i], cause);
  }
}

std::size_t mapped_files::file_at(std::size_t offset) const {
  const auto starts_by_then = [&](std::string_view file) { return file.data() <= range_.get() + offset; };
  return static_cast<std::size_t>(std::partition_point(files_.begin(), files_.end(), starts_by_then) - files_.begin()) -
         1;
}

void mapped_files::release_pages() const { madvise(range_.get(), range().size(), MADV_DONTNEED); }

void mapped_files::unmapper::operator()(char* address) const { munmap(address, size); }

}  // namespace checkpoint
