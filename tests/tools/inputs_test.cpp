#include "tools/run/inputs.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/numeric/convert.h"
#include "support/graph_builder.h"
#include "support/tensors.h"
#include "tools/run/generated_inputs.h"
#include "tools/run/outputs.h"

namespace pellucid::test {
namespace {

using enum ElementType;

Dimension named(const std::string& name) { return {.name = name}; }

ValueInfo declared(std::vector<Dimension> shape) { return {"x", kFloat32, std::move(shape)}; }

TEST(ParseShape, ReadsTheUsualSpellings) {
  for (const char* text : {"1x3x224", "1,3,224", "[1, 3, 224]", " (1,3,224,) "}) {
    EXPECT_EQ(parse_shape(text), (Shape{1, 3, 224})) << text;
  }
  EXPECT_EQ(parse_shape("[]"), Shape{});
  EXPECT_EQ(parse_shape("0x3"), (Shape{0, 3}));
  for (const char* text : {"", "1x", "x1", "-1", "1.5", "[1", "Nx3", "99999999999999999999"}) {
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "not a shape", [&] { parse_shape(text); }))
        << text;
  }
}

TEST(FreeDimensions, DefaultByNameThenByPlace) {
  const auto chosen = [](std::vector<Dimension> shape) {
    return FreeDimensions().choose(declared(std::move(shape))).shape;
  };
  EXPECT_EQ(chosen({named("Seq"), named("batch_size"), named("past_len")}), (Shape{128, 1, 0}));
  EXPECT_EQ(chosen({{}, {}, {}, {}}), (Shape{1, 3, 224, 224}));
  EXPECT_EQ(chosen({{}, {}, {}, {3}}), (Shape{1, 224, 224, 3}));
}

TEST(FreeDimensions, FollowTheShapesGiven) {
  FreeDimensions dimensions;
  dimensions.learn(declared({named("n"), {4}}), {7, 4});
  const ChosenShape chosen = dimensions.choose(declared({named("m"), named("n")}));
  EXPECT_EQ(chosen.shape, (Shape{1, 7}));
  ASSERT_EQ(chosen.defaulted.size(), 1);
  EXPECT_EQ(chosen.defaulted[0].name, "m");
}

TEST(FreeDimensions, ADecodersMaskCoversItsPastAndItsNewTokens) {
  for (const char* total : {"total_sequence_length", "past_sequence_length + 1"}) {
    const std::array inputs{declared({named("sequence_length")}), declared({named("past_length")}),
                            declared({named(total)})};
    const auto lengths = [&](Shape sizes) {
      FreeDimensions dimensions;
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (sizes[i] >= 0) dimensions.learn(inputs[i], {sizes[i]});
      }
      for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = dimensions.choose(inputs[i]).shape[0];
      return sizes;
    };
    EXPECT_EQ(lengths({-1, -1, -1}), (Shape{128, 0, 128}));
    EXPECT_EQ(lengths({5, -1, -1}), (Shape{5, 0, 5}));
    EXPECT_EQ(lengths({-1, 7, -1}), (Shape{128, 7, 135}));
    EXPECT_EQ(lengths({-1, -1, 9}), (Shape{9, 0, 9}));
    EXPECT_EQ(lengths({1, 7, -1}), (Shape{1, 7, 8}));
    EXPECT_EQ(lengths({1, -1, 9}), (Shape{1, 8, 9}));
    EXPECT_EQ(lengths({-1, 7, 9}), (Shape{2, 7, 9}));
  }
}

TEST(FreeDimensions, ADecoderOfSingleTokensHasAMaskOfOne) {
  GraphBuilder builder;
  builder.input("input_ids", {-1, 1}, kInt64);
  EXPECT_EQ(FreeDimensions(builder.build({})).choose(declared({named("past_length + 1")})).shape,
            Shape{1});
}

TEST(GeneratedInputs, IdsFitTheSmallestTableThatTheyReach) {
  GraphBuilder builder;
  const std::string ids = builder.add("Flatten", {builder.input("ids", {1, 200}, kInt64)});
  builder.add("Gather", {builder.constant(Tensor(kFloat32, {50, 2})), ids});
  builder.add("Gather", {builder.constant(Tensor(kFloat32, {2, 5})), ids}, {{"axis", int64_t{-1}}});
  const auto values =
      to_integers(generate_input(builder.build({}), "ids", kInt64, {1, 200}).tensor);
  EXPECT_EQ(std::ranges::min(values), 0);
  EXPECT_EQ(std::ranges::max(values), 4);
}

TEST(GeneratedInputs, FollowTheirNames) {
  const auto values = [](const std::string& name, ElementType type = kInt64) {
    return to_doubles(generate_input({}, name, type, {2, 2}).tensor);
  };
  EXPECT_EQ(values("attention_mask"), (std::vector<double>{1, 1, 1, 1}));
  EXPECT_EQ(values("token_type_ids"), (std::vector<double>{0, 0, 0, 0}));
  EXPECT_EQ(values("position_ids"), (std::vector<double>{0, 1, 0, 1}));
  EXPECT_EQ(values("a", kFloat32), values("a", kFloat64));
  EXPECT_NE(values("a", kFloat32), values("b", kFloat32));
}

TEST(Outputs, TheRangeLeavesOutNan) {
  const TensorSummary summary =
      summarize(floats({3}, {std::numeric_limits<float>::quiet_NaN(), 2, -1}));
  EXPECT_EQ(summary.nan_count, 1);
  ASSERT_TRUE(summary.range);
  EXPECT_EQ(std::get<float>(summary.range->least), -1);
  EXPECT_EQ(std::get<float>(summary.range->most), 2);
}

TEST(Outputs, FileNamesArePlainAndDistinct) {
  EXPECT_EQ(
      output_file_names({"a/b", "a_b", "A_B", "../up", "v1.0"}),
      (std::vector<std::string>{"a_b_2.npy", "a_b.npy", "A_B_3.npy", "_._up.npy", "v1.0.npy"}));
}

}  // namespace
}  // namespace pellucid::test
