#include "graph/rename.h"

#include <algorithm>
#include <optional>

#include "graph/subgraphs.h"

namespace pellucid {
namespace {

using NameSet = std::unordered_set<std::string>;

void update(const NewName& new_name, std::string& name) {
  if (name.empty()) return;
  if (const std::string* replacement = new_name(name)) name = *replacement;
}

/// `targets` holds the new names in `captures`.
void rename_captures(Graph& graph, const Renaming& captures, const NameSet& targets) {
  Renaming locals;
  std::optional<FreshNames> fresh;
  for_each_definition(graph, [&](const std::string& name) {
    if (!targets.contains(name)) {
      locals.emplace(name, name);
      return;
    }
    if (!fresh) {
      fresh.emplace().avoid(graph);
      for (const std::string& target : targets) fresh->avoid(target);
    }
    locals.emplace(name, fresh->make(name));
  });
  const NewName local_name = names_from(locals);
  const NewName captured_name = names_from(captures);
  rename_values(graph, [&](const std::string& name) {
    const std::string* local = local_name(name);
    return local != nullptr ? local : captured_name(name);
  });
}

bool has_subgraphs(const Node& node) {
  bool found = false;
  for_each_subgraph(node, [&](const Graph& /*graph*/) { found = true; });
  return found;
}

/// `outer` holds the names that the graphs around `graph` define, and is left as it was.
void rename_shadowing(Graph& graph, NameSet& outer, FreshNames& fresh) {
  Renaming renaming;
  for_each_definition(graph, [&](const std::string& name) {
    if (outer.contains(name)) renaming.emplace(name, fresh.make(name));
  });
  if (!renaming.empty()) rename_values(graph, names_from(renaming));

  for_each_definition(graph, [&](const std::string& name) { outer.insert(name); });
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, [&](Graph& inner) { rename_shadowing(inner, outer, fresh); });
  }
  for_each_definition(graph, [&](const std::string& name) { outer.erase(name); });
}

}  // namespace

NewName names_from(const Renaming& renaming) {
  return [&renaming](const std::string& name) {
    const auto found = renaming.find(name);
    return found == renaming.end() ? nullptr : &found->second;
  };
}

void rename_reads(Node& node, const NewName& new_name) {
  for (std::string& input : node.inputs) update(new_name, input);

  Renaming captures;
  NameSet targets;
  for (const std::string& name : captured_names(node)) {
    const std::string* replacement = name.empty() ? nullptr : new_name(name);
    if (replacement == nullptr || *replacement == name) continue;
    captures.emplace(name, *replacement);
    targets.insert(*replacement);
  }
  if (!captures.empty()) {
    edit_subgraphs(node, [&](Graph& graph) { rename_captures(graph, captures, targets); });
  }

  NameSet internal;
  for (Node& part : node.body) {
    rename_reads(part, [&](const std::string& name) {
      return internal.contains(name) ? nullptr : new_name(name);
    });
    internal.insert(part.outputs.begin(), part.outputs.end());
  }
}

void rename_values(Graph& graph, const NewName& new_name) {
  for (auto* declarations :
       {&graph.inputs, &graph.outputs, &graph.value_info, &graph.initializer_info}) {
    for (Declaration& declaration : *declarations) update(new_name, declaration.name);
  }
  for (QuantizationAnnotation& annotation : graph.quantization) {
    update(new_name, annotation.name);
    for (auto& [role, name] : annotation.parameters) update(new_name, name);
  }
  for (Initializer& initializer : graph.initializers) update(new_name, initializer.name);
  for (Node& node : graph.nodes) {
    // A fused body uses this graph's names, also for what it defines.
    Graph body;
    body.nodes.swap(node.body);
    rename_reads(node, new_name);
    for (std::string& output : node.outputs) update(new_name, output);
    rename_values(body, new_name);
    body.nodes.swap(node.body);
  }
}

void rename_shadowing_values(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, has_subgraphs)) return;
  FreshNames fresh;
  fresh.avoid(graph);
  NameSet outer;
  rename_shadowing(graph, outer, fresh);
}

void FreshNames::avoid(const Graph& graph) {
  for_each_definition(graph, [&](const std::string& name) { avoid(name); });
  for (const Declaration& output : graph.outputs) avoid(output.name);
  for (const Node& node : graph.nodes) {
    taken_.insert(node.inputs.begin(), node.inputs.end());
    for (const Node& part : node.body) taken_.insert(part.outputs.begin(), part.outputs.end());
    for_each_subgraph(node, [&](const Graph& inner) { avoid(inner); });
  }
}

std::string FreshNames::make(const std::string& stem) {
  std::string name = stem;
  while (!taken_.insert(name).second) name = stem + "_" + std::to_string(next_number_++);
  return name;
}

}  // namespace pellucid
