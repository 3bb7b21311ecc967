#pragma once

// The families that the registry gathers. Each is defined in the file of its name.

#include <span>

#include "ops/operator.h"

namespace pellucid {

// Arithmetic.
std::span<const Operator> unary_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> binary_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> normalization_operators();

// Making and moving data.
std::span<const Operator> generator_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> reshaping_operators();
std::span<const Operator> rearranging_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> padding_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> control_operators();

}  // namespace pellucid
