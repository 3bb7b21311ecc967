#pragma once

// Plans the packing of the right-hand side of a float GEMM.

#include <string_view>

#include "cpu/lowering.h"
#include "cpu/packed/float_panels.h"

namespace pellucid::cpu {

/// A value that is about to be packed. For a constant it is only a layout: no run reads that form.
Operand packing_source(std::string_view name, const Target& target);

/// Plans for the matrices within `operand`, the value `name`, to be packed one after the other: now
/// if it is a constant, and otherwise in each run.
Address plan_packing(std::string_view name, const Operand& operand, Matrices matrices,
                     const Target& target);

}  // namespace pellucid::cpu
