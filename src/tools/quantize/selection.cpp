#include "tools/quantize/selection.h"

#include <algorithm>

namespace pellucid::quantize {
namespace {

/// A smaller gain is within the noise of a timing, and not worth any error.
constexpr double kClearlyFaster = 0.98;
constexpr int kTriesToSpend = 2;

}  // namespace

void search_budget(const CostTable& table, double budget,
                   const std::function<double(const Choice&)>& error_of) {
  const std::vector<Choice> path = trade_off_path(table);
  if (error_of(path.front()) <= budget) return;
  const auto fitting = std::partition_point(
      path.begin() + 1, path.end(), [&](const Choice& each) { return error_of(each) > budget; });
  if (fitting == path.end()) return;

  // The step that did not fit may be a large one, and leave room for smaller ones.
  const double least = table.squared_error(*fitting);
  double most = table.squared_error(fitting[-1]);
  if (const double error = error_of(*fitting); error > 0 && least > 0) {
    most = std::min(most, least * (budget / error) * (budget / error));
  }
  for (int tries = 0; tries < kTriesToSpend; ++tries, most = (least + most) / 2) {
    const Choice choice = spend_error(table, *fitting, most);
    if (table.time(choice) > kClearlyFaster * table.time(*fitting)) return;
    if (error_of(choice) <= budget) return;
  }
}

size_t winner_of(std::span<const double> times) {
  size_t winner = 0;
  for (size_t i = 1; i < times.size(); ++i) {
    if (times[i] < kClearlyFaster * times[winner]) winner = i;
  }
  return winner;
}

}  // namespace pellucid::quantize
