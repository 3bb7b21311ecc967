#pragma once

// What passes and tools need to know of an operator. Leaving a trait out costs a fusion or loosens
// a bound of `verify`, but leaving out kDiscontinuous or kKeepsExact lets a rewrite change results.

#include <cstdint>

#include "graph/node.h"

namespace pellucid {

/// Flags, which `|` joins.
enum class Trait : uint32_t {
  kNone = 0,

  // Fusion. Tests hold these two against the back ends' tables.

  /// Elementwise, and every back end's elementwise kernel has it, so it joins a
  /// fused::kElementwise.
  kFusibleElementwise = 1 << 0,
  /// An activation of its first input that joins the epilogue of a GEMM.
  kFusibleActivation = 1 << 1,

  // Moving elements.

  /// Its first output has elements of its first input, chosen by their places or their order. So it
  /// commutes with rounding and with a positive scale.
  kSelects = 1 << 2,
  /// Changes the shape alone.
  kReshapes = 1 << 3,
  /// Hands on all of its first input: whole, repeated or in parts.
  kCopies = 1 << 4,
  /// Converts each element to another type.
  kCasts = 1 << 5,

  // Rounding.

  /// Its result jumps with a float input, so the input's last bit can decide it.
  kDiscontinuous = 1 << 6,
  /// Its result changes only by jumps.
  kPiecewiseConstant = 1 << 7,
  /// Compares a tensor's elements with each other, so ties decide its result.
  kSeesTies = 1 << 8,
  /// Gives elements of its inputs, but for their signs. See never_rounds().
  kExact = 1 << 9,
  /// May round, but models rely on it giving exact results for simple exact arguments.
  kKeepsExact = 1 << 10,

  // The terms of a result, from which `verify` bounds its error.

  /// Sums of products of its first two inputs.
  kGemm = 1 << 11,
  /// Sums, or means, of elements of its first input or of their magnitudes.
  kSumsElements = 1 << 12,
  /// The sum, difference or mean of its inputs.
  kSumsInputs = 1 << 13,
  /// A formula with terms near 1 that cancel, so its error does not shrink with its result.
  kCancels = 1 << 14,

  // Half types.

  /// Its weights, its cache or its bits must stay in their half type, so widen_halves leaves the
  /// whole node as it is, with casts around it.
  kKeepsHalves = 1 << 15,
};

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

constexpr bool overlap(Trait a, Trait b) {
  return (static_cast<uint32_t>(a) & static_cast<uint32_t>(b)) != 0;
}

/// Whether the node's operator, or its kind of fused node, has any of `traits`.
bool has_trait(const Node& node, Trait traits);

/// Whether the node's operator only moves data, or is kExact.
bool never_rounds(const Node& node);

}  // namespace pellucid
