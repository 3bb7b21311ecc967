#pragma once

// Ends a program from outside its work, even in the middle of a step, without leaving half a file.
// Only programs may ask for that: a library leaves the process and its signals alone.

#include <chrono>
#include <future>
#include <string>
#include <thread>

namespace pellucid::system {

/// Has Ctrl-C, a hang-up and a request to terminate respect StopGuards. They still end the process
/// as their signal does, and one that is ignored stays so.
void stop_cleanly_on_signals();

/// Ends the process, with `message` on standard error, unless it is destroyed in time.
class TimeLimit {
 public:
  TimeLimit(std::chrono::duration<double> limit, std::string message, int exit_code);
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;
  ~TimeLimit();

  [[noreturn]] void end_process() const;

 private:
  std::string message_;
  int exit_code_;
  std::promise<void> finished_;
  std::thread watcher_;
};

/// Lives while there are unfinished files, which an exception would remove. A stop waits until the
/// last guard is gone.
class StopGuard {
 public:
  StopGuard();
  StopGuard(const StopGuard&) = delete;
  StopGuard& operator=(const StopGuard&) = delete;
  ~StopGuard();

  /// Throws if a stop is waiting.
  static void give_way();
};

}  // namespace pellucid::system
