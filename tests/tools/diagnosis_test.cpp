#include "tools/doctor/diagnosis.h"

#include <algorithm>
#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace pellucid {
namespace {

using Names = std::vector<std::string>;

constexpr double kMillisecond = 1e6;

/// A run of 10 ms, to which tests add what they need.
class Diagnosis : public testing::Test {
 protected:
  Diagnosis() { record.profile.runs.median = 10 * kMillisecond; }

  NodeProfile& add_node(const std::string& name, const std::string& op_type, StepKind kind,
                        double milliseconds) {
    record.steps.push_back({name, op_type, kind, {name}});
    NodeProfile& node = record.profile.nodes.emplace_back();
    node.step = {.name = name, .op_type = op_type, .kind = kind};
    node.times.median = milliseconds * kMillisecond;
    return node;
  }

  /// Each finding's kind and the microseconds at stake.
  Names summary() const {
    Names lines;
    for (const Finding& finding : diagnose(record)) {
      lines.push_back(std::string(name_of(finding.kind)) + ' ' +
                      std::to_string((finding.at_stake + 500) / 1000));
    }
    return lines;
  }

  bool says(const std::string& words) const {
    return std::ranges::any_of(diagnose(record).at(0).evidence, [&](const std::string& line) {
      return line.find(words) != std::string::npos;
    });
  }

