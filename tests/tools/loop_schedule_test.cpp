#include "tools/profile/loop_schedule.h"

#include <vector>

#include <gtest/gtest.h>

namespace pellucid {
namespace {

Tick without_overhead(const std::vector<Tick>& tasks, int seats) {
  return scheduled_time(tasks, seats) - kLoopOverhead;
}

TEST(LoopSchedule, EqualTasksGoInWaves) {
  EXPECT_EQ(without_overhead(std::vector<Tick>(16, 10), 16), 10);
  EXPECT_EQ(without_overhead(std::vector<Tick>(17, 10), 16), 20);
  EXPECT_EQ(without_overhead(std::vector<Tick>(64, 10), 4), 160);
}

TEST(LoopSchedule, AThreadThatIsDoneHelpsAnother) {
  EXPECT_EQ(without_overhead({1, 1, 10, 10}, 2), 12);
  EXPECT_EQ(without_overhead({100, 1, 1, 1}, 2), 100);
}

}  // namespace
}  // namespace pellucid
