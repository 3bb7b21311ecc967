#include "formats/onnx/graphs.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/fail.h"
#include "core/system/limits.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/protobuf.h"
#include "formats/onnx/types.h"
#include "graph/precision.h"

namespace pellucid::onnx {
namespace {

/// Far beyond any operator. Attributes are searched in turn.
constexpr size_t kMostAttributes = 1024;

/// The field that holds an attribute of each type.
constexpr auto kValueFields = std::to_array<std::pair<AttributeType, AttributeField>>({
    {AttributeType::kFloat, AttributeField::kFloat},
    {AttributeType::kInt, AttributeField::kInt},
    {AttributeType::kString, AttributeField::kString},
    {AttributeType::kTensor, AttributeField::kTensor},
    {AttributeType::kGraph, AttributeField::kGraph},
    {AttributeType::kFloats, AttributeField::kFloats},
    {AttributeType::kInts, AttributeField::kInts},
    {AttributeType::kStrings, AttributeField::kStrings},
    {AttributeType::kTensors, AttributeField::kTensors},
    {AttributeType::kGraphs, AttributeField::kGraphs},
    {AttributeType::kSparseTensor, AttributeField::kSparseTensor},
    {AttributeType::kSparseTensors, AttributeField::kSparseTensors},
    {AttributeType::kTypeProto, AttributeField::kTypeProto},
    {AttributeType::kTypeProtos, AttributeField::kTypeProtos},
});

/// kUndefined for a field that holds no value.
AttributeType type_held_by(AttributeField field) {
  for (const auto& [type, holder] : kValueFields) {
    if (holder == field) return type;
  }
  return AttributeType::kUndefined;
}

std::string name_of_tensor(std::string_view tensor) {
  std::string name;
  for (Message<TensorField> message(tensor); message.next();) {
    if (message.field() == TensorField::kName) name = message.bytes();
  }
  return name;
}

/// Initializers that could not be read, by name.
using Unreadable = std::unordered_map<std::string, Error>;

/// As in onnxruntime, a fault in an initializer counts only if something needs that.
void throw_if_needed(const Unreadable& unreadable, const Graph& graph) {
  if (unreadable.empty()) return;
  const auto need = [&](const std::string& name) {
    if (const auto found = unreadable.find(name); found != unreadable.end())
      throw Error(found->second);
  };
  for (const Declaration& input : graph.inputs) need(input.name);
  for (const Node& node : graph.nodes) std::ranges::for_each(names_read(node), need);
  for (const Declaration& output : graph.outputs) need(output.name);
}

void add_initializer_info(std::string_view tensor, Graph& graph) {
  Declaration info;
  for (Message<TensorField> message(tensor); message.next();) {
    if (message.field() == TensorField::kName) info.name = message.bytes();
    if (message.field() == TensorField::kDocString) info.doc = message.bytes();
    if (message.field() == TensorField::kMetadataProps) {
      info.metadata.emplace_back(read_entry(message.bytes()));
    }
  }
  if (!info.doc.empty() || !info.metadata.empty())
    graph.initializer_info.push_back(std::move(info));
}

std::string_view values_of(std::string_view sparse_tensor) {
  std::string_view values;
  for (Message<SparseTensorField> message(sparse_tensor); message.next();) {
    if (message.field() == SparseTensorField::kValues) values = message.bytes();
  }
  return values;
}

QuantizationAnnotation read_annotation(std::string_view bytes) {
  QuantizationAnnotation annotation;
  for (Message<AnnotationField> message(bytes); message.next();) {
    if (message.field() == AnnotationField::kTensorName) annotation.name = message.bytes();
    if (message.field() == AnnotationField::kParameters) {
      annotation.parameters.emplace_back(read_entry(message.bytes()));
    }
  }
  return annotation;
}

/// Of two initializers with one name the later counts, as in onnxruntime. Nothing can read one
/// without a name.
void drop_repeated_initializers(Graph& graph) {
  std::unordered_map<std::string, size_t> places;
  std::vector<Initializer> kept;
  for (Initializer& initializer : graph.initializers) {
    if (initializer.name.empty()) continue;
    const auto [place, added] = places.emplace(initializer.name, kept.size());
    if (added) kept.emplace_back();
    kept[place->second] = std::move(initializer);
  }
  graph.initializers = std::move(kept);
}

void drop_initialized_inputs(Graph& graph) {
  std::unordered_set<std::string_view> names;
  for (const Initializer& initializer : graph.initializers) names.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const Declaration& input) { return names.contains(input.name); });
}

/// A Constant's sparse_value was made dense when it was read.
void rename_sparse_value(Node& node) {
  if (!node.is("Constant") || node.attributes.has("value")) return;
  for (Attribute& attribute : node.attributes) {
    if (attribute.name == "sparse_value") attribute.name = "value";
  }
}

}  // namespace

