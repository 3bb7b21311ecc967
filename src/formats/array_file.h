#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// An array in a file, which is decoded only if it is wanted.
struct StoredArray {
  /// "" if the file gives it none.
  std::string name;
  std::function<Tensor()> read;
};

/// The arrays in NumPy's .npz format, plain or compressed. They point into `bytes`.
std::vector<StoredArray> parse_npz(std::string_view bytes);

/// The arrays of a .npy file, a .npz file or an ONNX TensorProto, told apart by their content: at
/// least one. They keep the file open. Errors name it, also those of `read`.
std::vector<StoredArray> open_array_file(const std::string& path);

}  // namespace pellucid
