#include <array>

#include "core/numeric/convert.h"
#include "cpu/kernel_test.h"

namespace pellucid::test {
namespace {

struct Mixture {
  ElementType type = ElementType::kFloat32;
  int64_t tokens = 1;
  int64_t hidden = 64;
  int64_t inner = 64;
  /// 0 for MoE.
  int64_t bits = 0;
  int64_t block = 0;
  std::string activation;
  int64_t fusion = 0;
  bool has_third = false;
};

Tensor random_bytes(Random& random, Shape shape) {
  return convert(random.tensor(std::move(shape), 0, 256), ElementType::kUint8);
}

std::string add_mixture(Trial& trial, Random& random, const Mixture& m) {
  constexpr int64_t kExperts = 4;
  const auto reals = [&](Shape shape, float most) {
    return convert(random.tensor(std::move(shape), -most, most), m.type);
  };
  std::vector<std::string> inputs{trial.input(reals({m.tokens, m.hidden}, 1)),
                                  trial.input(reals({m.tokens, kExperts}, 1))};
  std::vector<std::string> zero_points(3);
  const auto add_layer = [&](int layer, int64_t columns, int64_t depth) {
    const auto add = [&](const Tensor& value) { inputs.push_back(trial.graph.constant(value)); };
    if (m.bits == 0) {
      add(reals({kExperts, columns, depth}, 0.2F));
    } else {
      Shape blocks{kExperts, columns};
      if (m.block > 0) blocks.push_back((depth - 1) / m.block + 1);
      add(random_bytes(random, {kExperts, columns, depth * m.bits / 8}));
      add(reals(blocks, 0.5F / static_cast<float>(1 << m.bits)));
      blocks.back() = (blocks.back() * m.bits + 7) / 8;
      if ((m.block > 0 || m.bits == 8) && random.coin()) {
        zero_points[layer] = trial.graph.constant(random_bytes(random, blocks));
      }
    }
    inputs.push_back(random.coin() ? trial.graph.constant(reals({kExperts, columns}, 1)) : "");
  };
  add_layer(0, m.fusion == 0 ? m.inner : 2 * m.inner, m.hidden);
  add_layer(1, m.hidden, m.inner);
  if (m.has_third) add_layer(2, m.inner, m.hidden);

  Attributes attributes{{"activation_type", m.activation},
                        {"swiglu_fusion", m.fusion},
                        {"activation_alpha", 1.7F},
                        {"activation_beta", 1.0F},
                        {"swiglu_limit", 0.8F},
                        {"swiglu_limit_after_activation", random.integer(0, 1)},
                        {"k", random.integer(1, 3)}};
  if (m.bits == 0) return trial.graph.add("com.microsoft.MoE", inputs, attributes);
  inputs.resize(11);
  inputs.insert(inputs.end(), zero_points.begin(), zero_points.end());
  inputs.push_back(random.coin() ? trial.input(reals({m.tokens, kExperts}, 1)) : "");
  attributes.set("expert_weight_bits", m.bits);
  attributes.set("block_size", m.block);
  return trial.graph.add("com.microsoft.QMoE", inputs, attributes);
}

TEST_P(KernelTest, ExpertsOfEveryActivationAndFormat) {
  const std::array activations{"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"};
  for (int i = 0; i < 28; ++i) {
    const bool is_gated = i % 7 >= 5;
    Mixture m{.type = i % 5 == 1 ? ElementType::kFloat16 : ElementType::kFloat32,
              .tokens = i % 3 == 0 ? random.integer(9, 15) : random.integer(1, 2),
              .bits = i % 4 == 0 ? 0 : 1 << i % 4,
              .block = std::array<int64_t, 4>{0, 16, 32, 128}[random.integer(0, 3)],
              .activation = activations[i % 7],
              .fusion = is_gated ? i / 7 % 3 : 0};
    m.has_third = is_gated ? m.fusion == 0 : random.coin();
    m.hidden = m.bits == 0 ? random.integer(1, 70) : 32 * random.integer(1, 3);
    m.inner = m.bits == 0 ? random.integer(1, 70) : 32 * random.integer(1, 3);
    SCOPED_TRACE(i);
    Trial trial(random);
    check(trial, add_mixture(trial, random, m), "experts",
          m.type == ElementType::kFloat16 ? 2e-3 : 1e-5);
  }
}

TEST_P(KernelTest, AnExpertWithSeveralBandsOfTokens) {
  for (const int64_t bits : {0, 4}) {
    Trial trial(random);
    const Mixture m{.tokens = 420, .hidden = 32, .inner = 32, .bits = bits, .activation = "relu"};
    check(trial, add_mixture(trial, random, m), "experts");
  }
}

TEST_P(KernelTest, Bnb4OfEveryTail) {
  for (int64_t i = 0; i < 20; ++i) {
    const int64_t depth = i % 5 == 0 ? 600 : random.integer(1, 70);
    const int64_t columns = random.integer(1, 9 * lanes());
    const int64_t block = 16 << i % 3;
    Trial trial(random);
    const std::string y = trial.graph.add(
        "com.microsoft.MatMulBnb4",
        {trial.input({1 + i % 7, depth}),
         trial.graph.constant(random_bytes(random, {(depth * columns + 1) / 2})),
         trial.constant({(depth * columns - 1) / block + 1})},
        {{"K", depth}, {"N", columns}, {"block_size", block}, {"quant_type", i % 2}});
    check(trial, y, "gemm_bnb4");
  }
}

}  // namespace
}  // namespace pellucid::test
