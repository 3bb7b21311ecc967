#pragma once

#include <cstdint>

namespace pellucid {

/// A share of the process's one thread pool: the calling thread and up to `count - 1` workers.
class Threads {
 public:
  static constexpr int kMost = 256;

  explicit Threads(int count = 1) : count_(count < 1 ? 1 : count > kMost ? kMost : count) {}

  int count() const { return count_; }

  /// Calls `body(task, thread_id)` for each task in [0, tasks) and returns when all are done. Calls
  /// that overlap in time have different thread ids in [0, count()), so a thread id can index
  /// scratch memory. Each thread starts on a contiguous range of tasks, then helps the others.
  /// Workers busy for another caller are done without. `body` must not throw.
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
};

}  // namespace pellucid
