#include "ops/nn/experts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/quantized/block_quantized.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"

namespace pellucid {
namespace {
namespace moe {

/// QMoE's inputs from here on are the scales of its float formats.
constexpr size_t kFloatScales = 15;

/// The sparse mixer weighs an expert against those whose logits are within this fraction of its
/// own.
constexpr double kMixerMargin = 0.02;

int bits_of_layer(const Node& node, std::string_view layer) {
  const int64_t bits = node.attributes.integer(fmt::format("{}_expert_weight_bits", layer),
                                               attribute<int64_t>(node, "expert_weight_bits"));
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorKind::kUnsupported, "weights of {} bits are not supported, only of 2, 4 and 8", bits);
  }
  return static_cast<int>(bits);
}

void find_quantized_layers(const Node& node, Experts& experts) {
  if (const auto kind = attribute<std::string>(node, "quant_type"); kind != "int") {
    fail(ErrorKind::kUnsupported, "the 'quant_type' '{}' is not supported, only 'int'", kind);
  }
  if (attribute<int64_t>(node, "weights_prepacked") > 0) {
    fail(ErrorKind::kUnsupported, "weights that are prepacked for a GPU are not supported");
  }
  for (size_t i = kFloatScales; i < node.inputs.size(); ++i) {
    if (node.has_input(i)) fail(ErrorKind::kInvalidGraph, "integer weights take no input {}", i);
  }
  const auto block = attribute<int64_t>(node, "block_size");
  if (block != 0 && (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block)))) {
    fail(ErrorKind::kInvalidGraph, "'block_size' must be a power of two from 16 up, but is {}",
         block);
  }
  const auto layer = [&](std::string_view name, size_t weights, size_t zero_points) {
    return ExpertLayer{
        name, weights, weights + 2, weights + 1, zero_points, bits_of_layer(node, name), block};
  };
  experts.up = layer("fc1", 2, 11);
  experts.down = layer("fc2", 5, 12);
  experts.linear_up = layer("fc3", 8, 13);
  experts.router_weights = 14;
}

Experts::Gating gating_of(const Node& node, const Experts& experts) {
  using enum Experts::Gating;
  const auto fusion = attribute<int64_t>(node, "swiglu_fusion");
  if (fusion < 0 || fusion > 2) {
    fail(ErrorKind::kInvalidGraph, "'swiglu_fusion' must be 0, 1 or 2, but is {}", fusion);
  }
  const bool has_fc3 = node.has_input(experts.linear_up.weights);
  if (experts.activation != Experts::Activation::kSwiglu &&
      experts.activation != Experts::Activation::kGeglu) {
    return has_fc3 ? kSeparate : kNone;
  }
  if (has_fc3 == (fusion != 0)) {
    fail(ErrorKind::kInvalidGraph,
         "a gated activation needs either a 'swiglu_fusion' of 1 or 2, or the weights of fc3");
  }
  if (has_fc3) return kSeparate;
  return fusion == 1 ? kInterleaved : kConcatenated;
}

/// The softmax of `ranking[0]` among those of `ranking` that are close to it.
double mixer_weight(std::span<const ExpertChoice> ranking, std::span<const float> logits) {
  const double top = logits[ranking[0].expert];
  double total = 0;
  for (const ExpertChoice& other : ranking) {
    const double logit = logits[other.expert];
    if (top - logit > kMixerMargin * std::max(std::abs(logit), top)) continue;
    total += std::exp(logit - top);
  }
  return 1 / total;
}

double gelu(double x) {
  constexpr double kFactor = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (1 + std::tanh(kFactor * (x + 0.044715 * x * x * x))) / 2;
}

double swish(double x, double alpha) { return x / (1 + std::exp(-alpha * x)); }

}  // namespace moe
}  // namespace

ColumnReader ExpertLayer::reader(Inputs<Tensor> inputs, int64_t expert, int64_t depth,
                                 int64_t columns) const {
  if (bits == 0) {
    return [&all = inputs[weights], expert, depth, columns](int64_t column) {
      return doubles_at(all, (expert * columns + column) * depth, depth);
    };
  }
  const bool has_blocks = inputs[scales].rank() == 3;
  const int64_t blocks = has_blocks ? inputs[scales].shape()[2] : 1;
  const int64_t length = blocks > 1 ? block_size : depth;
  return [=, *this,
          factors = doubles_at(inputs[scales], expert * columns * blocks, columns * blocks)](
             int64_t column) {
    const int64_t row = expert * columns + column;
    const uint8_t* codes = &inputs[weights].values<uint8_t>()[row * (depth * bits / 8)];
    const Tensor* zeros = inputs.find(zero_points);
    std::vector<double> values(depth);
    for (int64_t block = 0; block < blocks; ++block) {
      int zero = 1 << (bits - 1);
      if (zeros != nullptr) {
        const int64_t first = (has_blocks ? row : expert) * zeros->shape().back();
        zero = packed_number(&zeros->values<uint8_t>()[first], has_blocks ? block : column, bits);
      }
      const double scale = factors[column * blocks + block];
      for (int64_t k = block * length; k < std::min(depth, (block + 1) * length); ++k) {
        values[k] = (packed_number(codes, k, bits) - zero) * scale;
      }
    }
    return values;
  };
}

