#include "graph/inline_functions.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>

#include "core/fail.h"
#include "core/system/limits.h"
#include "core/system/memory_budget.h"
#include "graph/inlined_size.h"
#include "graph/rename.h"
#include "graph/subgraphs.h"

namespace pellucid {
namespace {

/// Few nodes can still copy long names and attributes. They get this much for each node that the
/// limit allows, and the least in any case.
constexpr size_t kBytesOfNode = 1024;
constexpr size_t kLeastBytes = size_t{64} << 20;

/// Roughly the memory that a copy takes. Tensors share their elements and subgraphs their nodes.
template <typename T>
size_t footprint(const T& value) {
  size_t bytes = sizeof(T);
  if constexpr (std::is_same_v<T, std::string>) {
    bytes += value.size();
  } else if constexpr (std::is_same_v<T, AttributeValue>) {
    bytes += std::visit([](const auto& held) { return footprint(held); }, value);
  } else if constexpr (std::is_same_v<T, Attribute>) {
    bytes += value.name.size() + footprint(value.value);
  } else if constexpr (std::is_same_v<T, OpaqueAttribute>) {
    bytes += value.bytes.size();
  } else if constexpr (std::is_same_v<T, Metadata::value_type>) {
    bytes += value.first.size() + value.second.size();
  } else if constexpr (std::is_same_v<T, Tensor>) {
    bytes += footprint(value.shape());
  } else if constexpr (std::is_same_v<T, Node>) {
    bytes += value.op_type.size() + value.name.size() + value.origin.name.size() +
             value.doc.size() + footprint(value.inputs) + footprint(value.outputs) +
             footprint(value.attributes) + footprint(value.origin.source_nodes) +
             footprint(value.metadata);
  } else if constexpr (requires { value.begin(); }) {
    for (const auto& item : value) bytes += footprint(item);
  }
  return bytes;
}

size_t count_given(const std::vector<std::string>& names) {
  size_t count = names.size();
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

void check_arity(const Node& call, const Function& function) {
  const Graph& body = function.body;
  if (count_given(call.inputs) > body.inputs.size() ||
      count_given(call.outputs) > body.outputs.size()) {
    fail(ErrorKind::kInvalidGraph,
         "{} has {} inputs and {} outputs, but its function has {} and {}", call.label(),
         call.inputs.size(), call.outputs.size(), body.inputs.size(), body.outputs.size());
  }
}

/// The nodes and values in a saved fused node have the names that they had in the user's graph.
bool keeps_names(const Node& call) { return call.domain == kFusedDomain; }

class Inliner {
 public:
  explicit Inliner(const Model& model) : model_(model) {
    names_.avoid(model.graph);
    for (const Function& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
      names_.avoid(function.body);
    }
  }

  void expand(Graph& graph, size_t depth) {
    scopes_.emplace_back();
    for_each_definition(graph, [&](const std::string& name) { scopes_.back().insert(name); });
    expand_nodes(graph, depth);
    scopes_.pop_back();
  }

 private:
  void expand_nodes(Graph& graph, size_t depth) {
    if (depth > limits().nesting) {
      fail_at_limit(
          &Limits::nesting, ErrorKind::kInvalidGraph,
          fmt::format("function calls and subgraphs nest more than {} deep", limits().nesting));
    }
    std::vector<Node> expanded;
    for (Node& node : graph.nodes) {
      try {
        expand_node(node, depth, expanded);
      } catch (const Error& error) {
        // The names of inlined nodes tell the rest of the way.
        if (depth > 0) throw;
        rethrow_in(node.label(), error);
      }
    }
    graph.nodes = std::move(expanded);
  }

  void expand_node(Node& node, size_t depth, std::vector<Node>& expanded) {
    if (!active_.empty()) charge(footprint(node));
    // First, so that a graph handed to a function may call that function without being recursive.
    edit_subgraphs(node, [&](Graph& inner) { expand(inner, depth + 1); });
    const auto found = functions_.find({node.domain, node.op_type, node.overload});
    if (found == functions_.end() || node.custom) {
      expanded.push_back(std::move(node));
      return;
    }
    for (Node& part : expand_call(node, *found->second, depth)) expanded.push_back(std::move(part));
  }

  std::vector<Node> expand_call(const Node& call, const Function& function, size_t depth) {
    if (std::ranges::find(active_, &function) != active_.end()) {
      fail(ErrorKind::kInvalidGraph, "function '{}' is recursive: {} calls it from within itself",
           function.name, call.label());
    }
    check_arity(call, function);
    Graph body = function.body;
    connect(body, call, function);
    specialize(body, call, function);
    for (Node& node : body.nodes) node.origin.index = call.origin.index;

    active_.push_back(&function);
    expand_nodes(body, depth + 1);
    active_.pop_back();
    return std::move(body.nodes);
  }

  /// Gives the parameters the caller's names, and all other values fresh ones.
  void connect(Graph& body, const Node& call, const Function& function) {
    Renaming renaming;
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      renaming[body.inputs[i].name] = call.has_input(i) ? call.inputs[i] : "";
    }
    std::vector<Node> copies;
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      if (!call.has_output(i)) continue;
      const auto [named, added] = renaming.emplace(body.outputs[i].name, call.outputs[i]);
      if (added) continue;
      // The output is also an input or an earlier output, and a value has only one name.
      if (named->second.empty()) {
        fail(ErrorKind::kInvalidGraph, "{} leaves out input '{}', which its function returns",
             call.label(), named->first);
      }
      copies.push_back(identity(named->second, call.outputs[i], function, i));
    }
    rename_locals(body, call, std::move(renaming));
    for (Node& copy : copies) body.nodes.push_back(std::move(copy));
  }

