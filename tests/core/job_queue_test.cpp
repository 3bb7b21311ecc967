#include "core/threads/job_queue.h"

#include <future>
#include <memory>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace pellucid {
namespace {

TEST(JobQueue, DoesJobsInOrderOnNoMoreThreadsThanAllowedAndAfterItsEnd) {
  std::vector<int> order;
  std::set<std::thread::id> threads;
  std::promise<void> all_submitted;
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  {
    const JobQueue queue(1);
    queue.submit([gate = all_submitted.get_future().share()] { gate.wait(); });
    for (int i = 0; i < 100; ++i) {
      queue.submit([&, i] {
        order.push_back(i);
        threads.insert(std::this_thread::get_id());
      });
    }
    queue.submit([done] { done->set_value(); });
  }
  all_submitted.set_value();
  finished.wait();
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
  EXPECT_EQ(threads.size(), 1U);
}

TEST(JobQueue, DoesAsManyAtOnceAsItHasThreads) {
  const JobQueue queue(2);
  const auto second = std::make_shared<std::promise<int>>();
  const auto first = std::make_shared<std::promise<int>>();
  std::future<int> result = first->get_future();
  queue.submit(
      [first, other = second->get_future().share()] { first->set_value(other.get() + 1); });
  queue.submit([second] { second->set_value(1); });
  EXPECT_EQ(result.get(), 2);
}

}  // namespace
}  // namespace pellucid
