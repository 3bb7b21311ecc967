#include "tools/show/node_order.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <unordered_map>

namespace pellucid {
namespace {

using Producers = std::unordered_map<std::string_view, size_t>;

Producers producers_of(const Graph& graph) {
  Producers producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty()) producers.emplace(name, index);
    }
  }
  return producers;
}

/// A node for each of `names` that one produces.
std::vector<size_t> sources_of(const std::vector<std::string>& names, const Producers& producers) {
  std::vector<size_t> sources;
  for (const std::string& name : names) {
    if (const auto found = producers.find(name); found != producers.end()) {
      sources.push_back(found->second);
    }
  }
  return sources;
}

struct Dependencies {
  Producers producers;
  /// For each node, those that read it, once for each read.
  std::vector<std::vector<size_t>> readers;
  /// For each node, how many such reads it makes.
  std::vector<size_t> awaited;
};

Dependencies dependencies_of(const Graph& graph) {
  Dependencies result{producers_of(graph)};
  result.readers.resize(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const std::vector<size_t> sources =
        sources_of(names_read(graph.nodes[index]), result.producers);
    for (const size_t source : sources) result.readers[source].push_back(index);
    result.awaited.push_back(sources.size());
  }
  return result;
}

size_t count_outputs_read(const Node& reader, size_t source, const Producers& producers) {
  std::set<std::string_view> read;
  for (const std::string& name : reader.inputs) {
    const auto found = producers.find(name);
    if (found != producers.end() && found->second == source) read.insert(name);
  }
  return read.size();
}

}  // namespace

std::vector<size_t> reading_order(const Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes;
  auto [producers, readers, awaited] = dependencies_of(graph);
  std::set<size_t> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (awaited[index] == 0) ready.insert(index);
  }

  std::vector<size_t> order;
  auto next = std::ranges::min_element(
      ready, {}, [&](size_t index) { return std::tie(nodes[index].op_type, nodes[index].name); });
  while (next != ready.end()) {
    const size_t current = order.emplace_back(*next);
    ready.erase(next);
    size_t most_read = 0;
    for (const size_t reader : readers[current]) {
      if (--awaited[reader] > 0) continue;
      const auto position = ready.insert(reader).first;
      if (const size_t read = count_outputs_read(nodes[reader], current, producers);
          read > most_read) {
        most_read = read;
        next = position;
      }
    }
    if (most_read == 0) next = ready.begin();
  }
  return order;
}

std::vector<size_t> structural_order(const Graph& graph) {
  const Producers producers = producers_of(graph);
  struct Visit {
    size_t node;
    bool sources_listed;
  };
  // A stack, as a graph can be deeper than recursion may go.
  std::vector<Visit> visits;
  const auto push = [&](const std::vector<std::string>& names) {
    const std::vector<size_t> sources = sources_of(names, producers);
    for (size_t index = sources.size(); index-- > 0;) visits.push_back({sources[index], false});
  };
  for (size_t index = graph.nodes.size(); index-- > 0;) visits.push_back({index, false});
  for (size_t index = graph.outputs.size(); index-- > 0;) push({graph.outputs[index].name});

  std::vector<size_t> order;
  std::vector<bool> seen(graph.nodes.size());
  while (!visits.empty()) {
    const auto [node, sources_listed] = visits.back();
    visits.pop_back();
    if (sources_listed) {
      order.push_back(node);
    } else if (!seen[node]) {
      seen[node] = true;
      visits.push_back({node, true});
      push(names_read(graph.nodes[node]));
    }
  }
  return order;
}

std::vector<size_t> ranked_order(const Graph& graph, const std::vector<size_t>& ranks) {
  auto [producers, readers, awaited] = dependencies_of(graph);
  std::set<std::pair<size_t, size_t>> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (awaited[index] == 0) ready.emplace(ranks[index], index);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const size_t reader : readers[order.back()]) {
      if (--awaited[reader] == 0) ready.emplace(ranks[reader], reader);
    }
  }
  return order;
}

}  // namespace pellucid
