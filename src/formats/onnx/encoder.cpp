#include "formats/onnx/encoder.h"

#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>

#include "formats/onnx/fields.h"
#include "formats/onnx/protobuf.h"
#include "formats/stored_tensor.h"
#include "graph/precision.h"

namespace pellucid::onnx {
namespace {

/// Shape inference reads the small tensors, and does not look into other files.
constexpr size_t kLeastExternalBytes = 1024;
/// A page, so that a reader can map each tensor.
constexpr size_t kExternalAlignment = 4096;

template <typename Enum>
int64_t number_of(Enum value) {
  return static_cast<int64_t>(value);
}

MessageWriter<EntryField> encode_entry(std::string_view key, std::string_view value) {
  MessageWriter<EntryField> entry;
  entry.add(EntryField::kKey, key);
  entry.add(EntryField::kValue, value);
  return entry;
}

template <typename Field>
void add_entries(MessageWriter<Field>& message, Field field, const Metadata& entries) {
  for (const auto& [key, value] : entries) message.add(field, encode_entry(key, value));
}

MessageWriter<AnnotationField> encode_annotation(const QuantizationAnnotation& annotation) {
  MessageWriter<AnnotationField> message;
  message.add(AnnotationField::kTensorName, annotation.name);
  add_entries(message, AnnotationField::kParameters, annotation.parameters);
  return message;
}

MessageWriter<OpsetField> encode_opset(const OpsetImport& opset) {
  MessageWriter<OpsetField> message;
  message.add(OpsetField::kDomain, opset.domain);
  message.add(OpsetField::kVersion, int64_t{opset.version});
  return message;
}

MessageWriter<TensorTypeField> encode_tensor_type(const ValueType& type) {
  MessageWriter<TensorTypeField> message;
  message.add(TensorTypeField::kElemType, number_of(type.element));
  if (!type.shape) return message;
  MessageWriter<ShapeField> shape;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    const auto& [size, name] = (*type.shape)[axis];
    MessageWriter<DimensionField> dimension;
    if (size) {
      dimension.add(DimensionField::kValue, *size);
    } else {
      dimension.add_unless_empty(DimensionField::kParam, name);
    }
    if (axis < type.axis_denotations.size()) {
      dimension.add_unless_empty(DimensionField::kDenotation, type.axis_denotations[axis]);
    }
    shape.add(ShapeField::kDim, dimension);
  }
  message.add(TensorTypeField::kShape, shape);
  return message;
}

MessageWriter<TypeField> encode_type(const ValueType& type) {
  MessageWriter<TypeField> message;
  switch (type.kind) {
    using enum ValueType::Kind;
    case kUndeclared:
      break;
    case kTensor:
      message.add(TypeField::kTensor, encode_tensor_type(type));
      break;
    case kSparseTensor:
      message.add(TypeField::kSparseTensor, encode_tensor_type(type));
      break;
    case kSequence:
    case kOptional: {
      MessageWriter<ContainerTypeField> container;
      container.add(ContainerTypeField::kElemType, encode_type(type.content.at(0)));
      message.add(type.kind == kSequence ? TypeField::kSequence : TypeField::kOptional, container);
      break;
    }
    case kMap: {
      MessageWriter<MapTypeField> map;
      map.add(MapTypeField::kKeyType, number_of(type.element));
      map.add(MapTypeField::kValueType, encode_type(type.content.at(0)));
      message.add(TypeField::kMap, map);
      break;
    }
  }
  message.add_unless_empty(TypeField::kDenotation, type.denotation);
  return message;
}

template <typename Field>
void add_declarations(MessageWriter<Field>& message, Field field,
                      const std::vector<Declaration>& declarations) {
  for (const auto& [name, type, doc, metadata] : declarations) {
    MessageWriter<ValueInfoField> value;
    value.add(ValueInfoField::kName, name);
    if (type.kind != ValueType::Kind::kUndeclared) {
      value.add(ValueInfoField::kType, encode_type(type));
    }
    value.add_unless_empty(ValueInfoField::kDocString, doc);
    add_entries(value, ValueInfoField::kMetadataProps, metadata);
    message.add(field, value);
  }
}

std::string_view stored_name(const OpaqueAttribute& attribute) {
  std::string_view name;
  for (Message<AttributeField> message(attribute.bytes); message.next();) {
    if (message.field() == AttributeField::kName) name = message.bytes();
  }
  return name;
}

/// Where an attribute keeps one value of some type, and where a list of them.
struct AttributeKind {
  AttributeField field;
  AttributeType type;
  AttributeField list_field;
  AttributeType list_type;
};

template <typename T>
constexpr AttributeKind kind_of() {
  using Field = AttributeField;
  using Type = AttributeType;
  if constexpr (std::is_same_v<T, int64_t>) {
    return {Field::kInt, Type::kInt, Field::kInts, Type::kInts};
  } else if constexpr (std::is_same_v<T, float>) {
    return {Field::kFloat, Type::kFloat, Field::kFloats, Type::kFloats};
  } else if constexpr (std::is_same_v<T, std::string>) {
    return {Field::kString, Type::kString, Field::kStrings, Type::kStrings};
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return {Field::kTensor, Type::kTensor, Field::kTensors, Type::kTensors};
  } else {
    static_assert(std::is_same_v<T, Subgraph>);
    return {Field::kGraph, Type::kGraph, Field::kGraphs, Type::kGraphs};
  }
}

class Encoder {
 public:
  explicit Encoder(std::string data_location) : data_location_(std::move(data_location)) {}

