#pragma once

// What a profile says of a step beyond its main node.

#include <string>
#include <vector>

#include "profile/run_record.h"
#include "runtime/describe/outline.h"

namespace pellucid {

/// See StepInfo::parts.
std::vector<StepPart> parts_of(const Node& node, StepKind kind);

/// Fills in `attributes` and `padding_share`, from the step's convolution or pooling.
void describe_window(const Outline& plan, const Node& node, StepInfo& info);

}  // namespace pellucid
