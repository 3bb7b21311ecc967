#include "ops/control/control_inference.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "ops/control/control_forms.h"
#include "ops/schema/registry.h"
#include "ops/shapes/container_facts.h"

namespace pellucid {
namespace {

// Past these bounds only the types of carried values are followed, which takes one round. Without
// them the time would grow exponentially with the nesting.
constexpr int kMostRounds = 4;
constexpr int kMostNestedLoops = 3;

bool is_true(const Fact& fact) {
  return fact.value && fact.type == ElementType::kBool && fact.value->size() == 1 &&
         fact.value->values<bool>()[0];
}

Fact with_axis(const Fact& fact, int64_t axis, Dim size) {
  Fact result{.type = fact.type, .dims = fact.dims};
  if (!fact.dims) return result;
  result.dims->insert(result.dims->begin() + normalize_axis(axis, fact.rank() + 1), size);
  return result;
}

Fact without_axis(const Fact& fact, int64_t axis) {
  Fact result = form_of(fact);
  if (fact.dims) result.dims->erase(result.dims->begin() + normalize_axis(axis, fact.rank()));
  return result;
}

Dim size_along(const Fact& fact, int64_t axis) {
  return fact.dims ? (*fact.dims)[normalize_axis(axis, fact.rank())] : Dim();
}

/// Whether a body gives what goes into the optional that it reads.
bool fills_optional(const Fact& input, const Fact& output) {
  return input.type == ElementType::kOptional && output.type != input.type;
}

/// Weakens the `carried` facts, which lie among `inputs`, until they hold again for the body's
/// outputs from `first_output` on. Returns all its outputs.
std::vector<Fact> settle(const Graph& body, std::span<const Fact> inputs, std::span<Fact> carried,
                         size_t first_output, const Facts& outer, int loops) {
  for (int round = 0;; ++round) {
    const bool is_last = round == kMostRounds || loops >= kMostNestedLoops;
    for (Fact& fact : carried) fact = is_last ? types_of(fact) : form_of(fact);
    std::vector<Fact> outputs = infer_subgraph(body, inputs, outer, loops + 1);
    bool is_settled = true;
    for (size_t i = 0; i < carried.size(); ++i) {
      Fact next = outputs[first_output + i];
      if (fills_optional(carried[i], next)) next = Fact::container(ElementType::kOptional, next);
      Fact common = either(carried[i], next, "a carried value has");
      is_settled &= same_form(common, carried[i]);
      carried[i] = std::move(common);
    }
    if (is_settled || is_last) return outputs;
  }
}

ControlFacts infer_if(const Node& node, const Fact& condition, const Facts& outer, int loops) {
  const auto outputs_if = [&](bool taken) {
    return infer_subgraph(branch_of(node, taken), {}, outer, loops);
  };
  std::vector<Fact> outputs = outputs_if(!condition.value || is_true(condition));
  const std::vector<Fact> others = condition.value ? outputs : outputs_if(false);
  // This also drops the values: the If's outputs are its own, made when it runs.
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = either(outputs[i], others[i], "the branches give an output");
  }
  return {std::move(outputs)};
}

ControlFacts infer_loop(const Node& node, Inputs<Fact> inputs, const Facts& outer, int loops) {
  const LoopForm form(node);
  ControlFacts facts{.body_inputs = first_body_inputs(node, inputs)};
  const std::span<Fact> carried = std::span(facts.body_inputs).subspan(2);
  const std::vector<Fact> results = settle(form.body, facts.body_inputs, carried, 1, outer, loops);

  Dim trips;
  const bool goes_on = node.has_input(1) && is_true(inputs[1]) && is_true(results[0]);
  if (node.has_input(0) && inputs[0].value && (goes_on || !form.heeds_condition)) {
    trips = std::max<int64_t>(to_integers(*inputs[0].value).front(), 0);
  }
  // A count that stands for "until stopped" is no size.
  if (trips.is_number() && trips.number() > std::numeric_limits<int32_t>::max()) trips = Dim();

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Fact& result = results[i + 1];
    if (i >= carried.size()) {
      facts.outputs.push_back(with_axis(result, 0, trips));
    } else {
      facts.outputs.push_back(fills_optional(carried[i], result) ? Fact{} : carried[i]);
    }
  }
  return facts;
}

ControlFacts infer_scan(const Node& node, Inputs<Fact> inputs, const Facts& outer, int loops) {
  const ScanForm form(node);
  ControlFacts facts{.body_inputs = first_body_inputs(node, inputs)};
  const std::span<Fact> states = std::span(facts.body_inputs).first(form.states);
  const std::vector<Fact> results = settle(form.body, facts.body_inputs, states, 0, outer, loops);

  const Fact& last = inputs[inputs.size() - 1];
  const Dim length = size_along(last, form.is_batched ? 1 : form.inputs.back().axis);
  facts.outputs.assign(states.begin(), states.end());
  for (const ScanForm::Course& course : form.outputs) {
    facts.outputs.push_back(with_axis(results[facts.outputs.size()], course.axis, length));
  }
  if (form.is_batched) {
    for (Fact& output : facts.outputs) output = with_axis(output, 0, size_along(last, 0));
  }
  return facts;
}

ControlFacts infer_map(const Node& node, Inputs<Fact> inputs, const Facts& outer, int loops) {
  ControlFacts facts{.body_inputs = first_body_inputs(node, inputs)};
  facts.outputs = infer_subgraph(mapped_body(node), facts.body_inputs, outer, loops);
  for (Fact& output : facts.outputs) output = Fact::container(ElementType::kSequence, output);
  return facts;
}

}  // namespace

std::vector<Fact> first_body_inputs(const Node& node, Inputs<Fact> inputs) {
  std::vector<Fact> facts;
  if (node.is("Loop")) {
    const LoopForm form(node);
    facts = {Fact::of(ElementType::kInt64, form.counter_shape),
             Fact::of(ElementType::kBool, form.condition_shape)};
    if (form.heeds_condition) facts[1].value = Tensor::of<bool>(form.condition_shape, {true});
    for (size_t i = 2; i < inputs.size(); ++i) facts.push_back(inputs[i]);
  } else if (node.is("Scan")) {
    const ScanForm form(node);
    for (size_t i = form.first; i < inputs.size(); ++i) {
      facts.push_back(form.is_batched ? without_axis(inputs[i], 0) : inputs[i]);
    }
    for (size_t i = 0; i < form.inputs.size(); ++i) {
      facts[form.states + i] = without_axis(facts[form.states + i], form.inputs[i].axis);
    }
  } else {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_mapped = inputs[i].type == ElementType::kSequence;
      facts.push_back(is_mapped ? item_of(inputs[i]) : inputs[i]);
    }
  }
  return facts;
}

ControlFacts infer_control(const Node& node, Inputs<Fact> inputs, const Facts& outer, int loops) {
  // The rule has not looked at a node with an input of unknown type.
  bool is_checked = find_operator(node) != nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    is_checked &= inputs.find(i) == nullptr || inputs[i].type != ElementType::kUndefined;
  }
  if (!is_checked) return {std::vector<Fact>(node.outputs.size())};
  try {
    if (node.is("If")) return infer_if(node, inputs[0], outer, loops);
    if (node.is("Loop")) return infer_loop(node, inputs, outer, loops);
    if (node.is("Scan")) return infer_scan(node, inputs, outer, loops);
    return infer_map(node, inputs, outer, loops);
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

}  // namespace pellucid
