#include "ops/shapes/inference.h"

#include <algorithm>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/string_memory.h"
#include "graph/subgraphs.h"
#include "ops/control/control.h"
#include "ops/control/control_inference.h"
#include "ops/schema/apply.h"
#include "ops/schema/registry.h"
#include "ops/shapes/container_facts.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// Enough for any shape arithmetic, and too little to slow planning down.
constexpr int64_t kMostEvaluatedElements = 1024;
constexpr int64_t kMostEvaluatedFlops = int64_t{1} << 17;
constexpr size_t kMostEvaluatedCharacters = 4096;

void promote_elements(Fact& fact) {
  if (!fact.elements || !fact.is_concrete()) return;
  if (const std::optional<Shape> numbers = to_numbers(*fact.elements)) {
    fact.value = convert(Tensor::of(fact.shape(), *numbers), fact.type);
    fact.elements.reset();
  }
}

bool is_worth_evaluating(const Operator& op, const Node& node, Inputs<Fact> inputs,
                         std::span<const Fact> outputs) {
  if (!op.is_foldable(node)) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact* input = inputs.find(i);
    if (input == nullptr) continue;
    if (!input->value) return false;
    if (op.flops != nullptr && input->value->size() > kMostEvaluatedElements) return false;
    if (character_count(*input->value) > kMostEvaluatedCharacters) return false;
  }
  bool any_unknown = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Fact& output = outputs[i];
    if (output.is_concrete() ? size_of(output) > kMostEvaluatedElements : node.has_output(i)) {
      return false;
    }
    any_unknown |= node.has_output(i) && !output.value;
  }
  return any_unknown && flops_of(op, node, inputs, outputs) <= kMostEvaluatedFlops;
}

/// Nothing when the kernel refuses the values: only a run that reaches the node may report that.
std::optional<std::vector<Tensor>> try_kernel(const Operator& op, const Node& node,
                                              Inputs<Fact> inputs, std::span<const Fact> outputs) {
  std::vector<const Tensor*> values(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Fact* input = inputs.find(i); input != nullptr && input->value) {
      values[i] = &*input->value;
    }
  }
  try {
    std::vector<Tensor> results = allocate_outputs(node, outputs);
    bind_kernel(op, node)(Inputs<Tensor>(values), results);
    return results;
  } catch (const Error&) {
    return std::nullopt;
  }
}

int64_t count_symbols(const Fact& fact) {
  int64_t count = fact.item ? count_symbols(*fact.item) : 0;
  for (const std::optional<Dims>* dims : {&fact.dims, &fact.elements}) {
    if (!dims->has_value()) continue;
    for (const Dim dim : **dims) {
      if (dim.is_symbol()) count = std::max(count, dim.symbol_id() + 1);
    }
  }
  return count;
}

/// Without any size.
Fact declared_types(const ValueType& type) {
  if (type.kind == ValueType::Kind::kTensor) return {.type = type.element};
  if (!kContainers.contains(value_type_of(type))) return {};
  return Fact::container(value_type_of(type), declared_types(type.content.at(0)));
}

/// Under this key, a graph's facts tell what holds for the input `name` of any of its subgraphs.
std::string subgraph_input_key(const std::string& name) { return '\0' + name; }

class GraphInference {
 public:
  /// With `given`, for the first inputs of a subgraph that lies in so many `loops`.
  GraphInference(const Graph& graph, const Facts* outer, bool names_sizes,
                 std::optional<std::span<const Fact>> given = std::nullopt, int loops = 0)
      : outer_(outer), names_sizes_(names_sizes), loops_(loops) {
    for (const Initializer& initializer : graph.initializers) {
      result_.facts[initializer.name] = Fact::of(initializer.value);
    }
    if (given) {
      for (size_t i = 0; i < given->size(); ++i) define_input(graph.inputs[i], (*given)[i]);
    } else if (outer != nullptr) {
      define_subgraph_inputs(graph);
    } else {
      for (const Declaration& input : graph.inputs)
        result_.facts[input.name] = declared(input.type);
    }
    for (const Node& node : graph.nodes) visit(node);
    for (const Declaration& output : graph.outputs) fact_of(output.name);
  }

  GraphFacts take() { return std::move(result_); }

 private:
  Dim new_symbol(const std::string& name) {
    result_.symbol_names.push_back(name);
    return Dim::symbol(std::ssize(result_.symbol_names) - 1);
  }

  void name_sizes(Fact& fact) {
    if (!fact.dims) return;
    for (Dim& dim : *fact.dims) {
      if (dim.is_unknown()) dim = new_symbol("");
    }
  }

  Fact declared(const ValueType& type) {
    // Each item of a container may have sizes of its own, so they get no symbols.
    if (type.kind != ValueType::Kind::kTensor || !type.shape) return declared_types(type);
    Dims dims;
    for (const Dimension& dimension : *type.shape) {
      const bool is_fixed = dimension.size && *dimension.size >= 0;
      dims.push_back(is_fixed ? Dim(*dimension.size) : new_symbol(dimension.name));
    }
    return {.type = type.element, .dims = std::move(dims)};
  }

