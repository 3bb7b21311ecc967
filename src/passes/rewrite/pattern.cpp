#include "passes/rewrite/pattern.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/numeric/convert.h"

namespace pellucid {
namespace {

bool is_sum_or_product(const Pattern& pattern) {
  return pattern.op_type == "Add" || pattern.op_type == "Mul";
}

/// Keeps a sum of sums, or a product of products, as one list of terms.
Pattern combine(std::string_view op_type, Pattern a, Pattern b) {
  Pattern result = Pattern::call(op_type, {});
  for (Pattern* side : {&a, &b}) {
    if (side->op_type != op_type) {
      result.operands.push_back(std::move(*side));
      continue;
    }
    for (Pattern& term : side->operands) result.operands.push_back(std::move(term));
  }
  return result;
}

bool stands_for(double actual, double number) {
  constexpr double kTolerance = 5e-6;  // Half a unit in the sixth digit.
  if (number == std::round(number)) return actual == number;
  return std::abs(actual - number) <= kTolerance * std::abs(number);
}

/// A set of a pattern's operands, a bit for each.
using Terms = unsigned;

/// Something still to show: that `value` is `pattern` or, of a sum or product, its `terms`.
struct Goal {
  const Pattern* pattern = nullptr;
  Terms terms = 0;
  const std::string* value = nullptr;
};

Goal whole(const Pattern& pattern, const std::string& value) {
  return {&pattern, (Terms{1} << pattern.operands.size()) - 1, &value};
}

Goal part(const Pattern& pattern, Terms terms, const std::string& value) {
  if (std::has_single_bit(terms)) return whole(pattern.operands[std::countr_zero(terms)], value);
  return {&pattern, terms, &value};
}

/// A depth-first search. Each step returns true once every goal is met, and otherwise leaves the
/// state as it found it.
class Search {
 public:
  explicit Search(GraphEditor& graph) : graph_(graph) {}

  std::optional<Match> run(const Pattern& pattern, const Node& root) {
    if (solve_with({whole(pattern, root.outputs[0])})) return std::move(match_);
    if (shared_ != nullptr) graph_.decline(*shared_, "its output " + other_use_);
    return std::nullopt;
  }

 private:
  bool solve_with(const std::vector<Goal>& more) {
    goals_.insert(goals_.end(), more.begin(), more.end());
    if (solve()) return true;
    goals_.resize(goals_.size() - more.size());
    return false;
  }

  bool solve() {
    if (goals_.empty()) return accept();
    const Goal goal = goals_.back();
    goals_.pop_back();
    if (solve(goal)) return true;
    goals_.push_back(goal);
    return false;
  }

  bool solve(const Goal& goal) {
    switch (goal.pattern->kind) {
      case Pattern::Kind::kVariable:
        return solve_variable(goal);
      case Pattern::Kind::kScalar:
      case Pattern::Kind::kNumber:
        return solve_constant(goal);
      case Pattern::Kind::kCall:
        return solve_call(goal);
      case Pattern::Kind::kChoice:
        return std::ranges::any_of(goal.pattern->operands, [&](const Pattern& choice) {
          return solve(whole(choice, *goal.value));
        });
    }
    return false;
  }

  bool solve_variable(const Goal& goal) {
    std::string& variable = match_.variables.at(goal.pattern->index);
    if (!variable.empty()) return variable == *goal.value && solve();
    variable = *goal.value;
    const int rank = goal.pattern->kind == Pattern::Kind::kScalar ? 0 : graph_.least_rank(variable);
    const int before = std::exchange(variable_rank_, std::max(variable_rank_, rank));
    if (solve()) return true;
    variable_rank_ = before;
    variable.clear();
    return false;
  }

  bool solve_constant(const Goal& goal) {
    const Tensor* value = graph_.constant(*goal.value);
    if (value == nullptr || value->size() != 1) return false;
    const bool is_number = goal.pattern->kind == Pattern::Kind::kNumber;
    if (is_number && !stands_for(to_doubles(*value)[0], goal.pattern->number)) return false;
    const int before = std::exchange(number_rank_, std::max(number_rank_, value->rank()));
    if (is_number ? solve() : solve_variable(goal)) return true;
    number_rank_ = before;
    return false;
  }

