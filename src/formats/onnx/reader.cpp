#include "formats/onnx/reader.h"

#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "core/fail.h"
#include "core/system/limits.h"
#include "core/system/memory_budget.h"
#include "core/system/system.h"
#include "formats/lookalikes.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/graphs.h"
#include "formats/onnx/protobuf.h"
#include "formats/onnx/types.h"
#include "formats/stored_tensor.h"
#include "graph/sort.h"
#include "graph/subgraphs.h"

namespace pellucid {
namespace onnx {
namespace {

/// The first with opset imports, without which no operator has a definite meaning.
constexpr int64_t kOldestIrVersion = 3;

[[noreturn]] void fail_incomplete(std::string_view part) {
  fail(ErrorKind::kInvalidFile, "the file is damaged or not an ONNX model (it has no {})", part);
}

OpsetImport read_opset(std::string_view bytes) {
  std::string domain;
  int64_t version = 0;
  for (Message<OpsetField> message(bytes); message.next();) {
    if (message.field() == OpsetField::kDomain) domain = normal_domain(message.bytes());
    if (message.field() == OpsetField::kVersion) version = message.integer();
  }
  if (version < 0 || version > std::numeric_limits<int>::max()) {
    fail(ErrorKind::kInvalidGraph, "domain '{}' is imported at the impossible version {}", domain,
         version);
  }
  return {std::move(domain), static_cast<int>(version)};
}

/// Even when it throws, `function` has its name, unless the bytes themselves are damaged.
void read_function(std::string_view bytes, TensorReader& tensors, const OpsetVersions& model_opsets,
                   int64_t ir_version, Function& function) {
  Graph& body = function.body;
  // These need the opset imports, which may come after them.
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> defaults;
  for (Message<FunctionField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum FunctionField;
      case kName:
        function.name = body.name = message.bytes();
        break;
      case kDomain:
        function.domain = normal_domain(message.bytes());
        break;
      case kOverload:
        function.overload = message.bytes();
        break;
      case kDocString:
        body.doc = message.bytes();
        break;
      case kInput:
        body.inputs.push_back({std::string(message.bytes())});
        break;
      case kOutput:
        body.outputs.push_back({std::string(message.bytes())});
        break;
      case kValueInfo:
        body.value_info.push_back(read_declaration(message.bytes()));
        break;
      case kAttribute:
        function.required_attributes.emplace_back(message.bytes());
        break;
      case kOpsetImport:
        function.opsets.push_back(read_opset(message.bytes()));
        break;
      case kAttributeProto:
        defaults.push_back(message.bytes());
        break;
      case kNode:
        nodes.push_back(message.bytes());
        break;
      default:
        break;
    }
  }
  try {
    const OpsetVersions opsets(function.opsets, &model_opsets);
    GraphReader body_reader(tensors, opsets, ir_version, GraphReader::Place::kFunctionBody);
    body_reader.expect_nodes(nodes.size());
    for (const std::string_view node : nodes) body_reader.add_node(node, body);
    sort_and_check(body);

    GraphReader reader(tensors, opsets, ir_version, GraphReader::Place::kElsewhere);
    Node holder;
    for (const std::string_view each : defaults) reader.add_attribute(each, holder.attributes);
    edit_subgraphs(holder, sort_and_check);
    function.default_attributes = std::move(holder.attributes);
  } catch (const Error& error) {
    rethrow_in(fmt::format("function '{}'", function.name), error);
  }
}

/// The faults of functions, by domain and name.
using Faults = std::map<std::pair<std::string, std::string>, Error>;

void throw_if_called(const Faults& faults, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto found = faults.find({node.domain, node.op_type});
    if (found != faults.end()) throw Error(found->second);
    for_each_subgraph(node, [&](const Graph& inner) { throw_if_called(faults, inner); });
  }
}

/// As in onnxruntime, a function that breaks the rules counts only if something calls it.
void read_functions(std::span<const std::string_view> functions, TensorReader& tensors,
                    const OpsetVersions& opsets, Model& model) {
  Faults faults;
  for (const std::string_view bytes : functions) {
    Function function;
    try {
      read_function(bytes, tensors, opsets, model.ir_version, function);
      model.functions.push_back(std::move(function));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidGraph) throw;
      faults.try_emplace({function.domain, function.name}, error);
    }
  }
  if (faults.empty()) return;
  throw_if_called(faults, model.graph);
  for (const Function& function : model.functions) throw_if_called(faults, function.body);
}

