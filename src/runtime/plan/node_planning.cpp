#include "runtime/plan/node_planning.h"

#include <algorithm>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "ops/control/control_forms.h"
#include "ops/control/loops.h"
#include "ops/schema/registry.h"
#include "ops/shapes/inference.h"
#include "runtime/plan/concat_parts.h"
#include "runtime/plan/kernel_cache.h"
#include "runtime/plan/views.h"

namespace pellucid {
namespace {

bool infer(const Node& node, PlanBuilder& builder);

bool is_plannable(const Fact& fact) {
  return fact.is_concrete() && (fact.value || !kObjectTypes.contains(fact.type));
}

const Graph& taken_branch(const Node& node, PlanBuilder& builder) {
  return branch_of(node, truth_of(*builder.constant(node.inputs[0])));
}

/// Where shapes decide an If, its branch becomes part of the plan, unless it needs a graph break.
bool infer_branch(const Node& node, PlanBuilder& builder) {
  if (!builder.options().tune || !node.has_input(0) ||
      builder.constant(node.inputs[0]) == nullptr) {
    return false;
  }
  try {
    const Graph& branch = taken_branch(node, builder);
    // Another branch may have used the same names.
    bool clashes = false;
    for_each_definition(
        branch, [&](const std::string& name) { clashes |= builder.values().contains(name); });
    if (clashes) return false;
    builder.add_branch(branch);
    builder.keep_private();
    for (const Initializer& each : branch.initializers) {
      builder.define(each.name, builder.context().weights.of(each));
    }
    for (const Node& inner : branch.nodes) {
      if (!infer(inner, builder)) return false;
    }
    for (const Declaration& output : branch.outputs) {
      if (!is_plannable(builder.fact(output.name))) return false;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.has_output(i)) continue;
      const std::string& inner = branch.outputs[i].name;
      builder.define(node.outputs[i], builder.fact(inner), builder.weight(inner));
    }
    return true;
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

/// The weight that a node's known output is already, if any: a Constant's own, or the input that
/// a Reshape passes on. Its packed forms are then shared with other plans.
Weight existing_weight(const Node& node, Inputs<Fact> inputs, const Fact& output,
                       PlanBuilder& builder) {
  if (!output.value) return {};
  const Tensor& value = *output.value;
  if (node.inputs.empty()) return builder.context().kernels.weight_of(node, value);
  const Fact* first = inputs.find(0);
  const bool is_passed_on = first != nullptr && first->value &&
                            first->value->data() == value.data() && first->type == value.type() &&
                            first->value->size() == value.size();
  return is_passed_on ? builder.weight(node.inputs[0]).reshaped(value.shape()) : Weight();
}

/// Records the facts of a node's outputs, and of its body's. False as for plan_node().
bool infer(const Node& node, PlanBuilder& builder) {
  if (node.is_fused()) {
    return std::ranges::all_of(node.body, [&](const Node& inner) { return infer(inner, builder); });
  }
  if (node.is("If")) return infer_branch(node, builder);
  const Operator* op = find_operator(node);
  if (op == nullptr || !op->has_kernel() || op->makes_outputs) return false;
  const Inputs<Fact> inputs = builder.input_facts(node);
  std::vector<Fact> facts = infer_node(node, inputs);
  if (!std::ranges::all_of(facts, is_plannable)) return false;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (!node.has_output(i)) continue;
    Weight weight = existing_weight(node, inputs, facts[i], builder);
    builder.define(node.outputs[i], std::move(facts[i]), std::move(weight));
  }
  return true;
}

template <typename Predicate>
bool all_outputs(const Node& node, const Predicate& holds) {
  return std::ranges::all_of(node.outputs,
                             [&](const std::string& name) { return name.empty() || holds(name); });
}

std::vector<Tensor> tensors_at(const Frame& frame, const std::vector<Operand>& operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) {
    tensors.push_back(Tensor::view(operand.type, operand.shape, frame.at<void>(operand.address)));
  }
  return tensors;
}

void lower_to_reference(const Node& node, PlanBuilder& builder) {
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? Operand{}
                                  : builder.input(name, row_major(builder.fact(name).rank())));
  }
  // The kernel also writes the outputs that the node leaves unnamed.
  std::vector<Fact> unnamed;
  if (std::ranges::any_of(node.outputs, &std::string::empty)) {
    unnamed = infer_node(node, builder.input_facts(node));
  }
  std::vector<Operand> outputs;
  outputs.reserve(node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    outputs.push_back(name.empty() ? builder.scratch(unnamed[i].shape(), unnamed[i].type)
                                   : builder.output(name, row_major(builder.fact(name).rank())));
  }

  builder.name_kernel(StepKind::kReference);
  builder.keep_private();  // The kernel has the node's state, and its name for errors.
  builder.emit([&node, &kernel = builder.context().kernels.of(node), inputs = std::move(inputs),
                outputs = std::move(outputs)](const Frame& frame) {
    const std::vector<Tensor> arguments = tensors_at(frame, inputs);
    std::vector<const Tensor*> present(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (node.has_input(i)) present[i] = &arguments[i];
    }
    std::vector<Tensor> results = tensors_at(frame, outputs);
    kernel(Inputs<Tensor>(present), results);
  });
}

