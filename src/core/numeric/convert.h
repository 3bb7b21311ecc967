#pragma once

#include <cstdint>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// `tensor` in another of the runnable types, by the rules of ONNX's Cast. Where those leave the
/// result open, floats saturate to an integer type's range and NaN becomes 0.
/// A tensor that has the type already is returned as it is.
Tensor convert(const Tensor& tensor, ElementType type);

/// The same, into a tensor of equal size.
void convert_into(const Tensor& source, Tensor& target);

/// The elements of a tensor of any runnable type.
std::vector<int64_t> to_integers(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace pellucid
