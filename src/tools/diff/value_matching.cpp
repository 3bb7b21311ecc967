#include "tools/diff/value_matching.h"

#include <algorithm>
#include <unordered_set>

#include "graph/subgraphs.h"
#include "tools/render/digest.h"

namespace pellucid {
namespace {

using Names = std::vector<std::string>;
using NameSet = std::unordered_set<std::string>;

NameSet definitions_of(const Graph& graph) {
  NameSet names;
  for_each_definition(graph, [&](const std::string& name) { names.insert(name); });
  names.erase("");
  return names;
}

/// Descriptions of a graph's nodes that are free of value names.
class Signatures {
 public:
  explicit Signatures(const Graph& graph) {
    std::unordered_map<std::string_view, uint64_t> weights;
    for (const auto& [name, value] : graph.initializers) weights.emplace(name, digest(value));
    for (const Node& node : graph.nodes) {
      std::string& text = texts_.emplace_back(node.op_type + ' ' + node.domain);
      for (const auto& [name, value] : node.attributes) {
        text += ' ' + name + '=' + std::to_string(digest(value));
      }
      for (const std::string& name : node.inputs) {
        const auto weight = weights.find(name);
        text += ',' + (weight == weights.end() ? "" : std::to_string(weight->second));
      }
      operators_.emplace_back(node.op_type);
    }
  }

  /// With attributes and weights.
  std::vector<std::string_view> whole() const { return {texts_.begin(), texts_.end()}; }
  std::span<const std::string_view> operators(size_t begin, size_t end) const {
    return std::span(operators_).subspan(begin, end - begin);
  }

 private:
  Names texts_;
  std::vector<std::string_view> operators_;
};

/// Pairs values of the two graphs. A value keeps its first partner, so the surest go first.
class Pairing {
 public:
  Pairing(const Graph& first, const Graph& second)
      : free_first_(definitions_of(first)), free_second_(definitions_of(second)) {
    fresh_.avoid(first);
    fresh_.avoid(second);
    // What it reads from the graphs around it has its name already.
    const auto keep_if_captured = [&](const std::string& name) {
      if (!free_second_.contains(name)) free_first_.erase(name);
    };
    for (const Node& node : second.nodes) std::ranges::for_each(names_read(node), keep_if_captured);
    for (const Declaration& output : second.outputs) keep_if_captured(output.name);
  }

  /// Takes a name out of the pairing on both sides.
  void keep(const std::string& name) {
    free_first_.erase(name);
    free_second_.erase(name);
  }

  void pair(const std::string& first, const std::string& second) {
    if (!free_first_.contains(first) || !free_second_.contains(second)) return;
    free_first_.erase(first);
    free_second_.erase(second);
    names_.emplace(second, first);
  }

  /// The first graph's name for a value of the second; null while that is open.
  const std::string* partner_of(const std::string& second) const {
    if (free_second_.contains(second)) return nullptr;
    const auto found = names_.find(second);
    return found == names_.end() ? &second : &found->second;
  }

  void pair(const Names& first, const Names& second) {
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) pair(first[i], second[i]);
  }

  Renaming finish() {
    std::erase_if(names_, [](const auto& entry) { return entry.first == entry.second; });
    Names given;
    for (const auto& [old_name, new_name] : names_) given.push_back(new_name);
    for (const std::string& name : given) {
      if (free_second_.contains(name)) names_.emplace(name, fresh_.make(name + '\''));
    }
    return std::move(names_);
  }

 private:
  NameSet free_first_;
  NameSet free_second_;
  FreshNames fresh_;
  Renaming names_;
};

Names names_of(const std::vector<Declaration>& declarations) {
  Names names(declarations.size());
  std::ranges::transform(declarations, names.begin(), &Declaration::name);
  return names;
}

/// The items that occur once on each side, wherever they stand.
std::vector<MatchedPair> unique_matches(std::span<const std::string_view> first,
                                        std::span<const std::string_view> second) {
  constexpr size_t kRepeated = SIZE_MAX;
  const auto positions_in = [&](std::span<const std::string_view> items) {
    std::unordered_map<std::string_view, size_t> positions;
    for (size_t index = 0; index < items.size(); ++index) {
      if (!positions.emplace(items[index], index).second) positions[items[index]] = kRepeated;
    }
    return positions;
  };
  const auto left = positions_in(first);
  const auto right = positions_in(second);
  std::vector<MatchedPair> matches;
  for (const std::string_view item : first) {
    if (left.at(item) != kRepeated && right.contains(item) && right.at(item) != kRepeated) {
      matches.push_back({left.at(item), right.at(item)});
    }
  }
  return matches;
}

/// Follows paired values back through the nodes that `nodes` lacks, as a branch that moved is.
void match_moved_nodes(const Graph& first, const Graph& second, Pairing& pairing,
                       std::vector<MatchedPair>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < first.nodes.size(); ++index) {
    for (const std::string& name : first.nodes[index].outputs) producers.emplace(name, index);
  }
  std::vector<bool> matched(second.nodes.size());
  for (const MatchedPair match : nodes) matched[match.second] = true;
  for (size_t index = second.nodes.size(); index-- > 0;) {
    const Node& node = second.nodes[index];
    if (matched[index] || !node.has_output(0)) continue;
    const std::string* name = pairing.partner_of(node.outputs[0]);
    if (name == nullptr || !producers.contains(*name)) continue;
    const size_t partner = producers.at(*name);
    if (first.nodes[partner].op_type == node.op_type) {
      nodes.push_back({partner, index});
      pairing.pair(first.nodes[partner].outputs, node.outputs);
    }
    pairing.pair(first.nodes[partner].inputs, node.inputs);
  }
}