std::string normal_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string() : std::string(domain);
}

OpsetVersions::OpsetVersions(const std::vector<OpsetImport>& imports, const OpsetVersions* fallback)
    : fallback_(fallback) {
  for (const OpsetImport& each : imports) versions_[each.domain] = each.version;
}

int OpsetVersions::of(const std::string& domain) const {
  if (const auto found = versions_.find(domain); found != versions_.end()) return found->second;
  if (fallback_ != nullptr) return fallback_->of(domain);
  // ONNX Runtime's tools often leave these imports out, and each has had only one version.
  if (domain == "com.microsoft" || domain == "com.microsoft.nchwc") return 1;
  fail(ErrorKind::kInvalidGraph, "the model imports no opset for its domain '{}'",
       domain.empty() ? "ai.onnx" : domain);
}

void GraphReader::expect_nodes(size_t count) {
  nodes_ += count;
  if (nodes_ > limits().nodes) {
    fail_at_limit(&Limits::nodes, ErrorKind::kInvalidGraph,
                  fmt::format("the model has more than {} nodes", limits().nodes));
  }
}

Graph GraphReader::read_graph(std::string_view bytes) {
  if (depth_++ > limits().nesting) {
    fail_at_limit(&Limits::nesting, ErrorKind::kInvalidFile,
                  fmt::format("subgraphs nest more than {} deep", limits().nesting));
  }
  size_t nodes = 0;
  for (Message<GraphField> message(bytes); message.next();) {
    nodes += message.field() == GraphField::kNode ? 1 : 0;
  }
  expect_nodes(nodes);
  Graph graph;
  Unreadable unreadable;
  for (Message<GraphField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum GraphField;
      case kName:
        graph.name = message.bytes();
        break;
      case kDocString:
        graph.doc = message.bytes();
        break;
      case kNode:
        add_node(message.bytes(), graph);
        break;
      case kInput:
        graph.inputs.push_back(read_declaration(message.bytes()));
        break;
      case kOutput:
        graph.outputs.push_back(read_declaration(message.bytes()));
        break;
      case kValueInfo:
        graph.value_info.push_back(read_declaration(message.bytes()));
        break;
      case kInitializer:
        try {
          graph.initializers.push_back(tensors_.read(message.bytes()));
          add_initializer_info(message.bytes(), graph);
        } catch (const Error& error) {
          unreadable.try_emplace(name_of_tensor(message.bytes()), error);
        }
        break;
      case kSparseInitializer:
        graph.initializers.push_back(tensors_.read_sparse(message.bytes()));
        add_initializer_info(values_of(message.bytes()), graph);
        break;
      case kQuantizationAnnotation:
        graph.quantization.push_back(read_annotation(message.bytes()));
        break;
      case kMetadataProps:
        graph.metadata.emplace_back(read_entry(message.bytes()));
        break;
      default:
        break;
    }
  }
  throw_if_needed(unreadable, graph);
  drop_repeated_initializers(graph);
  // Before IR 4 every initializer had to be listed as an input, and was a constant all the same.
  if (ir_version_ < 4) drop_initialized_inputs(graph);
  --depth_;
  return graph;
}

void GraphReader::add_node(std::string_view bytes, Graph& graph) {
  Node node;
  std::vector<std::string_view> attributes;
  std::vector<std::string> sources;
  std::optional<Precision> precision;
  std::string source_operator;
  for (Message<NodeField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum NodeField;
      case kInput:
        node.inputs.emplace_back(message.bytes());
        break;
      case kOutput:
        node.outputs.emplace_back(message.bytes());
        break;
      case kName:
        node.name = message.bytes();
        break;
      case kOpType:
        node.op_type = message.bytes();
        break;
      case kDomain:
        node.domain = normal_domain(message.bytes());
        break;
      case kOverload:
        node.overload = message.bytes();
        break;
      case kDocString:
        node.doc = message.bytes();
        break;
      case kAttribute:
        attributes.push_back(message.bytes());
        break;
      case kMetadataProps: {
        const auto [key, value] = read_entry(message.bytes());
        if (key.starts_with(kSourceNodeKey)) {
          sources.emplace_back(value);
        } else if (key == kSourceOperatorKey) {
          source_operator = value;
        } else if (key == kPrecisionKey) {
          // One that a later release may know is safest at full precision.
          precision = precision_named(value).value_or(Precision::kFull);
        } else {
          node.metadata.emplace_back(key, value);
        }
        break;
      }
      default:
        break;
    }
  }
  const auto index = static_cast<int>(graph.nodes.size());
  if (node.op_type.empty()) fail(ErrorKind::kInvalidGraph, "node {} has no operator type", index);
  const std::string name =
      node.name.empty() ? fmt::format("{}_{}", node.op_type, index) : node.name;
  if (sources.empty()) sources = {name};
  if (source_operator.empty()) source_operator = node.op_type;
  node.origin = {name,  std::move(source_operator), node.domain,
                 index, std::move(sources),         precision};
  try {
    node.opset = opsets_.of(node.domain);
    for (const std::string_view attribute : attributes) add_attribute(attribute, node.attributes);
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
  rename_sparse_value(node);
  graph.nodes.push_back(std::move(node));
}

