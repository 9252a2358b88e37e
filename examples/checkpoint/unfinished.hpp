// Output that must not outlive a failure, or a signal that can be caught.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace checkpoint {

/// Removes some files and folders when it is destroyed or the process dies. A process may have one at a time.
class unfinished {
 public:
  /// Calls `create`, which returns every path that may come to be, each folder before its contents. No signal comes
  /// between that call and noting them.
  explicit unfinished(const std::function<std::vector<std::string>()>& create);
  ~unfinished();
  unfinished(const unfinished&) = delete;
  unfinished& operator=(const unfinished&) = delete;

  /// Removes the paths, if there are any, for a process that is about to end without unwinding.
  static void remove_now();

 private:
  std::vector<std::string> paths_;
};

}  // namespace checkpoint
