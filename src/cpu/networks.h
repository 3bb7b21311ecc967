#pragma once

// The lowerings of the operators that are whole layers of a network. See lowering.h.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// RNN, GRU and LSTM, whatever their types and whichever outputs they have.
bool lower_recurrent(const Node& node, const Target& target);

// The first input and the first output hold floats.
bool lower_attention_operator(const Node& node, const Target& target);
bool lower_rotary_embedding(const Node& node, const Target& target);

}  // namespace pellucid::cpu
