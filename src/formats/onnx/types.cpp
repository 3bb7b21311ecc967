#include "formats/onnx/types.h"

#include "core/fail.h"
#include "core/system/limits.h"
#include "core/tensor/element_types.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/protobuf.h"
#include "formats/onnx/tensors.h"

namespace pellucid::onnx {
namespace {

using Kind = ValueType::Kind;

ValueType read_type(std::string_view bytes, size_t depth);

ElementType to_element_type(int64_t number) {
  return is_element_type(number) ? static_cast<ElementType>(number) : ElementType::kUndefined;
}

void add_dimension(std::string_view bytes, ValueType& type, std::vector<Dimension>& shape) {
  Dimension& dimension = shape.emplace_back();
  for (Message<DimensionField> message(bytes); message.next();) {
    if (message.field() == DimensionField::kValue) {
      // Some exporters write -1 for a free dimension.
      dimension = message.integer() < 0 ? Dimension{} : Dimension{.size = message.integer()};
    } else if (message.field() == DimensionField::kParam) {
      dimension = {.name = std::string(message.bytes())};
    } else if (message.field() == DimensionField::kDenotation) {
      type.axis_denotations.resize(shape.size());
      type.axis_denotations.back() = message.bytes();
    }
  }
}

ValueType read_tensor_type(std::string_view bytes, Kind kind) {
  ValueType type{.kind = kind};
  for (Message<TensorTypeField> message(bytes); message.next();) {
    if (message.field() == TensorTypeField::kElemType) {
      type.element = to_element_type(message.integer());
    } else if (message.field() == TensorTypeField::kShape) {
      std::vector<Dimension>& shape = type.shape.emplace();
      for (Message<ShapeField> axes(message.bytes()); axes.next();) {
        if (axes.field() == ShapeField::kDim) add_dimension(axes.bytes(), type, shape);
      }
      require_allowed_rank(shape.size(), ErrorKind::kInvalidFile);
    }
  }
  return type;
}

ValueType read_container_type(std::string_view bytes, Kind kind, size_t depth) {
  ValueType type{.kind = kind, .content = {ValueType{}}};
  for (Message<ContainerTypeField> message(bytes); message.next();) {
    if (message.field() == ContainerTypeField::kElemType) {
      type.content.front() = read_type(message.bytes(), depth + 1);
    }
  }
  return type;
}

ValueType read_map_type(std::string_view bytes, size_t depth) {
  ValueType type{.kind = Kind::kMap, .content = {ValueType{}}};
  for (Message<MapTypeField> message(bytes); message.next();) {
    if (message.field() == MapTypeField::kKeyType) {
      type.element = to_element_type(message.integer());
    } else if (message.field() == MapTypeField::kValueType) {
      type.content.front() = read_type(message.bytes(), depth + 1);
    }
  }
  return type;
}

ValueType read_type(std::string_view bytes, size_t depth) {
  if (depth > limits().nesting) {
    fail_at_limit(&Limits::nesting, ErrorKind::kInvalidFile,
                  fmt::format("types nest more than {} deep", limits().nesting));
  }
  ValueType type;
  std::string_view denotation;
  for (Message<TypeField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum TypeField;
      case kTensor:
        type = read_tensor_type(message.bytes(), Kind::kTensor);
        break;
      case kSparseTensor:
        type = read_tensor_type(message.bytes(), Kind::kSparseTensor);
        break;
      case kSequence:
        type = read_container_type(message.bytes(), Kind::kSequence, depth);
        break;
      case kOptional:
        type = read_container_type(message.bytes(), Kind::kOptional, depth);
        break;
      case kMap:
        type = read_map_type(message.bytes(), depth);
        break;
      case kDenotation:
        denotation = message.bytes();
        break;
      default:
        break;
    }
  }
  type.denotation = denotation;
  return type;
}

}  // namespace

Declaration read_declaration(std::string_view message) {
  Declaration declaration;
  std::string_view type;
  for (Message<ValueInfoField> fields(message); fields.next();) {
    if (fields.field() == ValueInfoField::kName) declaration.name = fields.bytes();
    if (fields.field() == ValueInfoField::kType) type = fields.bytes();
    if (fields.field() == ValueInfoField::kDocString) declaration.doc = fields.bytes();
    if (fields.field() == ValueInfoField::kMetadataProps) {
      declaration.metadata.emplace_back(read_entry(fields.bytes()));
    }
  }
  try {
    declaration.type = read_type(type, 0);
  } catch (const Error& error) {
    rethrow_in(fmt::format("value '{}'", declaration.name), error);
  }
  return declaration;
}

}  // namespace pellucid::onnx
