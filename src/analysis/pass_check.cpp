#include "analysis/pass_check.h"

#include <algorithm>

#include "analysis/graph_values.h"
#include "ops/reference_evaluator.h"
#include "passes/passes.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

std::vector<Pass> enabled_passes(const Recipe& recipe) {
  const OptimizerOptions& options = recipe.options;
  std::vector<Pass> enabled(recipe.passes.begin(), recipe.passes.end());
  std::erase_if(enabled, [&](const Pass& pass) {
    return pass.level > options.level || std::ranges::count(options.disabled_passes, pass.name) > 0;
  });
  return enabled;
}

/// Whether the node that computed `name` before the pass gives the same new result from inputs that
/// differ only by rounding. Floor and ArgMax do that at a tie, and it is not the pass's fault.
bool magnifies_rounding(const Graph& before, const std::string& name, const Values& old_values,
                        const Values& new_values, Tolerance tolerance) {
  const auto node = std::ranges::find_if(
      before.nodes, [&](const Node& each) { return std::ranges::count(each.outputs, name) > 0; });
  if (node == before.nodes.end()) return false;
  Feeds inputs;
  for (const std::string& input : names_read(*node)) {
    const auto now = new_values.find(input);
    if (now == new_values.end() ||
        !compare(old_values.at(input), now->second, tolerance).agrees()) {
      return false;
    }
    inputs.insert(*now);
  }
  const Tensor& result = new_values.at(name);
  return std::ranges::any_of(evaluate_alone(*node, inputs), [&](const Tensor& output) {
    return compare(output, result, tolerance).agrees();
  });
}

/// None when the graphs agree, so that it took several passes to get beyond the tolerance.
std::optional<Fault> blame(const Pass& pass, const Graph& before, const Graph& after,
                           const Feeds& feeds, Tolerance tolerance) {
  const Values old_values = evaluate_all(before, feeds);
  Values new_values;
  try {
    new_values = evaluate_all(after, feeds);
  } catch (const Error& error) {
    return Fault{
        .cause = Fault::Cause::kPass, .culprit = std::string(pass.name), .error = error.what()};
  }
  std::optional<Fault> fault = first_difference(after, new_values, old_values, tolerance);
  if (fault && !magnifies_rounding(before, fault->value, old_values, new_values, tolerance)) {
    fault->cause = Fault::Cause::kPass;
    fault->culprit = pass.name;
  }
  return fault;
}

}  // namespace

std::optional<Fault> find_faulty_pass(const Recipe& recipe, const Feeds& feeds,
                                      std::span<const Tensor> expected, Tolerance tolerance) {
  const std::vector<Pass> passes = enabled_passes(recipe);
  const auto after_first = [&](size_t count) {
    Graph graph = recipe.source;
    optimize(graph, {recipe.options.level}, std::span(passes).first(count));
    return graph;
  };
  const auto is_right = [&](const Graph& graph) {
    try {
      return std::ranges::equal(expected, evaluate_graph(graph, feeds),
                                [&](const Tensor& wanted, const Tensor& found) {
                                  return compare(wanted, found, tolerance).agrees();
                                });
    } catch (const Error&) {
      return false;
    }
  };

  size_t right = 0;
  size_t wrong = passes.size();
  if (passes.empty() || is_right(after_first(wrong))) return std::nullopt;
  while (wrong - right > 1) {
    const size_t middle = (right + wrong) / 2;
    (is_right(after_first(middle)) ? right : wrong) = middle;
  }
  return blame(passes[right], after_first(right), after_first(wrong), feeds, tolerance);
}

}  // namespace pellucid
