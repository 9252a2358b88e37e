#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

/// A file that appears whole or not at all. It is written beside its destination under a temporary name, which is
/// removed on failure, and on a signal that can be caught. A process may have one at a time.
class atomic_file {
 public:
  /// Follows symbolic links. Throws if `path` is something other than a regular file, or its folder cannot be written.
  explicit atomic_file(const std::string& path);
  ~atomic_file();
  atomic_file(const atomic_file&) = delete;
  atomic_file& operator=(const atomic_file&) = delete;

  /// Writes at any position. Throws on a full disk.
  void write(std::size_t offset, std::string_view bytes);

  /// Flushes to the disk, then replaces the destination, keeping its permissions.
  void commit();

  /// Removes the temporary file, if there is one, for a process that is about to end without unwinding.
  static void remove_unfinished();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

}  // namespace checkpoint
