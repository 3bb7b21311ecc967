#pragma once

// For kernels that step from pixel to pixel by a stride of its own. They can read a part of a
// Split, and write a part of a Concat, where it lies.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// From one pixel to the next, in an image that the functions below give.
int64_t pixel_stride(const Layout& image);

/// With the channels innermost and the pixels evenly spaced, which may take a copy.
Operand input_by_pixels(std::string_view name, PlanBuilder& builder);

/// The same for an output: its place in a Concat's whole, or else memory of its own. A `residual`
/// must lie like the output.
Operand output_by_pixels(std::string_view name, PlanBuilder& builder,
                         std::string_view residual = {});

}  // namespace pellucid::cpu
