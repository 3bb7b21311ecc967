#pragma once

#include <string>

#include "pellucid/tensor.h"

namespace pellucid {

/// Reads NumPy's .npy format. Errors name the file.
Tensor read_npy(const std::string& path);

/// Writes the file whole or not at all.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace pellucid
