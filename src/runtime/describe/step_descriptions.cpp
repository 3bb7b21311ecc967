#include "runtime/describe/step_descriptions.h"

#include "ops/schema/registry.h"
#include "profile/step_kinds.h"
#include "runtime/describe/plan_memory.h"
#include "runtime/describe/step_details.h"

namespace pellucid {
namespace {

StepInfo describe_origin(const Node& node, StepKind kind, std::string kernel,
                         std::string_view provider) {
  const Origin& origin = node.origin;
  return {.name = origin.name,
          .op_type = origin.op_type,
          .domain = origin.domain,
          .node_index = origin.index,
          .source_nodes = origin.source_nodes,
          .kind = kind,
          .kernel = std::move(kernel),
          .provider = std::string(provider)};
}

TensorInfo describe_value(const Outline& plan, std::string_view name) {
  const PlannedValue& value = plan.values.at(name);
  return {value.fact.type, value.fact.shape(), static_cast<bool>(value.weight)};
}

int64_t count_flops(const Outline& plan, const Node& node) {
  int64_t flops = 0;
  for (const Node& inner : node.body) flops += count_flops(plan, inner);
  const Operator* definition = find_operator(node);
  if (definition == nullptr || definition->flops == nullptr || !node.has_output(0)) return flops;

  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? nullptr : &plan.values.at(name).fact);
  }
  std::vector<Fact> outputs;
  outputs.reserve(node.outputs.size());
  for (const std::string& name : node.outputs) {
    outputs.push_back(name.empty() ? Fact{} : plan.values.at(name).fact);
  }
  return definition->flops(node, Inputs<Fact>(inputs), outputs);
}

StepInfo describe_step(const Outline& plan, const Step& step) {
  if (is_copy(step.kind)) {
    const TensorInfo value = describe_value(plan, step.copied);
    return {.name = std::string(step.copied) + (step.kind == StepKind::kLayoutCopy ? "_layout"
                                                : step.copy_type == kCopyToHost    ? "_to_host"
                                                                                   : "_to_device"),
            .op_type = std::string(step.copy_type),
            .domain = std::string(kCopyDomain),
            .node_index = step.node != nullptr ? step.node->origin.index : 0,
            .kind = step.kind,
            .kernel = step.kernel,
            .provider = std::string(step.provider),
            .inputs = {value},
            .outputs = {value}};
  }
  const Node& node = *step.node;
  StepInfo info = describe_origin(node, step.kind, step.kernel, step.provider);
  for (const std::string& name : node.inputs) {
    if (!name.empty()) info.inputs.push_back(describe_value(plan, name));
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty()) info.outputs.push_back(describe_value(plan, name));
  }
  if (step.kind != StepKind::kPlanned) info.flops = count_flops(plan, node);
  info.executed_flops = step.executed_flops > 0 ? step.executed_flops : info.flops;
  if (info.executed_flops > 0 && computes(step.kind) && step.kind != StepKind::kReference) {
    info.arithmetic = step.arithmetic;
  }
  if (computes(step.kind)) {
    info.parts = parts_of(node, step.kind);
    describe_window(plan, node, info);
  }
  return info;
}

}  // namespace

std::vector<StepValues> values_by_step(const Outline& plan) {
  std::vector<StepValues> steps;
  steps.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    StepValues& values = steps.emplace_back();
    if (const std::string_view name = step.copied; !name.empty()) {
      values = {{name}, {{name, &plan.values.at(name).forms.at(step.form)}}};
      continue;
    }
    for (const std::string& name : step.node->inputs) {
      if (!name.empty()) values.inputs.emplace_back(name);
    }
    for (const std::string& name : step.node->outputs) {
      if (name.empty()) continue;
      const PlannedValue& value = plan.values.at(name);
      values.outputs.emplace_back(name, value.weight ? nullptr : &value.forms.front());
    }
  }
  return steps;
}

StepTable describe_steps(const Outline& plan, bool in_subgraph) {
  StepTable table;
  table.reserve(plan.steps.size());
  for (const Step& step : plan.steps) table.push_back(describe_step(plan, step));
  count_traffic(plan, table);
  count_live_memory(plan, !in_subgraph, table);
  return table;
}

StepInfo describe_awaited(const Node& node, std::span<const Tensor* const> inputs,
                          std::span<const Tensor> outputs, std::string_view provider) {
  const StepKind kind = awaited_kind(node);
  StepInfo info = describe_origin(node, kind, std::string(kernel_name_of(kind)), provider);
  for (const Tensor* input : inputs) {
    if (input != nullptr) info.inputs.push_back({input->type(), input->shape()});
  }
  for (const Tensor& output : outputs) info.outputs.push_back({output.type(), output.shape()});
  return info;
}

std::vector<DescribedStep> describe_placed_steps(const Outline& plan) {
  const std::vector<StepValues> values = values_by_step(plan);
  std::vector<DescribedStep> steps;
  steps.reserve(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    DescribedStep described{describe_step(plan, step), step.node};
    described.inputs.assign(values[i].inputs.begin(), values[i].inputs.end());
    for (const auto& [name, form] : values[i].outputs) {
      const Fact& fact = plan.values.at(name).fact;
      described.outputs.push_back({std::string(name), fact.type, fact.shape()});
      if (form != nullptr) described.outputs.back().layout = Layout{form->shape, form->strides};
    }
    steps.push_back(std::move(described));
  }
  return steps;
}

}  // namespace pellucid
