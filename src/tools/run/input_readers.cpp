#include "tools/run/input_readers.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "ops/schema/attribute_schema.h"
#include "ops/schema/operator.h"
#include "ops/schema/traits.h"

namespace pellucid {
namespace {

bool is_any(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.is(type); });
}

/// Whether the outputs consist of elements of the first input.
bool rearranges(const Node& node) {
  return has_trait(node, Trait::kSelects | Trait::kCopies | Trait::kCasts);
}

using Domain = InputDemand::Domain;

struct Restriction {
  std::string_view op_type;
  size_t input;
  Domain domain;
};

constexpr auto kRestrictions = std::to_array<Restriction>({
    {"Acosh", 0, Domain::kAboveOne},
    {"BatchNormalization", 4, Domain::kPositive},
    {"CumSum", 1, Domain::kAxes},
    {"DequantizeLinear", 1, Domain::kPositive},
    {"Div", 1, Domain::kPositive},
    {"Expand", 1, Domain::kOnes},
    {"Log", 0, Domain::kPositive},
    {"Mod", 1, Domain::kPositive},
    {"Pad", 3, Domain::kAxes},
    {"Pow", 0, Domain::kPositive},
    {"QuantizeLinear", 1, Domain::kPositive},
    {"Range", 2, Domain::kOnes},
    {"Reciprocal", 0, Domain::kPositive},
    {"ReduceLogSum", 0, Domain::kPositive},
    {"Slice", 3, Domain::kAxes},
    {"Slice", 4, Domain::kOnes},
    {"Sqrt", 0, Domain::kPositive},
    {"Squeeze", 1, Domain::kAxes},
    {"Tile", 1, Domain::kOnes},
    {"TopK", 1, Domain::kOnes},
    {"Unsqueeze", 1, Domain::kAxes},
});

class ReaderSearch {
 public:
  explicit ReaderSearch(const std::string& input) : holders_{input} {}

  InputDemand demand() const { return {domain_, fewest_rows_}; }

  void visit(const Graph& graph) {
    for (const Declaration& input : graph.inputs) {
      if (!input.type.shape) continue;
      Shape& shape = shapes_[input.name];
      for (const Dimension& axis : *input.type.shape) shape.push_back(axis.size.value_or(0));
    }
    for (const auto& [name, value] : graph.initializers) shapes_[name] = value.shape();
    for (const Node& node : graph.nodes) visit(node);
  }

 private:
  void visit(const Node& node) {
    for (const Node& part : node.body) visit(part);
    for (const Attribute& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<Subgraph>(&attribute.value)) visit(**subgraph);
    }
    note_shape(node);
    if (holds_elements(node, 1)) note_lookups(node);
    for (const auto& [op_type, input, domain] : kRestrictions) {
      if (node.is(op_type) && holds_elements(node, input)) domain_ = std::max(domain_, domain);
    }
    if (node.op_type.starts_with("Reduce") && holds_elements(node, 1)) domain_ = Domain::kAxes;

    const bool joins_elements =
        node.is("Concat") && std::ranges::any_of(node.inputs, [&](const std::string& name) {
          return holders_.contains(name);
        });
    if (joins_elements || (rearranges(node) && holds_elements(node, 0))) {
      holders_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  bool holds_elements(const Node& node, size_t input) const {
    return node.has_input(input) && holders_.contains(node.inputs[input]);
  }

  /// Follows the ways in which a stored table reaches its lookup in a graph not optimized.
  void note_shape(const Node& node) {
    if (!node.has_output(0)) return;
    if (node.is("Constant")) {
      const auto* value = node.attributes.find<Tensor>("value");
      if (value != nullptr) shapes_[node.outputs[0]] = value->shape();
    } else if (is_any(node, {"Cast", "DequantizeLinear", "Identity"}) && node.has_input(0) &&
               shapes_.contains(node.inputs[0])) {
      shapes_[node.outputs[0]] = shapes_.at(node.inputs[0]);
    } else if (node.is("Transpose") && node.has_input(0) && shapes_.contains(node.inputs[0])) {
      // A tied head's weights.
      const Shape shape = shapes_.at(node.inputs[0]);
      if (shape.size() == 2 && node.attributes.integers("perm", {1, 0}) == Shape{1, 0}) {
        shapes_[node.outputs[0]] = {shape[1], shape[0]};
      }
    }
  }

  /// For a node whose second input holds the indices.
  void note_lookups(const Node& node) {
    if (is_any(node, {"Gather", "GatherElements", "ScatterElements"})) {
      note_lookup(node.inputs[0], attribute<int64_t>(node, "axis"));
    }
    if (is_any(node, {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})) {
      // Scores that are computed have two classes at least.
      shapes_.try_emplace(node.inputs[0], Shape{0, 2});
      note_lookup(node.inputs[0], 1);
    }
    if (node.domain != kMicrosoftDomain || !node.has_input(2)) return;
    if (node.op_type == "RotaryEmbedding") note_lookup(node.inputs[2], 0);
    if (node.op_type != "GatherBlockQuantized") return;
    // The data may be a tied head's, reshaped. The scales then tell the rows.
    const auto axis = attribute<int64_t>(node, "gather_axis");
    note_lookup(node.inputs[shapes_.contains(node.inputs[0]) ? 0 : 2], axis);
  }

  void note_lookup(const std::string& name, int64_t axis) {
    const auto table = shapes_.find(name);
    if (table == shapes_.end()) return;
    const Shape& shape = table->second;
    if (axis < 0) axis += std::ssize(shape);
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] <= 0) return;
    fewest_rows_ = std::min(shape[axis], fewest_rows_.value_or(shape[axis]));
  }

  std::unordered_set<std::string> holders_;
  /// A size of 0 is free.
  std::unordered_map<std::string, Shape> shapes_;
  std::optional<int64_t> fewest_rows_;
  Domain domain_ = Domain::kAny;
};

}  // namespace

InputDemand demand_on(const Graph& graph, const std::string& input) {
  ReaderSearch search(input);
  search.visit(graph);
  return search.demand();
}

}  // namespace pellucid
