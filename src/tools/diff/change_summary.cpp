#include "tools/diff/change_summary.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include "graph/subgraphs.h"

namespace pellucid {
namespace {

constexpr size_t kMostNamedOperators = 4;

/// In the first model and in the second.
using NodeCounts = std::map<std::string, std::array<int64_t, 2>>;

void count_nodes(const Graph& graph, size_t side, NodeCounts& counts) {
  for (const Node& node : graph.nodes) {
    const std::string name = node.domain == kFusedDomain ? node.op_type + " (fused)"
                             : node.domain.empty()       ? node.op_type
                                                         : node.domain + '.' + node.op_type;
    ++counts[name][side];
    for_each_subgraph(node, [&](const Graph& inner) { count_nodes(inner, side, counts); });
  }
}

SummaryTable operator_table(const ModelComparison& comparison) {
  NodeCounts counts;
  count_nodes(comparison.first.graph, 0, counts);
  count_nodes(comparison.second.graph, 1, counts);
  std::vector<std::pair<std::string, std::array<int64_t, 2>>> rows(counts.begin(), counts.end());
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return row.second[1] - row.second[0]; });
  SummaryTable table{{"operator", "before", "after", "change"}};
  const auto add = [&](const std::string& name, int64_t before, int64_t after) {
    table.push_back(
        {name, std::to_string(before), std::to_string(after), fmt::format("{:+}", after - before)});
  };
  std::array<int64_t, 2> total{};
  for (const auto& [name, count] : rows) {
    if (count[0] != count[1]) add(name, count[0], count[1]);
    total = {total[0] + count[0], total[1] + count[1]};
  }
  if (table.size() > 1) add("all nodes", total[0], total[1]);
  return table;
}

/// "-12 Add, +6 Gelu, …", the largest first.
std::string node_changes_text(const PassReport& pass) {
  std::vector<std::pair<std::string, int>> changes(pass.node_changes.begin(),
                                                   pass.node_changes.end());
  std::ranges::stable_sort(changes, std::greater(),
                           [](const auto& each) { return std::abs(each.second); });
  std::string text;
  for (const auto& [name, change] : changes | std::views::take(kMostNamedOperators)) {
    text += fmt::format("{}{:+} {}", text.empty() ? "" : ", ", change, name);
  }
  return changes.size() > kMostNamedOperators ? text + ", …" : text;
}

SummaryTable pass_table(const ModelComparison& comparison) {
  SummaryTable table{{"pass", "rewrites", "nodes"}};
  for (const PassReport& pass : comparison.passes) {
    if (pass.rewrites == 0) continue;
    table.push_back({pass.name, std::to_string(pass.rewrites), node_changes_text(pass)});
  }
  return table;
}

}  // namespace

std::vector<SummaryTable> summary_tables(const ModelComparison& comparison) {
  std::vector<SummaryTable> tables{operator_table(comparison), pass_table(comparison)};
  std::erase_if(tables, [](const SummaryTable& table) { return table.size() == 1; });
  return tables;
}

}  // namespace pellucid
