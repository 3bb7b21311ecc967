#pragma once

// Products that use each element of their larger factor about once, so that packing it would cost
// more than the arithmetic. Both factors are read in place.

#include "cpu/matmul/epilogue.h"

namespace pellucid::cpu {

/// For stacks of matrices. Never true for a constant `b` with several columns, which is packed
/// once.
bool is_thin_product(const Layout& a, const Layout& b, bool is_constant);

/// `output` is row-major.
void emit_thin_product(const Operand& a, const Operand& b, const Operand& output,
                       const PlannedEpilogue& epilogue, const Target& target);

}  // namespace pellucid::cpu
