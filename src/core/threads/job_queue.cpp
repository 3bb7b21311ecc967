#include "core/threads/job_queue.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "core/system/system.h"

namespace pellucid {

struct JobQueue::State {
  /// Empty when none is left, and then the caller no longer counts as a thread.
  std::function<void()> next() {
    const std::scoped_lock lock(mutex);
    if (waiting.empty()) {
      --threads;
      return {};
    }
    std::function<void()> job = std::move(waiting.front());
    waiting.pop_front();
    return job;
  }

  int most_threads = 1;
  std::mutex mutex;
  std::deque<std::function<void()>> waiting;
  int threads = 0;
  int64_t process = system::process_id();
};

JobQueue::JobQueue(int most_threads) : state_(std::make_shared<State>()) {
  state_->most_threads = std::max(most_threads, 1);
}

void JobQueue::submit(std::function<void()> job) const {
  const std::scoped_lock lock(state_->mutex);
  if (const int64_t own = system::process_id(); std::exchange(state_->process, own) != own) {
    state_->waiting.clear();
    state_->threads = 0;
  }
  if (state_->threads < state_->most_threads) {
    std::thread([state = state_] {
      while (const std::function<void()> next = state->next()) next();
    }).detach();
    ++state_->threads;
  }
  state_->waiting.push_back(std::move(job));
}

}  // namespace pellucid
