#include "profile/totals.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace pellucid {
namespace {

constexpr size_t kNoParent = std::numeric_limits<size_t>::max();
constexpr size_t kMostRecentTables = 64;

template <typename Row>
void sort_slowest_first(std::vector<Row>& rows) {
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::pair(a.timing.later, a.timing.first) > std::pair(b.timing.later, b.timing.first);
  });
}

}  // namespace

Timing& Timing::operator+=(const Timing& other) {
  first += other.first;
  later += other.later;
  calls += other.calls;
  return *this;
}

std::vector<OperatorTotal> Totals::operators() const {
  std::map<std::pair<std::string, std::string>, Timing> sums;
  for (const NodeTotal& node : nodes) sums[{node.step.op_type, node.step.domain}] += node.timing;
  std::vector<OperatorTotal> rows;
  rows.reserve(sums.size());
  for (const auto& [key, timing] : sums) rows.push_back({key.first, key.second, timing});
  sort_slowest_first(rows);
  return rows;
}

Timing Totals::outside_steps() const {
  Timing rest = runs;
  for (const NodeTotal& node : nodes) {
    rest.first -= node.timing.first;
    rest.later -= node.timing.later;
  }
  return rest;
}

void TotalsCounter::add(const RunRecord& record) {
  if (recent_tables_.size() > kMostRecentTables + record.tables.size()) {
    recent_rows_.clear();
    recent_tables_.clear();
  }
  recent_tables_.insert(record.tables.begin(), record.tables.end());

  Tick Timing::* const column = totals_.runs.calls == 0 ? &Timing::first : &Timing::later;
  totals_.runs.*column += record.end - record.start;
  ++totals_.runs.calls;

  // Read backwards, a step comes before the spans of its subgraph.
  parents_.clear();
  for (auto span = record.spans.rbegin(); span != record.spans.rend(); ++span) {
    if (span->step == nullptr) continue;
    parents_.resize(span->depth, kNoParent);
    const size_t parent = parents_.empty() ? kNoParent : parents_.back();
    const size_t row = row_of(*span->step, parent);
    parents_.push_back(row);

    const Tick duration = span->end - span->start;
    totals_.nodes[row].timing.*column += duration;
    ++totals_.nodes[row].timing.calls;
    if (parent != kNoParent) totals_.nodes[parent].timing.*column -= duration;
  }
}

Totals TotalsCounter::totals() const {
  Totals sorted = totals_;
  sort_slowest_first(sorted.nodes);
  return sorted;
}

size_t TotalsCounter::row_of(const StepInfo& step, size_t parent) {
  if (const auto recent = recent_rows_.find(&step); recent != recent_rows_.end()) {
    return recent->second;
  }
  Identity identity{parent, step.node_index, step.name, step.op_type, step.domain, step.kernel};
  const auto [entry, is_new] = rows_.try_emplace(std::move(identity), totals_.nodes.size());
  if (is_new) totals_.nodes.push_back({step, {}});
  recent_rows_.emplace(&step, entry->second);
  return entry->second;
}

}  // namespace pellucid
