#include "ops/control/control_forms.h"

#include <algorithm>

#include "core/fail.h"

namespace pellucid {
namespace {

const Graph& subgraph_of(const Node& node, std::string_view name, size_t inputs, size_t outputs) {
  const Graph& graph = *node.attributes.required<Subgraph>(name);
  // Old files list initializers among the inputs.
  const auto has_default = [&](const Declaration& input) {
    return std::ranges::count(graph.initializers, input.name, &Initializer::name) != 0;
  };
  if (graph.inputs.size() < inputs ||
      !std::all_of(graph.inputs.begin() + inputs, graph.inputs.end(), has_default)) {
    if (inputs == 0) fail(ErrorKind::kInvalidGraph, "{} must have no inputs", name);
    fail(ErrorKind::kInvalidGraph, "{} has {} inputs, but the node gives it {}", name,
         graph.inputs.size(), inputs);
  }
  if (graph.outputs.size() != outputs) {
    fail(ErrorKind::kInvalidGraph, "{} has {} outputs, but the node {} {}", name,
         graph.outputs.size(), outputs == node.outputs.size() ? "has" : "needs", outputs);
  }
  return graph;
}

/// Requires the inputs from `first` on, and that there is one.
void require_inputs(const Node& node, size_t first) {
  for (size_t i = first; i < std::max(node.inputs.size(), first + 1); ++i) {
    if (!node.has_input(i)) fail(ErrorKind::kInvalidGraph, "input {} is missing", i);
  }
}

void require_outputs(const Node& node, size_t carried) {
  if (node.outputs.size() >= carried) return;
  fail(ErrorKind::kInvalidGraph, "it carries {} values, but has {} outputs", carried,
       node.outputs.size());
}

Shape single_shape(const Declaration& input) {
  return input.type.shape && input.type.shape->size() == 1 ? Shape{1} : Shape{};
}

std::vector<ScanForm::Course> courses(const Node& node, size_t count, std::string_view axes_name,
                                      std::string_view directions_name) {
  const auto list = [&](std::string_view name) {
    std::vector<int64_t> values = node.attributes.integers(name, std::vector<int64_t>(count));
    if (values.size() != count) {
      fail(ErrorKind::kInvalidGraph, "attribute '{}' must have {} entries, but has {}", name, count,
           values.size());
    }
    return values;
  };
  const std::vector<int64_t> axes = list(axes_name);
  const std::vector<int64_t> directions = list(directions_name);
  std::vector<ScanForm::Course> result(count);
  for (size_t i = 0; i < count; ++i) {
    if (directions[i] != 0 && directions[i] != 1) {
      fail(ErrorKind::kInvalidGraph, "attribute '{}' may hold only 0 and 1", directions_name);
    }
    result[i] = {node.opset < 9 ? 0 : axes[i], directions[i] == 1};
  }
  return result;
}

size_t count_scan_values(const Node& node, size_t first) {
  require_inputs(node, first);
  return node.inputs.size() - first;
}

}  // namespace

const Graph& branch_of(const Node& node, bool condition) {
  return subgraph_of(node, condition ? "then_branch" : "else_branch", 0, node.outputs.size());
}

LoopForm::LoopForm(const Node& node)
    : carried(std::max<size_t>(node.inputs.size(), 2) - 2),
      body(subgraph_of(node, "body", carried + 2, node.outputs.size() + 1)),
      heeds_condition(node.has_input(1) || !node.has_input(0)),
      counter_shape(single_shape(body.inputs[0])),
      condition_shape(single_shape(body.inputs[1])) {
  if (carried > 0) require_inputs(node, 2);
  require_outputs(node, carried);
}

ScanForm::ScanForm(const Node& node)
    : is_batched(node.opset < 9),
      first(is_batched ? 1 : 0),
      body(subgraph_of(node, "body", count_scan_values(node, first), node.outputs.size())) {
  const int64_t scanned = node.attributes.required<int64_t>("num_scan_inputs");
  const auto values = static_cast<int64_t>(node.inputs.size() - first);
  if (scanned < 1 || scanned > values) {
    fail(ErrorKind::kInvalidGraph, "attribute 'num_scan_inputs' must be 1 to {}, but is {}", values,
         scanned);
  }
  states = values - scanned;
  require_outputs(node, states);
  inputs = courses(node, scanned, "scan_input_axes",
                   is_batched ? "directions" : "scan_input_directions");
  outputs =
      courses(node, node.outputs.size() - states, "scan_output_axes", "scan_output_directions");
}

const Graph& mapped_body(const Node& node) {
  require_inputs(node, 0);
  return subgraph_of(node, "body", node.inputs.size(), node.outputs.size());
}

}  // namespace pellucid
