#include "tools/profile/profile.h"

#include <gtest/gtest.h>

#include "tools/profile/profile_collector.h"

namespace pellucid::test {
namespace {

/// A Relu of `time`, then an If of 60 whose branch takes 45, and 7 outside them.
RunRecord run_taking(Tick time) {
  static const auto kTable = std::make_shared<const StepTable>(
      StepTable{{.name = "relu"}, {.name = "if", .node_index = 1}, {.name = "inner"}});
  return {.end = time + 67,
          .spans = {{&kTable->at(0), 0, time, 0},
                    {&kTable->at(2), time, time + 45, 1},
                    {&kTable->at(1), time, time + 60, 0}},
          .tables = {kTable}};
}

TEST(ProfileCollector, QuartilesAreOfSelfTimeInTheLaterRuns) {
  ProfileCollector collector;
  for (const Tick time : {9000, 500, 100, 3000, 200, 300}) collector.add_run(run_taking(time));
  const Profile profile = collector.profile();
  const Times& relu = profile.nodes.at(0).times;
  EXPECT_EQ(
      (std::vector{relu.first, relu.mean, relu.lower_quartile, relu.median, relu.upper_quartile}),
      (std::vector<double>{9000, 820, 200, 300, 500}));
  EXPECT_EQ(profile.nodes.at(2).times.median, 15);
  EXPECT_EQ(profile.outside_steps.median, 7);
  EXPECT_EQ(profile.typical_run.duration, 367);
  std::string order;
  for (const auto& step : profile.typical_run.steps)
    order += profile.nodes[step.node].step.name + ' ';
  EXPECT_EQ(order, "relu if inner ");
}

TEST(ProfileCollector, ALongSeriesHasExactTotalsAndIsSampledThroughout) {
  ProfileCollector collector;
  for (Tick time = 1; time <= 20'000; ++time) collector.add_run(run_taking(time));
  const Times relu = collector.profile().nodes.at(0).times;
  EXPECT_EQ(relu.total, 20'000 * 20'001 / 2);
  EXPECT_NEAR(relu.median, 10'000, 1'000);  // Three standard errors of a sample of 1,000.
}

TEST(Roofline, DataIsJudgedByTheLevelThatHoldsIt) {
  const MachineLimits limits{1, 100, {{"L2", 1'000, 50}, {"memory", SIZE_MAX, 10}}};
  const auto verdict = [&](const StepInfo& step, size_t run_weight_bytes) {
    const Roofline roofline = roofline_of(step, 100, limits, run_weight_bytes).value();
    return std::pair(roofline.bound == Bound::kCompute ? "compute" : roofline.level,
                     roofline.least_time);
  };
  using Verdict = std::pair<std::string, double>;
  EXPECT_EQ(verdict({.bytes = 1'000}, 5'000), Verdict("L2", 20));
  EXPECT_EQ(verdict({.bytes = 2'000}, 0), Verdict("memory", 200));
  // The other steps' weights push this one's out of the cache.
  EXPECT_EQ(verdict({.bytes = 500, .weight_bytes = 500}, 500), Verdict("L2", 10));
  EXPECT_EQ(verdict({.bytes = 500, .weight_bytes = 500}, 5'000), Verdict("memory", 50));
  EXPECT_EQ(verdict({.flops = 20'000, .executed_flops = 5'000, .bytes = 1'000}, 0),
            Verdict("compute", 50));
  EXPECT_FALSE(roofline_of({}, 100, limits, 0));
}

TEST(Roofline, EachArithmeticHasItsOwnPeak) {
  const MachineLimits limits{1, 100, {{"memory", SIZE_MAX, 10}}, {{Arithmetic::kInt8, 400}}};
  const auto efficiency = [&](Arithmetic arithmetic) {
    const StepInfo step{.arithmetic = arithmetic, .executed_flops = 10'000};
    return roofline_of(step, 100, limits, 0).value().efficiency;
  };
  EXPECT_EQ(efficiency(Arithmetic::kFloat32), 1);
  EXPECT_EQ(efficiency(Arithmetic::kInt8), 0.25);
}

}  // namespace
}  // namespace pellucid::test
