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
  if (call.kernel) {
    std::ranges::copy(call.outputs, outputs.begin());
  } else {
    std::ranges::move(call.definition->infer(node, inputs, call.outputs), outputs.begin());
  }
}

/// Never sizes, and no rank of a graph's output or of a scalar: authors are careless of those, and
/// onnxruntime lets them be.
Fact declared_fact(const Graph& graph, const std::string& name) {
  if (const auto output = std::ranges::find(graph.outputs, name, &Declaration::name);
      output != graph.outputs.end()) {
    return {.type = value_type_of(output->type)};
  }
  const auto value = std::ranges::find(graph.value_info, name, &Declaration::name);
  if (value == graph.value_info.end()) return {};
  Fact fact{.type = value_type_of(value->type)};
  if (const auto& shape = value->type.shape; shape && !shape->empty())
    fact.dims = Dims(shape->size());
  return fact;
}

/// The optimizer has relied on the ranks.
Kernel checking_ranks(Kernel kernel, std::vector<Fact> facts) {
  return [unchecked = std::move(kernel), expected = std::move(facts)](Inputs<Tensor> inputs,
                                                                      std::span<Tensor> outputs) {
    unchecked(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!expected[i].dims || outputs[i].type() == ElementType::kOptional ||
          outputs[i].rank() == expected[i].rank())
        continue;
      fail(ErrorKind::kRuntime, "output {} has rank {}, but is declared with rank {}", i,
           outputs[i].rank(), expected[i].rank());
    }
  };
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
      call.outputs.push_back(declared_fact(graph, name));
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
    CustomCall call = *node.custom;
    call.outputs = call.definition->infer(node, Inputs<Fact>(inputs), call.outputs);
    call.kernel = checking_ranks(
        call.definition->make_kernel(node, Inputs<Fact>(inputs), call.outputs), call.outputs);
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
