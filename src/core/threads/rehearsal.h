#pragma once

#include <cstdint>
#include <vector>

#include "core/threads/thread_pool.h"

namespace pellucid {

/// While one lives, its thread does all the tasks of its parallel loops itself, each under the
/// thread id that would start on it, and times them. That tells how the work would spread over more
/// cores than the machine has.
class Rehearsal {
 public:
  struct TimedLoop {
    /// Nanoseconds on the steady clock.
    int64_t start = 0;
    int64_t end = 0;
    int seats = 0;
    std::vector<int64_t> task_nanoseconds;
  };

  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  /// The calling thread's, or null.
  static Rehearsal* current();

  void run(int64_t tasks, int seats, const void* body, Threads::Call call);

  /// In order. A loop of one task is not among them.
  std::vector<TimedLoop> loops;

 private:
  Rehearsal* outer_;
};

}  // namespace pellucid