  /// Nothing holds a subgraph's inputs to their declared shapes, so those are never used.
  Fact& define_input(const Declaration& input, const Fact& known) {
    const bool is_typed = known.type != ElementType::kUndefined;
    return result_.facts[input.name] = is_typed ? known : declared_types(input.type);
  }

  void define_subgraph_inputs(const Graph& graph) {
    if (graph.inputs.empty() && !names_sizes_) return;
    // The symbols that come in from the graphs around this one are taken. To look at all of theirs
    // would take quadratic time in a graph of many loops.
    int64_t taken = 0;
    const auto take_from = [&](const std::string& name) {
      const auto found = outer_->find(name);
      if (found != outer_->end()) taken = std::max(taken, count_symbols(found->second));
    };
    for (const Declaration& input : graph.inputs) take_from(subgraph_input_key(input.name));
    for (const Declaration& output : graph.outputs) take_from(output.name);
    for (const Node& node : graph.nodes) std::ranges::for_each(names_read(node), take_from);
    result_.symbol_names.resize(taken);
    for (const Declaration& input : graph.inputs) {
      const auto known = outer_->find(subgraph_input_key(input.name));
      name_sizes(define_input(input, known != outer_->end() ? known->second : Fact{}));
    }
  }

  /// Subgraphs side by side may give their inputs the same names.
  void record_subgraph_inputs(const Node& node, std::span<const Fact> facts) {
    for_each_subgraph(node, [&](const Graph& graph) {
      for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Fact fact = i < facts.size() ? form_of(facts[i]) : Fact{};
        const auto [entry, is_new] =
            result_.facts.try_emplace(subgraph_input_key(graph.inputs[i].name), fact);
        if (is_new) continue;
        const bool is_alike = same_form(types_of(entry->second), types_of(fact));
        entry->second = is_alike ? either(entry->second, fact, "the inputs have") : Fact{};
      }
    });
  }

  const Fact& fact_of(const std::string& name) {
    const auto [entry, is_new] = result_.facts.try_emplace(name);
    if (is_new && outer_ != nullptr) {
      if (const auto found = outer_->find(name); found != outer_->end()) {
        entry->second = found->second;
      }
    }
    return entry->second;
  }

  void visit(const Node& node) {
    for (const Node& member : node.body) visit(member);
    if (node.is_fused()) return;

    std::vector<const Fact*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.has_input(i)) inputs[i] = &fact_of(node.inputs[i]);
    }
    for (const std::string& name : captured_names(node)) fact_of(name);

    std::vector<Fact> outputs(node.outputs.size());
    std::vector<Fact> body_inputs;
    try {
      outputs = infer_node(node, Inputs<Fact>(inputs));
      if (runs_subgraphs(node)) {
        ControlFacts inside = infer_control(node, Inputs<Fact>(inputs), result_.facts, loops_);
        outputs = std::move(inside.outputs);
        body_inputs = std::move(inside.body_inputs);
      }
    } catch (const Error& error) {
      // The optimizer, which names sizes, leaves alone what cannot run.
      const bool unsupported = error.kind() == ErrorKind::kUnsupported;
      if (outer_ == nullptr && !(unsupported && names_sizes_)) {
        throw Error(unsupported ? error.kind() : ErrorKind::kInvalidGraph, error.what());
      }
    }
    record_subgraph_inputs(node, body_inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (names_sizes_) name_sizes(outputs[i]);
      if (node.has_output(i)) result_.facts[node.outputs[i]] = std::move(outputs[i]);
    }
  }

  const Facts* outer_;
  bool names_sizes_;
  int loops_;
  GraphFacts result_;
};

}  // namespace

std::vector<Fact> infer_node(const Node& node, Inputs<Fact> inputs) {
  const Operator* op = find_operator(node);
  if (op == nullptr) return std::vector<Fact>(node.outputs.size());
  try {
    std::vector<Fact> outputs = apply_rule(*op, node, inputs);
    for (Fact& output : outputs) promote_elements(output);
    if (!is_worth_evaluating(*op, node, inputs, outputs)) return outputs;
    if (const auto results = try_kernel(*op, node, inputs, outputs)) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.has_output(i)) outputs[i] = Fact::of((*results)[i]);
      }
    }
    return outputs;
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

GraphFacts infer_graph(const Graph& graph, const Facts* outer) {
  return GraphInference(graph, outer, false).take();
}

std::vector<Fact> infer_subgraph(const Graph& graph, std::span<const Fact> inputs,
                                 const Facts& outer, int loops) {
  const Facts facts = GraphInference(graph, &outer, false, inputs, loops).take().facts;
  std::vector<Fact> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Declaration& output : graph.outputs) outputs.push_back(facts.at(output.name));
  return outputs;
}

GraphFacts infer_graph_naming_sizes(const Graph& graph, const Facts* outer) {
  return GraphInference(graph, outer, true).take();
}

}  // namespace pellucid
