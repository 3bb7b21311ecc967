#pragma once

#include <string>
#include <string_view>

#include "pellucid/tensor.h"

namespace pellucid {

/// Whether the bytes start as NumPy's .npy format does.
bool is_npy(std::string_view bytes);

/// Reads numbers or strings in any of that format's versions, byte orders and layouts.
Tensor parse_npy(std::string_view bytes);

/// Writes the file whole or not at all.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace pellucid
