#include "runtime/execute/executor.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/threads/checkpoint.h"
#include "graph/subgraphs.h"
#include "ops/control/control.h"
#include "ops/schema/evaluate.h"
#include "ops/schema/registry.h"
#include "runtime/describe/plan_memory.h"
#include "runtime/describe/step_descriptions.h"
#include "runtime/execute/observed_run.h"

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

/// Adds nothing when all is on the host.
void append_to_key(const Placement& placement, PlanCache::Key& key) {
  for (size_t i = 0; i < std::max(placement.inputs.size(), placement.outputs.size()); ++i) {
    if (placement.has_input(i)) key.push_back(2 * static_cast<int64_t>(i));
    if (placement.has_output(i)) key.push_back(2 * static_cast<int64_t>(i) + 1);
  }
}

/// The position of a value among the results of a plan before a graph break, or -1.
int result_position(const Plan& plan, std::string_view name) {
  // The planner sorts them by name.
  const auto result = std::ranges::lower_bound(plan.results, name, {}, &Result::name);
  const bool is_found = result != plan.results.end() && result->name == name;
  return is_found ? static_cast<int>(result - plan.results.begin()) : -1;
}

}  // namespace

/// Runs the subgraphs of the node after a plan.
class Executor::Subgraphs final : public SubgraphRunner {
 public:
  Subgraphs(const Executor& outer, const CachedPlan& cached, std::span<const Tensor> results,
            Workspace& workspace, Watch watch)
      : outer_(outer), cached_(cached), results_(results), workspace_(workspace), watch_(watch) {
    ++watch_.depth;
  }

  std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) override {
    const GraphBreak& graph_break = cached_.graph_break();
    const GraphBreak::Entrance& entrance =
        *std::ranges::find(graph_break.subgraphs, &graph, &GraphBreak::Entrance::graph);
    Executor& inner = *entrance.executor;
    const WorkspacePool::Loan loan(*inner.workspaces_);
    Workspace& workspace = *loan;
    std::vector<const Tensor*>& arguments = workspace.next_arguments;
    arguments.assign(graph.inputs.size(), nullptr);
    for (size_t i = 0; i < inputs.size(); ++i) arguments[i] = &inputs[i];
    for (const GraphBreak::Source& source : entrance.captures)
      arguments.push_back(source.in(results_));

    std::vector<Tensor> outputs = inner.run_plans(arguments, inner.all_outputs_,
                                                  {&entrance, cached_.id()}, workspace, watch_);
    // A branch's outputs are the node's.
    if (graph_break.node->is("If")) {
      std::ranges::copy(workspace.is_original, std::back_inserter(workspace_.is_original));
    }
    return outputs;
  }

  Tensor captured(const std::string& name) const override {
    // Only inference asks, which needs no weight unpacked.
    const int position = result_position(cached_.plan(), name);
    return position >= 0 ? results_[position] : outer_.known_in(cached_.plan(), name).peek();
  }

 private:
  const Executor& outer_;
  const CachedPlan& cached_;
  std::span<const Tensor> results_;
  Workspace& workspace_;
  Watch watch_;
};

