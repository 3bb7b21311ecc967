#include "core/threads/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace pellucid {
namespace {

/// Whether every task ran once, and no thread id was used by two at a time.
bool runs_each_once(const Threads& threads, int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  std::vector<std::atomic<int>> in_use(threads.count());
  std::atomic<bool> crowded = false;
  threads.for_each(tasks, [&](int64_t task, int thread_id) {
    if (++in_use.at(thread_id) != 1) crowded = true;
    ++runs[task];
    --in_use[thread_id];
  });
  return !crowded && std::ranges::all_of(runs, [](const auto& count) { return count == 1; });
}

TEST(Threads, RunEveryTaskOnce) {
  for (const int count : {1, 2, 5}) {
    for (const int64_t tasks : {0, 1, 2, 7, 1000})
      EXPECT_TRUE(runs_each_once(Threads(count), tasks));
  }
}

TEST(Threads, RangesCoverEverythingAndRespectTheGrain) {
  std::vector<std::atomic<int>> visits(1003);
  Threads(3).for_ranges(1003, 200, [&](int64_t begin, int64_t end, int) {
    EXPECT_TRUE(end - begin >= 200 || end == 1003);
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), 1003);
}

TEST(Threads, AWorkerWakesAndTakesPart) {
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    // Neither task can end until both have begun.
    std::atomic<int> begun = 0;
    std::atomic<int> thread_ids = 0;
    Threads(2).for_each(2, [&](int64_t, int thread_id) {
      thread_ids |= 1 << thread_id;
      for (++begun; begun < 2;) std::this_thread::yield();
    });
    EXPECT_EQ(thread_ids, 0b11);
  }
}

TEST(Threads, SeveralCallersShareThePool) {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 200; ++i) failures += runs_each_once(Threads(3), 20) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

}  // namespace
}  // namespace pellucid