  EncodedModel encode(const Model& model) {
    using enum ModelField;
    MessageWriter<ModelField> message;
    message.add(kIrVersion, model.ir_version);
    message.add_unless_empty(kProducerName, model.producer_name);
    message.add_unless_empty(kProducerVersion, model.producer_version);
    message.add_unless_empty(kDomain, model.domain);
    if (model.version) message.add(kModelVersion, *model.version);
    message.add_unless_empty(kDocString, model.doc);
    message.add(kGraph, encode_graph(model.graph));
    for (const OpsetImport& opset : model.opsets) message.add(kOpsetImport, encode_opset(opset));
    add_entries(message, kMetadataProps, model.metadata);
    for (const Function& each : model.functions) message.add(kFunctions, encode_function(each));
    EncodedModel encoded{.data = std::move(data_)};
    encoded.model.append(message);
    return encoded;
  }

 private:
  using AttributeWriter = MessageWriter<AttributeField>;

  MessageWriter<FunctionField> encode_function(const Function& function) {
    using enum FunctionField;
    const Graph& body = function.body;
    MessageWriter<FunctionField> message;
    message.add(kName, function.name);
    for (const Declaration& input : body.inputs) message.add(kInput, input.name);
    for (const Declaration& output : body.outputs) message.add(kOutput, output.name);
    message.add_each(kAttribute, function.required_attributes);
    for (const Node& node : body.nodes) message.add(kNode, encode_node(node));
    message.add_unless_empty(kDocString, body.doc);
    for (const OpsetImport& opset : function.opsets) message.add(kOpsetImport, encode_opset(opset));
    message.add(kDomain, function.domain);
    for (const Attribute& attribute : function.default_attributes) {
      message.add(kAttributeProto, encode_attribute(attribute));
    }
    add_declarations(message, kValueInfo, body.value_info);
    message.add_unless_empty(kOverload, function.overload);
    return message;
  }

  MessageWriter<GraphField> encode_graph(const Graph& graph) {
    using enum GraphField;
    MessageWriter<GraphField> message;
    for (const Node& node : graph.nodes) message.add(kNode, encode_node(node));
    message.add(kName, graph.name);
    std::unordered_map<std::string_view, const Declaration*> info;
    for (const Declaration& each : graph.initializer_info) info[each.name] = &each;
    for (const auto& [name, value] : graph.initializers) {
      MessageWriter<TensorField> tensor = encode_tensor(value, name);
      if (const auto found = info.find(name); found != info.end()) {
        tensor.add_unless_empty(TensorField::kDocString, found->second->doc);
        add_entries(tensor, TensorField::kMetadataProps, found->second->metadata);
      }
      message.add(kInitializer, tensor);
    }
    message.add_unless_empty(kDocString, graph.doc);
    add_declarations(message, kInput, graph.inputs);
    add_declarations(message, kOutput, graph.outputs);
    add_declarations(message, kValueInfo, graph.value_info);
    for (const QuantizationAnnotation& annotation : graph.quantization) {
      message.add(kQuantizationAnnotation, encode_annotation(annotation));
    }
    add_entries(message, kMetadataProps, graph.metadata);
    return message;
  }

