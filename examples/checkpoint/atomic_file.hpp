#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "output_file.hpp"
#include "unfinished.hpp"

namespace checkpoint {

/// A file that appears whole or not at all. It is written beside its destination under a temporary name, which is
/// removed on failure, and on a signal that can be caught. A process may have one at a time.
class atomic_file {
 public:
  /// Follows symbolic links. Throws if `path` is something other than a regular file, or its folder cannot be written.
  explicit atomic_file(const std::string& path);

  /// Writes at any position. Throws on a full disk.
  void write(std::size_t offset, std::string_view bytes) { file_->write(offset, bytes); }

  /// Flushes to the disk, then replaces the destination, keeping its permissions.
  void commit();

 private:
  std::string path_;
  std::string temporary_path_;
  std::optional<output_file> file_;
  std::optional<unfinished> cleanup_;
};

}  // namespace checkpoint
