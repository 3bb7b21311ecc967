#include "ops/schema/registry.h"

#include <gtest/gtest.h>

#include "ops/schema/fused.h"
#include "support/graph_builder.h"

namespace pellucid::test {
namespace {

Node node_of(std::string_view domain, std::string_view name) {
  return {.op_type = std::string(name), .opset = 1, .domain = std::string(domain)};
}

TEST(Registry, FindsEachOperatorInItsOwnDomainAlone) {
  for (const Operator& op : all_operators()) {
    SCOPED_TRACE(op.name);
    EXPECT_EQ(find_definition({op.domain, op.name}), &op);
    EXPECT_EQ(find_definition({"com.example", op.name}), nullptr);
  }
  EXPECT_EQ(find_definition("Scaler"), nullptr);
  EXPECT_EQ(find_definition({kMlDomain, "Relu"}), nullptr);
}

TEST(Registry, DefaultsAndTraitsBelongToADomain) {
  EXPECT_EQ(attribute<float>(node_of("", "LeakyRelu"), "alpha"), 0.01F);
  EXPECT_EQ(attribute<float>(node_of(kMlDomain, "Binarizer"), "threshold"), 0);
  EXPECT_TRUE(has_trait(node_of("", "LeakyRelu"), Trait::kFusibleActivation));

  const Node foreign = node_of("com.example", "LeakyRelu");
  EXPECT_EQ(default_attribute(foreign, "alpha"), nullptr);
  EXPECT_FALSE(has_trait(foreign, Trait::kFusibleActivation));
}

TEST(Registry, AFusedNodeHasTheTraitsOfItsKind) {
  Node node = node_of(kFusedDomain, fused::kSilu);
  node.body = {make_node("Sigmoid", {"x"}, {"y"})};
  EXPECT_TRUE(has_trait(node, Trait::kFusibleActivation));
  node.op_type = fused::kGelu;
  EXPECT_FALSE(has_trait(node, Trait::kCancels));  // Which the operator Gelu has.
}

TEST(Registry, TraitsAgreeWithEachOther) {
  for (const Operator& op : all_operators()) {
    SCOPED_TRACE(op.name);
    Node node = node_of(op.domain, op.name);
    node.opset = op.since;
    const auto has = [&](Trait traits) { return has_trait(node, traits); };
    EXPECT_TRUE(!has(Trait::kFusibleActivation | Trait::kCancels) ||
                has(Trait::kFusibleElementwise));
    EXPECT_TRUE(!has(Trait::kReshapes) || has(Trait::kSelects));
    EXPECT_TRUE(!has(Trait::kSelects | Trait::kCopies) || never_rounds(node));
    EXPECT_TRUE(!has(Trait::kKeepsExact) || !never_rounds(node));
    // No rounding makes a number NaN.
    EXPECT_TRUE(!has(Trait::kPiecewiseConstant) || has(Trait::kDiscontinuous) || node.is("IsNaN"));
  }
}

TEST(Registry, MarksEveryAttributeThatNamesAnElementType) {
  for (const Operator& op : all_operators()) {
    for (const AttributeSchema& schema : op.attributes) {
      const std::string_view name = schema.name;
      const bool is_so_named = name == "to" || name.ends_with("precision") ||
                               (name.ends_with("type") && name != "quant_type");
      EXPECT_EQ(names_element_type(node_of(op.domain, op.name), name),
                is_so_named && schema.type == AttributeType::kInt)
          << op.name << " " << name;
    }
  }
}

}  // namespace
}  // namespace pellucid::test
