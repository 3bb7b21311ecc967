#pragma once

#include <optional>
#include <vector>

#include "ops/nn/resampling.h"
#include "ops/schema/operator.h"

namespace pellucid {

struct ResizeArguments {
  Sampling sampling;
  /// One for each axis of the input.
  std::vector<SampledAxis> axes;
};

/// For a Resize or Upsample whose output is concrete. Nothing while the region to crop is unknown.
std::optional<ResizeArguments> resize_arguments(const Node& node, Inputs<Fact> inputs);

}  // namespace pellucid
