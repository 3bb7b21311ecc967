#include "tools/verify/error_growth.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <unordered_map>

#include "tools/verify/value_pairs.h"

namespace pellucid {
namespace {

/// Flat, since one model may keep an axis that the other has merged.
std::unordered_map<std::string_view, Tensor> numbers_by_name(const RunValues& values) {
  std::unordered_map<std::string_view, Tensor> numbers;
  for (const RunValue& value : values) {
    if (value.numbers.size() == 0) continue;
    numbers.emplace(value.name, value.numbers.reshaped({value.numbers.size()}));
  }
  return numbers;
}

}  // namespace

void ErrorGrowth::add(const RunValues& expected, const RunValues& actual,
                      const std::map<std::string, std::string>& outputs) {
  if (samples_++ == 0) choose_points(expected, actual, outputs);
  const auto wanted = numbers_by_name(expected);
  const auto found = numbers_by_name(actual);
  for (Point& point : points_) {
    // Another sample may take another branch.
    if (!wanted.contains(point.value) || !found.contains(point.other_value)) continue;
    point.deviation.add(wanted.at(point.value), found.at(point.other_value));
  }
}

void ErrorGrowth::choose_points(const RunValues& expected, const RunValues& actual,
                                const std::map<std::string, std::string>& outputs) {
  const std::vector<ValuePair> pairs = pair_values(expected, actual, outputs);
  std::unordered_map<std::string_view, std::set<size_t>> nearest_points;
  for (size_t i = 0; i < expected.size(); ++i) {
    const RunValue& value = expected[i];
    std::set<size_t> sources;
    for (const std::string& input : value.inputs) sources.merge(std::set(nearest_points[input]));
    const size_t next = points_.size();
    if (next < pairs.size() && pairs[next].expected == i) {
      const RunValue& other = actual[pairs[next].actual];
      points_.push_back({.value = value.name,
                         .node = value.node,
                         .op_type = value.op_type,
                         .other_value = other.name,
                         .arithmetic = other.arithmetic,
                         .by_name = pairs[next].by_name,
                         .sources = {sources.begin(), sources.end()}});
      sources = {next};
    }
    nearest_points[value.name] = std::move(sources);
  }
}

double ErrorGrowth::error_before(const Point& point) const {
  double before = 0;
  for (const size_t i : point.sources) before = std::max(before, points_[i].deviation.error());
  return before;
}

double ErrorGrowth::error_added(const Point& point) const {
  const double before = error_before(point);
  const double after = point.deviation.error();
  return after > before ? std::sqrt(after * after - before * before) : 0;
}

}  // namespace pellucid
