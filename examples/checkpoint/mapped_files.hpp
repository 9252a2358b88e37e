#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

/// Regular files, mapped read-only, so that their size costs no heap. They lie in order in one range of addresses,
/// where an offset says which file it is in.
class mapped_files {
 public:
  /// Throws an `error` with the system's reason if a file cannot be mapped.
  explicit mapped_files(const std::vector<std::string>& paths);

  /// One whole file; valid while this object lives.
  [[nodiscard]] std::string_view bytes(std::size_t file = 0) const { return files_[file]; }

  /// All of them, with gaps between that must not be read.
  [[nodiscard]] std::string_view range() const { return {range_.get(), range_.get_deleter().size}; }

  /// The file that holds this offset of `range`, or ends at it.
  [[nodiscard]] std::size_t file_at(std::size_t offset) const;

  /// Stops counting the pages that were read as this process's memory. They can be read again.
  void release_pages() const;

 private:
  struct unmapper {
    std::size_t size;
    void operator()(char* address) const;
  };

  std::unique_ptr<char, unmapper> range_{nullptr, {0}};
  std::vector<std::string_view> files_;
};

}  // namespace checkpoint
