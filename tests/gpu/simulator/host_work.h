#pragma once

#include "gpu/device/work.h"

namespace pellucid::simulator {

/// Runs our kernels' own code for every element or row, and plain loops for the libraries' calls.
void compute(const gpu::Work& work, const gpu::Pointers& at);

/// Keeps 10 bits of the fraction.
float to_tf32(float value);

}  // namespace pellucid::simulator
