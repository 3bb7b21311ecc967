#include "core/threads/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "core/system/system.h"
#include "core/threads/fair_shares.h"
#include "core/threads/rehearsal.h"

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
  for (const int count : {1, 2, 5, 9, 64}) {
    for (const int64_t tasks : {0, 1, 2, 7, 1000, 200'001})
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

/// Whether `count` tasks, none of which can end until all have begun, get a thread id each.
bool all_take_part(const Threads& threads, int count) {
  std::atomic<int> begun = 0;
  std::vector<std::atomic<int>> uses(count);
  threads.for_each(count, [&](int64_t, int thread_id) {
    ++uses.at(thread_id);
    for (++begun; begun < count;) std::this_thread::yield();
  });
  return std::ranges::count(uses, 1, [](const auto& each) { return each.load(); }) == count;
}

TEST(Threads, SleepingWorkersWakeAndTakePart) {
  for (const int count : {2, 23, 2}) {
    for (const bool spins : {true, false, false}) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      EXPECT_TRUE(all_take_part(Threads(count, spins), count));
    }
  }
}

TEST(Threads, WorkersMoveAmongCallersThatComeAndGo) {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(4);
    for (int caller = 0; caller < 4; ++caller) {
      callers.emplace_back([&failures, caller] {
        const Threads threads(3 + 6 * caller, caller % 2 == 0);
        for (int run = 0; run < 30; ++run) {
          const TeamLease lease(threads);
          for (int tasks = 2; tasks < 40; tasks += 5) {
            failures += runs_each_once(threads, tasks) ? 0 : 1;
          }
        }
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST(Threads, ARunGivesHalfOfItsWorkersToALaterOneAndGetsThemBack) {
  const int half = std::min(std::max(4, system::usable_cores()), Threads::kMost / 2);
  if (2 * half < system::usable_cores()) GTEST_SKIP() << "two runs cannot fill this machine";
  const Threads threads(2 * half);
  const auto highest_thread_id = [&] {
    std::vector<int> ids(4 * threads.count());
    threads.for_each(std::ssize(ids), [&](int64_t task, int thread_id) {
      ids[task] = thread_id;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
    return std::ranges::max(ids);
  };
  const TeamLease first(threads);
  EXPECT_TRUE(all_take_part(threads, 2 * half));
  std::latch second_has_run(1);
  std::latch first_has_run(1);
  std::jthread other([&] {
    const TeamLease second(threads);
    EXPECT_TRUE(all_take_part(threads, half));
    EXPECT_LT(highest_thread_id(), half);
    second_has_run.count_down();
    first_has_run.wait();
  });
  second_has_run.wait();
  EXPECT_TRUE(all_take_part(threads, half));
  EXPECT_LT(highest_thread_id(), half);
  first_has_run.count_down();
  other.join();
  EXPECT_TRUE(all_take_part(threads, 2 * half));
}

TEST(Threads, ALoopWithinATaskRunsOnThatThread) {
  std::atomic<int> elsewhere = 0;
  std::atomic<int> runs = 0;
  Threads(3).for_each(30, [&](int64_t, int) {
    Threads(3).for_each(5, [&, outer = std::this_thread::get_id()](int64_t, int) {
      elsewhere += std::this_thread::get_id() == outer ? 0 : 1;
      ++runs;
    });
  });
  EXPECT_EQ(runs, 150);
  EXPECT_EQ(elsewhere, 0);
}

TEST(FairShares, GiveWhatTheModestLeaveToTheOthers) {
  const auto shares = [](int cores, std::vector<int> wanted) {
    FairShares fair(cores, static_cast<int>(wanted.size()));
    for (int& each : wanted) each = fair.next(each);
    return wanted;
  };
  EXPECT_EQ(shares(16, {16, 16, 16}), (std::vector{5, 5, 6}));
  EXPECT_EQ(shares(16, {2, 16, 16}), (std::vector{2, 7, 7}));
  EXPECT_EQ(shares(2, {2, 2, 2, 2}), (std::vector{1, 1, 1, 1}));
}

TEST(Rehearsal, DoesEachTaskHereUnderTheIdThatWouldStartOnIt) {
  Rehearsal rehearsal;  // NOLINT(misc-const-correctness): the loop writes to it.
  std::vector<int> ids;
  Threads(3).for_each(7, [&](int64_t, int thread_id) { ids.push_back(thread_id); });
  EXPECT_EQ(ids, (std::vector{0, 0, 1, 1, 2, 2, 2}));
  ASSERT_EQ(rehearsal.loops.size(), 1);
  EXPECT_EQ(rehearsal.loops[0].task_nanoseconds.size(), 7);
}

}  // namespace
}  // namespace pellucid
