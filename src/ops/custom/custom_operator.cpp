#include "ops/custom/custom_operator.h"

#include <algorithm>

#include "core/fail.h"
#include "graph/subgraphs.h"
#include "ops/schema/registry.h"
#include "ops/shapes/inference.h"

namespace pellucid {
namespace {

/// Arity::kAny itself would forbid leaving an input out.
constexpr Arity kAnyWithOmissions = {0, Arity::kAny - 1};

void infer_custom(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const CustomCall& call = *node.custom;
  const std::vector<ElementType> types = call.definition->output_types(node, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].type = types[i] != ElementType::kUndefined ? types[i] : call.declared_types[i];
  }
}

ElementType declared_type(const Graph& graph, const std::string& name) {
  for (const auto* declarations : {&graph.outputs, &graph.value_info}) {
    const auto found = std::ranges::find(*declarations, name, &Declaration::name);
    if (found != declarations->end()) return value_type_of(found->type);
  }
  return ElementType::kUndefined;
}

void bind_in(Graph& graph, std::span<const NamedCustomOperator> operators) {
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, [&](Graph& subgraph) { bind_in(subgraph, operators); });
    const auto found = std::ranges::find_if(operators, [&](const NamedCustomOperator& each) {
      return each.domain == node.domain && each.name == node.op_type;
    });
    if (found == operators.end()) continue;
    if (find_definition(OperatorId(node)) != nullptr) {
      fail(ErrorKind::kUnsupported, "{}: a custom operator cannot replace one of Pellucid's own",
           node.label());
    }
    CustomCall call{.definition = found->definition};
    for (const std::string& name : node.outputs) {
      call.declared_types.push_back(declared_type(graph, name));
    }
    node.custom = std::make_shared<const CustomCall>(std::move(call));
  }
}

void make_kernel_of(Node& node, const Facts& facts) {
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? nullptr : &facts.at(name));
  }
  try {
    std::vector<Fact> outputs(node.outputs.size());
    infer_custom(node, Inputs<Fact>(inputs), outputs);
    CustomCall call = *node.custom;
    call.kernel = call.definition->make_kernel(node, Inputs<Fact>(inputs), outputs);
    node.custom = std::make_shared<const CustomCall>(std::move(call));
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

bool has_custom_nodes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    bool found = node.custom != nullptr;
    for_each_subgraph(node, [&](const Graph& subgraph) { found |= has_custom_nodes(subgraph); });
    return found;
  });
}

void make_kernels_in(Graph& graph, const Facts* outer) {
  if (!has_custom_nodes(graph)) return;
  const Facts facts = infer_graph(graph, outer).facts;
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, [&](Graph& subgraph) { make_kernels_in(subgraph, &facts); });
    if (node.custom) make_kernel_of(node, facts);
  }
}

}  // namespace

const Operator& custom_call_operator() {
  static const Operator kOperator = {
      .name = "custom",
      .inputs = kAnyWithOmissions,
      .outputs = kAnyWithOmissions,
      .traits = Trait::kKeepsHalves,
      .types = kValueTypes,
      .infer = infer_custom,
      .prepare = [](const Node& node) { return node.custom->kernel; },
      .makes_outputs = true,
  };
  return kOperator;
}

void bind_custom_operators(Model& model, std::span<const NamedCustomOperator> operators) {
  if (operators.empty()) return;
  bind_in(model.graph, operators);
  for (Function& function : model.functions) bind_in(function.body, operators);
}

void make_custom_kernels(Graph& graph) { make_kernels_in(graph, nullptr); }

}  // namespace pellucid
