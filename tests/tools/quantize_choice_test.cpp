#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <gtest/gtest.h>

#include "support/tensors.h"
#include "tools/quantize/explanation.h"
#include "tools/quantize/measure/histogram.h"
#include "tools/quantize/measure/holdout.h"
#include "tools/quantize/selection.h"
#include "tools/quantize/trade_off.h"

namespace pellucid::quantize {
namespace {

using enum Form;

/// Takes `time` in float32, 70% of that in `fast`, and `share` of it in int8.
std::vector<Cost> layer_costs(double time, double int8_error, double share = 0.4) {
  return {{kFloat32, time, 0},
          {kFast, 0.7 * time, 1e-8},
          {kInt8, share * time, int8_error * int8_error}};
}

/// The fastest choice that the search tries and finds within the budget, where errors are `factor`
/// times what the table says.
Choice searched(const CostTable& table, double budget, double factor = 1) {
  Choice best(table.layers.size(), kFloat32);
  search_budget(table, budget, [&](const Choice& choice) {
    const double error = factor * std::sqrt(table.squared_error(choice));
    if (error <= budget && table.time(choice) < table.time(best)) best = choice;
    return error;
  });
  return best;
}

TEST(QuantizeChoice, GivesUpTheMostErrorForTheLeastTimeFirst) {
  const CostTable table{{layer_costs(100, 0.01), layer_costs(100, 0.05), layer_costs(1, 0.01)}};
  const std::vector<Choice> path = trade_off_path(table);
  ASSERT_EQ(path.size(), 7);
  EXPECT_EQ(path[0], (Choice{kInt8, kInt8, kInt8}));
  EXPECT_EQ(path[1], (Choice{kInt8, kInt8, kFast}));
  EXPECT_EQ(path[2], (Choice{kInt8, kFast, kFast}));
  EXPECT_EQ(path[3], (Choice{kFast, kFast, kFast}));
  EXPECT_EQ(path[6], (Choice{kFloat32, kFloat32, kFloat32}));
}

TEST(QuantizeChoice, SpendsNoErrorOnAGainWithinTheNoise) {
  const CostTable table{{{{kFloat32, 100, 0}, {kFast, 99.5, 1e-8}, {kInt8, 99, 1e-4}}}};
  EXPECT_EQ(trade_off_path(table), (std::vector<Choice>{{kFloat32}}));
}

TEST(QuantizeChoice, KeepsASlowLayerInARegionToSaveItsBorders) {
  CostTable table{{layer_costs(100, 0.01), layer_costs(10, 0.01, 1.2), layer_costs(100, 0.01)}};
  EXPECT_EQ(trade_off_path(table).front(), (Choice{kInt8, kFast, kInt8}));
  table.borders = {{0, 1, 4}, {1, 2, 4}};
  EXPECT_EQ(trade_off_path(table).front(), (Choice{kInt8, kInt8, kInt8}));
}

TEST(QuantizeChoice, StartsARegionThatNoSingleLayerWouldPayFor) {
  const CostTable table{{layer_costs(10, 0.01), layer_costs(10, 0.01), layer_costs(10, 0.01)},
                        {{0, 1, 5}, {1, 2, 5}}};
  EXPECT_EQ(trade_off_path(table).front(), (Choice{kInt8, kInt8, kInt8}));
}

TEST(QuantizeChoice, SpendsWhatALargeStepLeaves) {
  // The large layer is the better bargain, but does not fit.
  const CostTable table{{layer_costs(1000, 0.02), layer_costs(200, 0.012)}};
  EXPECT_EQ(searched(table, 0.015), (Choice{kFast, kInt8}));
}

TEST(QuantizeChoice, BacksOffWhereTheTableIsTooHopeful) {
  const CostTable table{{layer_costs(100, 0.01), layer_costs(100, 0.02), layer_costs(100, 0.03)}};
  EXPECT_EQ(searched(table, 0.04), (Choice{kInt8, kInt8, kInt8}));
  EXPECT_EQ(searched(table, 0.04, 3), (Choice{kInt8, kFast, kFast}));
  EXPECT_EQ(searched(table, 1e-3), (Choice{kFast, kFast, kFast}));
  EXPECT_EQ(searched(table, 0), (Choice{kFloat32, kFloat32, kFloat32}));
}

TEST(QuantizeChoice, ComesCloseToTheBestOfAllChoices) {
  constexpr int kLayers = 7;
  test::Random random(1);
  for (int round = 0; round < 10; ++round) {
    CostTable table;
    for (size_t i = 0; i < kLayers; ++i) {
      table.layers.push_back(layer_costs(static_cast<double>(random.integer(20, 100)),
                                         1e-3 * static_cast<double>(random.integer(1, 30))));
      if (i > 0) table.borders.push_back({i - 1, i, 2});
    }
    const double budget = 1e-3 * static_cast<double>(random.integer(5, 40));
    double least = HUGE_VAL;
    for (int bits = 0; bits < 1 << kLayers; ++bits) {
      Choice choice;
      for (int i = 0; i < kLayers; ++i) choice.push_back((bits >> i & 1) != 0 ? kInt8 : kFast);
      if (table.squared_error(choice) <= budget * budget)
        least = std::min(least, table.time(choice));
    }
    EXPECT_LE(table.time(searched(table, budget)), 1.05 * least) << round;
  }
}

TEST(QuantizeChoice, ALaterFinalistMustBeClearlyFaster) {
  EXPECT_EQ(winner_of(std::vector{100.0, 99.0, 101.0}), 0);
  EXPECT_EQ(winner_of(std::vector{100.0, 70.0, 69.5, 75.0}), 1);
  EXPECT_EQ(winner_of(std::vector{100.0, 70.0, 75.0, 50.0}), 3);
}

TEST(QuantizeChoice, SaysWhyALayerIsLeftInFloat) {
  const CostTable table{{layer_costs(100, 0.5), layer_costs(100, 0.01, 0.9), layer_costs(10, 0.01),
                         layer_costs(100, 0.01)},
                        {{1, 2, 5}}};
  const std::vector<LayerResult> layers =
      explain(table, std::vector<Candidates>(4), {kFast, kFast, kFast, kInt8});
  EXPECT_EQ(layers[0].reason, "too much error for the time saved");
  EXPECT_EQ(layers[0].forgone.value().form, kInt8);
  EXPECT_EQ(layers[1].reason, "no quantized form is faster");
  EXPECT_EQ(layers[2].reason, "converting to and from int8 would cost what it saves");
  EXPECT_EQ(layers[3].reason, "");
}

TEST(QuantizeMargin, FollowsTheSpreadOfTheSamplesWithinBounds) {
  EXPECT_DOUBLE_EQ(with_margin(1, {1, 1, 1}), 1.05);
  // The mean of 0.9 and 1.1, whose standard error is 0.1.
  EXPECT_DOUBLE_EQ(with_margin(1, {1.1, 0.9}), 1.1);
  EXPECT_DOUBLE_EQ(with_margin(1, {2, 0}), 1.25);
  EXPECT_DOUBLE_EQ(with_margin(1, {0}), 1.25);
  EXPECT_EQ(with_margin(0, {0, 0}), 0);
}

TEST(QuantizeHistogram, ClipsAnOutlierOnlyWhereThatPays) {
  const Tensor values = test::Random(1).tensor({1 << 12}, -1, 3);
  Histogram histogram;
  histogram.add(values.values<float>());
  histogram.add(std::vector{std::numeric_limits<float>::quiet_NaN(), HUGE_VALF, -3e38F});
  EXPECT_NEAR(histogram.best_scaling().scale * 255, 4, 0.1);
  EXPECT_NEAR(histogram.best_scaling().zero_point, 64, 2);

  histogram.add(std::vector{4.0F});
  EXPECT_NEAR(histogram.best_scaling().scale * 255, 5, 0.15);
  for (int i = 0; i < 1000; ++i) histogram.add(values.values<float>());
  EXPECT_NEAR(histogram.best_scaling().scale * 255, 4, 0.1);
}

TEST(QuantizeHistogram, GivesZerosAUsableScale) {
  Histogram histogram;
  histogram.add(std::vector<float>(8));
  EXPECT_EQ(histogram.best_scaling().scale, 1);
}

}  // namespace
}  // namespace pellucid::quantize