  /// Gives a fresh name to each value of `graph` that `renaming` has none for.
  void rename_locals(Graph& graph, const Node& call, Renaming renaming = {}) {
    for_each_definition(graph, [&](const std::string& name) {
      if (!renaming.contains(name)) renaming[name] = local_name(call, name);
      charge(name.size() + footprint(renaming[name]));
    });
    const NewName new_name = names_from(renaming);
    rename_values(graph, [&](const std::string& name) {
      const std::string* replacement = new_name(name);
      if (replacement != nullptr) charge(replacement->size());
      return replacement;
    });
  }

  std::string local_name(const Node& call, const std::string& name) {
    const auto has_name = [&](const auto& scope) { return scope.contains(name); };
    const bool keep = keeps_names(call) && std::ranges::none_of(scopes_, has_name);
    return *scopes_.back().insert(keep ? name : names_.make(call.origin.name + "/" + name)).first;
  }

  /// Sets origins and resolves attribute references, in subgraphs too.
  void specialize(Graph& graph, const Node& call, const Function& function) {
    for (Node& node : graph.nodes) {
      if (!node.origin.precision) node.origin.precision = call.origin.precision;
      if (!keeps_names(call)) {
        charge(call.origin.name.size());
        node.origin.name = call.origin.name + "/" + node.origin.name;
        node.origin.source_nodes = {node.origin.name};
      }
      edit_subgraphs(node, [&](Graph& inner) {
        // Otherwise they could hide a value that a graph passed in by the caller reads.
        rename_locals(inner, call);
        specialize(inner, call, function);
      });
      resolve_references(node, call, function);
    }
  }

  void resolve_references(Node& node, const Node& call, const Function& function) {
    std::vector<std::string> absent;
    for (Attribute& attribute : node.attributes) {
      const auto* reference = std::get_if<AttributeReference>(&attribute.value);
      if (reference == nullptr) continue;
      const AttributeValue* value = call.attributes.find_value(reference->name);
      if (value == nullptr) value = function.default_attributes.find_value(reference->name);
      if (value == nullptr) {
        absent.push_back(attribute.name);
      } else {
        charge(footprint(*value));
        attribute.value = *value;
      }
    }
    for (const std::string& name : absent) node.attributes.erase(name);
  }

  Node identity(const std::string& from, const std::string& to, const Function& function,
                size_t output) const {
    // Identity means the same in every version, so any will do where nothing imports one.
    int opset = 21;
    for (const auto* imports : {&model_.opsets, &function.opsets}) {
      for (const OpsetImport& each : *imports) {
        if (each.domain.empty()) opset = each.version;
      }
    }
    const std::string name = "Identity_" + std::to_string(function.body.nodes.size() + output);
    return {.op_type = "Identity",
            .inputs = {from},
            .outputs = {to},
            .opset = opset,
            .origin = {.name = name, .op_type = "Identity"}};
  }

  void charge(size_t bytes) {
    spent_ += bytes;
    const size_t most = std::max(limits().nodes * kBytesOfNode, kLeastBytes);
    if (spent_ > most) {
      fail_at_limit(
          &Limits::nodes, ErrorKind::kInvalidGraph,
          fmt::format("the model's functions expand to more than {} MiB of nodes", most >> 20));
    }
    require_room(spent_);
  }

  const Model& model_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const Function*>
      functions_;
  std::vector<const Function*> active_;
  FreshNames names_;
  /// The names defined so far in the graph being expanded and in those around it.
  std::vector<std::unordered_set<std::string>> scopes_;
  size_t spent_ = 0;
};

}  // namespace

Graph inline_functions(const Model& model) {
  Graph graph = model.graph;
  if (model.functions.empty()) return graph;
  require_inlinable_size(model);
  Inliner(model).expand(graph, 0);
  // A graph that is a default attribute arrives with names of its own.
  rename_shadowing_values(graph);
  return graph;
}

}  // namespace pellucid
