#include "graph/outline_functions.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "graph/rename.h"
#include "graph/subgraphs.h"

namespace pellucid {
namespace {

/// The first in which an initializer need not be an input.
constexpr int64_t kIrWithConstants = 4;
constexpr int64_t kIrWithFunctions = 8;
constexpr int kFusedOpset = 1;

/// The imported version of each domain.
using Imports = std::map<std::string, int>;

std::vector<OpsetImport> listed(const Imports& imports) {
  std::vector<OpsetImport> list;
  list.reserve(imports.size());
  for (const auto& [domain, version] : imports) list.push_back({domain, version});
  return list;
}

/// onnxruntime refuses two nodes of one name. A call shares the name of its main node, which is
/// in another scope.
void give_name(Node& node, FreshNames& names) {
  node.name.clear();
  for (Node& part : node.body) {
    give_name(part, names);
    if (node.name.empty() && part.origin.name == node.origin.name) node.name = part.name;
  }
  if (node.name.empty()) {
    node.name = names.make(node.origin.name.empty() ? node.op_type : node.origin.name);
  }
}

/// In the order of their first reads.
std::vector<std::string> names_read_from_outside(const std::vector<Node>& nodes) {
  std::vector<std::string> names;
  std::unordered_set<std::string> known;
  for (const Node& node : nodes) {
    for (std::string& name : names_read(node)) {
      if (known.insert(name).second) names.push_back(std::move(name));
    }
    known.insert(node.outputs.begin(), node.outputs.end());
  }
  return names;
}

class Outliner {
 public:
  Outliner(const std::vector<OpsetImport>& opsets, UnnamedNodes unnamed) : unnamed_(unnamed) {
    for (const auto& [domain, version] : opsets) {
      if (domain != kFusedDomain) imports_[domain] = version;
    }
  }

  void outline(Model& model) {
    outline(model.graph, imports_);
    model.opsets = listed(imports_);
    model.functions = std::move(functions_);
    model.ir_version =
        std::max(model.ir_version, model.functions.empty() ? kIrWithConstants : kIrWithFunctions);
  }

 private:
  /// `imports` are those of the model or function that `graph` is part of.
  void outline(Graph& graph, Imports& imports) {
    FreshNames names;
    for (Node& node : graph.nodes) {
      if (unnamed_ == UnnamedNodes::kName || !node.name.empty()) give_name(node, names);
      outline(node, imports);
    }
  }

  void outline(Node& node, Imports& imports) {
    if (node.is_fused()) {
      node = call_of(std::exchange(node.body, {}), node, {});
    } else if (version_in(imports, node) != node.opset) {
      // It came from a function with other imports, and may mean something else under these.
      node = call_of({node}, node, {{node.domain, node.opset}});
    } else {
      edit_subgraphs(node, [&](Graph& subgraph) { outline(subgraph, imports); });
    }
    version_in(imports, node);
  }

  /// Imports the node's domain if need be, at the model's version.
  int version_in(Imports& imports, const Node& node) {
    const int of_model = imports_.try_emplace(node.domain, node.opset).first->second;
    return imports.try_emplace(node.domain, of_model).first->second;
  }

  /// Adds a function of `nodes`, and returns the call that takes the place of `replaced`.
  Node call_of(std::vector<Node> nodes, const Node& replaced, Imports imports) {
    for (Node& node : nodes) outline(node, imports);
    Node call{.op_type = replaced.op_type + "_" + std::to_string(++counts_[replaced.op_type]),
              .inputs = names_read_from_outside(nodes),
              .outputs = replaced.outputs,
              .opset = imports_.try_emplace(std::string(kFusedDomain), kFusedOpset).first->second,
              .domain = std::string(kFusedDomain),
              .name = replaced.name};
    std::erase(call.outputs, "");

    Function function{.name = call.op_type, .domain = call.domain, .opsets = listed(imports)};
    for (const std::string& name : call.inputs) function.body.inputs.push_back({name});
    for (const std::string& name : call.outputs) function.body.outputs.push_back({name});
    function.body.nodes = std::move(nodes);
    functions_.push_back(std::move(function));
    return call;
  }

  UnnamedNodes unnamed_;
  Imports imports_;
  std::vector<Function> functions_;
  /// Of the functions so far, by kind.
  std::map<std::string, int> counts_;
};

}  // namespace

Model outline_functions(Model model, UnnamedNodes unnamed) {
  Outliner(model.opsets, unnamed).outline(model);
  return model;
}

}  // namespace pellucid
