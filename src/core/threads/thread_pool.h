#pragma once

#include <cstdint>

namespace pellucid {

/// A share of the process's one thread pool: the calling thread and up to `count - 1` workers.
class Threads {
 public:
  static constexpr int kMost = 256;

  /// A thread that `spins` polls for a moment before it sleeps, which wakes it far sooner.
  explicit Threads(int count = 1, bool spins = true)
      : count_(count < 1       ? 1
               : count > kMost ? kMost
                               : count),
        spins_(spins) {}

  int count() const { return count_; }

  /// Calls `body(task, thread_id)` for each task in [0, tasks) and returns when all are done. Calls
  /// that overlap in time have different thread ids in [0, count()), so a thread id can index
  /// scratch memory. Each thread starts on a contiguous range of tasks, then helps others. Callers
  /// at the same time share the cores, and a loop within a task gets no workers. `body` must not
  /// throw.
  template <typename Body>
  void for_each(int64_t tasks, const Body& body) const {
    if (count_ == 1 || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    share(tasks, &body, [](const void* erased, int64_t task, int thread_id) {
      (*static_cast<const Body*>(erased))(task, thread_id);
    });
  }

  /// Calls `body(begin, end, thread_id)` on ranges that cover [0, size), none but the last below
  /// `grain`.
  template <typename Body>
  void for_ranges(int64_t size, int64_t grain, const Body& body) const {
    // A few ranges a thread let a fast thread take over from a slow one.
    const int64_t even = (size + 4 * count_ - 1) / (4 * count_);
    const int64_t step = count_ == 1 ? size : even > grain ? even : grain;
    if (size == 0) return;
    for_each((size + step - 1) / step, [&](int64_t task, int thread_id) {
      const int64_t begin = task * step;
      body(begin, begin + step < size ? begin + step : size, thread_id);
    });
  }

  using Call = void (*)(const void* body, int64_t task, int thread_id);

 private:
  void share(int64_t tasks, const void* body, Call call) const;

  int count_;
  bool spins_;
};

/// Where the range starts that a thread begins with, among `threads` that share `tasks`.
constexpr int64_t first_task_of(int thread_id, int threads, int64_t tasks) {
  return tasks * thread_id / threads;
}

/// A thread that has run out of tasks helps with the ranges that lie ever further after its own.
/// The caller, with id 0, looks at all, and a worker at few.
constexpr int next_distance_of(int thread_id, int distance) {
  return thread_id == 0 || distance == 0 ? distance + 1 : 2 * distance;
}

/// While one lives, its thread keeps the workers of its first parallel loop for the next ones, and
/// counts as a caller that needs its share of the cores.
class TeamLease {
 public:
  explicit TeamLease(const Threads& threads) : is_needed_(threads.count() > 1) {
    if (is_needed_) begin();
  }
  TeamLease(const TeamLease&) = delete;
  TeamLease& operator=(const TeamLease&) = delete;
  ~TeamLease() {
    if (is_needed_) end();
  }

 private:
  static void begin();
  static void end();

  bool is_needed_;
};

}  // namespace pellucid
