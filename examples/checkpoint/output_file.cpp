#include "output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "error.hpp"

namespace checkpoint {

output_file::output_file(int descriptor, std::string shown_path)
    : descriptor_(descriptor), shown_path_(std::move(shown_path)) {
  if (descriptor_ < 0) fail_to_write(shown_path_);
}

output_file::output_file(output_file&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), shown_path_(std::move(other.shown_path_)) {}

output_file::~output_file() {
  if (descriptor_ >= 0) close(descriptor_);
}

void output_file::write(std::size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to_write(shown_path_);
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::size_t>(written);
  }
}

void output_file::start_flushing() const {
#ifdef __linux__
  sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);  // `flush` reports any failure
#endif
}

void output_file::flush() const {
  if (fsync(descriptor_) != 0) fail_to_write(shown_path_);
}

void fail_to_write(const std::string& path) {
  fail("cannot write '{}': {}", path, std::generic_category().message(errno));
}

std::string end_of_links(const std::string& path) {
  constexpr int most_links = 40;
  std::filesystem::path end = path;
  std::error_code absent;
  for (int links = 0; std::filesystem::is_symlink(end, absent); ++links) {
    if (links == most_links) fail("cannot write '{}': too many levels of symbolic links", path);
    end = end.parent_path() / std::filesystem::read_symlink(end);
  }
  return end.string();
}

mode_t permissions_for(const std::string& path, mode_t fresh) {
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0) return existing.st_mode & 0777U;
  const mode_t mask = umask(0);
  umask(mask);
  return fresh & ~mask;
}

}  // namespace checkpoint
