#pragma once

#include <string>
#include <vector>

#include "c_api/table/table.h"
#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid::c_api {

enum class OnnxType : int { kUnknown = 0, kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6 };

OnnxType onnx_type_of(ElementType type);

struct OrtTensorTypeAndShapeInfo {
  /// Numbered as in ONNX, like onnxruntime's own enumeration.
  ElementType type = ElementType::kUndefined;
  /// -1 for a size that is not fixed.
  Shape sizes;
  /// One for each size.
  std::vector<std::string> names;
  bool has_shape = false;

  static OrtTensorTypeAndShapeInfo of(const Tensor& tensor);
};

/// It also serves as the OrtMapTypeInfo, OrtSequenceTypeInfo or OrtOptionalTypeInfo that it lends.
struct OrtTypeInfo {
  OnnxType kind = OnnxType::kUnknown;
  /// For a map, its keys.
  OrtTensorTypeAndShapeInfo tensor;
  /// One entry: what a sequence or an optional holds, or a map's values.
  std::vector<OrtTypeInfo> content;
  std::string denotation;

  static OrtTypeInfo of(const ValueInfo& declared);
  static OrtTypeInfo of(const Tensor& value);
};

void define_types(Table& table);

}  // namespace pellucid::c_api
