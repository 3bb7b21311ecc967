#include "runtime/weights/graph_weights.h"

#include <functional>
#include <map>
#include <tuple>
#include <variant>

#include "graph/subgraphs.h"

namespace pellucid {
namespace {

/// Visits each tensor with its initializer, which is null for an attribute.
void edit_tensors(Graph& graph, const std::function<void(Tensor&, const Initializer*)>& edit) {
  for (Initializer& initializer : graph.initializers) edit(initializer.value, &initializer);
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute.value)) edit(*tensor, nullptr);
    }
    edit_subgraphs(node, [&](Graph& subgraph) { edit_tensors(subgraph, edit); });
  }
}

/// Equal for tensors that share their elements, for as long as those exist.
using Storage = std::tuple<const std::byte*, ElementType, int64_t>;

Storage storage_of(const Tensor& tensor) { return {tensor.data(), tensor.type(), tensor.size()}; }

}  // namespace

GraphWeights GraphWeights::take_from(Graph& graph) {
  GraphWeights weights;
  std::map<Storage, Weight> seen;
  edit_tensors(graph, [&](Tensor& tensor, const Initializer* initializer) {
    Weight& taken = weights.taken_.emplace_back();
    if (initializer == nullptr) return;  // The node's kernel reads it.
    const Weight weight =
        seen.try_emplace(storage_of(tensor), tensor).first->second.reshaped(tensor.shape());
    weights.by_initializer_[initializer] = weight;
    if (!weight.is_releasable()) return;
    taken = weight;
    tensor = weight.placeholder();
  });
  return weights;
}

GraphWeights GraphWeights::take_shared_from(Graph& graph, const GraphWeights& others) {
  std::map<Storage, Weight> shared;
  for (const Weight& weight : others.taken_) {
    if (weight) shared[storage_of(weight.plain())] = weight;
  }
  GraphWeights weights;
  edit_tensors(graph, [&](Tensor& tensor, const Initializer*) {
    Weight& taken = weights.taken_.emplace_back();
    const auto found = shared.find(storage_of(tensor));
    if (found == shared.end()) return;
    taken = found->second.reshaped(tensor.shape());
    tensor = taken.placeholder();
  });
  return weights;
}

Graph GraphWeights::put_into(Graph graph) const {
  size_t next = 0;
  edit_tensors(graph, [&](Tensor& tensor, const Initializer*) {
    if (const Weight& weight = taken_.at(next++)) tensor = weight.plain();
  });
  return graph;
}

}  // namespace pellucid
