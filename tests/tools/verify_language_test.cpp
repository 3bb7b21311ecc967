// The operators of language models: each is sound as it is, and named when it is not.

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "verify_trial.h"

namespace pellucid {
namespace {
namespace language {

using namespace test;
using enum ElementType;

constexpr int64_t kWidth = 64;
constexpr int64_t kTokens = 6;
constexpr int64_t kExperts = 3;

Tensor codes(Random& random, Shape shape) {
  return convert(random.tensor(std::move(shape), 0, 256), kUint8);
}

Node product(const std::string& from, const std::string& to) {
  return make_node(
      "com.microsoft.MatMulNBits", {from, "levels", "scales"}, {to},
      {{"K", kWidth}, {"N", kWidth}, {"block_size", int64_t{32}}, {"accuracy_level", int64_t{4}}});
}

/// A chain of all the operators, each of whose results is named after it.
Trial decoder(ElementType type) {
  Random random(6);
  const auto reals = [&](Shape shape, float most = 1) {
    return convert(random.tensor(std::move(shape), -most, most), type);
  };
  auto next = [last = std::string("levels")](const std::string& name,
                                             std::vector<std::string> inputs,
                                             Attributes attributes) mutable {
    inputs.insert(inputs.begin(), std::exchange(last, name));
    return make_node("com.microsoft." + name, std::move(inputs), {name}, std::move(attributes));
  };
  const Attributes heads{{"num_heads", int64_t{2}}, {"kv_num_heads", int64_t{2}}};
  const Attributes top_2{{"k", int64_t{2}}, {"activation_type", std::string("silu")}};
  return trial_of(
      {make_node("Neg", {"scores"}, {"router"}),
       next("GatherBlockQuantized", {"ids", "scales"}, {{"block_size", int64_t{32}}}),
       next("MatMulNBits", {"levels", "scales"}, product("", "").attributes),
       next("RotaryEmbedding", {"ids", "cos", "cos"}, {{"num_heads", int64_t{2}}}),
       next("GroupQueryAttention", {"MatMulNBits", "MatMulNBits", "", "", "last", "total"}, heads),
       next("MatMulBnb4", {"levels", "absmax"},
            {{"K", kWidth}, {"N", kWidth}, {"block_size", kWidth}, {"quant_type", int64_t{1}}}),
       next("MoE", {"router", "floats", "", "floats"}, top_2),
       next("QMoE", {"router", "nibbles", "steps", "", "nibbles", "steps"}, top_2)},
      {{"ids", Tensor::of<int64_t>({1, kTokens}, {3, 1, 4, 1, 5, 9})},
       {"scores", reals({kTokens, kExperts})}},
      {{"levels", codes(random, {kWidth, kWidth / 2})},
       {"scales", reals({kWidth, 2}, 0.1F)},
       {"cos", reals({10, kWidth / 4})},
       {"last", Tensor::of<int32_t>({1}, {kTokens - 1})},
       {"total", Tensor::of<int32_t>({}, {kTokens})},
       {"absmax", reals({kWidth}, 0.5F)},
       {"floats", reals({kExperts, kWidth, kWidth}, 0.3F)},
       {"nibbles", codes(random, {kExperts, kWidth, kWidth / 2})},
       {"steps", reals({kExperts, kWidth}, 0.05F)}});
}

TEST(VerifyLanguage, SoundOperatorsAgree) {
  for (const ElementType type : {kFloat32, kFloat16}) {
    const VerifyResult result{.verdict = decoder(type).verify()};
    EXPECT_TRUE(result.verdict.agrees()) << verify_text(result, {});
  }
}

TEST(VerifyLanguage, AFaultInEachKernelIsNamed) {
  for (const auto& [name, kernel] : {std::pair{"GatherBlockQuantized", "gather_blocks"},
                                     {"MatMulNBits", "gemm_blocks_int8"},
                                     {"RotaryEmbedding", "rotary"},
                                     {"GroupQueryAttention", "attention"},
                                     {"MatMulBnb4", "gemm_bnb4"},
                                     {"MoE", "experts"},
                                     {"QMoE", "experts"}}) {
    Trial trial = decoder(kFloat32);
    trial.backend = std::make_shared<FaultyBackend>(name, 2e-3F);
    SCOPED_TRACE(name);
    expect_fault(trial.verify(), Fault::Cause::kKernel, kernel, name);
  }
}

/// The change is about as large as one activation's next level makes.
TEST(VerifyLanguage, APassThatStopsRoundingActivationsIsNamed) {
  Trial trial = decoder(kFloat32);
  trial.passes.push_back(planted([](GraphEditor& graph) {
    return graph.rewrite_each([&](const Node& node) {
      if (!node.attributes.has("accuracy_level")) return false;
      Node changed = node;
      changed.attributes.erase("accuracy_level");
      graph.replace(node, std::move(changed));
      return true;
    });
  }));
  expect_fault(trial.verify(), Fault::Cause::kPass, "planted", "MatMulNBits");
}

TEST(VerifyLanguage, ActivationsThatReachAnotherLevelAreOnlyRounding) {
  Random random(7);
  std::vector<Node> nodes;
  for (int i = 0; i < 30; ++i) {
    nodes.push_back(product(fmt::format("h{}", i), fmt::format("p{}", i)));
    nodes.push_back(make_node("Tanh", {fmt::format("p{}", i)}, {fmt::format("h{}", i + 1)}));
  }
  // So many rows that some activation lies at a tie, whatever the compiler makes of the sums.
  const Verdict verdict = trial_of(std::move(nodes), {{"h0", random.tensor({1024, kWidth})}},
                                   {{"levels", codes(random, {kWidth, kWidth / 2})},
                                    {"scales", random.tensor({kWidth, 2}, -0.1F, 0.1F)}})
                              .verify();
  EXPECT_FALSE(verdict.outputs_agree());
  EXPECT_TRUE(verdict.is_only_rounding());
  EXPECT_TRUE(verdict.agrees());
}

}  // namespace language
}  // namespace
}  // namespace pellucid
