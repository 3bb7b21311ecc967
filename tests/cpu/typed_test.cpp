// Elementwise operators, rankings and sums on plain loops.

#include <array>
#include <bit>

#include "cpu/loop_test.h"

namespace pellucid::test {
namespace {

INSTANTIATE_TEST_SUITE_P(, LoopTest, testing::Values(cpu::instruction_set_in_use()),
                         testing::PrintToStringParamName());

TEST_P(LoopTest, ArithmeticOfEveryTypeHasTheReferencesBits) {
  const std::vector<std::string> numeric{"Add",         "Sub",   "Mul",           "Div",
                                         "Max",         "Min",   "Less",          "Greater",
                                         "LessOrEqual", "Equal", "GreaterOrEqual"};
  for (const ElementType type : {kDouble, kLong, kInt, kByte, kFlag}) {
    std::vector<std::string> ops = numeric;
    if (type != kDouble)
      ops.insert(ops.end(), {"Mod", "fmod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
    if (type == kFlag) ops = {"And", "Or", "Xor", "Equal"};
    for (const std::string& op : ops) {
      SCOPED_TRACE(op + " " + std::string(name_of(type)));
      const bool divides = type != kDouble && (op == "Div" || op == "Mod" || op == "fmod");
      Trial trial(random);
      const std::vector inputs{trial.input(awkward({3001}, type)),
                               trial.input(awkward({3001}, type, !divides))};
      check_bits(trial,
                 op == "fmod" ? trial.graph.add("Mod", inputs, {{"fmod", int64_t{1}}})
                              : trial.graph.add(op, inputs),
                 "elementwise");
    }
  }
}

TEST_P(LoopTest, FunctionsOfEveryTypeHaveTheReferencesBits) {
  const std::vector<std::pair<ElementType, std::vector<std::string>>> functions{
      {kFloat, {"Round", "Sign", "IsNaN", "IsInf"}},
      {kDouble,
       {"Round", "Sign", "IsNaN", "IsInf", "Abs", "Neg", "Floor", "Ceil", "Sqrt", "Reciprocal"}},
      {kLong, {"Abs", "Neg", "Sign"}},
      {kInt, {"Abs", "Neg", "Sign"}},
      {kByte, {"Abs", "Sign"}},
      {kFlag, {"Not"}}};
  for (const auto& [type, ops] : functions) {
    for (const std::string& op : ops) {
      SCOPED_TRACE(op + " " + std::string(name_of(type)));
      Trial trial(random);
      check_bits(trial, trial.graph.add(op, {in_any_layout(trial, awkward({7, 43}, type))}),
                 "elementwise");
    }
  }
}

TEST_P(LoopTest, OperandsBroadcastInAnyLayout) {
  const std::vector<Shape> shapes{{3, 2, 4099}, {700, 11, 3}, {9, 70, 65}, {2, 300, 1}};
  for (int i = 0; i < 32; ++i) {
    const Shape& shape = shapes[i % shapes.size()];
    Trial trial(random);
    const ElementType type = std::array{kLong, kByte, kInt, ElementType::kInt16}[i / 8];
    std::vector<std::string> inputs;
    const int64_t whole = random.integer(0, 2);
    for (int64_t k = 0; k < 3; ++k) {
      Shape own = shape;
      for (int64_t& size : own) size = k == whole || random.coin() ? size : 1;
      inputs.push_back(
          in_any_layout(trial, whole_numbers(own, 0, k == 0 ? 1 : 200, k == 0 ? kFlag : type)));
    }
    check(trial, trial.graph.add("Where", inputs), "elementwise", 0);
  }
}

TEST_P(LoopTest, DivisionByZeroIsAnError) {
  for (const ElementType type : {kLong, kInt, kByte}) {
    for (const char* op : {"Div", "Mod"}) {
      Tensor divisor = whole_numbers({40'000}, 1, 9);
      divisor.values<int64_t>()[random.integer(0, 39'999)] = 0;
      Trial trial(random);
      const auto x = trial.input(convert(divisor, type));
      check_error(trial, trial.graph.add(op, {x, x}), ErrorKind::kRuntime,
                  "integer division by zero");
    }
  }
}

TEST_P(MixedLoopTest, CastsHaveTheReferencesBits) {
  for (const ElementType from : {kFloat, kDouble, kLong, kInt, kByte, kFlag}) {
    for (const ElementType to :
         {kFloat, kDouble, kLong, kInt, kByte, kFlag, ElementType::kInt8, ElementType::kInt16}) {
      if (from == to) continue;
      SCOPED_TRACE(std::string(name_of(from)) + " to " + std::string(name_of(to)));
      // Values that all fit an int32 take another way.
      for (const Tensor& x :
           {awkward({9, 67}, from), convert(random.tensor({9, 67}, -300, 300), from)}) {
        Trial trial(random);
        check_bits(
            trial,
            trial.graph.add("Cast", {in_any_layout(trial, x)}, {{"to", static_cast<int64_t>(to)}}),
            "cast|elementwise");
      }
    }
  }
}

TEST_P(LoopTest, ArithmeticOnShapesKeepsTheReferenceKernel) {
  Trial trial(random);
  const auto x = trial.input(integers({1, 3, 224, 224}));
  check(trial, trial.graph.add("Mul", {x, x}), "reference");
}

/// The most places by which two floats differ. NaN must meet NaN, and a sign its like.
int64_t places_apart(const Tensor& actual, const Tensor& expected) {
  int64_t most = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const float a = actual.values<float>()[i];
    const float b = expected.values<float>()[i];
    if (std::isnan(a) && std::isnan(b)) continue;
    most = std::max(most, std::abs(int64_t{std::bit_cast<int32_t>(a)} - std::bit_cast<int32_t>(b)));
  }
  return most;
}

TEST_P(LoopTest, PowersAreWithinTheLastPlaceAndExactOnesExact) {
  const auto error = [&](const Tensor& base, const Tensor& exponent) {
    Trial trial(random);
    const auto x = trial.input(base);
    const auto y = trial.graph.add(
        "Pow", {x, exponent.size() == 1 ? trial.graph.constant(exponent) : trial.input(exponent)});
    check(trial, y, "elementwise");
    return places_apart(run(trial, y), evaluate_graph(trial.build(y), trial.feeds).front());
  };
  const Shape shape{5003};
  EXPECT_LE(error(random.tensor(shape, 0, 3), random.tensor(shape, -150, 150)), 1);
  EXPECT_LE(error(random.tensor(shape, 0, 1e38F), random.tensor(shape, -1.2F, 1.2F)), 1);
  EXPECT_LE(error(awkward(shape, kFloat), awkward(shape, kFloat)), 1);
  EXPECT_EQ(error(whole_numbers(shape, -15, 15, kFloat), whole_numbers(shape, 0, 6, kFloat)), 0);
  EXPECT_EQ(error(floats({1, 1}, {2}), whole_numbers(shape, -149, 130, kFloat)), 0);
  for (const float exponent : {0.5F, -1.0F}) {
    EXPECT_EQ(error(awkward(shape, kFloat), floats({}, {exponent})), 0);
  }
}

TEST_P(MixedLoopTest, AnglesAndSoftsignAreWithinThreePlaces) {
  for (const char* op : {"Acos", "Asin", "Atan", "Softsign"}) {
    for (const Tensor& x : {random.tensor({9001}, -2, 2), awkward({301}, kFloat)}) {
      SCOPED_TRACE(op);
      Trial trial(random);
      const auto y = trial.graph.add(op, {trial.input(x)});
      check(trial, y, "elementwise");
      EXPECT_LE(places_apart(run(trial, y), evaluate_graph(trial.build(y), trial.feeds).front()),
                3);
    }
  }
}

TEST_P(LoopTest, ConstantBoundsAndExponentsOfEveryType) {
  for (const ElementType type : {kDouble, kLong, kInt}) {
    for (int i = 0; i < 4; ++i) {
      Trial trial(random);
      const auto bound = [&](int64_t value) {
        return trial.graph.constant(convert(Tensor::of<int64_t>({}, {value}), type));
      };
      const std::vector inputs{trial.input(awkward({301}, type)), i == 0 ? "" : bound(0),
                               i == 1 ? "" : bound(i == 2 ? 9 : -4)};
      check_bits(trial, trial.graph.add("Clip", inputs), "elementwise");
    }
  }
  for (const ElementType type : {kFloat, kDouble, kLong, kInt}) {
    for (const int64_t exponent : {2, type == kFloat ? 5 : 3}) {
      Trial trial(random);
      const Tensor x =
          kFloats.kSet.contains(type) ? whole_numbers({301}, -20, 20, type) : awkward({301}, type);
      check_bits(
          trial,
          trial.graph.add("Pow", {trial.input(x), trial.graph.constant(integers({exponent}))}),
          "elementwise");
    }
  }
}

const std::vector<Shape> kLineShapes{{3, 5, 1100}, {1300, 2, 19}, {2, 600, 1}, {37, 33, 31}};

TEST_P(LoopTest, RankingsKeepTheOrderOfTiesAndNans) {
  for (int i = 0; i < 48; ++i) {
    const Shape& shape = kLineShapes[i % 4];
    const int64_t axis = i / 4 % 3;
    const ElementType type = std::array{kFloat, kDouble, kLong, kInt}[i / 12];
    SCOPED_TRACE(i);
    Trial trial(random);
    const auto x = in_any_layout(
        trial, random.coin() ? awkward(shape, type) : whole_numbers(shape, -400, 400, type));
    check(trial,
          trial.graph.add(random.coin() ? "ArgMax" : "ArgMin", {x},
                          {{"axis", axis},
                           {"keepdims", random.integer(0, 1)},
                           {"select_last_index", random.integer(0, 1)}}),
          "rank", 0);

    Trial top = trial;
    const int64_t k = random.integer(1, std::min<int64_t>(shape[axis], 40));
    const auto results = top.graph.add_many("TopK", {x, top.graph.constant(integers({k}))}, 2,
                                            {{"axis", axis}, {"largest", random.integer(0, 1)}});
    for (const std::string& result : results) check(top, result, "rank", 0);
  }
}

TEST_P(LoopTest, ReductionsAndRunningSumsOfEveryType) {
  for (int i = 0; i < 48; ++i) {
    const Shape& shape = kLineShapes[i % 4];
    const int64_t axis = i / 4 % 3;
    const ElementType type = std::array{kFloat, kDouble, kLong, kInt}[i / 12];
    SCOPED_TRACE(i);
    Trial trial(random);
    Tensor values = convert(random.tensor(shape, -1e9F, 1e9F), type);
    if (type == kFloat) values.values<float>()[random.integer(0, values.size() - 1)] = kInfinity;
    if (type == kDouble) values.values<double>()[random.integer(0, values.size() - 1)] = NAN;
    const auto x = in_any_layout(trial, values);
    const double tolerance = type == kFloat ? 1e-5 : type == kDouble ? 1e-13 : 0;

    Trial reduction = trial;
    check(reduction,
          reduction.graph.add(std::array{"ReduceSum", "ReduceMax", "ReduceMin",
                                         "ReduceMean"}[type == kDouble ? (i + i / 4) % 4 : i % 3],
                              {x, reduction.graph.constant(integers({axis}))},
                              {{"keepdims", random.integer(0, 1)}}),
          "reduce_rows|reduce_columns", tolerance);
    check(trial,
          trial.graph.add("CumSum", {x, trial.graph.constant(integers({axis}))},
                          {{"exclusive", random.integer(0, 1)}, {"reverse", random.integer(0, 1)}}),
          "running_sum", tolerance);
  }
}

TEST_P(LoopTest, LongRunningSumsStayAccurate) {
  Trial trial(random);
  const auto x = trial.input(floats({50'000, 2}, std::vector<float>(100'000, 0.1F)));
  check(trial, trial.graph.add("CumSum", {x, trial.graph.constant(integers({0}))}), "running_sum",
        1e-6);
}

TEST_P(KernelTest, LogarithmsOfSumsOfPowers) {
  const auto check_axis = [&](const Tensor& x, int64_t axis) {
    Trial trial(random);
    check(trial,
          trial.graph.add("ReduceLogSumExp",
                          {trial.input(x), trial.graph.constant(integers({axis}))}),
          "reduce_rows|reduce_columns");
  };
  for (int i = 0; i < 12; ++i) {
    Tensor x = random.tensor(kLineShapes[i % 4], -100, 100);
    for (const float value : {kInfinity, -kInfinity, NAN}) {
      x.values<float>()[random.integer(0, x.size() - 1)] = value;
    }
    check_axis(x, i / 4);
  }
  // The result, 2e-9, is below the last place of the sum.
  check_axis(floats({2, 2}, {0, -20, -kInfinity, -kInfinity}), 1);
}

}  // namespace
}  // namespace pellucid::test