/// Also in subgraphs, and in Constant nodes, which onnxruntime takes for initializers.
void replace_in(Graph& graph, const Supplements& supplements, std::set<std::string>& replaced) {
  const auto replace = [&](const std::string& name, const Tensor* stored) -> std::optional<Tensor> {
    const auto given = supplements.initializers.find(name);
    if (given == supplements.initializers.end()) return std::nullopt;
    replaced.insert(name);
    const Tensor& like = stored != nullptr ? *stored : given->second.value;
    try {
      return replacement_for(like.type(), like.shape(), given->second.value);
    } catch (const Error& error) {
      rethrow_in(fmt::format("tensor '{}'", name), error);
    }
  };
  for (Initializer& each : graph.initializers) {
    each.value = replace(each.name, &each.value).value_or(each.value);
  }
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, [&](Graph& inner) { replace_in(inner, supplements, replaced); });
    if (!node.is("Constant") || !node.has_output(0)) continue;
    if (auto value = replace(node.outputs[0], node.attributes.find<Tensor>("value"))) {
      node.attributes = {{"value", *std::move(value)}};
    }
  }
}

void replace_initializers(Graph& graph, const Supplements& supplements) {
  if (supplements.initializers.empty()) return;
  std::set<std::string> replaced;
  replace_in(graph, supplements, replaced);
  for (const auto& [name, given] : supplements.initializers) {
    if (given.is_required && !replaced.contains(name)) {
      fail(ErrorKind::kInvalidArgument, "the model has no initializer '{}' to replace", name);
    }
  }
}

OpsetVersions implied_opsets(const Supplements& supplements) {
  // What onnxruntime takes for the newest version of a custom domain.
  constexpr int kNewest = 1000;
  std::vector<OpsetImport> imports;
  for (const std::string& domain : supplements.domains) {
    if (!domain.empty()) imports.push_back({domain, kNewest});
  }
  return OpsetVersions(imports);
}

Model parse_model(std::string_view bytes, TensorReader& tensors, const Supplements& supplements) {
  Model model;
  // These need the opset imports, which usually come after them.
  std::optional<std::string_view> graph;
  std::vector<std::string_view> functions;
  for (Message<ModelField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum ModelField;
      case kIrVersion:
        model.ir_version = message.integer();
        break;
      case kProducerName:
        model.producer_name = message.bytes();
        break;
      case kProducerVersion:
        model.producer_version = message.bytes();
        break;
      case kDomain:
        model.domain = message.bytes();
        break;
      case kModelVersion:
        model.version = message.integer();
        break;
      case kDocString:
        model.doc = message.bytes();
        break;
      case kOpsetImport:
        model.opsets.push_back(read_opset(message.bytes()));
        break;
      case kMetadataProps:
        model.metadata.emplace_back(read_entry(message.bytes()));
        break;
      case kGraph:
        graph = message.bytes();
        break;
      case kFunctions:
        functions.push_back(message.bytes());
        break;
      default:
        break;
    }
  }
  if (!graph) fail_incomplete("graph");
  if (model.ir_version <= 0) fail_incomplete("IR version");
  if (model.ir_version < kOldestIrVersion) {
    fail(ErrorKind::kUnsupported, "IR version {} is too old; the oldest supported is {}",
         model.ir_version, kOldestIrVersion);
  }
  // They follow the graph, so a file that is cut short there still parses.
  if (model.opsets.empty()) fail_incomplete("opset import");

  const OpsetVersions implied = implied_opsets(supplements);
  const OpsetVersions opsets(model.opsets, &implied);
  model.graph = GraphReader(tensors, opsets, model.ir_version, GraphReader::Place::kElsewhere)
                    .read_graph(*graph);
  sort_and_check(model.graph);
  replace_initializers(model.graph, supplements);
  read_functions(functions, tensors, opsets, model);
  model.data_files = tensors.external_data().paths();
  return model;
}

Model read_model(std::span<const std::byte> bytes, ExternalData external,
                 const system::MappedFile* file, const Supplements& supplements) {
  try {
    TensorReader tensors(std::move(external), file, &supplements);
    return parse_model(as_text(bytes), tensors, supplements);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInvalidFile) fail_if_mistaken_for_model(as_text(bytes));
    throw;
  } catch (const std::exception&) {
    rethrow_caught_in("");
  }
}

}  // namespace
}  // namespace onnx

Model read_onnx_file(const std::string& path, const Supplements& supplements) {
  limits();  // A bad variable is no fault of the file.
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    fail(ErrorKind::kInvalidFile, "{}: this is a folder; name the .onnx file in it", path);
  }
  const system::MappedFile file(path);
  try {
    return onnx::read_model(file.bytes(), ExternalData::beside(path), &file, supplements);
  } catch (const Error& error) {
    rethrow_in(path, error);
  }
}

Model read_onnx(std::span<const std::byte> bytes, const std::string& data_folder,
                const Supplements& supplements) {
  return onnx::read_model(bytes, ExternalData(data_folder), nullptr, supplements);
}

}  // namespace pellucid
