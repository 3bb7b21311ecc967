#include "graph/select_outputs.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace pellucid {

Graph select_outputs(const Graph& graph, const std::vector<std::string>& names) {
  Graph part{.name = graph.name, .inputs = graph.inputs};
  for (const std::string& name : names) part.outputs.push_back({name});

  std::unordered_set<std::string> needed(names.begin(), names.end());
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (std::string& name : names_read(node)) needed.insert(std::move(name));
    part.nodes.push_back(node);
  }
  std::ranges::reverse(part.nodes);

  for (const Declaration& input : graph.inputs) needed.insert(input.name);
  for (const Initializer& initializer : graph.initializers) {
    if (is_needed(initializer.name)) part.initializers.push_back(initializer);
  }
  return part;
}

}  // namespace pellucid
