#include "graph/inlined_size.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "core/fail.h"
#include "core/system/limits.h"
#include "core/system/memory_budget.h"

namespace pellucid {
namespace {

/// About what a session takes for a node, with its facts and its step in a plan.
constexpr size_t kBytesOfInlinedNode = 4096;

/// Beyond any limit, and small enough that products stay finite.
constexpr double kCountless = 1e18;

/// A number of nodes that depends on the graphs which a function is given as attributes.
struct Size {
  void add(const Size& other, double times) {
    nodes = std::min(nodes + times * other.nodes, kCountless);
    for (const auto& [name, count] : other.uses) {
      uses[name] = std::min(uses[name] + times * count, kCountless);
    }
  }

  double nodes = 0;
  /// How often each of the function's attributes is copied.
  std::map<std::string_view, double> uses;
};

class Counter {
 public:
  explicit Counter(const Model& model) {
    for (const Function& function : model.functions) {
      callees_[{function.domain, function.name, function.overload}] = {&function};
    }
  }

  Size size_of(const Node& node, size_t depth) {
    Size size{.nodes = 1};
    if (depth > limits().nesting) return size;
    const auto found = callees_.find({node.domain, node.op_type, node.overload});
    const Size* body =
        found != callees_.end() && !node.custom ? &size_of(found->second, depth + 1) : nullptr;
    if (body != nullptr) size.nodes += body->nodes;
    for (const Attribute& attribute : node.attributes) {
      const double times = body != nullptr ? uses_of(*body, attribute.name) : 1;
      size.add(size_of(attribute.value, depth + 1), std::max(times, 1.0));
    }
    return size;
  }

 private:
  struct Callee {
    const Function* function = nullptr;
    std::optional<Size> size;
  };

  static double uses_of(const Size& size, std::string_view attribute) {
    const auto found = size.uses.find(attribute);
    return found == size.uses.end() ? 0 : found->second;
  }

  const Size& size_of(Callee& callee, size_t depth) {
    if (callee.size) return *callee.size;
    callee.size.emplace();  // What a recursive call finds.
    Size size = size_of(callee.function->body, depth);
    for (const Attribute& fallback : callee.function->default_attributes) {
      size.add(size_of(fallback.value, depth + 1), uses_of(size, fallback.name));
    }
    return *(callee.size = std::move(size));
  }

  Size size_of(const Graph& graph, size_t depth) {
    Size size;
    for (const Node& node : graph.nodes) size.add(size_of(node, depth), 1);
    return size;
  }

  Size size_of(const AttributeValue& value, size_t depth) {
    Size size;
    if (const auto* reference = std::get_if<AttributeReference>(&value)) {
      size.uses[reference->name] = 1;
    } else if (const auto* graph = std::get_if<Subgraph>(&value)) {
      size = size_of(**graph, depth);
    } else if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&value)) {
      for (const Subgraph& each : *graphs) size.add(size_of(*each, depth), 1);
    }
    return size;
  }

  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Callee> callees_;
};

}  // namespace

void require_inlinable_size(const Model& model) {
  Counter counter(model);
  double nodes = 0;
  for (const Node& node : model.graph.nodes) {
    nodes += counter.size_of(node, 0).nodes;
    try {
      if (nodes > static_cast<double>(limits().nodes)) {
        fail_at_limit(&Limits::nodes, ErrorKind::kInvalidGraph,
                      fmt::format("with its functions inlined, the model has more than {} nodes",
                                  limits().nodes));
      }
      require_room(static_cast<size_t>(nodes), kBytesOfInlinedNode);
    } catch (const Error& error) {
      rethrow_in(node.label(), error);
    }
  }
}

}  // namespace pellucid
