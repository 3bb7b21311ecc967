#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// A formula to look for in a graph, written as arithmetic:
///
///     const Pattern x = Pattern::variable(0);
///     const Pattern silu = x * Pattern::call("Sigmoid", {x});
///
/// A sum or product matches in any order and any grouping of its terms.
struct Pattern {
  enum class Kind { kVariable, kScalar, kNumber, kCall, kChoice };

  /// Any value, but the same one wherever the index appears.
  static Pattern variable(size_t index);
  /// A variable for a constant of one element that does not raise the rank of the result.
  static Pattern scalar(size_t index);
  /// A standard operator whose inputs begin with these, whatever its attributes.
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
Pattern operator-(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);
/// `a` or, where that leads to no match, `b`.
Pattern operator|(Pattern a, Pattern b);

struct Match {
  static constexpr size_t kMostVariables = 16;

  /// The value of each variable, by index; "" for one in a choice that was not taken.
  std::array<std::string, kMostVariables> variables;
  /// In graph order, so the root is last. No other node uses what the earlier ones compute.
  std::vector<const Node*> nodes;

  /// The last of the nodes with this operator, which must be among them.
  const Node& last(std::string_view op_type) const;
};

/// Whether `root` computes `pattern`. The time depends on the pattern alone. Where only another
/// use of an inner value is in the way, that is recorded as a near miss.
std::optional<Match> match(GraphEditor& graph, const Pattern& pattern, const Node& root);

}  // namespace pellucid
