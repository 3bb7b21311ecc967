// Each rule starts from a QuantizeLinear, and looks back for the int8 that its input is made from.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ops/schema/arguments.h"
#include "ops/schema/evaluate.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// GELU by Tanh, with a rounding after each operator, has 32.
constexpr size_t kMostTabulated = 48;

/// Elementwise nodes that make one int8 value from another.
struct ByteFunction {
  std::string argument;
  /// In graph order.
  std::vector<const Node*> nodes;
};

bool is_tabulable(const GraphEditor& graph, const Node& node) {
  if (!graph.is_checked(node) || node.is_fused()) return false;
  return grid_of(graph, &node) ||
         (has_trait(node, Trait::kFusibleElementwise) && gives_float32(graph, node));
}

/// The longest that ends in `quantize`. It stops at an int8 value that others use too.
std::optional<ByteFunction> byte_function_before(const GraphEditor& graph, const Node& quantize) {
  const int rank = graph.least_rank(quantize.outputs[0]);
  std::optional<ByteFunction> longest;
  std::vector<const Node*> nodes;
  std::set<std::string> variables;
  int constant_rank = 0;
  // False if the node reads a constant that is more than one number.
  const auto take_in = [&](const auto& self, const Node& node) -> bool {
    if (std::ranges::count(nodes, &node) == 0) nodes.push_back(&node);
    variables.erase(node.outputs[0]);
    return std::ranges::all_of(node.inputs, [&](const std::string& name) {
      const Node* producer = graph.producer(name);
      if (producer != nullptr && grid_of(graph, producer) &&
          graph.constant(producer->inputs[0]) != nullptr) {
        return self(self, *producer);
      }
      if (const Tensor* constant = graph.constant(name)) {
        // The shape of a scale or zero point is not broadcast.
        if (!grid_of(graph, &node) || name == node.inputs[0]) {
          constant_rank = std::max(constant_rank, constant->rank());
        }
        return constant->size() == 1;
      }
      if (!name.empty()) variables.insert(name);
      return true;
    });
  };
  const auto producer_of = [&](const std::string& name) { return graph.producer(name); };
  // The latest first, so that all its readers among the nodes are known.
  for (const Node* node = &quantize; take_in(take_in, *node) && !variables.empty();) {
    const std::string& latest = *std::ranges::max_element(variables, {}, producer_of);
    const bool is_bytes = kInt8Types.kSet.contains(graph.fact(latest).type);
    if (is_bytes && variables.size() == 1 && graph.least_rank(latest) == rank &&
        constant_rank <= rank) {
      longest = {latest, nodes};
    }
    node = producer_of(latest);
    if (node == nullptr || !is_tabulable(graph, *node) || nodes.size() >= kMostTabulated ||
        (is_bytes && !graph.is_used_only_by(latest, nodes))) {
      break;
    }
  }
  if (longest) std::ranges::sort(longest->nodes);  // They lie in one vector, in the graph's order.
  return longest;
}

/// By the reference kernels, so that it is the same on every processor.
Tensor tabulate(const GraphEditor& graph, const ByteFunction& function) {
  constexpr int64_t kPatterns = 256;
  Tensor all(graph.fact(function.argument).type, {kPatterns});
  auto* patterns = reinterpret_cast<uint8_t*>(all.data());
  std::iota(patterns, patterns + kPatterns, 0);
  std::map<std::string, Tensor> values{{function.argument, all}};
  for (const Node* node : function.nodes) {
    std::vector<const Tensor*> inputs;
    for (const std::string& name : node->inputs) {
      if (const Tensor* number = graph.constant(name)) values[name] = number->reshaped({});
      inputs.push_back(name.empty() ? nullptr : &values.at(name));
    }
    values[node->outputs[0]] = evaluate_node(*node, Inputs<Tensor>(inputs)).front();
  }
  return values.at(function.nodes.back()->outputs[0]).reshaped({kPatterns});
}

