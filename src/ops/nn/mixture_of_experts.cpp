// com.microsoft MoE, and QMoE, whose weights are integers of 2, 4 or 8 bits.

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "core/system/memory_budget.h"
#include "ops/math/arithmetic.h"
#include "ops/nn/experts.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/tensor/elements.h"

namespace pellucid {
namespace {
namespace moe {

using enum Experts::Input;
using Gating = Experts::Gating;

constexpr TypeSet kActivationTypes = kHalfTypes + Types<float>();

void check_types(const ExpertLayer& layer, Inputs<Fact> inputs) {
  const bool is_quantized = layer.bits != 0;
  if (inputs.find(layer.weights) == nullptr) {
    fail(ErrorKind::kInvalidGraph, "the weights of {} are missing", layer.name);
  }
  require_rank(inputs[layer.weights], 3, fmt::format("the weights of {}", layer.name));
  require_same_type_at(inputs, {kTokens, layer.bias, is_quantized ? kTokens : layer.weights});
  if (!is_quantized) return;
  if (inputs.find(layer.scales) == nullptr) {
    fail(ErrorKind::kInvalidGraph, "the scales of {} are missing", layer.name);
  }
  require_type(inputs[layer.weights], kSetOf<ElementType::kUint8>, "quantized weights");
  require_same_type_at(inputs, {layer.weights, layer.zero_points});
  require_type(inputs[layer.scales], kActivationTypes, "the scales");
}

/// The first exports gave the weights' last two axes in the other order, with the same bytes.
void check_shapes(const ExpertLayer& layer, Inputs<Fact> inputs, Dim experts, int64_t depth,
                  int64_t columns, bool has_swapped_axes) {
  const auto check = [&](size_t input, const Dims& dims, std::string_view what) {
    require_dims(inputs.find(input), dims, fmt::format("the {} of {}", what, layer.name));
  };
  const int per_byte = layer.bits == 0 ? 1 : 8 / layer.bits;
  if (depth % per_byte != 0 || (has_swapped_axes && columns % per_byte != 0)) {
    fail(ErrorKind::kRuntime, "the rows of {} must fill whole bytes", layer.name);
  }
  check(layer.weights,
        has_swapped_axes ? Dims{experts, depth, columns / per_byte}
                         : Dims{experts, columns, depth / per_byte},
        "weights");
  check(layer.bias, {experts, columns}, "bias");
  if (layer.bits == 0 || !inputs[layer.scales].dims) return;
  if (inputs[layer.scales].rank() != 3) {
    check(layer.scales, {experts, columns}, "scales");
    check(layer.zero_points, {experts, (columns - 1) / per_byte + 1}, "zero points");
    return;
  }
  const int64_t blocks = layer.block_size == 0 ? 1 : (depth - 1) / layer.block_size + 1;
  check(layer.scales, {experts, columns, blocks}, "scales");
  check(layer.zero_points, {experts, columns, (blocks - 1) / per_byte + 1}, "zero points");
}

/// Returns the number of experts.
Dim check_router(const Experts& experts, Inputs<Fact> inputs) {
  require_same_type_at(inputs, {kTokens, kRouterLogits, experts.router_weights});
  const Fact& x = inputs[kTokens];
  if (x.dims && x.rank() != 2 && x.rank() != 3) {
    fail(ErrorKind::kRuntime, "the input must have rank 2 or 3, but has shape {}",
         to_string(*x.dims));
  }
  const Dim tokens = x.dims ? product(std::span(*x.dims).first(x.rank() - 1)) : Dim();
  const Dim count = dims_of_rank(&inputs[experts.down.weights], 3, "the weights")[0];
  require_dims(&inputs[kRouterLogits], {tokens, count}, "router_probs");
  require_dims(inputs.find(experts.router_weights), {tokens, count}, "router_weights");
  if (count.is_number() && experts.chosen > count.number()) {
    fail(ErrorKind::kRuntime, "'k' is {}, but there are {} experts", experts.chosen,
         count.number());
  }
  return count;
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Experts experts = Experts::of(node);
  const ExpertLayer& third = experts.linear_up;
  check_types(experts.up, inputs);
  check_types(experts.down, inputs);
  const bool has_third =
      std::ranges::any_of(std::array{third.weights, third.bias, third.scales, third.zero_points},
                          [&](size_t input) { return inputs.find(input) != nullptr; });
  if (has_third) check_types(third, inputs);
  const Dim count = check_router(experts, inputs);
  outputs[0] = {.type = inputs[kTokens].type, .dims = inputs[kTokens].dims};

  const Fact& down = inputs[experts.down.weights];
  const Dim hidden = outputs[0].dims ? outputs[0].dims->back() : Dim();
  if (!hidden.is_number() || !down.is_concrete() || !inputs[experts.up.weights].is_concrete())
    return;
  const ExpertSizes size =
      hidden.number() > 0 ? experts.sizes(hidden.number(), down.shape()) : ExpertSizes();
  if (size.inner == 0) {
    fail(ErrorKind::kRuntime, "weights of shape {} for fc2 do not suit a hidden size of {}",
         to_string(*down.dims), hidden.number());
  }
  const bool is_swapped = size.hidden != size.inner
                              ? down.shape()[1] == size.inner
                              : inputs[experts.up.weights].shape()[1] != size.up;
  check_shapes(experts.down, inputs, count, size.inner, size.hidden, is_swapped);
  check_shapes(experts.up, inputs, count, size.hidden, size.up, is_swapped);
  if (has_third) check_shapes(third, inputs, count, size.hidden, size.inner, is_swapped);
}

struct Share {
  int64_t token = 0;
  double weight = 0;
};

/// For each expert that is chosen, its tokens.
std::map<int64_t, std::vector<Share>> assign_tokens(const Experts& experts, Inputs<Tensor> inputs) {
  const Tensor logits = convert(inputs[kRouterLogits], ElementType::kFloat32);
  const Tensor* given = inputs.find(experts.router_weights);
  const Tensor mixing = given != nullptr ? convert(*given, ElementType::kFloat32) : Tensor();
  const int64_t count = logits.shape()[1];
  count_table(logits.shape()[0] * experts.chosen + count, sizeof(Share));
  std::vector<ExpertChoice> ranking(count);
  std::map<int64_t, std::vector<Share>> shares;
  for (int64_t token = 0; token < logits.shape()[0]; ++token) {
    const auto row = [&](const Tensor& x) {
      return x.values<float>().subspan(token * count, count);
    };
    experts.route(row(logits), given != nullptr ? row(mixing) : std::span<const float>(), ranking);
    for (const auto& [expert, weight] : std::span(ranking).first(experts.chosen)) {
      shares[expert].push_back({token, weight});
    }
  }
  return shares;
}

/// One expert's result for the rows of `x`.
std::vector<double> run_expert(const Experts& experts, Inputs<Tensor> inputs, int64_t expert,
                               const ExpertSizes& size, const std::vector<double>& x) {
  const int64_t rows = std::ssize(x) / size.hidden;
  const TableScope scope;
  const auto project = [&](const ExpertLayer& layer, const std::vector<double>& from,
                           int64_t columns) {
    count_table(rows, 2 * columns * sizeof(double));
    std::vector<double> y(rows * columns);
    if (const Tensor* biases = inputs.find(layer.bias)) {
      const std::vector<double> bias = doubles_at(*biases, expert * columns, columns);
      for (int64_t row = 0; row < rows; ++row) std::ranges::copy(bias, &y[row * columns]);
    }
    const int64_t depth = std::ssize(from) / rows;
    add_gemm(from.data(), layer.reader(inputs, expert, depth, columns), y.data(),
             {rows, depth, columns});
    return y;
  };

  const std::vector<double> up = project(experts.up, x, size.up);
  std::vector<double> inner = experts.gating == Gating::kSeparate
                                  ? project(experts.linear_up, x, size.inner)
                                  : std::vector<double>(rows * size.inner, 1);
  for (int64_t i = 0; i < std::ssize(inner); ++i) {
    if (experts.gating == Gating::kInterleaved) {
      inner[i] = experts.activate(up[2 * i], up[2 * i + 1]);
    } else if (experts.gating == Gating::kConcatenated) {
      const int64_t gate = i + i / size.inner * size.inner;
      inner[i] = experts.activate(up[gate], up[gate + size.inner]);
    } else {
      inner[i] = experts.activate(up[i], inner[i]);
    }
  }
  return project(experts.down, inner, size.hidden);
}

/// Goes expert by expert, so that only the weights that are chosen are read, and each once.
void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Experts experts = Experts::of(node);
  const int64_t hidden = outputs[0].shape().back();
  const ExpertSizes size = experts.sizes(hidden, inputs[experts.down.weights].shape());
  count_table(outputs[0].size(), sizeof(double));
  std::vector<double> y(outputs[0].size());
  for (const auto& [expert, shares] : assign_tokens(experts, inputs)) {
    std::vector<double> x;
    for (const Share& share : shares) {
      const std::vector<double> token = doubles_at(inputs[kTokens], share.token * hidden, hidden);
      x.insert(x.end(), token.begin(), token.end());
    }
    const std::vector<double> results = run_expert(experts, inputs, expert, size, x);
    const double* result = results.data();
    for (const auto& [token, weight] : shares) {
      for (int64_t i = 0; i < hidden; ++i) y[token * hidden + i] += weight * *result++;
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

int64_t flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Experts experts = Experts::of(node);
  const ExpertSizes size =
      experts.sizes(outputs[0].shape().back(), inputs[experts.down.weights].shape());
  const int products = experts.gating == Gating::kNone ? 2 : 3;
  return saturating_product({2, products, experts.chosen, size_of(outputs[0]), size.inner});
}

Operator mixture(std::string_view name, int most_inputs) {
  return {.name = name,
          .domain = kMicrosoftDomain,
          .inputs = {3, most_inputs},
          .attributes = {{"activation_alpha", 1.0F},
                         {"activation_beta", 0.0F},
                         {"activation_type", "relu"},
                         {"k", 1},
                         {"normalize_routing_weights", 0},
                         {"swiglu_fusion", 0},
                         {"swiglu_limit", AttributeType::kFloat},
                         {"swiglu_limit_after_activation", 0},
                         {"use_sparse_mixer", 0}},
          .traits = Trait::kKeepsHalves,
          .types = kActivationTypes,
          .infer = infer,
          .reference = run,
          .flops = flops};
}

}  // namespace moe
}  // namespace

std::span<const Operator> mixture_of_experts_operators() {
  static const std::vector<Operator> kOperators = {
      moe::mixture("MoE", 8),
      moe::mixture("QMoE", 21)
          .with({{"accuracy_level", 0},
                 {"block_size", 0},
                 {"expert_weight_bits", 4},
                 {"fc1_expert_weight_bits", AttributeType::kInt},
                 {"fc2_expert_weight_bits", AttributeType::kInt},
                 {"fc3_expert_weight_bits", AttributeType::kInt},
                 {"quant_type", "int"},
                 {"weights_prepacked", -1}}),
  };
  return kOperators;
}

}  // namespace pellucid
