#include "tools/profile/profile.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "profile/step_kinds.h"
#include "tools/render/precision_name.h"

namespace pellucid {
namespace {

/// The name and the domain.
using GroupKey = std::pair<std::string, std::string>;

/// Adds the stretch of the node's figures from the share `from` to the share `to`.
void add_node(GroupProfile& group, const NodeProfile& node, int64_t runs, double from = 0,
              double to = 1) {
  const double share = to - from;
  const auto total_up_to = [&](double end) {
    return end >= 1 ? node.times.total : std::llround(end * static_cast<double>(node.times.total));
  };
  Times& times = group.times;
  times.calls += node.times.calls;
  times.total += total_up_to(to) - total_up_to(from);
  for (double Times::* const time : {&Times::first, &Times::mean, &Times::median,
                                     &Times::lower_quartile, &Times::upper_quartile}) {
    times.*time += share * node.times.*time;
  }

  const double calls = share * static_cast<double>(node.times.calls) / static_cast<double>(runs);
  group.flops += calls * static_cast<double>(node.step.flops);
  group.executed_flops += calls * static_cast<double>(node.step.executed_flops);
  group.bytes += calls * static_cast<double>(node.step.bytes);
  if (node.roofline) group.least_time += calls * node.roofline->least_time;
  group.is_estimate |= share < 1;
}

using Groups = std::map<GroupKey, GroupProfile>;

std::vector<GroupProfile> sorted_groups(Groups by_key) {
  std::vector<GroupProfile> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) {
    std::tie(group.name, group.domain) = key;
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), [](const GroupProfile& group) {
    return std::pair(group.times.mean, group.times.first);
  });
  return groups;
}

template <typename KeyOf>
std::vector<GroupProfile> grouped(const Profile& profile, const KeyOf& key_of) {
  Groups groups;
  for (const NodeProfile& node : profile.nodes) {
    add_node(groups[key_of(node.step)], node, std::max<int64_t>(profile.runs.calls, 1));
  }
  return sorted_groups(std::move(groups));
}

/// The last part of a name is the node's own.
std::string scope_of(const std::string& name, int depth) {
  size_t end = 0;
  for (int part = 0; part < depth; ++part) {
    const size_t slash = name.find('/', end + 1);
    if (slash == std::string::npos) break;
    end = slash;
  }
  return name.substr(0, end);
}

}  // namespace

bool Profile::uses_device() const {
  return std::ranges::any_of(
      nodes, [](const NodeProfile& node) { return node.step.provider == kCudaProvider; });
}

std::vector<GroupProfile> Profile::operators() const {
  const int64_t count = std::max<int64_t>(runs.calls, 1);
  Groups groups;
  for (const NodeProfile& node : nodes) {
    const StepInfo& step = node.step;
    if (step.parts.empty()) add_node(groups[{step.op_type, step.domain}], node, count);
    double from = 0;
    for (const StepPart& part : step.parts) {
      const double to = &part == &step.parts.back() ? 1 : from + part.share;
      add_node(groups[{part.op_type, part.domain}], node, count, from, to);
      from = to;
    }
  }
  return sorted_groups(std::move(groups));
}

std::vector<GroupProfile> Profile::precisions() const {
  return grouped(*this, [](const StepInfo& step) { return GroupKey(precision_name(step), ""); });
}

bool Profile::has_narrow_steps() const {
  return std::ranges::any_of(nodes, [](const NodeProfile& node) {
    return node.step.arithmetic.value_or(Arithmetic::kFloat32) != Arithmetic::kFloat32;
  });
}

std::vector<GroupProfile> Profile::modules(int depth) const {
  return grouped(
      *this, [depth](const StepInfo& step) { return GroupKey(scope_of(step.name, depth), ""); });
}

}  // namespace pellucid