bool fuse_table(GraphEditor& graph, const Node& quantize) {
  const std::optional<ByteFunction> function = byte_function_before(graph, quantize);
  if (!function) return false;
  const auto arithmetic = std::ranges::find_if(
      function->nodes, [&](const Node* node) { return !grid_of(graph, node); });
  fuse_with_copies(graph, {.kind = fused::kTable,
                           .nodes = function->nodes,
                           .main = arithmetic != function->nodes.end() ? *arithmetic : &quantize,
                           .first_input = function->argument,
                           .attributes = {{"table", tabulate(graph, *function)}}});
  return true;
}

/// The node that makes the first input of `node`, for it alone; or null.
const Node* sole_source(const GraphEditor& graph, const Node& node) {
  const Node* source = graph.producer(node.inputs[0]);
  return source != nullptr && graph.is_checked(*source) && source->outputs.size() == 1 &&
                 graph.sole_reader(node.inputs[0]) != nullptr
             ? source
             : nullptr;
}

bool fuse_binary(GraphEditor& graph, const Node& quantize) {
  std::vector<const Node*> nodes{&quantize};
  const Node* node = sole_source(graph, quantize);
  if (node != nullptr &&
      (node->is("Relu") ||
       (node->is("Clip") && clip_bounds(*node, Inputs<Fact>(graph.input_facts(*node)))))) {
    nodes.push_back(node);
    node = sole_source(graph, *node);
  }
  if (node == nullptr || !(node->is("Add") || node->is("Sub") || node->is("Mul"))) return false;
  const Node* a = byte_source_of(graph, node->inputs[0]);
  const Node* b = byte_source_of(graph, node->inputs[1]);
  if (a == nullptr || b == nullptr) return false;
  nodes.insert(nodes.end(), {node, b});
  if (a != b) nodes.push_back(a);
  std::ranges::reverse(nodes);
  fuse_with_copies(graph, {.kind = fused::kQuantizedBinary,
                           .nodes = std::move(nodes),
                           .main = node,
                           .first_input = a->inputs[0]});
  return true;
}

bool fuse_pool(GraphEditor& graph, const Node& quantize) {
  constexpr std::string_view kPools[] = {"AveragePool", "GlobalAveragePool", "ReduceMean",
                                         "MaxPool",     "GlobalMaxPool",     "ReduceMax"};
  const Node* pool = sole_source(graph, quantize);
  const auto is_this = [&](std::string_view op_type) { return pool->is(op_type); };
  if (pool == nullptr || std::ranges::none_of(kPools, is_this)) return false;
  const Node* dequantize = byte_source_of(graph, pool->inputs[0]);
  if (dequantize == nullptr) return false;
  fuse_with_copies(graph, {.kind = fused::kQuantizedPool,
                           .nodes = {dequantize, pool, &quantize},
                           .main = pool,
                           .first_input = dequantize->inputs[0]});
  return true;
}

bool fuse_concat(GraphEditor& graph, const Node& concat) {
  if (!concat.is("Concat") || !graph.is_checked(concat)) return false;
  std::vector<const Node*> nodes;
  std::string first_input = concat.inputs[0];
  for (const std::string& name : concat.inputs) {
    const Node* table = graph.producer(name);
    if (table == nullptr || !table->is_fused(fused::kTable) || !graph.sole_reader(name)) continue;
    nodes.push_back(table);
    if (name == concat.inputs[0]) first_input = table->inputs[0];
  }
  if (nodes.empty()) return false;
  nodes.push_back(&concat);
  fuse(graph, {.kind = fused::kQuantizedConcat,
               .nodes = std::move(nodes),
               .main = &concat,
               .first_input = first_input});
  return true;
}

}  // namespace

int fuse_integer_operators(GraphEditor& graph) {
  // Backward, so that a table takes in the roundings within its formula.
  const int operators = graph.rewrite_each(
      [&](const Node& node) {
        return quantizes_to_bytes(graph, node) &&
               (fuse_table(graph, node) || fuse_binary(graph, node) || fuse_pool(graph, node));
      },
      GraphEditor::Order::kBackward);
  return operators + graph.rewrite_each([&](const Node& node) { return fuse_concat(graph, node); });
}

}  // namespace pellucid