Executor::Executor(const Graph& graph, const Backend& backend, const ProgramOptions& options,
                   const GraphWeights& weights, std::vector<std::string> captures,
                   const Constants& outer)
    : graph_(graph),
      backend_(backend),
      options_(options),
      captures_(std::move(captures)),
      all_outputs_(graph.outputs.size()),
      planner_(graph, constants_,
               {.backend = backend, .options = options, .weights = weights, .kernels = kernels_}),
      plans_(kCachedShapes * (graph.nodes.size() + 1)) {
  std::iota(all_outputs_.begin(), all_outputs_.end(), 0);
  for (const Initializer& initializer : graph.initializers) {
    constants_[initializer.name] = weights.of(initializer);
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
                                  std::span<const int> outputs, Watch watch,
                                  const Placement& placement, Targets targets) {
  const TeamLease team(options_.threads);
  const WorkspacePool::Loan loan(*workspaces_);
  return run_plans(arguments, outputs, {.placement = &placement, .targets = targets}, *loan, watch);
}

void Executor::age_arenas() {
  workspaces_->age();
  for (const auto& [graph, inner] : subgraphs_) inner->age_arenas();
}

void Executor::release_arenas(Arenas arenas) {
  workspaces_->release(arenas);
  for (const auto& [graph, inner] : subgraphs_) inner->release_arenas(arenas);
}

std::vector<Tensor> Executor::run_plans(std::span<const Tensor* const> arguments,
                                        std::span<const int> outputs, Entry entry,
                                        Workspace& workspace, Watch watch) {
  const Tick start = watch.record != nullptr ? now() : 0;
  workspace.is_original.clear();
  std::shared_ptr<const CachedPlan> cached;
  std::vector<Tensor> results;
  for (;;) {
    cached = plan_for(cached.get(), entry, arguments, outputs, workspace.key, watch.record);
    const Plan& plan = cached->plan();
    run_steps(cached, arguments, plan.resume ? Targets() : entry.targets, workspace, watch);
    results = workspace.take_results(plan, arguments);
    if (!plan.resume) break;

    run_awaited(*cached, results, workspace, watch);
    workspace.next_arguments.clear();
    for (const Tensor& tensor : results) workspace.next_arguments.push_back(&tensor);
    arguments = workspace.next_arguments;
  }
  workspace.end_run();
  for (size_t i = 0; entry.entrance == nullptr && i < results.size(); ++i) {
    if (!workspace.is_original[i]) results[i] = results[i].clone();
  }
  if (watch.record != nullptr) watch.record->spans.push_back({nullptr, start, now(), watch.depth});
  return results;
}

PlanDescription Executor::describe(std::span<const Tensor* const> arguments,
                                   std::span<const int> outputs) {
  PlanCache::Key key;
  const std::shared_ptr<const CachedPlan> cached =
      plan_for(nullptr, {}, arguments, outputs, key, nullptr);
  const Plan& plan = cached->plan();
  return {describe_placed_steps(outline_of(plan)), plan.arena_bytes, plan.device_arena_bytes,
          plan.resume ? &graph_.nodes[plan.resume->node - 1] : nullptr};
}

std::shared_ptr<const CachedPlan> Executor::plan_for(const CachedPlan* previous, Entry entry,
                                                     std::span<const Tensor* const> arguments,
                                                     std::span<const int> outputs,
                                                     PlanCache::Key& key, RunRecord* record) {
  // The plan around a subgraph stands for the values that it has worked out.
  const bool is_tied = entry.entrance != nullptr && !entry.entrance->known.empty();
  key.assign({previous != nullptr ? previous->id()
              : is_tied           ? -entry.plan_id
                                  : 0,
              std::ssize(outputs)});
  key.insert(key.end(), outputs.begin(), outputs.end());
  for (const Tensor* argument : arguments) append_to_key(argument, key);
  if (entry.placement != nullptr) append_to_key(*entry.placement, key);
  if (auto cached = plans_.find(key)) return cached;

  std::unique_lock lock(device_planning_, std::defer_lock);
  if (options_.accelerator != nullptr) lock.lock();
  const Tick start = now();
  const std::shared_ptr<const Plan> plan =
      previous != nullptr ? planner_.plan(previous->plan().resume.value(), arguments)
                          : planner_.plan(first_start(entry, arguments, outputs), arguments);
  auto cached = plans_.insert(key, plan, plan->resume ? graph_break_of(*plan) : GraphBreak());
  if (record != nullptr) {
    record->planning += now() - start - plan->packing_time;
    record->packing += plan->packing_time;
  }
  return cached;
}

PlanStart Executor::first_start(Entry entry, std::span<const Tensor* const> arguments,
                                std::span<const int> outputs) const {
  PlanStart start{.requested = {outputs.begin(), outputs.end()}};
  if (entry.entrance != nullptr) start.known = entry.entrance->known;
  if (entry.placement != nullptr) start.placement = *entry.placement;
  start.arguments.assign(argument_names_.begin(), argument_names_.end());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] != nullptr) continue;
    const auto fallback = defaults_.find(argument_names_[i]);
    if (fallback != defaults_.end()) start.known.emplace_back(*fallback);
  }
  return start;
}

GraphBreak Executor::graph_break_of(const Plan& plan) const {
  const Node& node = graph_.nodes[plan.resume.value().node - 1];
  const Operator* op = find_operator(node);
  GraphBreak graph_break{&node, runs_subgraphs(node),
                         op != nullptr && op->has_kernel() && !op->makes_outputs};
  for (const std::string& name : node.inputs) graph_break.inputs.push_back(source_of(name, plan));
  if (!graph_break.runs_subgraphs) return graph_break;
  for_each_subgraph(node, [&](const Graph& graph) {
    const auto inner = subgraphs_.find(&graph);
    if (inner == subgraphs_.end()) return;
    GraphBreak::Entrance entrance{&graph, inner->second.get()};
    for (const std::string& name :
         std::span(inner->second->argument_names_).subspan(graph.inputs.size())) {
      const int position = result_position(plan, name);
      entrance.captures.push_back({position});
      if (position < 0) entrance.known.emplace_back(name, known_in(plan, name));
    }
    graph_break.subgraphs.push_back(std::move(entrance));
  });
  return graph_break;
}

const Weight& Executor::known_in(const Plan& plan, std::string_view name) const {
  const auto& known = plan.resume.value().known;
  const auto found =
      std::ranges::lower_bound(known, name, {}, [](const auto& each) { return each.first; });
  return found != known.end() && found->first == name ? found->second : constants_.at(name);
}

