#include "core/threads/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/numeric/float_mode.h"
#include "core/system/memory.h"
#include "core/system/system.h"

namespace pellucid {
namespace {

// Long enough to bridge the single-threaded steps of a run, short enough that an idle session
// costs nothing.
constexpr auto kSpinTime = std::chrono::microseconds(400);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Polls `done` for at most kSpinTime; false if it never held.
template <typename Condition>
bool spin_until(const Condition& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int poll = 0; poll < 16; ++poll) {
      if (done()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// The tasks that one thread starts on. Any thread of the job may take the next one.
struct alignas(kAlignment) Range {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
};

struct Job {
  const void* body;
  Threads::Call call;
  /// The caller's, since workers serve every session.
  FloatMode mode = FloatMode::current();
  int thread_ids;
  std::array<Range*, Threads::kMost> ranges;

  void work(int thread_id) const {
    for (int turn = 0; turn < thread_ids; ++turn) {
      Range& range = *ranges[(thread_id + turn) % thread_ids];
      while (range.next.load(std::memory_order_relaxed) < range.end) {
        const int64_t task = range.next.fetch_add(1, std::memory_order_relaxed);
        if (task < range.end) call(body, task, thread_id);
      }
    }
  }
};

class Worker {
 public:
  Range range;

  /// Reserves the worker for the calling thread, starting it on first use.
  bool claim() {
    State idle = State::kIdle;
    if (!state_.compare_exchange_strong(idle, State::kClaimed)) return false;
    if (started_) return true;
    try {
      std::thread([this] { serve(); }).detach();
      started_ = true;
    } catch (const std::system_error&) {
      release();  // The system has no thread to spare, so the job makes do with fewer.
    }
    return started_;
  }

  void offer(const Job& job, int thread_id) {
    job_ = &job;
    thread_id_ = thread_id;
    state_ = State::kOffered;
    if (asleep_) {
      const std::lock_guard lock(mutex_);
      wake_.notify_one();
    }
  }

  /// Waits for the worker to leave the job. One that has not woken up yet is not waited for.
  void finish() {
    State offered = State::kOffered;
    if (state_.compare_exchange_strong(offered, State::kClaimed)) return;
    const auto left = [this] { return state_ == State::kClaimed; };
    if (spin_until(left)) return;
    while (!left()) std::this_thread::yield();
  }

  void release() { state_ = State::kIdle; }

 private:
  enum class State { kIdle, kClaimed, kOffered, kWorking };

  [[noreturn]] void serve() {
    for (;;) {
      if (!spin_until([this] { return state_ == State::kOffered; })) sleep();
      State offered = State::kOffered;
      if (!state_.compare_exchange_strong(offered, State::kWorking)) continue;
      work();
      state_ = State::kClaimed;
    }
  }

  void work() const {
    const FloatModeScope scope(job_->mode);
    job_->work(thread_id_);
  }

  /// Goes back to spinning on any wake-up: if that offer is gone, the next one is near.
  void sleep() {
    std::unique_lock lock(mutex_);
    asleep_ = true;
    if (state_ != State::kOffered) wake_.wait(lock);  // NOLINT(*-spuriously-wake-up-functions)
    asleep_ = false;
  }

  alignas(kAlignment) std::atomic<State> state_ = State::kIdle;
  std::atomic<bool> asleep_ = false;
  const Job* job_ = nullptr;
  int thread_id_ = 0;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

using Workers = std::array<Worker, Threads::kMost - 1>;

/// Never destroyed, since the threads outlive main. A forked child has none of them and starts
/// over.
Workers& workers() {
  alignas(Workers) static std::array<std::byte, sizeof(Workers)> storage;
  static Workers* const pool = [] {
    system::on_fork_in_child([] { std::construct_at(reinterpret_cast<Workers*>(storage.data())); });
    return std::construct_at(reinterpret_cast<Workers*>(storage.data()));
  }();
  return *pool;
}

}  // namespace

void Threads::share(int64_t tasks, const void* body, Call call) const {
  // Callers at the same time may together use as many threads as there are cores.
  static const int kCores = Threads(system::usable_cores()).count();
  const int candidates = std::max(count_, kCores) - 1;
  const int64_t wanted = std::min<int64_t>(count_, tasks);

  Range own;
  Job job;  // Its long array is set only as far as it is used.
  job.body = body;
  job.call = call;
  job.thread_ids = 1;
  job.ranges[0] = &own;
  std::array<Worker*, kMost> team;
  for (int i = 0; i < candidates && job.thread_ids < wanted; ++i) {
    Worker& worker = workers()[i];
    if (!worker.claim()) continue;
    team[job.thread_ids] = &worker;
    job.ranges[job.thread_ids++] = &worker.range;
  }
  for (int thread_id = 0; thread_id < job.thread_ids; ++thread_id) {
    job.ranges[thread_id]->next.store(tasks * thread_id / job.thread_ids,
                                      std::memory_order_relaxed);
    job.ranges[thread_id]->end = tasks * (thread_id + 1) / job.thread_ids;
  }

  for (int thread_id = 1; thread_id < job.thread_ids; ++thread_id)
    team[thread_id]->offer(job, thread_id);
  job.work(0);
  // Workers read each other's ranges, so none is released until all have left.
  for (int thread_id = 1; thread_id < job.thread_ids; ++thread_id) team[thread_id]->finish();
  for (int thread_id = 1; thread_id < job.thread_ids; ++thread_id) team[thread_id]->release();
}

}  // namespace pellucid