  Examination record;
};

TEST_F(Diagnosis, RanksWrongResultsFirstAndTheRestByTime) {
  add_node("small", "Tan", StepKind::kReference, 0.4);
  add_node("large", "Tan", StepKind::kReference, 0.6);
  add_node("copy", "LayoutCopy", StepKind::kLayoutCopy, 2);
  add_node("slow", "Conv", StepKind::kCompute, 4).roofline = Roofline{.efficiency = 0.05};
  EXPECT_EQ(summary(),
            Names({"below_roofline 3800", "layout_copies 2000", "reference_kernel 1000"}));
  EXPECT_EQ(diagnose(record).back().nodes, Names({"large", "small"}));
  record.steps[0].outputs.nan = 1;
  EXPECT_EQ(summary().front(), "not_finite 0");
}

TEST_F(Diagnosis, AdvisesMultiplesOf16OnlyWhereChannelsAreAwkward) {
  NodeProfile& node = add_node("slow", "Conv", StepKind::kCompute, 4);
  node.roofline = Roofline{.efficiency = 0.05};
  for (const auto& [filters, is_advised] : std::vector<std::pair<Shape, bool>>{
           {{960, 960, 3, 3}, false}, {{960, 1, 5, 5}, false}, {{960, 3, 3, 3}, true}}) {
    node.step.inputs = {{}, {.shape = filters}};
    EXPECT_EQ(diagnose(record).at(0).remedy.find("16") != std::string::npos, is_advised);
  }
}

TEST_F(Diagnosis, RanksAKernelAtItsRoofByWhatItSpendsOnPadding) {
  add_node("tan", "Tan", StepKind::kReference, 1);
  NodeProfile& node = add_node("dilated", "Conv", StepKind::kCompute, 6);
  node.roofline = Roofline{.efficiency = 0.9};
  node.step.padding_share = 0.75;
  EXPECT_EQ(summary(), Names({"padding 4500", "reference_kernel 1000"}));
}

TEST(Remedy, HelpsOnlyIfSurelyFasterAndExactEnough) {
  const auto helps = [](Ratio speedup, double error = 0, double milliseconds = 10) {
    return Remedy{
        .speedup = speedup, .time_before = milliseconds * kMillisecond, .output_error = error}
        .helps();
  };
  const Ratio sure{1.5, Interval{1.4, 1.6}};
  EXPECT_TRUE(helps(sure));
  EXPECT_FALSE(helps({1.5, Interval{0.9, 1.6}}));
  EXPECT_FALSE(helps({1.02, Interval{1.01, 1.03}}));
  EXPECT_FALSE(helps(sure, 0.5));
  EXPECT_FALSE(helps(sure, 0, 0.001));
}

TEST_F(Diagnosis, LeavesOutWhatCostsLittle) {
  add_node("tan", "Tan", StepKind::kReference, 0.1);
  add_node("copy", "LayoutCopy", StepKind::kLayoutCopy, 0.1);
  add_node("slow", "Add", StepKind::kElementwise, 0.1).roofline = Roofline{.efficiency = 0.05};
  add_node("sound", "Conv", StepKind::kCompute, 9).roofline = Roofline{.efficiency = 0.5};
  EXPECT_EQ(summary(), Names());
}

TEST_F(Diagnosis, LeavesOutALargeShareOfAlmostNoTime) {
  record.profile.runs.median = 2000;
  add_node("tan", "Tan", StepKind::kReference, 0.001);
  record.thread_trial = ThreadTrial{2, {1, Interval{0.99, 1.01}}};
  EXPECT_EQ(summary(), Names());
}

TEST_F(Diagnosis, PricesSubnormalsByTheMeasuredSlowdown) {
  for (const char* name : {"mild", "severe"}) {
    add_node(name, "Conv", StepKind::kCompute, 5);
    record.steps.back().outputs = {.elements = 1000, .subnormal = 1};
  }
  FlushTrial trial{{4, Interval{3.5, 4.5}}, record.profile, record.profile, 60, 1e-38, 1e-30};
  trial.flushed.nodes[1].times.median = 0.5 * kMillisecond;
  record.flush_trial = trial;
  EXPECT_EQ(summary(), Names({"subnormals 7500"}));
  EXPECT_EQ(diagnose(record).at(0).nodes, Names({"severe", "mild"}));
  EXPECT_TRUE(says("10.00 times as long"));
  EXPECT_TRUE(says("showed a penalty"));
  EXPECT_TRUE(says("by at most 1e-38"));

  record.flush_trial->slowdown = {1.2, Interval{0.9, 1.4}};
  EXPECT_EQ(summary(), Names());
}

TEST_F(Diagnosis, DoesNotBlameAKernelForTheTimeThatSubnormalsTake) {
  add_node("delayed", "Conv", StepKind::kCompute, 8).roofline = Roofline{.efficiency = 0.005};
  record.steps.back().weights = {.elements = 1000, .subnormal = 500};
  add_node("narrow", "Conv", StepKind::kCompute, 2).roofline = Roofline{.efficiency = 0.05};
  FlushTrial trial{{4, Interval{3.5, 4.5}}, record.profile, record.profile};
  trial.flushed.nodes[0].times.median = 0.5 * kMillisecond;
  record.flush_trial = trial;
  EXPECT_EQ(summary(), Names({"subnormals 7500", "below_roofline 1900"}));
  EXPECT_EQ(diagnose(record).back().nodes, Names({"narrow"}));

  record.flush_trial->slowdown = {1.2, Interval{0.9, 1.4}};
  EXPECT_EQ(summary(), Names({"below_roofline 9860", "subnormals 0"}));
}

TEST_F(Diagnosis, WarnsOfManySubnormalsAlsoWithoutAPenalty) {
  add_node("conv", "Conv", StepKind::kCompute, 10);
  record.steps[0].weights = {.elements = 1000, .subnormal = 500};
  record.flush_trial = FlushTrial{.slowdown = {1, Interval{0.98, 1.02}}, .processor_penalty = 1.01};
  EXPECT_EQ(summary(), Names({"subnormals 0"}));
  EXPECT_TRUE(says("showed no penalty"));
  EXPECT_TRUE(says("does not change the outputs"));
}

TEST_F(Diagnosis, ClearsTheProcessorOnlyIfTheRunAgrees) {
  add_node("root", "Sqrt", StepKind::kElementwise, 10);
  record.steps[0].inputs = {.elements = 1000, .subnormal = 500};
  for (const Ratio& slowdown : {Ratio{1.3, Interval{1.2, 1.4}}, Ratio{1.3, Interval{0.9, 1.6}},
                                Ratio{1.02, Interval{1.01, 1.03}}}) {
    record.flush_trial = FlushTrial{.slowdown = slowdown, .processor_penalty = 1};
    EXPECT_FALSE(says("no penalty")) << slowdown.interval->low;
    EXPECT_TRUE(says("depends on the operation"));
  }
  EXPECT_TRUE(diagnose(record).at(0).title.starts_with("Subnormal floats cost little time"));
}

TEST_F(Diagnosis, AdvisesFlushingOnlyWhereItPaysAndIsHarmless) {
  add_node("conv", "Conv", StepKind::kCompute, 10);
  record.steps[0].weights = {.elements = 1000, .subnormal = 500};
  const Ratio slow{4, Interval{3.5, 4.5}};
  const Ratio same{1, Interval{0.98, 1.02}};
  const std::vector<std::pair<FlushTrial, std::string>> cases = {
      {{.slowdown = slow, .output_error = 1e-7}, "Run with --flush-subnormals"},
      {{.slowdown = same, .output_error = 1e-7}, "None is needed here"},
      {{.slowdown = slow, .output_error = 0.5}, "Do not flush"},
      {{.slowdown = same, .output_error = 0.5}, "Do not flush"},
      {{.slowdown = slow, .output_error = 0.5, .outputs_vary = true}, "Run with"},
  };
  for (const auto& [trial, start] : cases) {
    record.flush_trial = trial;
    EXPECT_EQ(diagnose(record).at(0).remedy.substr(0, start.size()), start);
  }
}

TEST_F(Diagnosis, PricesAMissedFusionByTheStepsLeftOver) {
  add_node("conv", "Conv", StepKind::kCompute, 5);
  add_node("next", "Conv", StepKind::kCompute, 4);
  add_node("relu", "Relu", StepKind::kElementwise, 1);
  record.steps[0].readers = {1, 2};
  const NearMiss miss{"conv", "Conv", "its output is shared"};
  record.passes = {{.name = "fuse_epilogues", .near_misses = {miss, miss}}};
  EXPECT_EQ(summary(), Names({"missed_fusion 1000"}));
  EXPECT_TRUE(says("because its output is shared"));
  record.profile.nodes[2].times.median = 0.1 * kMillisecond;
  EXPECT_EQ(summary(), Names());
}

TEST_F(Diagnosis, BlamesThreadsOnlyWhenSure) {
  const std::vector<std::pair<Ratio, Names>> cases = {
      {{1.25, Interval{1.2, 1.3}}, {"threads 2000"}},
      {{0.97, Interval{0.95, 0.99}}, {"threads 0"}},
      {{1.0, Interval{0.6, 1.4}}, {}},
      {{0.55, Interval{0.5, 0.6}}, {}},
      {{1.25, std::nullopt}, {}},
  };
  for (const auto& [time, expected] : cases) {
    record.thread_trial = ThreadTrial{4, time};
    EXPECT_EQ(summary(), expected) << time.value;
  }
}

}  // namespace
}  // namespace pellucid
