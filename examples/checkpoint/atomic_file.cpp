#include "atomic_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "error.hpp"

namespace checkpoint {
namespace {

std::atomic<const char*> unfinished_path{nullptr};

extern "C" void remove_unfinished_and_die(int signal_number) {
  atomic_file::remove_unfinished();
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

// What nohup ignores stays ignored, and what a profiler or a sanitizer handles stays theirs.
void watch(int signal_number) {
  struct sigaction current {};
  if (sigaction(signal_number, nullptr, &current) == 0 && current.sa_handler == SIG_DFL) {
    std::signal(signal_number, remove_unfinished_and_die);
  }
}

// Every signal that ends a process and can be caught.
void watch_signals() {
  for (const int signal_number : {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGPIPE, SIGPROF, SIGQUIT,
                                  SIGSEGV, SIGSYS, SIGTERM, SIGTRAP, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU}) {
    watch(signal_number);
  }
#ifdef __linux__
  for (const int signal_number : {SIGIO, SIGPWR, SIGSTKFLT}) watch(signal_number);
  for (int signal_number = SIGRTMIN; signal_number <= SIGRTMAX; ++signal_number) watch(signal_number);
#endif
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file size limit is an error like a full disk
}

// Where a chain of symbolic links ends, whether or not a file is there yet.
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

mode_t permissions_for(const std::string& path) {
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0) return existing.st_mode & 0777U;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666U & ~mask;
}

}  // namespace

atomic_file::atomic_file(const std::string& path)
    : path_(end_of_links(path)), temporary_path_(path_ + ".partial-XXXXXX") {
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail("cannot write '{}': it exists and is not a regular file", path);
  }
  watch_signals();
  // A signal must not come between making the file and noting its name.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  descriptor_ = mkstemp(temporary_path_.data());
  if (descriptor_ >= 0) unfinished_path = temporary_path_.c_str();
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (descriptor_ < 0) fail_with_errno();
}

void atomic_file::remove_unfinished() {
  if (const char* path = unfinished_path.exchange(nullptr)) unlink(path);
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
