#pragma once

// Conversions between float32 and the half types, for Cast and for kernels that read only floats.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// One of the two is float32 and the other of a half type. Both are dense in the same order.
void emit_half_cast(const Operand& from, const Operand& to, const Target& target);

/// A value of float32 or a half type, as row-major float32.
Operand float_input(std::string_view name, const Target& target);

}  // namespace pellucid::cpu
