#include "ops/schema/reference_evaluator.h"

#include <unordered_map>
#include <unordered_set>

#include "core/fail.h"
#include "core/threads/checkpoint.h"
#include "ops/control/control.h"
#include "ops/schema/evaluate.h"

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

/// What outlasts an iteration of a loop. A seeded generator, for one, goes on where it stopped.
struct Prepared {
  std::unordered_map<const Graph*, std::vector<std::vector<std::string>>> last_uses;
  std::unordered_map<const Node*, Kernel> kernels;
  NodeWatcher watcher;
};

/// The live values of one graph or fused body.
class Scope final : public SubgraphRunner {
 public:
  explicit Scope(Prepared& prepared, const Scope* outer = nullptr)
      : prepared_(prepared), outer_(outer) {}

  std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) override {
    Scope inner(prepared_, this);
    if (prepared_.watcher) {
      const Origin& origin = running_->origin;
      inner.place_ =
          fmt::format("{}{} {} {}/", place_, origin.name, origin.index, subgraph_runs_++);
    }
    for (size_t i = 0; i < inputs.size(); ++i) inner.define(graph.inputs[i].name, inputs[i]);
    return inner.run(graph);
  }

  Tensor captured(const std::string& name) const override { return value(name); }

  void define(const std::string& name, Tensor value) { values_[name] = std::move(value); }

  std::vector<Tensor> run(const Graph& graph) {
    for (const Initializer& initializer : graph.initializers) {
      values_.try_emplace(initializer.name, initializer.value);
    }
    for (const Declaration& input : graph.inputs) {
      if (values_.contains(input.name)) continue;
      if (input.type.kind != ValueType::Kind::kOptional) {
        fail(ErrorKind::kInvalidArgument, "input '{}' is missing", input.name);
      }
      define(input.name, Tensor::optional({}));
    }
    std::vector<std::vector<std::string>>& finished = prepared_.last_uses[&graph];
    if (finished.empty()) finished = last_uses(graph);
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

  std::vector<Tensor> outputs_of(const Node& node) {
    if (node.is_fused()) return run_body(node);
    std::vector<const Tensor*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : &value(name));
    }
    std::vector<Tensor> outputs = evaluate(node, Inputs<Tensor>(inputs));
    if (prepared_.watcher) prepared_.watcher(node, inputs, outputs, place_);
    return outputs;
  }

  std::vector<Tensor> evaluate(const Node& node, Inputs<Tensor> inputs) {
    if (runs_subgraphs(node)) {
      running_ = &node;
      subgraph_runs_ = 0;
      return run_control(node, inputs, *this);
    }
    Kernel& kernel = prepared_.kernels[&node];
    // Prepared only once the rule has accepted the node.
    return evaluate_node(node, inputs, [&](Inputs<Tensor> arguments, std::span<Tensor> outputs) {
      if (!kernel) kernel = reference_kernel(node);
      kernel(arguments, outputs);
    });
  }

  std::vector<Tensor> run_body(const Node& node) const {
    // No outer scope: a body may read only what the fused node lists.
    Scope body(prepared_);
    body.place_ = place_;
    for (const std::string& name : node.inputs) body.define(name, value(name));
    for (const Node& part : node.body) body.run(part);
    std::vector<Tensor> outputs;
    outputs.reserve(node.outputs.size());
    for (const std::string& name : node.outputs) outputs.push_back(body.value(name));
    return outputs;
  }

  Prepared& prepared_;
  const Scope* outer_;
  std::unordered_map<std::string, Tensor> values_;
  std::string place_;
  /// The node whose subgraphs are running, and how often they have.
  const Node* running_ = nullptr;
  int64_t subgraph_runs_ = 0;
};

}  // namespace

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds) {
  return evaluate_graph(graph, feeds, nullptr);
}

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds,
                                   const NodeWatcher& watcher) {
  std::unordered_set<std::string_view> inputs;
  for (const Declaration& input : graph.inputs) inputs.insert(input.name);
  Prepared prepared{.watcher = watcher};
  Scope scope(prepared);
  for (const auto& [name, value] : feeds) {
    if (!inputs.contains(name)) fail(ErrorKind::kInvalidArgument, "there is no input '{}'", name);
    scope.define(name, value);
  }
  return scope.run(graph);
}

}  // namespace pellucid
