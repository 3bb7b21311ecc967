#include "runtime/weights/weight.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "core/system/memory_budget.h"
#include "ops/shapes/fact.h"
#include "runtime/weights/graph_weights.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr int64_t kLargeSide = 256;
constexpr size_t kLargeBytes = kLargeSide * kLargeSide * sizeof(float);

Tensor large_tensor() { return Random(1).tensor({kLargeSide, kLargeSide}); }

bool is_large_tensor(const Tensor& tensor) {
  const Tensor expected = large_tensor();
  return std::ranges::equal(tensor.values<float>(), expected.values<float>());
}

struct Reversed {
  int variant = 0;

  bool operator==(const Reversed&) const = default;
};

Packing reversal(bool has_inverse, FormatKey format = FormatKey::of(Reversed{})) {
  Packing packing{std::move(format), [](const Tensor& plain) {
                    Tensor form = plain.clone();
                    std::ranges::reverse(form.values<float>());
                    return form;
                  }};
  if (has_inverse) {
    packing.unpack = [](const Tensor& form, Tensor& plain) {
      std::ranges::reverse_copy(form.values<float>(), plain.values<float>().begin());
    };
  }
  return packing;
}

TEST(Weight, SharesAFormByIdentityShapeAndFormat) {
  const Tensor tensor = floats({2}, {1, 2});
  const Weight weight(tensor);
  const Tensor form = weight.packed(reversal(false)).plain();
  const auto shares = [&](const Weight& source, FormatKey format) {
    return source.packed(reversal(false, std::move(format))).plain().data() == form.data();
  };
  EXPECT_TRUE(shares(weight.reshaped({2}), FormatKey::of(Reversed{})));
  EXPECT_FALSE(shares(weight, FormatKey::of(Reversed{1})));
  EXPECT_FALSE(shares(weight, FormatKey::of(0)));
  EXPECT_FALSE(shares(weight.reshaped({1, 2}), FormatKey::of(Reversed{})));
  EXPECT_FALSE(shares(Weight(tensor), FormatKey::of(Reversed{})));
}

TEST(Weight, FreesAFormThatNothingUses) {
  const Weight weight(large_tensor());
  const size_t held = held_bytes();
  weight.packed(reversal(false));
  EXPECT_EQ(held_bytes(), held);
  EXPECT_NE(weight.peek().data(), nullptr);
}

TEST(Weight, KeepsAFormThatAsksForIt) {
  const Weight weight(floats({2}, {1, 2}));
  Packing packing = reversal(false);
  packing.is_kept = true;
  weight.packed(packing);
  packing.pack = [](const Tensor&) { return Tensor(); };
  EXPECT_EQ(weight.packed(packing).size(), 2);
}

TEST(Weight, FreesItsElementsForAnInvertibleFormAndRestoresThem) {
  const Weight weight(large_tensor());
  const size_t held = held_bytes();
  weight.packed(reversal(true));
  EXPECT_EQ(held_bytes(), held);
  EXPECT_EQ(weight.peek().data(), nullptr);
  EXPECT_FALSE(Fact::of(weight.peek()).value);
  EXPECT_TRUE(is_large_tensor(weight.plain()));
  EXPECT_EQ(held_bytes(), held);
}

TEST(Weight, LeavesTheElementsToWhoeverStillReadsThem) {
  const Tensor given = large_tensor();
  const Weight weight(given);
  Tensor lent = weight.plain();
  weight.packed(reversal(true));
  EXPECT_EQ(weight.peek().data(), lent.data());
  lent = {};
  EXPECT_TRUE(is_large_tensor(given));
}

TEST(GraphWeights, HoldWhatTwoGraphsShareOnce) {
  Graph running{.initializers = {{"w", large_tensor()}}};
  Graph source{.nodes = {make_node("Constant", {}, {"w"})}};
  source.nodes[0].attributes.set(
      "value", running.initializers[0].value.reshaped({1, kLargeSide * kLargeSide}));
  const GraphWeights weights = GraphWeights::take_from(running);
  const GraphWeights shared = GraphWeights::take_shared_from(source, weights);

  const size_t held = held_bytes();
  weights.of(running.initializers[0]).packed(reversal(true));
  EXPECT_LT(held_bytes(), held + kLargeBytes);
  const Graph whole = shared.put_into(source);
  const auto& value = whole.nodes[0].attributes.required<Tensor>("value");
  EXPECT_EQ(value.shape(), (Shape{1, kLargeSide * kLargeSide}));
  EXPECT_TRUE(is_large_tensor(value));
}

}  // namespace
}  // namespace pellucid::test
