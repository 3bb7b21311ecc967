#pragma once

// The lowerings for images and signals. As in lowering.h, the first input and the first output hold
// floats.

#include "cpu/lowering.h"

namespace pellucid::cpu {

bool lower_conv_transpose(const Node& node, const Target& target);
bool lower_resize(const Node& node, const Target& target);
bool lower_stft(const Node& node, const Target& target);

}  // namespace pellucid::cpu