/// An AttributeProto apart from its value.
struct GraphReader::AttributeFields {
  std::string_view bytes;
  std::string_view name;
  std::string_view reference;
  AttributeType type = AttributeType::kUndefined;

  explicit AttributeFields(std::string_view proto) : bytes(proto) {
    AttributeType held = AttributeType::kUndefined;
    for (Message<AttributeField> message(bytes); message.next();) {
      switch (message.field()) {
        case AttributeField::kName:
          name = message.bytes();
          break;
        case AttributeField::kRefAttrName:
          reference = message.bytes();
          break;
        case AttributeField::kType:
          type = static_cast<AttributeType>(message.integer());
          break;
        default:
          held = std::max(held, type_held_by(message.field()));
      }
    }
    // Old exporters leave the type out.
    if (type == AttributeType::kUndefined) type = held;
  }

  /// Calls `visit` at each field that holds (a part of) the value.
  template <typename Visit>
  void for_each_value(const Visit& visit) const {
    for (Message<AttributeField> message(bytes); message.next();) {
      if (type_held_by(message.field()) == type) visit(message);
    }
  }

  /// Some writers leave out a value that is zero or empty.
  template <typename T>
  T scalar(T (FieldReader::*read)() const) const {
    T value{};
    for_each_value([&](const FieldReader& field) { value = (field.*read)(); });
    return value;
  }

  template <typename T>
  std::vector<T> numbers() const {
    std::vector<T> values;
    for_each_value([&](const FieldReader& field) { field.append_to(values); });
    return values;
  }

  template <typename Read>
  auto list(const Read& read) const {
    std::vector<decltype(read(bytes))> values;
    for_each_value([&](const FieldReader& field) { values.push_back(read(field.bytes())); });
    return values;
  }
};

void GraphReader::add_attribute(std::string_view bytes, Attributes& attributes) {
  if (attributes.size() == kMostAttributes) {
    fail(ErrorKind::kInvalidGraph, "it has more than {} attributes", kMostAttributes);
  }
  const AttributeFields fields(bytes);
  try {
    attributes.set(fields.name, read_value(fields));
  } catch (const Error& error) {
    rethrow_in(fmt::format("attribute '{}'", fields.name), error);
  }
}

AttributeValue GraphReader::read_value(const AttributeFields& fields) {
  if (!fields.reference.empty()) {
    if (place_ != Place::kFunctionBody) {
      fail(ErrorKind::kInvalidGraph, "it refers to the attribute '{}' outside a function's body",
           fields.reference);
    }
    return AttributeReference{std::string(fields.reference), static_cast<int>(fields.type)};
  }
  const auto text = [](std::string_view bytes) { return std::string(bytes); };
  const auto tensor = [&](std::string_view bytes) { return tensors_.read(bytes).value; };
  const auto sparse = [&](std::string_view bytes) { return tensors_.read_sparse(bytes).value; };
  const auto graph = [&](std::string_view bytes) {
    return std::make_shared<const Graph>(read_graph(bytes));
  };
  switch (fields.type) {
    using enum AttributeType;
    case kUndefined:
      fail(ErrorKind::kInvalidGraph, "it has neither a type nor a value");
    case kFloat:
      return fields.scalar(&FieldReader::real);
    case kInt:
      return fields.scalar(&FieldReader::integer);
    case kString:
      return text(fields.scalar(&FieldReader::bytes));
    case kTensor:
      return tensor(fields.scalar(&FieldReader::bytes));
    case kSparseTensor:
      return sparse(fields.scalar(&FieldReader::bytes));
    case kGraph:
      return graph(fields.scalar(&FieldReader::bytes));
    case kFloats:
      return fields.numbers<float>();
    case kInts:
      return fields.numbers<int64_t>();
    case kStrings:
      return fields.list(text);
    case kTensors:
      return fields.list(tensor);
    case kSparseTensors:
      return fields.list(sparse);
    case kGraphs:
      return fields.list(graph);
    default:
      return OpaqueAttribute{text(fields.bytes)};
  }
}

}  // namespace pellucid::onnx
