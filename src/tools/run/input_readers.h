#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pellucid {

struct Graph;

/// What the operators that read an input need of its elements.
struct InputDemand {
  /// A later one goes before an earlier one.
  enum class Domain { kAny, kPositive, kAboveOne, kOnes, kAxes };

  Domain domain = Domain::kAny;
  /// The fewest rows, above 0, among the tables or classes that they index.
  std::optional<int64_t> rows;
};

/// Sees the tables of fixed size, and elements that are rearranged but not computed with.
InputDemand demand_on(const Graph& graph, const std::string& input);

}  // namespace pellucid
