#include "atomic_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "error.hpp"

namespace checkpoint {
namespace {

std::atomic<const char*> unfinished_path{nullptr};

void remove_unfinished() {
  if (const char* path = unfinished_path.exchange(nullptr)) unlink(path);
}

extern "C" void remove_unfinished_and_die(int signal_number) {
  remove_unfinished();
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

void watch_signals() {
  // SIGBUS is what a mapped input gives when it is truncated under us. What nohup ignores stays ignored.
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS}) {
    if (std::signal(signal_number, remove_unfinished_and_die) == SIG_IGN) std::signal(signal_number, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file size limit is an error like a full disk
}

mode_t permissions_for(const std::string& path) {
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0) return existing.st_mode & 0777U;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666U & ~mask;
}

}  // namespace

atomic_file::atomic_file(std::string path) : path_(std::move(path)), temporary_path_(path_ + ".partial-XXXXXX") {
  struct stat existing {};
  if (stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail("cannot write '{}': it exists and is not a regular file", path_);
  }
  watch_signals();
  descriptor_ = mkstemp(temporary_path_.data());
  if (descriptor_ < 0) fail_with_errno();
  unfinished_path = temporary_path_.c_str();
}

atomic_file::~atomic_file() {
  close(descriptor_);
  remove_unfinished();
}

void atomic_file::write(std::size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_with_errno();
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::size_t>(written);
  }
}

void atomic_file::commit() {
  fchmod(descriptor_, permissions_for(path_));  // some file systems have no permissions, which is no reason to fail
  if (fsync(descriptor_) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_with_errno();
  unfinished_path = nullptr;
}

void atomic_file::fail_with_errno() const {
  fail("cannot write '{}': {}", path_, std::generic_category().message(errno));
}

}  // namespace checkpoint
