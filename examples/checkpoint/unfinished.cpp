#include "unfinished.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace checkpoint {
namespace {

std::atomic<const std::vector<std::string>*> unfinished_paths{nullptr};

extern "C" void remove_unfinished_and_die(int signal_number) {
  unfinished::remove_now();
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

class signals_blocked {
 public:
  signals_blocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

unfinished::unfinished(const std::function<std::vector<std::string>()>& create) {
  watch_signals();
  const signals_blocked for_now;
  paths_ = create();
  unfinished_paths = &paths_;
}

unfinished::~unfinished() {
  remove_now();
  unfinished_paths = nullptr;
}

// Two threads may get a signal each. Both go through the list, so that neither ends the process before it is done.
void unfinished::remove_now() {
  const std::vector<std::string>* paths = unfinished_paths;
  if (paths == nullptr) return;
  for (auto path = paths->rbegin(); path != paths->rend(); ++path) {
    if (unlink(path->c_str()) != 0) rmdir(path->c_str());
  }
}

}  // namespace checkpoint
