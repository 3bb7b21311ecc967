// Operators that run subgraphs. Their rules only check: infer_control() finds their outputs.

#include "ops/control/control.h"

#include <vector>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "ops/control/control_forms.h"
#include "ops/control/loops.h"
#include "ops/schema/apply.h"
#include "ops/schema/families.h"
#include "ops/schema/registry.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

constexpr TypeSet kCounts = kSetOf<ElementType::kInt64>;

void check_if(const Node& node, Inputs<Fact> inputs, std::span<Fact> /*outputs*/) {
  require_one_element(inputs[0], "the condition");
  for (const bool condition : {true, false}) branch_of(node, condition);
}

void check_loop(const Node& node, Inputs<Fact> inputs, std::span<Fact> /*outputs*/) {
  const LoopForm form(node);
  if (node.has_input(0)) require_one_element(inputs[0], "the trip count");
  if (node.has_input(1)) {
    require_type(inputs[1], kBools, "the condition");
    require_one_element(inputs[1], "the condition");
  }
}

void check_scan(const Node& node, Inputs<Fact> inputs, std::span<Fact> /*outputs*/) {
  const ScanForm form(node);
  const int batch_axes = form.is_batched ? 1 : 0;
  Dim batch;
  Dim length;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!node.has_input(i)) continue;
    const Fact& input = inputs[i];
    const bool is_scanned = i >= form.first + form.states;
    require_type(input, i < form.first ? kCounts : kTensorTypes, "an input");
    if (i < form.first) require_rank(input, 1, "'sequence_lens'");
    require_least_rank(input, batch_axes + (is_scanned ? 1 : 0), "an input");
    if (!input.dims) continue;
    if (form.is_batched) batch = merge_dims(batch, input.dims->front(), "the batch sizes");
    if (!is_scanned) continue;
    const int axis = normalize_axis(form.inputs[i - form.first - form.states].axis, input.rank());
    length = merge_dims(length, (*input.dims)[axis + batch_axes], "the scanned lengths");
  }
}

void check_sequence_map(const Node& node, Inputs<Fact> /*inputs*/, std::span<Fact> /*outputs*/) {
  mapped_body(node);
}

/// With Arity::kAny, no input could be left out.
constexpr Arity kAnyWithGaps = {0, Arity::kAny - 1};

/// Checks no more than it needs, since a model may pass through many in a few microseconds.
std::vector<Tensor> run_if(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner) {
  if (inputs.find(0) == nullptr) fail(ErrorKind::kInvalidGraph, "the condition is missing");
  return runner.run(branch_of(node, truth_of(inputs[0])), {});
}

}  // namespace

bool runs_subgraphs(const Node& node) {
  const Operator* op = find_definition(OperatorId(node));
  return op != nullptr && !op->has_kernel();
}

std::vector<Tensor> run_control(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner) {
  try {
    if (node.is("If")) return run_if(node, inputs, runner);
    const Operator* op = find_operator(node);
    if (op == nullptr) fail(ErrorKind::kUnsupported, "it is not supported in opset {}", node.opset);
    apply_rule(*op, node, InputFacts(inputs));
    if (node.is("Loop")) return run_loop(node, inputs, runner);
    if (node.is("Scan")) return run_scan(node, inputs, runner);
    return run_sequence_map(node, inputs, runner);
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

std::span<const Operator> control_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "If",
       .revisions = {11, 13, 16, 19, 21, 23, 24, 25},
       .outputs = {1, Arity::kAny},
       .attributes = {{"else_branch", AttributeType::kGraph},
                      {"then_branch", AttributeType::kGraph}},
       .types = kBools,
       .infer = check_if},
      {.name = "Loop",
       .revisions = {11, 13, 16, 19, 21, 23, 24, 25},
       .inputs = kAnyWithGaps,
       .outputs = {1, Arity::kAny},
       .attributes = {{"body", AttributeType::kGraph}},
       .types = kCounts,
       .infer = check_loop},
      {.name = "Scan",
       .since = 8,
       .revisions = {9, 11, 16, 19, 21, 23, 24, 25},
       .inputs = kAnyWithGaps,
       .outputs = {1, Arity::kAny},
       .attributes = {{"body", AttributeType::kGraph},
                      AttributeSchema("directions", AttributeType::kIntList).before(9),
                      {"num_scan_inputs", AttributeType::kInt},
                      AttributeSchema("scan_input_axes", AttributeType::kIntList).since(9),
                      AttributeSchema("scan_input_directions", AttributeType::kIntList).since(9),
                      AttributeSchema("scan_output_axes", AttributeType::kIntList).since(9),
                      AttributeSchema("scan_output_directions", AttributeType::kIntList).since(9)},
       .types = kTensorTypes,
       .infer = check_scan},
      {.name = "SequenceMap",
       .since = 17,
       .inputs = {1, Arity::kAny},
       .outputs = {1, Arity::kAny},
       .attributes = {{"body", AttributeType::kGraph}},
       .types = kSetOf<ElementType::kSequence>,
       .infer = check_sequence_map},
  };
  return kOperators;
}

}  // namespace pellucid