/// Views too: whatever reads one makes tables, or takes time, by its size.
void require_holdable(const Node& node, PlanBuilder& builder) {
  for (const std::string& name : node.outputs) {
    if (name.empty() || builder.weight(name)) continue;
    const Fact& fact = builder.fact(name);
    require_within_memory(byte_size_of(fact.type, element_count(fact.shape())), "its result");
  }
}

/// Within a handler: throws the exception again, naming `node`.
[[noreturn]] void rethrow_at(const Node& node) {
  try {
    rethrow_caught_in("");
  } catch (const Error& error) {
    throw NodeError(node, error);
  }
}

/// Offers a node to the accelerator, if there is one, and then to the host's back end.
bool lower_to_backend(const Node& node, PlanBuilder& builder) {
  if (builder.options().accelerator != nullptr) {
    builder.work_on_device(true);
    if (builder.backend().lower(node, builder)) return true;
    builder.work_on_device(false);
    // The accelerator may take the parts of its body.
    if (node.is_fused()) return false;
  }
  return builder.backend().lower(node, builder);
}

void lower(const Node& node, PlanBuilder& builder);

void lower_step(const Node& node, PlanBuilder& builder) {
  const auto is_known = [&](const std::string& name) {
    return static_cast<bool>(builder.weight(name));
  };
  const auto is_empty = [&](const std::string& name) {
    return product(builder.fact(name).dims.value()).same_as(0);
  };

  const Graph* branch = node.is("If") ? &taken_branch(node, builder) : nullptr;
  if (branch != nullptr) {
    for (const Node& inner : branch->nodes) lower(inner, builder);
  }

  builder.begin_step(node);
  if (all_outputs(node, is_known)) {
    builder.name_kernel(StepKind::kPlanned);
  } else if (branch != nullptr) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.has_output(i) || is_known(node.outputs[i])) continue;
      builder.follow(branch->outputs[i].name);
      builder.alias(node.outputs[i], builder.input(branch->outputs[i].name));
    }
    builder.name_kernel(StepKind::kView);
  } else if (all_outputs(node, is_empty)) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) builder.output(name, row_major(builder.fact(name).rank()));
    }
    builder.name_kernel(StepKind::kEmpty);
  } else if (!lower_as_view(node, builder) && !lower_in_whole(node, builder) &&
             !lower_to_backend(node, builder)) {
    if (node.is_fused()) {
      for (const Node& inner : node.body) lower(inner, builder);
      return;
    }
    lower_to_reference(node, builder);
  }
  builder.end_step();
}

void lower(const Node& node, PlanBuilder& builder) {
  try {
    require_holdable(node, builder);
    lower_step(node, builder);
  } catch (const NodeError&) {
    throw;
  } catch (const std::exception&) {
    rethrow_at(node);
  }
}

}  // namespace

bool plan_node(const Node& node, PlanBuilder& builder) {
  if (!infer(node, builder)) return false;
  lower(node, builder);
  return true;
}

}  // namespace pellucid
