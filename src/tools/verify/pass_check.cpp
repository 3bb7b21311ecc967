#include "tools/verify/pass_check.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "core/threads/checkpoint.h"
#include "graph/subgraphs.h"
#include "ops/schema/reference_evaluator.h"
#include "passes/passes.h"
#include "pellucid/error.h"
#include "tools/verify/local_check.h"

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

Graph after_first(size_t count, const Recipe& recipe, std::span<const Pass> passes) {
  Graph graph = recipe.source;
  optimize(graph, {.level = recipe.options.level}, passes.first(count));
  return graph;
}

/// The position of a pass with which `has_changed` of the graph turns true. It is for all of them.
size_t bisect(const Recipe& recipe, std::span<const Pass> passes,
              const std::function<bool(const Graph&)>& has_changed) {
  size_t before = 0;
  size_t after = passes.size();
  while (after - before > 1) {
    const size_t middle = (before + after) / 2;
    (has_changed(after_first(middle, recipe, passes)) ? after : before) = middle;
  }
  return before;
}

/// Gathers what a rewritten graph makes of the values of `source`.
class Recorder {
 public:
  Recorder(const Graph& source, double tolerance)
      : witness{.accused = {.cause = Fault::Cause::kPass},
                .tolerance = tolerance,
                .may_reuse_names = true} {
    collect_names(source);
  }

  void add(const std::string& place, const std::string& name, const Tensor& value) {
    constexpr std::string_view kWidened = "_float32";
    if (names_.contains(name)) {
      witness.values[place + name] = value;
    } else if (name.ends_with(kWidened)) {
      witness.widened[place + name.substr(0, name.size() - kWidened.size())] = value;
    }
  }

  Witness witness;

 private:
  void collect_names(const Graph& graph) {
    for_each_definition(graph, [&](const std::string& name) { names_.insert(name); });
    for (const Node& node : graph.nodes) {
      for_each_subgraph(node, [&](const Graph& inner) { collect_names(inner); });
    }
  }

  std::unordered_set<std::string> names_;
};

/// Returns the outputs of `rewritten`, and records all its values, also those within fused nodes
/// and subgraphs.
std::vector<Tensor> record(const Graph& rewritten, const Feeds& feeds, Recorder& recorder) {
  for (const auto& [name, value] : rewritten.initializers) recorder.witness.constants[name] = value;
  std::vector<Tensor> outputs = evaluate_graph(
      rewritten, feeds, [&](const Node& node, auto /*inputs*/, auto results, auto& place) {
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          recorder.add(place, node.outputs[i], results[i]);
        }
      });
  for (size_t i = 0; i < outputs.size(); ++i) {
    recorder.add("", rewritten.outputs[i].name, outputs[i]);
  }
  return outputs;
}

/// The fault has no culprit yet.
std::optional<Fault> check_rewrites(const Graph& source, const Graph& rewritten, const Feeds& feeds,
                                    double tolerance) {
  Recorder recorder(source, tolerance);
  Fault fault = recorder.witness.accused;
  LocalCheck check;
  try {
    const std::vector<Tensor> actual = record(rewritten, feeds, recorder);
    const std::vector<Tensor> expected = check.run(source, feeds, recorder.witness);
    // An output that is an input or a constant has not been compared yet.
    for (size_t i = 0; i < expected.size() && !check.fault(); ++i) {
      fault.value = source.outputs[i].name;
      fault.comparison = compare(expected[i], actual[i], std::nullopt);
      if (!fault.comparison.agrees()) return fault;
    }
  } catch (const Error& error) {
    Checkpoint().pass();
    fault.error = error.what();
    if (!check.fault()) return fault;
  }
  return check.fault();
}

}  // namespace

std::optional<Fault> find_faulty_pass(const Recipe& recipe, const Feeds& feeds,
                                      Tolerance tolerance) {
  const std::vector<Pass> passes = enabled_passes(recipe);
  std::optional<Fault> fault;
  const auto is_wrong = [&](const Graph& graph) {
    auto found =
        check_rewrites(recipe.source, graph, feeds, tolerance.value_or(kExactSumTolerance));
    if (found) fault = found;
    return found.has_value();
  };
  if (passes.empty() || !is_wrong(after_first(passes.size(), recipe, passes))) return std::nullopt;
  const size_t culprit = bisect(recipe, passes, is_wrong);
  fault->culprit = passes[culprit].name;
  return fault;
}

std::optional<Fault> find_inexact_pass(const Recipe& recipe, const Feeds& feeds,
                                       const Values& computed) {
  const auto missed_result = [&](const Graph& graph) {
    Recorder recorder(graph, kStepTolerance);
    for (const auto& [name, value] : computed) recorder.add("", name, value);
    LocalCheck check;
    check.run(graph, feeds, recorder.witness);
    return check.fault() && !check.fault()->changed_value.empty() ? check.fault() : std::nullopt;
  };
  const std::vector<Pass> passes = enabled_passes(recipe);
  std::optional<Fault> fault = passes.empty() ? std::nullopt : missed_result(recipe.source);
  if (!fault) return std::nullopt;
  const auto is_inexact = [&](const Graph& graph) { return !missed_result(graph); };
  fault->culprit = passes[bisect(recipe, passes, is_inexact)].name;
  return fault;
}

}  // namespace pellucid
