// Gathers, scatters, Trilu and GridSample.

#include <algorithm>
#include <array>

#include "cpu/loop_test.h"

namespace pellucid::test {
namespace {

TEST_P(LoopTest, GathersOfEveryWidth) {
  for (int i = 0; i < 24; ++i) {
    const Shape shape{random.integer(1, 40), random.integer(1, 9), random.integer(1, 6)};
    const int64_t axis = i % 3;
    const ElementType type = std::array{kFloat, kLong, kByte, ElementType::kFloat16}[i % 4];
    const ElementType index_type = random.coin() ? kInt : kLong;
    SCOPED_TRACE(i);
    const auto check_op = [&](const char* op, const Shape& picks, int64_t size,
                              Attributes attributes) {
      Trial trial(random);
      const auto x = in_any_layout(trial, whole_numbers(shape, 0, 255, type));
      const auto indices = trial.input(whole_numbers(picks, -size, size - 1, index_type));
      check(trial, trial.graph.add(op, {x, indices}, std::move(attributes)), "gather", 0);
    };
    check_op("Gather", {3, i < 3 ? 800 : 90}, shape[axis], {{"axis", axis}});
    Shape picks{random.integer(1, shape[0]), random.integer(1, shape[1]), shape[2]};
    picks[axis] = i < 3 ? 2500 : 300;
    check_op("GatherElements", picks, shape[axis], {{"axis", axis}});
    const int64_t batch_rank = i / 12;
    check_op("GatherND", {shape[0], 300, random.integer(1, 3 - batch_rank)},
             *std::min_element(shape.begin() + batch_rank, shape.end()),
             {{"batch_dims", batch_rank}});
  }
}

TEST_P(LoopTest, ScattersApplyTheirUpdatesInOrder) {
  for (int i = 0; i < 20; ++i) {
    const Attributes reduction{
        {"reduction", std::string(std::array{"none", "add", "mul", "max", "min"}[i % 5])}};
    const ElementType type = std::array{kFloat, kDouble, kLong, kInt}[i / 5];
    const Shape shape{5, 6, 90};
    SCOPED_TRACE(i);
    const auto check_op = [&](const char* op, const Shape& places, const Shape& updates,
                              const Attributes& attributes) {
      Trial trial(random);
      // Neg puts it in the arena, where the output may take its place.
      const auto x = trial.graph.add("Neg", {in_any_layout(trial, awkward(shape, type))});
      const auto indices = trial.input(whole_numbers(places, -5, 4, random.coin() ? kInt : kLong));
      const auto y =
          trial.graph.add(op, {x, indices, trial.input(awkward(updates, type))}, attributes);
      check_bits(trial, trial.graph.add("Neg", {y}), "elementwise");
      check_bits(trial, y, "scatter");
    };
    Shape places{4, 6, 3};
    places[i % 3] = i < 3 ? 2100 : 8;
    Attributes along = reduction;
    along.set("axis", int64_t{i % 3});
    check_op("ScatterElements", places, places, along);
    const int64_t tuple = 1 + i % 3;
    Shape updates(shape.begin() + tuple, shape.end());
    updates.insert(updates.begin(), tuple == 3 ? 2100 : 70);
    check_op("ScatterND", {updates[0], tuple}, updates, reduction);
  }
}

TEST_P(LoopTest, AScatterDoesNotOverwriteItsOwnUpdates) {
  Trial trial(random);
  const auto x = trial.graph.add("Neg", {trial.input({20, 20})});
  const auto y =
      trial.graph.add("ScatterElements", {x, trial.input(whole_numbers({20, 20}, 0, 19)), x});
  check(trial, trial.graph.add("Neg", {y}), "elementwise", 0);
}

TEST_P(LoopTest, TheFirstIndexOutOfRangeIsNamed) {
  for (const std::string op :
       {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}) {
    for (const int64_t wrong : {int64_t{300}, int64_t{-301}, INT64_MIN}) {
      SCOPED_TRACE(op);
      Tensor indices = whole_numbers({40'000, 1}, -300, 299);
      indices.values<int64_t>()[20'000] = wrong;
      indices.values<int64_t>().back() = 1000;
      Trial trial(random);
      std::vector inputs{trial.input({300, 1}), trial.input(indices)};
      if (op.starts_with("Scatter")) inputs.push_back(trial.input({40'000, 1}));
      check_error(trial, trial.graph.add(op, inputs), ErrorKind::kInvalidArgument,
                  "index " + std::to_string(wrong) + " is out of range for an axis of size 300");
    }
  }
}

TEST_P(LoopTest, TrianglesOnAnyDiagonal) {
  for (const int64_t k : {INT64_MIN, int64_t{-3}, int64_t{0}, int64_t{5}, INT64_MAX}) {
    for (const int64_t upper : {0, 1}) {
      Trial trial(random);
      std::vector inputs{in_any_layout(trial, awkward({2, 13, 17}, upper == 1 ? kFloat : kFlag))};
      if (k != 0) inputs.push_back(trial.input(Tensor::of<int64_t>({}, {k})));
      check_bits(trial, trial.graph.add("Trilu", inputs, {{"upper", upper}}), "triangle");
    }
  }
}

TEST_P(MixedLoopTest, GridSamplesReadOnlyTheirOwnTaps) {
  for (int i = 0; i < 72; ++i) {
    const bool is_volume = i / 9 % 2 == 1;
    Shape shape{2, i / 36 == 0 ? 3 : 17, random.integer(1, 9), random.integer(1, 9)};
    Shape points{2, 11, 13, 2};
    if (is_volume) {
      shape.push_back(random.integer(1, 5));
      points = {2, 3, 5, 9, 3};
    }
    SCOPED_TRACE(i);
    Tensor x = random.tensor(shape);
    for (const float value : {kInfinity, NAN}) {
      x.values<float>()[random.integer(0, x.size() - 1)] = value;
    }
    Tensor grid = random.tensor(points, -1.6F, 1.6F);
    for (const float value : {kInfinity, -1e30F, NAN, 0.0F, 1.0F, -1.0F, 0.5F, 77.25F}) {
      grid.values<float>()[random.integer(0, grid.size() - 1)] = value;
    }
    Trial trial(random);
    check(trial,
          trial.graph.add("GridSample", {in_any_layout(trial, x), trial.input(grid)},
                          {{"mode", std::string(std::array{"linear", "nearest", "cubic"}[i % 3])},
                           {"padding_mode",
                            std::string(std::array{"zeros", "border", "reflection"}[i / 3 % 3])},
                           {"align_corners", int64_t{i / 18 % 2}}}),
          "grid_sample");
  }
}

TEST_P(LoopTest, NearestSamplesOfChannelsThatLieInnermost) {
  Trial trial(random);
  const auto x = trial.graph.add("Transpose", {trial.input({2, 5, 7, 19})},
                                 {{"perm", std::vector<int64_t>{0, 3, 1, 2}}});
  check_bits(trial,
             trial.graph.add("GridSample", {x, trial.input(random.tensor({2, 20, 21, 2}, -2, 2))},
                             {{"mode", std::string("nearest")}}),
             "grid_sample");
}

}  // namespace
}  // namespace pellucid::test
