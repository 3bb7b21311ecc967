#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "gpu/lowering/formula.h"

namespace pellucid::gpu {

/// What follows a convolution or a GEMM, divided between the library's call and one
/// elementwise launch after it. A name is empty where there is no such term.
struct EpilogueTerms {
  std::string_view bias;
  std::string_view residual;
  Activation activation = Activation::kNone;
  /// The nodes that the library leaves, and the value that they start from.
  std::span<const Node> rest;
  std::string_view result;

  /// Leaves all of a fused node's epilogue to the launch.
  explicit EpilogueTerms(const Node& node);

  /// Moves from `rest` to the library what it can do, up to one of `activations`.
  void absorb(int channel_axis, std::span<const Activation> activations, const Target& target);

  Epilogue for_library() const { return {!bias.empty(), !residual.empty(), activation}; }

  /// Adds `rest` to a formula in which `result` is the given term. False if no launch can do that.
  bool finish(Formula& formula, Formula::Term start, const Target& target) const;
};

}  // namespace pellucid::gpu
