#include "analysis/pass_check.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/local_check.h"
#include "core/checkpoint.h"
#include "graph/subgraphs.h"
#include "ops/reference_evaluator.h"
#include "passes/passes.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

/// The reference kernels add in float64, so a rewrite has less rounding to answer for than a
/// kernel.
constexpr double kPassTolerance = kStepTolerance / 16;

std::vector<Pass> enabled_passes(const Recipe& recipe) {
  const OptimizerOptions& options = recipe.options;
  std::vector<Pass> enabled(recipe.passes.begin(), recipe.passes.end());
  std::erase_if(enabled, [&](const Pass& pass) {
    return pass.level > options.level || std::ranges::count(options.disabled_passes, pass.name) > 0;
  });
  return enabled;
}

void collect_names(const Graph& graph, std::unordered_set<std::string>& names) {
  for_each_definition(graph, [&](const std::string& name) { names.insert(name); });
  for (const Node& node : graph.nodes) {
    for_each_subgraph(node, [&](const Graph& inner) { collect_names(inner, names); });
  }
}

/// Adds every value of `rewritten`, also those within fused nodes and subgraphs, and returns its
/// outputs.
std::vector<Tensor> record(const Graph& source, const Graph& rewritten, const Feeds& feeds,
                           Witness& witness) {
  constexpr std::string_view kWidened = "_float32";
  std::unordered_set<std::string> source_names;
  collect_names(source, source_names);
  for (const auto& [name, value] : rewritten.initializers) witness.constants[name] = value;
  std::vector<Tensor> outputs = evaluate_graph(
      rewritten, feeds, [&](const Node& node, auto /*inputs*/, auto results, auto& place) {
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          const std::string& name = node.outputs[i];
          if (source_names.contains(name)) {
            witness.values[place + name] = results[i];
          } else if (name.ends_with(kWidened)) {
            witness.widened[place + name.substr(0, name.size() - kWidened.size())] = results[i];
          }
        }
      });
  for (size_t i = 0; i < outputs.size(); ++i) witness.values[source.outputs[i].name] = outputs[i];
  return outputs;
}

/// The fault has no culprit yet.
std::optional<Fault> check_rewrites(const Graph& source, const Graph& rewritten, const Feeds& feeds,
                                    double tolerance) {
  Witness witness{.accused = {.cause = Fault::Cause::kPass}, .may_reuse_names = true};
  Fault fault = witness.accused;
  LocalCheck check(tolerance);
  try {
    const std::vector<Tensor> actual = record(source, rewritten, feeds, witness);
    const std::vector<Tensor> expected = check.run(source, feeds, witness);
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
  const auto check_first = [&](size_t count) {
    Graph graph = recipe.source;
    optimize(graph, {recipe.options.level}, std::span(passes).first(count));
    return check_rewrites(recipe.source, graph, feeds, tolerance.value_or(kPassTolerance));
  };

  size_t right = 0;
  size_t wrong = passes.size();
  std::optional<Fault> fault = passes.empty() ? std::nullopt : check_first(wrong);
  if (!fault) return std::nullopt;
  while (wrong - right > 1) {
    const size_t middle = (right + wrong) / 2;
    std::optional<Fault> earlier = check_first(middle);
    (earlier ? wrong : right) = middle;
    if (earlier) fault = std::move(earlier);
  }
  fault->culprit = passes[right].name;
  return fault;
}

}  // namespace pellucid
