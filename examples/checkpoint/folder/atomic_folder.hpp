#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output_file.hpp"
#include "unfinished.hpp"

namespace checkpoint {

/// A folder that appears whole or not at all, as an `atomic_file` does.
class atomic_folder {
 public:
  /// `names` are all the files that it will hold, which may be in subfolders. Follows symbolic links. Throws if
  /// something other than an empty folder is at `path`, or its parent cannot be written.
  atomic_folder(const std::string& path, const std::vector<std::string>& names);

  /// Makes one of those files, which the caller must flush.
  [[nodiscard]] output_file create(const std::string& name) const;

  /// Makes one with these bytes, and flushes it.
  void put(const std::string& name, std::string_view bytes) const;

  /// Gives the folder its name.
  void commit();

 private:
  std::string path_;
  std::string temporary_path_;
  std::optional<unfinished> cleanup_;
};

}  // namespace checkpoint
