#include "tools/diff/compare_models.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tuple>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "formats/onnx/reader.h"
#include "graph/outline_functions.h"
#include "graph/subgraphs.h"
#include "session/optimized_model.h"
#include "tools/diff/value_matching.h"
#include "tools/show/node_order.h"

namespace pellucid {
namespace {

template <typename T>
void reorder(std::vector<T>& items, const std::vector<size_t>& order) {
  std::vector<T> ordered;
  ordered.reserve(order.size());
  for (const size_t index : order) ordered.push_back(std::move(items[index]));
  items = std::move(ordered);
}

/// For each of `items`, the position of its namesake in `model`, or else the next item's rank.
template <typename T, typename Name>
std::vector<size_t> ranks_in(const std::vector<T>& model, const std::vector<T>& items,
                             Name name_of) {
  std::unordered_map<std::string_view, size_t> positions;
  for (size_t index = 0; index < model.size(); ++index) positions[name_of(model[index])] = index;
  std::vector<size_t> ranks(items.size());
  size_t rank = model.size();
  for (size_t index = items.size(); index-- > 0;) {
    const auto found = positions.find(name_of(items[index]));
    if (found != positions.end() && !found->first.empty()) rank = found->second;
    ranks[index] = rank;
  }
  return ranks;
}

/// One changed edge can move a whole branch in the structural order. This moves it back.
void follow_order(const Graph& first, Graph& second) {
  const auto output_of = [](const Node& node) {
    return node.outputs.empty() ? std::string_view() : node.outputs.front();
  };
  reorder(second.nodes, ranked_order(second, ranks_in(first.nodes, second.nodes, output_of)));

  const std::vector<size_t> ranks =
      ranks_in(first.initializers, second.initializers, std::mem_fn(&Initializer::name));
  std::vector<size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return ranks[index]; });
  reorder(second.initializers, order);
}

/// Removes every choice of order that has no meaning.
void arrange(Graph& graph) {
  for (Node& node : graph.nodes) {
    std::ranges::sort(node.attributes, {}, &Attribute::name);
    edit_subgraphs(node, arrange);
  }
  reorder(graph.nodes, structural_order(graph));

  std::unordered_map<std::string, size_t> first_use;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : names_read(node)) first_use.emplace(name, first_use.size());
  }
  std::ranges::sort(graph.initializers, {}, [&](const Initializer& weight) {
    const auto found = first_use.find(weight.name);
    return std::pair(found == first_use.end() ? SIZE_MAX : found->second,
                     std::string_view(weight.name));
  });
}

auto key_of(const Function& function) {
  return std::tie(function.domain, function.name, function.overload);
}

void arrange_model(Model& model) {
  arrange(model.graph);
  std::ranges::sort(model.opsets, {}, &OpsetImport::domain);
  std::ranges::sort(model.functions, {}, key_of);
  for (Function& function : model.functions) arrange(function.body);
}

void for_each_weight(const Graph& graph,
                     const std::function<void(const std::string&, const Tensor&)>& visit) {
  for (const auto& [name, value] : graph.initializers) visit(name, value);
  for (const Node& node : graph.nodes) {
    if (!node.is("Constant") || !node.has_output(0)) continue;
    if (const auto* value = std::get_if<Tensor>(node.attributes.find_value("value"))) {
      visit(node.outputs[0], *value);
    }
  }
}

/// For tensors of one type and shape. Bits decide, so a NaN equals itself.
bool same_elements(const Tensor& first, const Tensor& second) {
  if (first.type() == ElementType::kString) {
    return std::ranges::equal(first.values<std::string>(), second.values<std::string>());
  }
  return first.size() == 0 || std::memcmp(first.data(), second.data(), first.byte_size()) == 0;
}

ChangedWeight measure_change(const std::string& name, const Tensor& first, const Tensor& second) {
  ChangedWeight weight{name, first.type(), first.shape()};
  if (!kRunnableTypes.kSet.contains(first.type())) return weight;
  const std::vector<double> before = to_doubles(first);
  const std::vector<double> after = to_doubles(second);
  const size_t width = byte_size_of(first.type(), 1);
  weight.changed = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (std::memcmp(first.data() + i * width, second.data() + i * width, width) == 0) continue;
    ++*weight.changed;
    const double difference = std::abs(before[i] - after[i]);
    if (std::isnan(difference) || difference > weight.largest_difference) {
      weight.largest_difference = difference;
    }
  }
  return weight;
}

