#include "formats/onnxruntime/translate.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "formats/onnxruntime/blocked_values.h"
#include "formats/onnxruntime/translation.h"
#include "graph/subgraphs.h"
#include "ops/schema/registry.h"

namespace pellucid {
namespace dialects {
namespace {

using Names = std::unordered_set<std::string>;

/// For a model that imports no standard operators, so that no node's meaning depends on it.
constexpr int kOpsetOfChoice = 21;

const Translation* find_translation(const Node& node) {
  if (node.custom || (node.is("LayerNormalization") && node.opset >= 17)) return nullptr;
  for (const auto family :
       {fusion_translations, normalization_translations, attention_translations,
        quantization_translations, quantized_gemm_translations, nchwc_translations}) {
    for (const Translation& translation : family()) {
      if (translation.domain == node.domain && translation.name == node.op_type) {
        return &translation;
      }
    }
  }
  return nullptr;
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for_each_subgraph(node, [&](const Graph& subgraph) { for_each_node(subgraph, visit); });
  }
}

void check_signature(const Translation& translation, const Builder& b) {
  const Node& node = b.node();
  if (std::ssize(node.inputs) > translation.inputs.most ||
      std::ssize(node.outputs) > translation.most_outputs) {
    Builder::refuse(fmt::format("the form with {} inputs and {} outputs", node.inputs.size(),
                                node.outputs.size()));
  }
  for (int i = 0; i < translation.inputs.least; ++i) b.required_input(i);
  const std::string heeded = fmt::format(" {} ", translation.attributes);
  for (const Attribute& attribute : node.attributes) {
    if (heeded.find(" " + attribute.name + " ") != std::string::npos) continue;
    Builder::refuse(fmt::format("the attribute '{}'", attribute.name));
  }
}

Names names_in_use(const Graph& graph) {
  Names names;
  for (const Node& node : graph.nodes) {
    for (std::string& name : names_read(node)) names.insert(std::move(name));
  }
  for (const Declaration& value : graph.inputs) names.insert(value.name);
  for (const Declaration& value : graph.outputs) names.insert(value.name);
  return names;
}

class Translator {
 public:
  Translator(const Graph& graph, int opset, BlockSize& block_size)
      : context_{.opset = opset}, block_size_(block_size) {
    context_.names.avoid(graph);
  }

  void translate(Graph& graph, bool is_main) {
    const Graph sources{.inputs = graph.inputs, .initializers = graph.initializers};
    context_.learn(infer_graph(sources, is_main ? nullptr : &context_.facts).facts);
    const Names used_before = names_in_use(graph);
    BlockedValues blocked(graph, context_.facts, block_size_);
    std::unordered_map<std::string, ElementType> declared;
    for (const Declaration& value : graph.value_info) declared[value.name] = value.type.element;

    for (Node& node : std::exchange(graph.nodes, {})) {
      translate(node, graph, blocked);
      // A declared shape may be stale, but a type is not.
      for (const Value& output : node.outputs) {
        ElementType& type = context_.facts[output].type;
        if (type == ElementType::kUndefined && declared.contains(output)) type = declared[output];
      }
    }

    const Names used = names_in_use(graph);
    const auto is_gone = [&](const auto& value) {
      return used_before.contains(value.name) && !used.contains(value.name);
    };
    std::erase_if(graph.initializers, is_gone);
    std::erase_if(graph.initializer_info, is_gone);
    std::erase_if(graph.value_info, [&](const Declaration& value) {
      return is_gone(value) || blocked.contains(value.name);
    });
  }

 private:
  void translate(Node& node, Graph& graph, BlockedValues& blocked) {
    const Translation* translation = find_translation(node);
    if (translation == nullptr && node.domain != kNchwcDomain) {
      edit_subgraphs(node, [&](Graph& subgraph) {
        if (!subgraph.inputs.empty()) context_.infer(node);
        translate(subgraph, false);
      });
      if (unknown_.empty() && find_operator(node) == nullptr) unknown_ = node.label();
      context_.infer(graph.nodes.emplace_back(node));
      return;
    }
    try {
      // It cannot stay, since the values around it are no longer in blocks.
      if (translation == nullptr) Builder::refuse("this NCHWc operator");
      Builder builder(node, graph, context_, blocked);
      check_signature(*translation, builder);
      translation->write(builder);
      builder.finish();
    } catch (const Error& error) {
      if (unknown_.empty()) rethrow_in(node.label(), error);
      rethrow_in(fmt::format("{}, after the unsupported {}", node.label(), unknown_), error);
    }
  }

  Context context_;
  BlockSize& block_size_;
  /// The first node whose outputs cannot be inferred, which may be why a later one is refused.
  std::string unknown_;
};

int standard_opset(Model& model) {
  const auto found = std::ranges::find(model.opsets, "", &OpsetImport::domain);
  if (found != model.opsets.end()) return found->version;
  return model.opsets.emplace_back(OpsetImport{"", kOpsetOfChoice}).version;
}

/// ONNX Runtime imports every domain that it knows into a file that it saves.
void drop_unused_imports(Model& model) {
  const auto is_foreign = [](const OpsetImport& import) {
    return import.domain.starts_with(kMicrosoftDomain);
  };
  if (std::ranges::none_of(model.opsets, is_foreign)) return;
  Names used = {""};
  for_each_node(model.graph, [&](const Node& node) { used.insert(node.domain); });
  std::erase_if(model.opsets,
                [&](const OpsetImport& import) { return !used.contains(import.domain); });
}

void translate(Model& model, int nchwc_block) {
  BlockSize block_size(nchwc_block);
  bool is_foreign = false;
  for_each_node(model.graph, [&](const Node& node) {
    is_foreign = is_foreign || find_translation(node) != nullptr;
  });
  if (is_foreign) {
    const int opset = standard_opset(model);
    Graph graph;
    do {
      graph = model.graph;
      Translator(graph, opset, block_size).translate(graph, true);
    } while (!block_size.confirm());
    model.graph = std::move(graph);
  }
  drop_unused_imports(model);
}

}  // namespace
}  // namespace dialects

void translate_dialects(Model& model, int nchwc_block) { dialects::translate(model, nchwc_block); }

}  // namespace pellucid
