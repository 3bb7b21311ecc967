#include "kernels/attention/attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/numeric/convert.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

constexpr int kAttentionOpset = 25;

/// A step of GroupQueryAttention with most of its options, in a batch of two unequal items.
std::vector<std::string> add_group_query(Trial& trial, Random& random, ElementType type,
                                         int64_t tokens, int64_t past, int64_t members,
                                         int64_t size) {
  const auto input = [&](const Shape& shape) {
    return trial.input(convert(random.tensor(shape), type));
  };
  const int64_t total = past + tokens;
  const auto last = static_cast<int32_t>(total - 1);
  const auto shorter = static_cast<int32_t>(random.integer(past == 0 ? 0 : tokens - 1, last));
  const Shape cache{2, 1, past + random.integer(0, tokens + 1), size};
  const Shape table{total, random.integer(1, size / 2)};
  return trial.graph.add_many(
      "com.microsoft.GroupQueryAttention",
      {input({2, tokens, (members + 2) * size}), "", "", input(cache), input(cache),
       trial.input(Tensor::of<int32_t>({2}, {last, shorter})),
       trial.graph.constant(Tensor::of<int32_t>({}, {last + 1})), input(table), input(table), "",
       random.coin() ? input({1, members, tokens, total}) : "",
       random.coin() ? input({members}) : ""},
      3,
      {{"num_heads", members},
       {"kv_num_heads", int64_t{1}},
       {"do_rotary", int64_t{1}},
       {"rotary_interleaved", random.integer(0, 1)},
       {"softcap", random.coin() ? 0.5F : 0.0F},
       {"local_window_size", random.coin() ? -1 : random.integer(1, total)}});
}

TEST_P(KernelTest, GroupQueryAttentionOfEveryTileAndTail) {
  for (int64_t i = 0; i < 28; ++i) {
    const ElementType type = i % 4 == 3 ? ElementType::kFloat16 : ElementType::kFloat32;
    const int64_t tokens = i % 3 == 0 ? random.integer(9, 14) : random.integer(1, 3);
    const int64_t past = i % 5 == 0 ? 0 : i % 6 == 1 ? 140 : random.integer(1, 20);
    Trial trial(random);
    const auto outputs = add_group_query(trial, random, type, tokens, past, 1 + i % 7,
                                         random.integer(2, 2 * lanes() + 3));
    const double tolerance = type == ElementType::kFloat16 ? 2e-3 : 1e-5;
    check(trial, outputs[0], "attention", tolerance);
    check(trial, outputs[1 + i % 2], "attention", tolerance);
  }
}

/// Enough work for threads, in four chunks. Some are wholly hidden, and some have a NaN.
TEST_P(KernelTest, AttentionMergesChunksOfKeys) {
  constexpr int64_t kKeys = 1030;
  for (const bool zeroes_nan : {false, true}) {
    Trial trial(random);
    Tensor mask = random.tensor({5, kKeys}, -30, 30);
    const std::span<float> rows = mask.values<float>();
    std::fill_n(rows.begin(), kKeys + 700, -kInfinity);
    std::fill_n(rows.begin() + 2 * kKeys + 200, 830, -3e38F);
    rows[3 * kKeys + 900] = NAN;
    const std::map<std::string, std::string> roles{{"query", trial.input({2, 5, 8})},
                                                   {"key", trial.shuffled_input({2, 8, kKeys})},
                                                   {"value", trial.shuffled_input({2, kKeys, 9})},
                                                   {"mask", trial.input(mask)}};
    const auto product = trial.graph.add("MatMul", {roles.at("query"), roles.at("key")});
    auto weights =
        trial.graph.add("Softmax", {trial.graph.add("Add", {product, roles.at("mask")})});
    if (zeroes_nan) {
      weights = trial.graph.add("Where", {trial.graph.add("IsNaN", {weights}),
                                          trial.graph.constant(floats({}, {0})), weights});
    }
    trial.fuse_from(product, fused::kAttention, {{"zeroes_nan", int64_t{zeroes_nan}}}, roles);
    check(trial, trial.graph.add("MatMul", {weights, roles.at("value")}), "attention");
  }
}

TEST_P(KernelTest, AttentionHidesValuesThatAreNotFiniteFromOtherQueries) {
  for (const int64_t queries : {4, 11}) {
    Trial trial(random, kAttentionOpset);
    Tensor recent = random.tensor({1, 1, queries, 3});
    recent.values<float>().back() = kInfinity;
    Tensor past = random.tensor({1, 1, 150, 3});
    past.values<float>()[3 * 10] = NAN;
    // Nine heads of four queries are two teams.
    const std::string output =
        trial.graph.add("Attention",
                        {trial.input({1, 9, queries, 2}), trial.input({1, 1, queries, 2}),
                         trial.input(recent), "", trial.input({1, 1, 150, 2}), trial.input(past)},
                        {{"is_causal", int64_t{1}}, {"left_window_size", int64_t{140}}});
    check(trial, output, "attention");
  }
}

TEST_P(KernelTest, RotaryEmbeddingOfEverySize) {
  for (int64_t pairs = 1; pairs <= 2 * lanes() + 1; ++pairs) {
    for (const int64_t interleaved : {0, 1}) {
      Trial trial(random, kAttentionOpset);
      const std::string output =
          trial.graph.add("RotaryEmbedding",
                          {trial.shuffled_input({2, 2, 3, 2 * pairs + pairs % 4}),
                           trial.input({2, 3, pairs}), trial.input({2, 3, pairs})},
                          {{"interleaved", interleaved}, {"rotary_embedding_dim", 2 * pairs}});
      check(trial, output, "rotary");
    }
  }
}

TEST_P(KernelTest, CachesRoundToFloat16AsCastDoes) {
  Tensor halves(ElementType::kFloat16, {65535});
  auto* bits = reinterpret_cast<uint16_t*>(halves.data());
  for (int i = 0; i < halves.size(); ++i) bits[i] = static_cast<uint16_t>(i);
  // Ties, and what lies on either side of them.
  Tensor wide = convert(halves, ElementType::kFloat32);
  uint32_t turn = 0;
  for (float& x : wide.values<float>()) {
    if (std::isfinite(x)) x = std::bit_cast<float>(std::bit_cast<uint32_t>(x) + 0xFFF + turn++ % 3);
  }
  std::ranges::copy(std::array{-1e9F, 0x1p-25F, 0x3p-25F, 65520.0F}, wide.values<float>().begin());
  GetParam().kernels->attention->narrow(wide.values<float>().data(), wide.size(), bits);
  const auto is_same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  EXPECT_TRUE(std::ranges::equal(to_doubles(halves),
                                 to_doubles(convert(wide, ElementType::kFloat16)), is_same));
}

}  // namespace
}  // namespace pellucid::test
