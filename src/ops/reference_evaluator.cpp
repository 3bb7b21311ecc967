#include "ops/reference_evaluator.h"

#include <unordered_map>
#include <unordered_set>

#include "core/checkpoint.h"
#include "core/fail.h"
#include "core/shape.h"
#include "ops/evaluate.h"

namespace pellucid {
namespace {

/// For each node, the values that nothing after it needs.
std::vector<std::vector<std::string>> last_uses(const Graph& graph) {
  std::unordered_set<std::string> needed;
  for (const Declaration& output : graph.outputs) needed.insert(output.name);
  std::vector<std::vector<std::string>> uses(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    std::vector<std::string> names = names_read(node);
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    for (std::string& name : names) {
      if (needed.insert(name).second) uses[i].push_back(std::move(name));
    }
  }
  return uses;
}

/// The live values of one graph or fused body.
class Scope {
 public:
  explicit Scope(const Scope* outer = nullptr) : outer_(outer) {}

  void define(const std::string& name, Tensor value) { values_[name] = std::move(value); }

  std::vector<Tensor> run(const Graph& graph) {
    for (const Initializer& initializer : graph.initializers) {
      values_.try_emplace(initializer.name, initializer.value);
    }
    for (const Declaration& input : graph.inputs) {
      if (!values_.contains(input.name)) {
        fail(ErrorKind::kInvalidArgument, "input '{}' is missing", input.name);
      }
    }
    const std::vector<std::vector<std::string>> finished = last_uses(graph);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      Checkpoint().pass();
      run(graph.nodes[i]);
      for (const std::string& name : finished[i]) values_.erase(name);
    }
    std::vector<Tensor> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Declaration& output : graph.outputs) outputs.push_back(value(output.name));
    return outputs;
  }

 private:
  const Tensor& value(const std::string& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto found = scope->values_.find(name);
      if (found != scope->values_.end()) return found->second;
    }
    fail(ErrorKind::kInvalidGraph, "value '{}' is read before it is defined", name);
  }

  void run(const Node& node) {
    std::vector<Tensor> outputs = outputs_of(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.has_output(i)) define(node.outputs[i], std::move(outputs[i]));
    }
  }

  std::vector<Tensor> outputs_of(const Node& node) const {
    if (node.is_fused()) return run_body(node);
    if (node.is("If")) return run_branch(node);
    std::vector<const Tensor*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : &value(name));
    }
    return evaluate_node(node, Inputs<Tensor>(inputs));
  }

  std::vector<Tensor> run_body(const Node& node) const {
    // No outer scope: a body may read only what the fused node lists.
    Scope body;
    for (const std::string& name : node.inputs) body.define(name, value(name));
    for (const Node& part : node.body) body.run(part);
    std::vector<Tensor> outputs;
    outputs.reserve(node.outputs.size());
    for (const std::string& name : node.outputs) outputs.push_back(body.value(name));
    return outputs;
  }

  std::vector<Tensor> run_branch(const Node& node) const {
    try {
      if (!node.has_input(0)) fail(ErrorKind::kInvalidGraph, "the condition is missing");
      const Tensor& condition = value(node.inputs[0]);
      if (condition.type() != ElementType::kBool || condition.size() != 1) {
        fail(ErrorKind::kRuntime, "the condition must be one bool, but is {}{}",
             name_of(condition.type()), to_string(condition.shape()));
      }
      const Graph& branch = *node.attributes.required<Subgraph>(
          condition.values<bool>()[0] ? "then_branch" : "else_branch");
      if (branch.outputs.size() != node.outputs.size()) {
        fail(ErrorKind::kInvalidGraph, "the branch has {} outputs, not {}", branch.outputs.size(),
             node.outputs.size());
      }
      return Scope(this).run(branch);
    } catch (const Error& error) {
      rethrow_in(node.label(), error);
    }
  }

  const Scope* outer_;
  std::unordered_map<std::string, Tensor> values_;
};

}  // namespace

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds) {
  std::unordered_set<std::string_view> inputs;
  for (const Declaration& input : graph.inputs) inputs.insert(input.name);
  Scope scope;
  for (const auto& [name, value] : feeds) {
    if (!inputs.contains(name)) fail(ErrorKind::kInvalidArgument, "there is no input '{}'", name);
    scope.define(name, value);
  }
  return scope.run(graph);
}

}  // namespace pellucid
