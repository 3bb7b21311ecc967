#include "runtime/executor.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/checkpoint.h"
#include "core/fail.h"
#include "ops/evaluate.h"
#include "runtime/observed_run.h"
#include "runtime/plan_memory.h"
#include "runtime/step_descriptions.h"

namespace pellucid {
namespace {

// About this many sets of input shapes keep their plans.
constexpr size_t kCachedShapes = 64;

void append_to_key(const Tensor* tensor, PlanCache::Key& key) {
  key.push_back(tensor == nullptr ? -1 : static_cast<int>(tensor->type()));
  if (tensor == nullptr) return;
  key.push_back(tensor->rank());
  key.insert(key.end(), tensor->shape().begin(), tensor->shape().end());
}

}  // namespace

Executor::Executor(const Graph& graph, const Backend& backend, const ProgramOptions& options,
                   WeightCache& weights, std::vector<std::string> captures, const Constants& outer)
    : graph_(graph),
      backend_(backend),
      options_(options),
      captures_(std::move(captures)),
      planner_(graph, {backend, options, constants_, weights, kernels_}),
      plans_(kCachedShapes * (graph.nodes.size() + 1)) {
  for (const Initializer& initializer : graph.initializers) {
    constants_[initializer.name] = initializer.value;
  }
  for (const Declaration& input : graph.inputs) {
    argument_names_.push_back(input.name);
    if (auto overridable = constants_.extract(input.name)) defaults_.insert(std::move(overridable));
  }
  for (const std::string& name : captures_) {
    if (const auto constant = outer.find(name); constant != outer.end()) {
      constants_[name] = constant->second;
    } else {
      argument_names_.push_back(name);
    }
  }
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.value);
      if (subgraph == nullptr) continue;
      subgraphs_[subgraph->get()] =
          std::make_unique<Executor>(**subgraph, backend, options, weights,
                                     captured_names({.attributes = {attribute}}), constants_);
    }
  }
}

std::vector<Tensor> Executor::run(std::span<const Tensor* const> arguments,
                                  std::span<const int> outputs, Watch watch) {
  const Tick start = watch.record != nullptr ? now() : 0;
  const WorkspacePool::Loan loan(workspaces_);
  Workspace& workspace = *loan;

  std::shared_ptr<const CachedPlan> cached;
  std::vector<Tensor> results;
  std::vector<const Tensor*> carried;
  for (;;) {
    cached = plan_for(cached.get(), arguments, outputs, workspace.key, watch.record);
    const Plan& plan = cached->plan();
    run_steps(*cached, {workspace.bind(plan, arguments), options_.threads}, watch);
    results = workspace.take_results(plan, arguments, plan.resume.has_value());
    if (!plan.resume) break;

    for (Tensor& output : run_awaited(*plan.resume, results, watch)) {
      results.push_back(std::move(output));
    }
    carried.clear();
    for (const Tensor& tensor : results) carried.push_back(&tensor);
    arguments = carried;
  }
  if (watch.record != nullptr) watch.record->spans.push_back({nullptr, start, now(), watch.depth});
  return results;
}

PlanDescription Executor::describe(std::span<const Tensor* const> arguments,
                                   std::span<const int> outputs) {
  PlanCache::Key key;
  const std::shared_ptr<const CachedPlan> cached =
      plan_for(nullptr, arguments, outputs, key, nullptr);
  const Plan& plan = cached->plan();
  return {describe_placed_steps(plan, backend_.provider()), plan.arena_bytes,
          plan.resume ? &graph_.nodes[plan.resume->node - 1] : nullptr};
}

std::shared_ptr<const CachedPlan> Executor::plan_for(const CachedPlan* previous,
                                                     std::span<const Tensor* const> arguments,
                                                     std::span<const int> outputs,
                                                     PlanCache::Key& key, RunRecord* record) {
  key.assign({previous != nullptr ? previous->id() : 0, std::ssize(outputs)});
  key.insert(key.end(), outputs.begin(), outputs.end());
  for (const Tensor* argument : arguments) append_to_key(argument, key);
  if (auto cached = plans_.find(key)) return cached;

  // Runs whose plans exist go on meanwhile.
  const std::lock_guard lock(planning_);
  if (auto cached = plans_.find(key)) return cached;
  const Tick start = now();
  Plan plan = previous != nullptr ? planner_.plan(previous->plan().resume.value(), arguments)
                                  : planner_.plan(first_start(arguments, outputs), arguments);
  if (record != nullptr) {
    record->planning += now() - start - plan.packing_time;
    record->packing += plan.packing_time;
  }
  return plans_.insert(key, std::move(plan));
}

