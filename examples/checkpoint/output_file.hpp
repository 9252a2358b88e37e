#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace checkpoint {

/// An open file that any thread may write to. Its errors give the system's reason.
class output_file {
 public:
  /// Owns `descriptor`, and throws if it is negative. Errors call the file `shown_path`.
  output_file(int descriptor, std::string shown_path);
  ~output_file();
  output_file(output_file&& other) noexcept;
  output_file& operator=(output_file&&) = delete;

  /// Writes at any position. Throws on a full disk.
  void write(std::size_t offset, std::string_view bytes) const;

  /// Has the disk start on what is written so far, without waiting for it.
  void start_flushing() const;

  /// Returns once everything is on the disk.
  void flush() const;

 private:
  int descriptor_;
  std::string shown_path_;
};

/// Throws an error that `path` cannot be written, for the reason in errno.
[[noreturn]] void fail_to_write(const std::string& path);

/// Where a chain of symbolic links ends, whether or not anything is there yet.
std::string end_of_links(const std::string& path);

/// The permissions of what is at `path`, or else what the umask leaves of `fresh`.
mode_t permissions_for(const std::string& path, mode_t fresh);

}  // namespace checkpoint
