#include "folder/atomic_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "error.hpp"

namespace checkpoint {
namespace {

namespace fs = std::filesystem;

// Without a last slash or dot, to which a suffix could not be added.
std::string plain_path(const std::string& path) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(path));
  return end_of_links((whole.has_filename() ? whole : whole.parent_path()).string());
}

void check_is_free(const std::string& path, const std::string& shown) {
  struct stat existing {};
  struct stat parent {};
  if (stat(path.c_str(), &existing) != 0) return;
  if (!S_ISDIR(existing.st_mode) || !fs::is_empty(path)) {
    fail("cannot write '{}': it exists and is not an empty folder. Name a new one", shown);
  }
  if (stat((path + "/..").c_str(), &parent) == 0 && parent.st_dev != existing.st_dev) {
    fail("cannot write '{}': it is a mount point, which cannot be replaced. Name a new folder inside it", shown);
  }
}

}  // namespace

atomic_folder::atomic_folder(const std::string& path, const std::vector<std::string>& names)
    : path_(plain_path(path)), temporary_path_(path_ + ".partial-XXXXXX") {
  check_is_free(path_, path);
  std::set<std::string> contents;  // in this order, a subfolder comes before what is in it
  for (const std::string& name : names) {
    for (fs::path part = name; !part.empty(); part = part.parent_path()) contents.insert(part.string());
  }
  cleanup_.emplace([&] {
    if (mkdtemp(temporary_path_.data()) == nullptr) fail_to_write(path);
    std::vector<std::string> paths{temporary_path_};
    for (const std::string& name : contents) paths.push_back(temporary_path_ + '/' + name);
    return paths;
  });
}

output_file atomic_folder::create(const std::string& name) const {
  const fs::path path = fs::path(temporary_path_) / name;
  std::string shown = path_ + '/' + name;
  fs::create_directories(path.parent_path());
  return {open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), std::move(shown)};
}

void atomic_folder::put(const std::string& name, std::string_view bytes) const {
  const output_file file = create(name);
  file.write(0, bytes);
  file.flush();
}

void atomic_folder::commit() {
  chmod(temporary_path_.c_str(), permissions_for(path_, 0777));
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
}

}  // namespace checkpoint
