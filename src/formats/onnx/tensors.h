#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/external_data.h"
#include "formats/onnx/supplements.h"
#include "graph/graph.h"

namespace pellucid::onnx {

/// The key and value of a StringStringEntryProto.
std::pair<std::string_view, std::string_view> read_entry(std::string_view message);

/// A copy of a caller's tensor, which must be like the initializer that it replaces.
Tensor replacement_for(ElementType type, const Shape& shape, const Tensor& given);

/// Reads the tensors of one model into memory of their own.
class TensorReader {
 public:
  /// `file` is the model's own, if it comes from one.
  TensorReader(ExternalData external, const system::MappedFile* file,
               const Supplements* supplements = nullptr)
      : external_(std::move(external)), file_(file), supplements_(supplements) {}

  /// Reads a TensorProto.
  Initializer read(std::string_view message);

  /// Reads a SparseTensorProto and makes it dense.
  Initializer read_sparse(std::string_view message);

  const ExternalData& external_data() const { return external_; }

 private:
  ExternalData external_;
  const system::MappedFile* file_;
  const Supplements* supplements_;
};

}  // namespace pellucid::onnx