Experts Experts::of(const Node& node) {
  Experts experts{
      .up = {"fc1", 2, 3},
      .down = {"fc2", 4, 5},
      .linear_up = {"fc3", 6, 7},
      .chosen = attribute<int64_t>(node, "k"),
      .normalizes = attribute<bool>(node, "normalize_routing_weights"),
      .uses_sparse_mixer = attribute<bool>(node, "use_sparse_mixer"),
      .activation = static_cast<Activation>(
          choice_of(node, "activation_type",
                    {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"})),
      .alpha = attribute<float>(node, "activation_alpha"),
      .beta = attribute<float>(node, "activation_beta"),
      .limit = node.attributes.real("swiglu_limit", std::numeric_limits<float>::infinity()),
      .limits_after_activation = attribute<bool>(node, "swiglu_limit_after_activation")};
  if (node.op_type == "QMoE") moe::find_quantized_layers(node, experts);
  experts.gating = moe::gating_of(node, experts);
  if (experts.chosen < 1) fail(ErrorKind::kInvalidGraph, "'k' must be positive");
  if (experts.uses_sparse_mixer &&
      (experts.chosen != 2 || node.has_input(experts.router_weights))) {
    fail(ErrorKind::kInvalidGraph, "the sparse mixer needs a 'k' of 2, and no router_weights");
  }
  return experts;
}

ExpertSizes Experts::sizes(int64_t hidden, std::span<const int64_t> down_shape) const {
  const Dim inner =
      Dim(down_shape[1]) * down_shape[2] * (down.bits == 0 ? 1 : 8 / down.bits) / hidden;
  const bool is_fused = gating == Gating::kInterleaved || gating == Gating::kConcatenated;
  return {hidden, inner.number(), (inner * (is_fused ? 2 : 1)).number()};
}

void Experts::route(std::span<const float> logits, std::span<const float> mixing,
                    std::span<ExpertChoice> ranking) const {
  for (int64_t i = 0; i < std::ssize(ranking); ++i) ranking[i].expert = i;
  // NaN is the greatest, as for TopK, so that it reaches the output.
  const auto rank_of = [&](const ExpertChoice& choice) {
    const float logit = logits[choice.expert];
    return std::tuple(is_nan(logit), is_nan(logit) ? 0 : logit, choice.expert);
  };
  std::ranges::partial_sort(ranking, ranking.begin() + chosen, std::greater(), rank_of);
  if (uses_sparse_mixer) {
    for (int64_t i = 0; i < chosen; ++i) {
      ranking[i].weight = moe::mixer_weight(ranking.subspan(i), logits);
    }
    return;
  }
  const double top = logits[ranking[0].expert];
  double total = 0;
  for (ExpertChoice& choice : normalizes ? ranking.first(chosen) : ranking) {
    choice.weight = mixing.empty() ? std::exp(logits[choice.expert] - top) : mixing[choice.expert];
    total += choice.weight;
  }
  if (!mixing.empty() && (!normalizes || total == 0)) return;
  for (ExpertChoice& choice : ranking.first(chosen)) choice.weight /= total;
}

double Experts::activate(double gate, double linear) const {
  switch (activation) {
    case Activation::kRelu:
      return kMaximum(gate, 0.0) * linear;
    case Activation::kRelu2:
      return kMaximum(gate, 0.0) * kMaximum(gate, 0.0) * linear;
    case Activation::kGelu:
    case Activation::kGeglu:
      return moe::gelu(gate) * linear;
    case Activation::kSilu:
      return moe::swish(gate, 1) * linear;
    case Activation::kSwiglu:
      gate = limits_after_activation ? kMinimum(moe::swish(gate, alpha), limit)
                                     : moe::swish(kMinimum(gate, limit), alpha);
      return gate * (kMaximum(kMinimum(linear, limit), -limit) + beta);
    case Activation::kIdentity:
      break;
  }
  return gate * linear;
}

}  // namespace pellucid
