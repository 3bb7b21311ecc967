#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/graph_editor.h"

namespace pellucid {

/// A formula to look for in a graph, written as arithmetic:
///
///     const Pattern x = Pattern::variable(0);
///     const Pattern silu = x * Pattern::call("Sigmoid", {x});
///
/// A sum or product matches in any order and any grouping of its terms.
struct Pattern {
  enum class Kind { kVariable, kNumber, kCall };

  /// Any value, but the same one wherever the index appears.
  static Pattern variable(size_t index);
  /// A standard operator with these inputs, whatever its attributes.
  static Pattern call(std::string_view op_type, std::vector<Pattern> operands);
  /// A constant of one element that does not raise the rank of the result. A whole number must be
  /// exact; any other may be rounded to six digits, as people write them.
  Pattern(double value) : number(value) {}  // NOLINT(*-explicit-*)

  Kind kind = Kind::kNumber;
  double number = 0;
  size_t index = 0;
  std::string_view op_type;
  std::vector<Pattern> operands;
};

Pattern operator+(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);

struct Match {
  /// The value of each variable, by index.
  std::vector<std::string> variables;
  /// In graph order, so the root is last. No other node uses what the earlier ones compute.
  std::vector<const Node*> nodes;
};

/// Whether `root` computes `pattern`, which is a call. The time depends on the pattern alone.
std::optional<Match> match(const GraphEditor& graph, const Pattern& pattern, const Node& root);

}  // namespace pellucid