void compare_weights(const Graph& first, const Graph& second, std::vector<ChangedWeight>& changed) {
  std::unordered_map<std::string_view, const Tensor*> weights;
  for_each_weight(second, [&](const auto& name, const Tensor& value) { weights[name] = &value; });
  for_each_weight(first, [&](const std::string& name, const Tensor& before) {
    const auto found = weights.find(name);
    if (found == weights.end()) return;
    const Tensor& after = *found->second;
    if (before.type() == after.type() && before.shape() == after.shape() &&
        !same_elements(before, after)) {
      changed.push_back(measure_change(name, before, after));
    }
  });
}

void align(const Graph& first, Graph& second, Interface interface, ModelComparison& result) {
  const Correspondence correspondence = match_values(first, second, interface);
  if (!correspondence.names.empty()) rename_values(second, names_from(correspondence.names));
  result.renamed_values += std::ssize(correspondence.names);
  compare_weights(first, second, result.changed_weights);

  for (const MatchedPair match : correspondence.nodes) {
    std::vector<const Graph*> partners;
    for_each_subgraph(first.nodes[match.first],
                      [&](const Graph& graph) { partners.push_back(&graph); });
    size_t next = 0;
    edit_subgraphs(second.nodes[match.second], [&](Graph& graph) {
      if (next < partners.size()) align(*partners[next++], graph, Interface::kPositional, result);
    });
  }
  follow_order(first, second);
}

bool is_saved_fusion(const Function& function) { return function.domain == kFusedDomain; }

/// "FusedConv" for a call of "FusedConv_3".
std::string kind_of(const Node& node) {
  return node.domain == kFusedDomain ? node.op_type.substr(0, node.op_type.rfind('_'))
                                     : node.op_type;
}

using FunctionsByName = std::unordered_map<std::string_view, const Function*>;

void summarize_calls(Graph& graph, const FunctionsByName& fusions) {
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, [&](Graph& subgraph) { summarize_calls(subgraph, fusions); });
    const auto found = fusions.find(node.op_type);
    if (node.domain != kFusedDomain || found == fusions.end()) continue;
    node.op_type = kind_of(node);
    for (const Node& part : found->second->body.nodes) node.body.push_back({kind_of(part)});
  }
}

/// Makes each saved fused node a node that lists its operators, and drops its function.
void summarize_fusions(Model& model) {
  FunctionsByName fusions;
  for (const Function& function : model.functions) {
    if (is_saved_fusion(function)) fusions[function.name] = &function;
  }
  if (fusions.empty()) return;
  summarize_calls(model.graph, fusions);
  std::erase_if(model.functions, is_saved_fusion);
  std::erase_if(model.opsets, [](const OpsetImport& each) { return each.domain == kFusedDomain; });
}

}  // namespace

ModelComparison compare_models(Model first, Model second) {
  // Where both have such functions, a summary could hide a difference between their bodies.
  if (std::ranges::none_of(first.functions, is_saved_fusion) ||
      std::ranges::none_of(second.functions, is_saved_fusion)) {
    summarize_fusions(first);
    summarize_fusions(second);
  }
  ModelComparison result{std::move(first), std::move(second)};
  arrange_model(result.first);
  arrange_model(result.second);
  align(result.first.graph, result.second.graph, Interface::kNamed, result);
  const std::vector<Function>& functions = result.first.functions;
  for (Function& function : result.second.functions) {
    const auto partner = std::ranges::lower_bound(functions, key_of(function), {}, key_of);
    if (partner != functions.end() && key_of(*partner) == key_of(function)) {
      align(partner->body, function.body, Interface::kPositional, result);
    }
  }
  return result;
}

ModelComparison compare_with_optimized(const std::string& path, const SessionOptions& options) {
  Model source = read_onnx_file(path);
  Model optimized = source;
  std::vector<PassReport> passes;
  try {
    flatten(optimized, options);
    passes = optimize_flattened(optimized, options);
  } catch (const Error& error) {
    rethrow_in(path, error);
  }
  // By way of the saved form, so that a fused node reads the same wherever it comes from.
  optimized = outline_functions(std::move(optimized));
  summarize_fusions(source);
  summarize_fusions(optimized);
  ModelComparison result = compare_models(std::move(source), std::move(optimized));
  result.passes = std::move(passes);
  return result;
}

}  // namespace pellucid
