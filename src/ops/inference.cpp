#include "ops/inference.h"

#include <algorithm>

#include "core/convert.h"
#include "core/fail.h"
#include "ops/apply.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

/// Enough for any shape arithmetic, and too little to slow planning down.
constexpr int64_t kMostEvaluatedElements = 1024;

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
  }
  bool any_unknown = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Fact& output = outputs[i];
    if (output.is_concrete() ? size_of(output) > kMostEvaluatedElements : node.has_output(i)) {
      return false;
    }
    any_unknown |= node.has_output(i) && !output.value;
  }
  return any_unknown;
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

/// What holds whichever of the two is the case. A branch of unknown type adds nothing, as both
/// must have the same.
Fact either(const Fact& a, const Fact& b) {
  const bool both_typed = a.type != ElementType::kUndefined && b.type != ElementType::kUndefined;
  if (both_typed && a.type != b.type) {
    fail(ErrorKind::kInvalidGraph, "the branches give an output different types: {} and {}",
         name_of(a.type), name_of(b.type));
  }
  Fact result{.type = a.type == ElementType::kUndefined ? b.type : a.type};
  if (a.dims && b.dims && a.rank() == b.rank()) {
    Dims dims(a.rank());
    std::ranges::transform(*a.dims, *b.dims, dims.begin(),
                           [](Dim x, Dim y) { return x.same_as(y) ? x : Dim(); });
    result.dims = std::move(dims);
  }
  return result;
}

size_t count_symbols(const Facts& facts) {
  int64_t count = 0;
  for (const auto& [name, fact] : facts) {
    for (const std::optional<Dims>* dims : {&fact.dims, &fact.elements}) {
      if (!dims->has_value()) continue;
      for (const Dim dim : **dims) {
        if (dim.is_symbol()) count = std::max(count, dim.symbol_id() + 1);
      }
    }
  }
  return count;
}

class GraphInference {
 public:
  GraphInference(const Graph& graph, const Facts* outer, bool names_sizes)
      : outer_(outer), names_sizes_(names_sizes) {
    for (const Initializer& initializer : graph.initializers) {
      result_.facts[initializer.name] = Fact::of(initializer.value);
    }
    // The symbols of the graphs around this one are taken.
    if (outer != nullptr && !graph.inputs.empty()) {
      result_.symbol_names.resize(count_symbols(*outer));
    }
    for (const Declaration& input : graph.inputs) result_.facts[input.name] = declared(input.type);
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
    using Kind = ValueType::Kind;
    if (type.kind == Kind::kSequence || type.kind == Kind::kOptional || type.kind == Kind::kMap) {
      // Each item may have sizes of its own, so they get no symbols.
      return Fact::container(value_type_of(type), {.type = value_type_of(type.content.at(0))});
    }
    if (type.kind != Kind::kTensor) return {};
    if (!type.shape) return {.type = type.element};
    Dims dims;
    for (const Dimension& dimension : *type.shape) {
      const bool is_fixed = dimension.size && *dimension.size >= 0;
      dims.push_back(is_fixed ? Dim(*dimension.size) : new_symbol(dimension.name));
    }
    return {.type = type.element, .dims = std::move(dims)};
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
    try {
      outputs = infer_node(node, Inputs<Fact>(inputs));
      if (node.is("If") && find_operator(node) != nullptr &&
          inputs[0]->type != ElementType::kUndefined) {
        infer_branches(node, *inputs[0], outputs);
      }
    } catch (const Error& error) {
      // The optimizer, which names sizes, leaves alone what cannot run.
      const bool unsupported = error.kind() == ErrorKind::kUnsupported;
      if (outer_ == nullptr && !(unsupported && names_sizes_)) {
        throw Error(unsupported ? error.kind() : ErrorKind::kInvalidGraph, error.what());
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (names_sizes_) name_sizes(outputs[i]);
      if (node.has_output(i)) result_.facts[node.outputs[i]] = std::move(outputs[i]);
    }
  }

  /// For an If that its rule has accepted.
  void infer_branches(const Node& node, const Fact& condition, std::vector<Fact>& outputs) const {
    if (condition.value) {
      const bool taken = condition.value->values<bool>()[0];
      outputs = branch_outputs(node, taken ? "then_branch" : "else_branch");
      // The If's outputs are values of their own, made when it runs.
      for (Fact& output : outputs) output = {.type = output.type, .dims = output.dims};
      return;
    }
    const std::vector<Fact> then_facts = branch_outputs(node, "then_branch");
    const std::vector<Fact> else_facts = branch_outputs(node, "else_branch");
    try {
      std::ranges::transform(then_facts, else_facts, outputs.begin(), either);
    } catch (const Error& error) {
      rethrow_in(node.label(), error);
    }
  }

  std::vector<Fact> branch_outputs(const Node& node, std::string_view name) const {
    const Graph& branch = *node.attributes.required<Subgraph>(name);
    const Facts facts = infer_graph(branch, &result_.facts).facts;
    std::vector<Fact> outputs;
    outputs.reserve(branch.outputs.size());
    for (const Declaration& output : branch.outputs) outputs.push_back(facts.at(output.name));
    return outputs;
  }

  const Facts* outer_;
  bool names_sizes_;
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

GraphFacts infer_graph_naming_sizes(const Graph& graph) {
  return GraphInference(graph, nullptr, true).take();
}

}  // namespace pellucid
