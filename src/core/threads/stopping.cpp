#include "core/threads/stopping.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/fail.h"

namespace pellucid::system {
namespace {

// A stop is noted before the guards are counted, and a guard is counted before it looks for a stop.
// So on whichever threads the two meet, one sees the other.
std::atomic<int> guards = 0;
std::atomic<int> received_signal = 0;
std::atomic<const TimeLimit*> expired_limit = nullptr;

[[noreturn]] void end_by_signal(int signal) {
  // A shell stops a script's loop only if the signal itself ended the command.
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  // The first process of a container survives that.
  std::_Exit(128 + signal);
}

void end_if_stopped() {
  if (const int signal = received_signal; signal != 0) end_by_signal(signal);
  if (const TimeLimit* limit = expired_limit; limit != nullptr) limit->end_process();
}

}  // namespace

void stop_cleanly_on_signals() {
#ifdef __linux__
  for (const int signal : {SIGINT, SIGHUP, SIGTERM}) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int received) {
      received_signal = received;
      if (guards == 0) end_by_signal(received);
    };
    action.sa_flags = SA_NODEFER | SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
#endif
}

TimeLimit::TimeLimit(std::chrono::duration<double> limit, std::string message, int exit_code)
    : message_(std::move(message)),
      exit_code_(exit_code),
      watcher_([this, limit, finished = finished_.get_future()] {
        if (finished.wait_for(limit) == std::future_status::ready) return;
        expired_limit = this;
        if (guards == 0) end_process();
      }) {}

TimeLimit::~TimeLimit() {
  finished_.set_value();
  watcher_.join();
}

void TimeLimit::end_process() const {
  static std::once_flag said;
  std::call_once(said, [this] { std::fputs(message_.c_str(), stderr); });
  std::_Exit(exit_code_);
}

StopGuard::StopGuard() {
  if (++guards == 1) end_if_stopped();
}

StopGuard::~StopGuard() {
  if (--guards == 0) end_if_stopped();
}

void StopGuard::give_way() {
  if (received_signal != 0 || expired_limit != nullptr) fail(ErrorKind::kIo, "stopped");
}

}  // namespace pellucid::system
