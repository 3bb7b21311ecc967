#pragma once

// Normalisations whose statistics are not those of dense rows: of each channel of an image, or of
// each group of channels. They follow their input's layout.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// A layer normalisation of the first input from `axis` on. `scale` and `bias` may be "", and
/// otherwise broadcast to the input.
void plan_strided_layer_norm(const Node& node, int axis, std::string_view scale,
                             std::string_view bias, const Target& target);

}  // namespace pellucid::cpu
