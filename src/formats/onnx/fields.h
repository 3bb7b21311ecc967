#pragma once

// The field numbers of onnx.proto: an enum for each message, with the fields that Pellucid uses.

#include <cstdint>
#include <string_view>

namespace pellucid::onnx {

enum class ModelField : uint32_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kDomain = 4,
  kModelVersion = 5,
  kDocString = 6,
  kGraph = 7,
  kOpsetImport = 8,
  kMetadataProps = 14,
  kFunctions = 25,
};

enum class OpsetField : uint32_t { kDomain = 1, kVersion = 2 };

/// StringStringEntryProto.
enum class EntryField : uint32_t { kKey = 1, kValue = 2 };

enum class FunctionField : uint32_t {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kAttribute = 6,
  kNode = 7,
  kDocString = 8,
  kOpsetImport = 9,
  kDomain = 10,
  kAttributeProto = 11,
  kValueInfo = 12,
  kOverload = 13,
};

enum class GraphField : uint32_t {
  kNode = 1,
  kName = 2,
  kInitializer = 5,
  kDocString = 10,
  kInput = 11,
  kOutput = 12,
  kValueInfo = 13,
  kQuantizationAnnotation = 14,
  kSparseInitializer = 15,
  kMetadataProps = 16,
};

/// TensorAnnotation.
enum class AnnotationField : uint32_t { kTensorName = 1, kParameters = 2 };

enum class NodeField : uint32_t {
  kInput = 1,
  kOutput = 2,
  kName = 3,
  kOpType = 4,
  kAttribute = 5,
  kDocString = 6,
  kDomain = 7,
  kOverload = 8,
  kMetadataProps = 9,
};

/// With a number after it, the key in a node's metadata of one of the nodes that it stands for.
inline constexpr std::string_view kSourceNodeKey = "pellucid.source_node.";
/// The key of the operator that a node had before a rewrite gave it another.
inline constexpr std::string_view kSourceOperatorKey = "pellucid.source_operator";

enum class AttributeField : uint32_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kTypeProto = 14,
  kTypeProtos = 15,
  kType = 20,
  kRefAttrName = 21,
  kSparseTensor = 22,
  kSparseTensors = 23,
};

/// The values of AttributeField::kType.
enum class AttributeType : int {
  kUndefined = 0,
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
  kTensors = 9,
  kGraphs = 10,
  kSparseTensor = 11,
  kSparseTensors = 12,
  kTypeProto = 13,
  kTypeProtos = 14,
};

enum class TensorField : uint32_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kDocString = 12,
  kExternalData = 13,
  kDataLocation = 14,
  kMetadataProps = 16,
};

/// The value of TensorField::kDataLocation for data in another file.
inline constexpr int kExternalLocation = 1;

enum class SparseTensorField : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };

enum class ValueInfoField : uint32_t { kName = 1, kType = 2, kDocString = 3, kMetadataProps = 4 };

enum class TypeField : uint32_t {
  kTensor = 1,
  kSequence = 4,
  kMap = 5,
  kDenotation = 6,
  kSparseTensor = 8,
  kOptional = 9,
};

/// TypeProto.Tensor and TypeProto.SparseTensor.
enum class TensorTypeField : uint32_t { kElemType = 1, kShape = 2 };

/// TypeProto.Sequence and TypeProto.Optional.
enum class ContainerTypeField : uint32_t { kElemType = 1 };

enum class MapTypeField : uint32_t { kKeyType = 1, kValueType = 2 };

enum class ShapeField : uint32_t { kDim = 1 };

enum class DimensionField : uint32_t { kValue = 1, kParam = 2, kDenotation = 3 };

}  // namespace pellucid::onnx
