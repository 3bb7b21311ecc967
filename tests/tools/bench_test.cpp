#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

#include "tools/bench/bench_models.h"

namespace pellucid {
namespace {

/// From `count` down to 1, so that a value is its own rank.
std::vector<double> ranks(size_t count) {
  std::vector<double> sample(count);
  std::iota(sample.rbegin(), sample.rend(), 1);
  return sample;
}

TEST(Statistics, DescribeASample) {
  const Statistics statistics = statistics_of({9, 2, 4, 4, 5, 4, 7, 5});
  EXPECT_DOUBLE_EQ(statistics.median, 4.5);
  EXPECT_DOUBLE_EQ(statistics.mean, 5);
  EXPECT_DOUBLE_EQ(statistics.deviation, std::sqrt(32.0 / 7));
  EXPECT_DOUBLE_EQ(statistics.minimum, 2);
  EXPECT_DOUBLE_EQ(statistics.p90, 7.6);
  EXPECT_EQ(statistics_of({3}).deviation, 0);
  EXPECT_EQ(statistics_of({3}).p90, 3);
}

TEST(Statistics, IntervalHasTheRanksOfTheSignTest) {
  EXPECT_FALSE(median_interval(ranks(5)));
  for (const auto& [count, rank] :
       {std::pair{6, 1}, {8, 1}, {9, 2}, {20, 6}, {100, 40}, {2000, 956}}) {
    const Interval interval = median_interval(ranks(count)).value();
    EXPECT_EQ(interval.low, rank);
    EXPECT_EQ(interval.high, count + 1 - rank);
  }
}

TEST(Statistics, RatioSeesThroughDriftAndAnOutlier) {
  const std::vector<double> baseline = ranks(20);
  std::vector<double> times = baseline;
  for (double& time : times) time *= 1.01;
  times[3] *= 50;
  const Ratio ratio = paired_ratio(times, baseline);
  EXPECT_NEAR(ratio.value, 1.01, 1e-12);
  EXPECT_FALSE(ratio.is_within_noise());
  EXPECT_FALSE(paired_ratio(baseline, times).is_within_noise());

  for (size_t i = 0; i < 6; ++i) times[i] = baseline[i] * 0.99;
  EXPECT_TRUE(paired_ratio(times, baseline).is_within_noise());
}

TEST(Rounds, AStepOfTheClockIsNoDifference) {
  const auto ratio_to = [](Tick baseline, Tick time) {
    const std::vector<TimedRun> contenders = {[=] { return baseline; }, [=] { return time; }};
    return time_in_rounds(contenders, {.runs = 1, .resolution = 10}).at(1).ratio.value();
  };
  for (const Tick time : {490, 500, 510}) EXPECT_TRUE(ratio_to(500, time).is_within_noise());
  for (const Tick time : {470, 530}) EXPECT_FALSE(ratio_to(500, time).is_within_noise());
  const Interval tied = ratio_to(500, 500).interval.value();
  EXPECT_DOUBLE_EQ(tied.low, 490.0 / 510);
  EXPECT_DOUBLE_EQ(tied.high, 510.0 / 490);
  EXPECT_TRUE(ratio_to(0, 10).is_within_noise());
  EXPECT_TRUE(std::isfinite(ratio_to(10, 0).interval.value().high));
  EXPECT_GT(BenchOptions().resolution, 0);
}

TEST(Rounds, WarmUpAndThenTakeTurns) {
  std::string order;
  const auto contender = [&order](char name, Tick time) -> TimedRun {
    return [&order, name, time] {
      const bool cold = !order.ends_with(name);
      order += name;
      return cold ? 9 * time : time;
    };
  };
  const std::vector contenders = {contender('a', 40'000'000), contender('b', 80'000'000)};
  std::vector<double> shares;
  const std::vector<BenchTiming> timings = time_in_rounds(
      contenders, {.rounds = 2, .progress = [&](double share) { shares.push_back(share); }});

  EXPECT_EQ(order, std::string("aaaabbbb") + "aaabb" + "bbaaa");
  EXPECT_EQ(shares, (std::vector{0.25, 0.5, 0.75, 1.0}));
  EXPECT_EQ(timings[0].statistics.mean, 40e6);
  EXPECT_FALSE(timings[0].ratio);
  EXPECT_EQ(timings[1].ratio->value, 2);
}

}  // namespace
}  // namespace pellucid
