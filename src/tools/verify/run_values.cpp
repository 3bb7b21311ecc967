#include "tools/verify/run_values.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "graph/subgraphs.h"
#include "ops/quantized/quantized_gemm.h"
#include "ops/schema/attribute_schema.h"
#include "session/signature.h"
#include "tools/verify/graph_values.h"

namespace pellucid {
namespace {

/// More than a scale or zero point for each channel has.
constexpr int64_t kMostParameters = 1 << 16;

/// What gives a quantized value its meaning.
struct Scaling {
  /// A DequantizeLinear, whose inputs are the value, its scale and its zero point.
  Node dequantize;
  std::vector<std::string> aliases;
};

using Scalings = std::unordered_map<std::string, Scaling>;

void collect_scalings(const std::vector<Node>& nodes, Scalings& scalings) {
  for (const Node& node : nodes) {
    collect_scalings(node.body, scalings);
    for_each_subgraph(node, [&](const Graph& graph) { collect_scalings(graph.nodes, scalings); });
    const auto input = [&](size_t i) { return node.has_input(i) ? node.inputs[i] : ""; };
    const auto add = [&](std::vector<std::string> operands, const std::string& alias = "") {
      if (operands[1].empty()) return;
      const auto [entry, is_new] = scalings.try_emplace(operands[0]);
      auto& [dequantize, aliases] = entry->second;
      if (!alias.empty()) aliases.push_back(alias);
      if (!is_new) return;
      dequantize = plain_node("DequantizeLinear", 3);
      dequantize.inputs = std::move(operands);
      for (const char* name : {"axis", "block_size"}) {
        if (node.attributes.has(name))
          dequantize.attributes.set(name, attribute<int64_t>(node, name));
      }
    };
    if (node.is("QuantizeLinear")) add({node.outputs[0], input(1), input(2)}, input(0));
    if (node.is("DequantizeLinear")) add({input(0), input(1), input(2)}, node.outputs[0]);
    if (const QuantizedGemmForm* form = quantized_gemm_form(node)) {
      const QuantizedInputs& a = form->factors[0];
      add({input(a.values), input(a.scale), input(a.zero_point)});
      add({node.outputs[0], input(form->result.scale), input(form->result.zero_point)});
    }
  }
}

void dequantize(RunValue& value, const Scaling& scaling, const Values& parameters) {
  std::vector<Tensor> operands{std::exchange(value.numbers, {})};
  for (const std::string& name : std::span(scaling.dequantize.inputs).subspan(1)) {
    if (!name.empty() && !parameters.contains(name)) return;
    if (!name.empty()) operands.push_back(parameters.at(name));
  }
  Node node = scaling.dequantize;
  node.inputs.resize(operands.size());
  unless_refused([&] { value.numbers = evaluate_with(node, operands).front(); });
  value.aliases = scaling.aliases;
  // The custom of quantizers that write QLinear operators.
  constexpr std::string_view kSuffix = "_quantized";
  if (value.name.ends_with(kSuffix)) {
    value.aliases.push_back(value.name.substr(0, value.name.size() - kSuffix.size()));
  }
}

}  // namespace

RunValues observe_values(const Program& program, const Feeds& feeds) {
  const Graph& graph = program.structure();
  RunValues values;
  Values parameters;
  std::unordered_set<std::string> seen;
  run_observed(program, feeds, [&](const ObservedStep& step) {
    if (is_copy(step.kind) || step.kind == StepKind::kPlanned) return;
    std::vector<std::string> inputs;
    for (const auto& [name, tensor] : step.inputs) {
      inputs.emplace_back(name);
      if (tensor.size() <= kMostParameters) parameters.try_emplace(inputs.back(), tensor);
    }
    for (const auto& [name, tensor] : step.outputs) {
      if (!seen.emplace(name).second) continue;
      const bool is_output = std::ranges::count(graph.outputs, name, &Declaration::name) > 0;
      values.push_back({.name = std::string(name),
                        .numbers = step.kind != StepKind::kView || is_output ? tensor : Tensor(),
                        .node = step.node->origin.name,
                        .op_type = step.node->origin.op_type,
                        .inputs = inputs,
                        .arithmetic = step.arithmetic});
    }
  });

  Scalings scalings;
  collect_scalings(graph.nodes, scalings);
  for (RunValue& value : values) {
    if (value.numbers.type() != ElementType::kUndefined && scalings.contains(value.name)) {
      dequantize(value, scalings.at(value.name), parameters);
    }
    const bool is_real = (kFloats + kHalfTypes).kSet.contains(value.numbers.type());
    value.numbers = is_real ? convert(value.numbers, ElementType::kFloat32) : Tensor();
  }
  return values;
}

std::vector<Tensor> run_observed(const Program& program, const Feeds& feeds,
                                 const StepObserver& observer) {
  const Signature signature(program.structure());
  return program.run_observed(signature.bind(feeds), signature.all_output_positions(), observer);
}

}  // namespace pellucid
