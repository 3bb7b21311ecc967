#pragma once

// What the shape rules of Conv and ConvTranspose share.

#include <optional>

#include "ops/schema/operator.h"

namespace pellucid {

struct ConvOperands {
  /// Of one rank, which is 3 or more.
  Dims input;
  Dims weights;
  int64_t groups = 1;
};

/// Checks the types, the ranks and `group`. Nothing when neither operand's rank is known.
std::optional<ConvOperands> check_conv_operands(const Node& node, Inputs<Fact> inputs);

/// Checks any bias against the number of filters, and gives what is then known of that number.
Dim merge_with_bias(Dim filters, Inputs<Fact> inputs);

}  // namespace pellucid