  MessageWriter<NodeField> encode_node(const Node& node) {
    using enum NodeField;
    MessageWriter<NodeField> message;
    message.add_each(kInput, node.inputs);
    message.add_each(kOutput, node.outputs);
    message.add_unless_empty(kName, node.name);
    message.add(kOpType, node.op_type);
    for (const Attribute& each : node.attributes) message.add(kAttribute, encode_attribute(each));
    message.add_unless_empty(kDocString, node.doc);
    message.add_unless_empty(kDomain, node.domain);
    message.add_unless_empty(kOverload, node.overload);
    add_entries(message, kMetadataProps, node.metadata);
    if (node.origin.precision) {
      message.add(kMetadataProps, encode_entry(kPrecisionKey, name_of(*node.origin.precision)));
    }
    if (!node.origin.op_type.empty() && node.origin.op_type != node.op_type) {
      message.add(kMetadataProps, encode_entry(kSourceOperatorKey, node.origin.op_type));
    }
    const std::vector<std::string>& sources = node.origin.source_nodes;
    if (sources.size() == 1 && sources[0] == node.origin.name) return message;
    for (size_t i = 0; i < sources.size(); ++i) {
      const std::string key = std::string(kSourceNodeKey) + std::to_string(i);
      message.add(kMetadataProps, encode_entry(key, sources[i]));
    }
    return message;
  }

  AttributeWriter encode_attribute(const Attribute& attribute) {
    AttributeWriter message;
    const auto* opaque = std::get_if<OpaqueAttribute>(&attribute.value);
    std::visit([&](const auto& value) { add_value(message, value); }, attribute.value);
    // One that a function passed on has a new name. Of two names, the later counts.
    if (opaque == nullptr || stored_name(*opaque) != attribute.name) {
      message.add(AttributeField::kName, attribute.name);
    }
    return message;
  }

  static void add_value(AttributeWriter& message, const OpaqueAttribute& opaque) {
    message.append(opaque.bytes);
  }

  static void add_value(AttributeWriter& message, const AttributeReference& reference) {
    message.add(AttributeField::kType, int64_t{reference.type});
    message.add(AttributeField::kRefAttrName, reference.name);
  }

  template <typename T>
  void add_value(AttributeWriter& message, const T& value) {
    add_item(message, kind_of<T>().field, value);
    message.add(AttributeField::kType, number_of(kind_of<T>().type));
  }

  template <typename T>
  void add_value(AttributeWriter& message, const std::vector<T>& values) {
    for (const T& value : values) add_item(message, kind_of<T>().list_field, value);
    message.add(AttributeField::kType, number_of(kind_of<T>().list_type));
  }

  template <typename T>
  void add_item(AttributeWriter& message, AttributeField field, const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      message.add(field, encode_tensor(value, ""));
    } else if constexpr (std::is_same_v<T, Subgraph>) {
      message.add(field, encode_graph(*value));
    } else {
      message.add(field, value);
    }
  }

  MessageWriter<TensorField> encode_tensor(const Tensor& tensor, std::string_view name) {
    using enum TensorField;
    MessageWriter<TensorField> message;
    message.add_each(kDims, tensor.shape());
    message.add(kDataType, number_of(tensor.type()));
    message.add_unless_empty(kName, name);
    if (tensor.type() == ElementType::kString) {
      message.add_each(kStringData, tensor.values<std::string>());
      return message;
    }
    const Tensor stored = packed_for_storage(tensor);
    if (data_location_.empty() || stored.byte_size() < kLeastExternalBytes) {
      message.add(kRawData, stored);
    } else {
      const size_t excess = data_.size() % kExternalAlignment;
      if (excess != 0) data_.append(std::string(kExternalAlignment - excess, '\0'));
      message.add(kExternalData, encode_entry("location", data_location_));
      message.add(kExternalData, encode_entry("offset", std::to_string(data_.size())));
      message.add(kExternalData, encode_entry("length", std::to_string(stored.byte_size())));
      message.add(kDataLocation, int64_t{kExternalLocation});
      data_.append(stored);
    }
    return message;
  }

  std::string data_location_;
  Rope data_;
};

}  // namespace

EncodedModel encode_model(const Model& model, const std::string& data_location) {
  return Encoder(data_location).encode(model);
}

}  // namespace pellucid::onnx