  bool solve_call(const Goal& goal) {
    const Pattern& pattern = *goal.pattern;
    const Node* node = graph_.producer(*goal.value);
    if (node == nullptr || !node->is(pattern.op_type) || !graph_.is_checked(*node)) return false;
    nodes_.push_back(node);
    if (is_sum_or_product(pattern) ? solve_terms(goal, *node) : solve_operands(pattern, *node)) {
      return true;
    }
    nodes_.pop_back();
    return false;
  }

  /// Tries each way to share the terms between the node's two inputs.
  bool solve_terms(const Goal& goal, const Node& node) {
    for (Terms left = (goal.terms - 1) & goal.terms; left != 0; left = (left - 1) & goal.terms) {
      if (solve_with({part(*goal.pattern, left, node.inputs[0]),
                      part(*goal.pattern, goal.terms & ~left, node.inputs[1])})) {
        return true;
      }
    }
    return false;
  }

  bool solve_operands(const Pattern& pattern, const Node& node) {
    if (node.inputs.size() < pattern.operands.size()) return false;
    std::vector<Goal> goals;
    for (size_t i = 0; i < pattern.operands.size(); ++i) {
      if (!node.has_input(i)) return false;
      goals.push_back(whole(pattern.operands[i], node.inputs[i]));
    }
    return solve_with(goals);
  }

  /// Whether the nodes found can be replaced as a whole.
  bool accept() {
    for (const std::string& name : match_.variables) {
      if (std::ranges::find(nodes_, graph_.producer(name)) != nodes_.end()) return false;
    }
    if (number_rank_ > variable_rank_) return false;
    for (const Node* node : nodes_) {
      for (size_t i = node == nodes_.front() ? 1 : 0; i < node->outputs.size(); ++i) {
        if (graph_.is_used_only_by(node->outputs[i], nodes_)) continue;
        shared_ = node;
        other_use_ = graph_.other_use(node->outputs[i], nodes_);
        return false;
      }
    }
    // The nodes lie in one array, in graph order.
    const std::set<const Node*> distinct(nodes_.begin(), nodes_.end());
    match_.nodes.assign(distinct.begin(), distinct.end());
    return true;
  }

  GraphEditor& graph_;
  std::vector<Goal> goals_;
  /// As visited: the root first, and some perhaps twice.
  std::vector<const Node*> nodes_;
  int number_rank_ = 0;
  int variable_rank_ = 0;
  Match match_;
  /// The node whose output stood in the way of the last try that had found the whole formula.
  const Node* shared_ = nullptr;
  std::string other_use_;
};

}  // namespace

Pattern Pattern::variable(size_t index) {
  Pattern pattern = 0;
  pattern.kind = Kind::kVariable;
  pattern.index = index;
  return pattern;
}

Pattern Pattern::scalar(size_t index) {
  Pattern pattern = variable(index);
  pattern.kind = Kind::kScalar;
  return pattern;
}

Pattern Pattern::call(std::string_view op_type, std::vector<Pattern> operands) {
  Pattern pattern = 0;
  pattern.kind = Kind::kCall;
  pattern.op_type = op_type;
  pattern.operands = std::move(operands);
  return pattern;
}

Pattern operator+(Pattern a, Pattern b) { return combine("Add", std::move(a), std::move(b)); }

Pattern operator-(Pattern a, Pattern b) {
  return Pattern::call("Sub", {std::move(a), std::move(b)});
}

Pattern operator*(Pattern a, Pattern b) { return combine("Mul", std::move(a), std::move(b)); }

Pattern operator/(Pattern a, Pattern b) {
  return Pattern::call("Div", {std::move(a), std::move(b)});
}

Pattern operator|(Pattern a, Pattern b) {
  Pattern choice = Pattern::call("", {std::move(a), std::move(b)});
  choice.kind = Pattern::Kind::kChoice;
  return choice;
}

const Node& Match::last(std::string_view op_type) const {
  return **std::find_if(nodes.rbegin(), nodes.rend(),
                        [&](const Node* node) { return node->is(op_type); });
}

std::optional<Match> match(GraphEditor& graph, const Pattern& pattern, const Node& root) {
  if (!root.has_output(0)) return std::nullopt;
  return Search(graph).run(pattern, root);
}

}  // namespace pellucid