/// How many nodes and weights of `second` read as one of `first` does, under the new `names`.
size_t count_agreeing(const Graph& first, const Graph& second, const Renaming& names) {
  const auto lines_of = [](const Graph& graph, const NewName& new_name) {
    const auto spell = [&](const Names& values) {
      std::string text;
      for (const std::string& name : values) {
        const std::string* renamed = name.empty() ? nullptr : new_name(name);
        text.append(renamed == nullptr ? name : *renamed) += '\0';
      }
      return text;
    };
    Names lines = {"inputs" + spell(names_of(graph.inputs)),
                   "outputs" + spell(names_of(graph.outputs))};
    for (const Initializer& weight : graph.initializers) lines.push_back(spell({weight.name}));
    for (const Node& node : graph.nodes) {
      lines.push_back(node.op_type + spell(node.inputs) + spell(node.outputs));
    }
    return lines;
  };
  const Renaming none;
  const Names lines = lines_of(first, names_from(none));
  const NameSet known(lines.begin(), lines.end());
  return std::ranges::count_if(lines_of(second, names_from(names)),
                               [&](const std::string& line) { return known.contains(line); });
}

}  // namespace

Correspondence match_values(const Graph& first, const Graph& second, Interface interface) {
  const Signatures left(first);
  const Signatures right(second);
  const std::vector<MatchedPair> identical = common_subsequence(left.whole(), right.whole());

  // Between identical nodes, those of one operator are taken to be edits of each other.
  std::vector<MatchedPair> nodes;
  MatchedPair start;
  const auto match_up_to = [&](MatchedPair end) {
    for (const MatchedPair match : common_subsequence(left.operators(start.first, end.first),
                                                      right.operators(start.second, end.second))) {
      nodes.push_back({start.first + match.first, start.second + match.second});
    }
    start = {end.first + 1, end.second + 1};
  };
  for (const MatchedPair match : identical) {
    match_up_to(match);
    nodes.push_back(match);
  }
  match_up_to({first.nodes.size(), second.nodes.size()});

  Pairing pairing(first, second);
  for (const auto side : {&Graph::inputs, &Graph::outputs}) {
    if (interface == Interface::kPositional) {
      pairing.pair(names_of(first.*side), names_of(second.*side));
      continue;
    }
    for (const Declaration& value : first.*side) pairing.keep(value.name);
    for (const Declaration& value : second.*side) pairing.keep(value.name);
  }
  const auto pair_all = [&](const std::vector<MatchedPair>& matches, Names Node::* side) {
    for (const MatchedPair match : matches) {
      pairing.pair(first.nodes[match.first].*side, second.nodes[match.second].*side);
    }
  };
  const std::vector<MatchedPair> unique = unique_matches(left.whole(), right.whole());
  pair_all(unique, &Node::outputs);
  pair_all(identical, &Node::outputs);
  pair_all(unique, &Node::inputs);
  pair_all(identical, &Node::inputs);
  pair_all(nodes, &Node::inputs);
  pair_all(nodes, &Node::outputs);
  match_moved_nodes(first, second, pairing, nodes);
  for (const MatchedPair match : nodes) {
    pairing.pair(captured_names(first.nodes[match.first]),
                 captured_names(second.nodes[match.second]));
  }

  // Where the names were kept, as an optimizer keeps them, they say more than the structure.
  Renaming names = pairing.finish();
  if (!names.empty() && count_agreeing(first, second, names) <= count_agreeing(first, second, {})) {
    names.clear();
  }
  return {std::move(nodes), std::move(names)};
}

}  // namespace pellucid