PlanStart Executor::first_start(std::span<const Tensor* const> arguments,
                                std::span<const int> outputs) const {
  PlanStart start = planner_.start(outputs);
  start.arguments.assign(argument_names_.begin(), argument_names_.end());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] != nullptr) continue;
    const auto fallback = defaults_.find(argument_names_[i]);
    if (fallback != defaults_.end()) start.known.emplace_back(*fallback);
  }
  return start;
}

void Executor::run_steps(const CachedPlan& cached, const Frame& frame, Watch watch) const {
  const Plan& plan = cached.plan();
  if (watch.observer != nullptr) return run_observed(plan, frame, *watch.observer);
  const Checkpoint checkpoint;
  const auto perform = [&](const Action& action) {
    checkpoint.pass();
    action(frame);
  };
  if (watch.record == nullptr) {
    for (const Action& action : plan.actions) perform(action);
    return;
  }
  const StepTable& table =
      *watch.record->tables.emplace_back(cached.step_table(backend_.provider(), watch.depth > 0));
  // One clock reading a step: each starts where the one before ends.
  const size_t first = watch.record->spans.size();
  watch.record->spans.resize(first + plan.steps.size() + 1);
  watch.record->spans.pop_back();  // Leaves room for the graph's own span.
  size_t action = 0;
  Tick start = now();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    while (action < plan.steps[i].actions_end) perform(plan.actions[action++]);
    const Tick end = now();
    watch.record->spans[first + i] = {&table[i], start, end, watch.depth};
    start = end;
  }
}

std::vector<Tensor> Executor::run_awaited(const PlanStart& resume, std::span<const Tensor> carried,
                                          Watch watch) {
  const Tick start = watch.record != nullptr ? now() : 0;
  const Node& node = graph_.nodes[resume.node - 1];
  Scope scope;
  for (size_t i = 0; i < carried.size(); ++i) scope[resume.arguments[i]] = &carried[i];
  for (const auto& [name, tensor] : resume.known) scope[name] = &tensor;

  std::vector<Tensor> outputs = run_node(node, scope, watch);
  if (watch.record != nullptr) {
    const Tick end = now();
    StepTable steps(1);
    steps[0] = describe_awaited(node, look_up(node.inputs, scope), outputs, backend_.provider());
    steps[0].memory = awaited_memory(resume, carried, outputs);
    const StepTable& table =
        *watch.record->tables.emplace_back(std::make_shared<const StepTable>(std::move(steps)));
    watch.record->spans.push_back({table.data(), start, end, watch.depth});
  }
  if (watch.observer != nullptr) {
    (*watch.observer)(observe_awaited(node, look_up(node.inputs, scope), outputs));
  }
  return outputs;
}

std::vector<Tensor> Executor::run_node(const Node& node, Scope& scope, Watch watch) {
  Checkpoint().pass();
  if (node.is("If")) return run_if(node, scope, watch);
  if (!node.is_fused()) {
    return evaluate_node(node, Inputs<Tensor>(look_up(node.inputs, scope)), kernels_.of(node));
  }

  std::deque<Tensor> inner_values;
  for (const Node& inner : node.body) {
    std::vector<Tensor> outputs = run_node(inner, scope, watch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      scope[inner.outputs[i]] = &inner_values.emplace_back(std::move(outputs[i]));
    }
  }
  std::vector<Tensor> outputs;
  for (const Tensor* output : look_up(node.outputs, scope)) outputs.push_back(*output);
  return outputs;
}

std::vector<Tensor> Executor::run_if(const Node& node, const Scope& scope, Watch watch) {
  try {
    const Tensor& condition = *look_up(node.inputs, scope).front();
    if (condition.size() != 1) {
      fail(ErrorKind::kRuntime, "the condition has {} elements instead of one", condition.size());
    }
    const char* taken = condition.values<bool>().front() ? "then_branch" : "else_branch";
    Executor& branch = *subgraphs_.at(node.attributes.required<Subgraph>(taken).get());
    if (branch.graph_.outputs.size() != node.outputs.size() || !branch.graph_.inputs.empty()) {
      fail(ErrorKind::kInvalidGraph, "{} must have no inputs and {} outputs", taken,
           node.outputs.size());
    }
    std::vector<int> outputs(node.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    ++watch.depth;
    return branch.run(look_up(branch.argument_names_, scope), outputs, watch);
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

std::vector<const Tensor*> Executor::look_up(std::span<const std::string> names,
                                             const Scope& scope) const {
  std::vector<const Tensor*> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) {
    const auto found = scope.find(name);
    tensors.push_back(name.empty()           ? nullptr
                      : found != scope.end() ? found->second
                                             : &constants_.at(name));
  }
  return tensors;
}

}  // namespace pellucid
