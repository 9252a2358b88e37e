#include "atomic_file.hpp"

#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

#include "error.hpp"

namespace checkpoint {

atomic_file::atomic_file(const std::string& path)
    : path_(end_of_links(path)), temporary_path_(path_ + ".partial-XXXXXX") {
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail("cannot write '{}': it exists and is not a regular file", path);
  }
  cleanup_.emplace([&] {
    file_.emplace(mkstemp(temporary_path_.data()), path_);
    return std::vector{temporary_path_};
  });
}

void atomic_file::commit() {
  // Some file systems have no permissions, which is no reason to fail.
  chmod(temporary_path_.c_str(), permissions_for(path_, 0666));
  file_->flush();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
}

}  // namespace checkpoint