GraphBreak::Source Executor::source_of(std::string_view name, const Plan& plan) const {
  if (name.empty()) return {};
  const int position = result_position(plan, name);
  if (position >= 0) return {position};
  return {.known = known_in(plan, name).plain()};
}

void Executor::run_steps(const std::shared_ptr<const CachedPlan>& cached,
                         std::span<const Tensor* const> arguments, Targets targets,
                         Workspace& workspace, Watch watch) const {
  const Plan& plan = cached->plan();
  DeviceWorkspace* device =
      plan.skeleton->uses_device ? &workspace.on(*options_.accelerator) : nullptr;
  const Frame frame{workspace.bind(plan, arguments, targets), options_.threads};
  if (watch.observer != nullptr) return run_observed(plan, frame, device, *watch.observer);
  const Checkpoint checkpoint;
  const auto perform = [&](size_t i) {
    // Streaming the weights has pushed the actions out of the cache.
    if (i + 2 < plan.actions.size()) __builtin_prefetch(plan.actions[i + 2].action);
    checkpoint.pass();
    plan.actions[i](frame);
  };
  if (watch.record == nullptr) {
    if (device != nullptr) return device->run(cached, frame);
    for (size_t i = 0; i < plan.actions.size(); ++i) perform(i);
    return;
  }
  const StepTable& table = *watch.record->tables.emplace_back(
      cached->step_table(watch.depth > 0, watch.record->describing));
  const std::span<const size_t> ends = cached->step_ends();
  if (device != nullptr) {
    const std::vector<Tick> moments = device->run_timed(plan, ends, frame);
    for (size_t i = 0; i < ends.size(); ++i) {
      watch.record->spans.push_back({&table[i], moments[i], moments[i + 1], watch.depth});
    }
    return;
  }
  // One clock reading a step: each starts where the one before ends.
  const size_t first = watch.record->spans.size();
  watch.record->spans.resize(first + ends.size() + 1);
  watch.record->spans.pop_back();  // Leaves room for the graph's own span.
  size_t action = 0;
  Tick start = now();
  for (size_t i = 0; i < ends.size(); ++i) {
    while (action < ends[i]) perform(action++);
    const Tick end = now();
    watch.record->spans[first + i] = {&table[i], start, end, watch.depth};
    start = end;
  }
}

void Executor::run_awaited(const CachedPlan& cached, std::vector<Tensor>& results,
                           Workspace& workspace, Watch watch) {
  const Tick start = watch.record != nullptr ? now() : 0;
  Checkpoint().pass();
  const GraphBreak& graph_break = cached.graph_break();
  const Node& node = *graph_break.node;
  std::vector<const Tensor*>& inputs = workspace.inputs;
  inputs.clear();
  for (const GraphBreak::Source& source : graph_break.inputs) inputs.push_back(source.in(results));

  std::vector<Tensor> outputs;
  if (graph_break.runs_subgraphs) {
    Subgraphs subgraphs(*this, cached, results, workspace, watch);
    outputs = run_control(node, Inputs<Tensor>(inputs), subgraphs);
  } else {
    outputs = run_kernels(node, Inputs<Tensor>(inputs));
  }
  if (watch.record != nullptr) {
    const Tick end = now();
    StepTable steps(1);
    steps[0] = describe_awaited(node, inputs, outputs, backend_.provider());
    steps[0].memory = awaited_memory(cached.plan().resume.value(), results, outputs);
    const StepTable& table =
        *watch.record->tables.emplace_back(std::make_shared<const StepTable>(std::move(steps)));
    watch.record->spans.push_back({table.data(), start, end, watch.depth});
  }
  if (watch.observer != nullptr) (*watch.observer)(observe_awaited(node, inputs, outputs));

  for (Tensor& output : outputs) {
    if (workspace.is_original.size() == results.size()) {
      workspace.is_original.push_back(graph_break.allocates_outputs &&
                                      !kObjectTypes.contains(output.type()));
    }
    results.push_back(std::move(output));
  }
}

std::vector<Tensor> Executor::run_kernels(const Node& node, Inputs<Tensor> inputs) {
  if (!node.is_fused()) return evaluate_node(node, inputs, kernels_.of(node));

  std::unordered_map<std::string_view, Tensor> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.has_input(i)) values[node.inputs[i]] = inputs[i];
  }
  for (const Node& inner : node.body) {
    Checkpoint().pass();
    std::vector<const Tensor*> read(inner.inputs.size());
    for (size_t i = 0; i < read.size(); ++i) {
      if (inner.has_input(i)) read[i] = &values.at(inner.inputs[i]);
    }
    std::vector<Tensor> written = run_kernels(inner, Inputs<Tensor>(read));
    for (size_t i = 0; i < written.size(); ++i) values[inner.outputs[i]] = std::move(written[i]);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(node.outputs.size());
  for (const std::string& name : node.outputs) outputs.push_back(values.at(name));
  return outputs;
}

}  // namespace pellucid
