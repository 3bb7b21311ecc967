#include "graph/sort.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "core/fail.h"
#include "graph/rename.h"
#include "graph/subgraphs.h"

namespace pellucid {
namespace {

/// The values that one graph defines, and where.
class Scope {
 public:
  Scope(const Graph& graph, const Scope* outer) : graph_(graph), outer_(outer) {
    for (const Declaration& input : graph.inputs) define(input.name, kInput);
    for (const Initializer& initializer : graph.initializers) {
      // An input may have one initializer, as its default.
      const auto found = sources_.find(initializer.name);
      if (found != sources_.end() && found->second == kInput) sources_.erase(found);
      define(initializer.name, kInitializer);
    }
    for (int64_t index = 0; index < std::ssize(graph.nodes); ++index) {
      for (const std::string& output : graph.nodes[index].outputs) {
        if (!output.empty()) define(output, index);
      }
    }
  }

  bool can_read(std::string_view name) const {
    return sources_.contains(name) || (outer_ != nullptr && outer_->can_read(name));
  }

  /// The index of this graph's node that computes `name`; negative when there is none.
  int64_t producer(std::string_view name) const {
    const auto found = sources_.find(name);
    return found == sources_.end() ? kInput : found->second;
  }

 private:
  static constexpr int64_t kInput = -1;
  static constexpr int64_t kInitializer = -2;

  void define(std::string_view name, int64_t source) {
    if (name.empty()) fail(ErrorKind::kInvalidGraph, "{} has no name", describe(source));
    const auto [earlier, added] = sources_.emplace(name, source);
    if (!added) {
      fail(ErrorKind::kInvalidGraph, "the value '{}' is defined twice: by {} and by {}", name,
           describe(earlier->second), describe(source));
    }
  }

  std::string describe(int64_t source) const {
    if (source == kInput) return "a graph input";
    return source == kInitializer ? "an initializer" : graph_.nodes[source].label();
  }

  const Graph& graph_;
  const Scope* outer_;
  std::unordered_map<std::string_view, int64_t> sources_;
};

/// Depth first, with a stack of its own: a chain of nodes may be longer than the call stack.
std::vector<size_t> running_order(const Graph& graph, const Scope& scope) {
  enum class State : uint8_t { kUnseen, kWaiting, kPlaced };
  struct Visit {
    size_t node;
    std::vector<std::string> reads;
    size_t next_read = 0;
  };
  std::vector<State> states(graph.nodes.size(), State::kUnseen);
  std::vector<Visit> stack;
  const auto enter = [&](size_t node) {
    if (states[node] != State::kUnseen) return;
    states[node] = State::kWaiting;
    stack.push_back({node, names_read(graph.nodes[node])});
  };

  std::vector<size_t> order;
  for (size_t first = 0; first < graph.nodes.size(); ++first) {
    enter(first);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next_read == visit.reads.size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const std::string& name = visit.reads[visit.next_read++];
      const int64_t producer = scope.producer(name);
      if (producer < 0) continue;
      if (states[producer] == State::kWaiting) {
        fail(ErrorKind::kInvalidGraph,
             "the graph has a cycle: {} reads '{}', which depends on that node's own result",
             graph.nodes[visit.node].label(), name);
      }
      enter(producer);
    }
  }
  return order;
}

void sort_graph(Graph& graph, const Scope* outer) {
  const Scope scope(graph, outer);
  for (Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) {
      if (input.empty() || scope.can_read(input)) continue;
      fail(ErrorKind::kInvalidGraph, "{} reads '{}', which no input, initializer or node defines",
           node.label(), input);
    }
    try {
      edit_subgraphs(node, [&](Graph& inner) { sort_graph(inner, &scope); });
    } catch (const Error& error) {
      rethrow_in(node.label(), error);
    }
  }
  for (const Declaration& output : graph.outputs) {
    if (scope.can_read(output.name)) continue;
    fail(ErrorKind::kInvalidGraph, "no input, initializer or node defines the graph output '{}'",
         output.name);
  }

  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  for (const size_t index : running_order(graph, scope)) {
    sorted.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(sorted);
}

}  // namespace

void sort_and_check(Graph& graph) {
  sort_graph(graph, nullptr);
  rename_shadowing_values(graph);
}

}  // namespace pellucid
