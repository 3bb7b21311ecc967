#pragma once

// What a com.microsoft MoE or QMoE node asks for. A router picks a few experts for each token. An
// expert is down(activation(up(x))), where the activation may be a gate on a second product.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ops/math/reference_gemm.h"
#include "ops/schema/operator.h"

namespace pellucid {

/// Where a node has one product's weights for all its experts.
struct ExpertLayer {
  /// The position of an input that the operator lacks.
  static constexpr size_t kAbsent = Arity::kAny;

  /// Decodes one expert's weights. `inputs` must outlive the result.
  ColumnReader reader(Inputs<Tensor> inputs, int64_t expert, int64_t depth, int64_t columns) const;

  /// "fc1", for messages.
  std::string_view name;
  size_t weights = kAbsent;
  size_t bias = kAbsent;
  size_t scales = kAbsent;
  size_t zero_points = kAbsent;
  /// 0 for floats.
  int bits = 0;
  /// 0 where a column has one scale.
  int64_t block_size = 0;
};

struct ExpertChoice {
  int64_t expert = 0;
  /// Its factor in the token's sum.
  double weight = 0;
};

struct ExpertSizes {
  int64_t hidden = 0;
  /// Of the activation's result, and of its input, which holds the gates too where they are fused.
  int64_t inner = 0;
  int64_t up = 0;
};

struct Experts {
  enum Input : size_t { kTokens, kRouterLogits };
  enum class Activation { kRelu, kGelu, kSilu, kIdentity, kRelu2, kSwiglu, kGeglu };
  /// Where the second product is, which the activation's result multiplies.
  enum class Gating { kNone, kInterleaved, kConcatenated, kSeparate };

  /// Throws for attributes that make no sense, and for forms that are not implemented.
  static Experts of(const Node& node);

  /// `down_shape` is that of the weights of `down`. Both sizes must be positive.
  ExpertSizes sizes(int64_t hidden, std::span<const int64_t> down_shape) const;

  /// Ranks the experts for one token, and gives the first `chosen` their weights. `mixing` is the
  /// token's row of router_weights, or empty. As in onnxruntime, the last of a tie comes first.
  void route(std::span<const float> logits, std::span<const float> mixing,
             std::span<ExpertChoice> ranking) const;

  /// `linear` is the second product's element, or 1 without gating.
  double activate(double gate, double linear) const;

  ExpertLayer up;
  ExpertLayer down;
  /// With Gating::kSeparate.
  ExpertLayer linear_up;
  size_t router_weights = ExpertLayer::kAbsent;

  int64_t chosen = 1;
  bool normalizes = false;
  bool uses_sparse_mixer = false;

  Activation activation = Activation::kRelu;
  Gating gating = Gating::kNone;
  // Of SwiGLU.
  double alpha = 1;
  double beta = 0;
  double limit = 0;
  bool limits_after_activation = false;
};

}  // namespace pellucid
