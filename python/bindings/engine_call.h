#pragma once

#include <atomic>
#include <chrono>

#include <nanobind/nanobind.h>

#include "core/threads/checkpoint.h"

namespace pellucid::python {

/// RunOptions.terminate.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

/// Lets other Python threads work while this one is in the engine. Between a run's steps it heeds
/// `stop` and signals such as Ctrl-C. Make it and end it with the GIL.
class EngineCall final : public Supervisor {
 public:
  explicit EngineCall(const StopFlag* stop = nullptr);
  ~EngineCall() override { take_gil(); }

  void check() override;

  /// Calls back into Python. If that throws, the GIL stays held until the call ends.
  template <typename Work>
  void with_gil(const Work& work) {
    take_gil();
    work();
    release_gil();
  }

  /// Has os.fork() wait until other threads are between steps, so that the child inherits no lock
  /// that is held. Call it once.
  static void guard_forks();

 private:
  void release_gil();
  void take_gil();
  void heed_stop() const;
  bool signals_are_due();

  const StopFlag* stop_;
  /// Null while the GIL is held.
  PyThreadState* thread_ = nullptr;
  bool has_begun_ = false;
  std::chrono::steady_clock::time_point signals_due_;
};

}  // namespace pellucid::python
