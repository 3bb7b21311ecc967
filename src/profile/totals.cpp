#include "profile/totals.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

namespace pellucid {
namespace {

constexpr size_t kNoParent = std::numeric_limits<size_t>::max();
constexpr size_t kMostRecentTables = 64;

}  // namespace

Timing Totals::outside_steps() const {
  Timing rest = runs;
  for (const NodeTotal& node : nodes) {
    rest.first -= node.timing.first;
    rest.later -= node.timing.later;
  }
  return rest;
}

void TotalsCounter::add(const RunRecord& record, std::vector<size_t>* rows) {
  if (recent_tables_.size() > kMostRecentTables + record.tables.size()) {
    recent_rows_.clear();
    recent_tables_.clear();
  }
  recent_tables_.insert(record.tables.begin(), record.tables.end());

  Tick Timing::* const column = next_is_first_ ? &Timing::first : &Timing::later;
  if (std::exchange(next_is_first_, false)) ++totals_.first_runs;
  totals_.planning += record.planning;
  totals_.packing += record.packing;
  totals_.preparing.*column += record.planning + record.packing;
  totals_.describing.*column += record.describing;
  totals_.runs.*column += record.end - record.start;
  ++totals_.runs.calls;

  // Read backwards, a step comes before the spans of its subgraph.
  parents_.clear();
  if (rows != nullptr) rows->resize(record.spans.size());
  for (auto span = record.spans.rbegin(); span != record.spans.rend(); ++span) {
    if (span->step == nullptr) continue;
    parents_.resize(span->depth, kNoParent);
    const size_t parent = parents_.empty() ? kNoParent : parents_.back();
    const size_t row = row_of(*span->step, parent);
    parents_.push_back(row);
    if (rows != nullptr) (*rows)[record.spans.rend() - span - 1] = row;

    const Tick duration = span->end - span->start;
    totals_.nodes[row].timing.*column += duration;
    ++totals_.nodes[row].timing.calls;
    if (parent != kNoParent) totals_.nodes[parent].timing.*column -= duration;
  }
}

Totals TotalsCounter::totals() const {
  Totals sorted = totals_;
  std::ranges::stable_sort(sorted.nodes, std::greater(), [](const NodeTotal& node) {
    return std::pair(node.timing.later, node.timing.first);
  });
  return sorted;
}

size_t TotalsCounter::row_of(const StepInfo& step, size_t parent) {
  if (const auto recent = recent_rows_.find(&step); recent != recent_rows_.end()) {
    return recent->second;
  }
  Identity identity{parent,      step.node_index, step.name,      step.op_type,
                    step.domain, step.kernel,     step.arithmetic};
  const auto [entry, is_new] = rows_.try_emplace(std::move(identity), totals_.nodes.size());
  if (is_new) totals_.nodes.push_back({step, {}});
  recent_rows_.emplace(&step, entry->second);
  return entry->second;
}

}  // namespace pellucid
