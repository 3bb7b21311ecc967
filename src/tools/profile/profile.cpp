#include "tools/profile/profile.h"

#include <algorithm>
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

void add_node(GroupProfile& group, const NodeProfile& node, int64_t runs) {
  Times& times = group.times;
  times.calls += node.times.calls;
  times.total += node.times.total;
  times.first += node.times.first;
  times.mean += node.times.mean;
  times.median += node.times.median;
  times.lower_quartile += node.times.lower_quartile;
  times.upper_quartile += node.times.upper_quartile;

  const double calls = static_cast<double>(node.times.calls) / static_cast<double>(runs);
  group.flops += calls * static_cast<double>(node.step.flops);
  group.executed_flops += calls * static_cast<double>(node.step.executed_flops);
  group.bytes += calls * static_cast<double>(node.step.bytes);
  if (node.roofline) group.least_time += calls * node.roofline->least_time;
}

template <typename KeyOf>
std::vector<GroupProfile> grouped(const Profile& profile, const KeyOf& key_of) {
  std::map<GroupKey, GroupProfile> by_key;
  for (const NodeProfile& node : profile.nodes) {
    add_node(by_key[key_of(node.step)], node, std::max<int64_t>(profile.runs.calls, 1));
  }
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
  return grouped(*this, [](const StepInfo& step) { return GroupKey(step.op_type, step.domain); });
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
