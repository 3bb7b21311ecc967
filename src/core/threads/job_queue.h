#pragma once

#include <functional>
#include <memory>

namespace pellucid {

/// Does jobs in the background, first come first served. A thread lives only while jobs are
/// waiting. Jobs outlive the queue; a forked child does not do those of its parent.
class JobQueue {
 public:
  explicit JobQueue(int most_threads);

  /// Any thread may call it, and so may a job. `job` must not throw.
  void submit(std::function<void()> job) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pellucid
