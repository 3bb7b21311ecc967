#include "tools/verify/verify_model.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/numeric/float_mode.h"
#include "ops/control/control.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/traits.h"
#include "ops/shapes/inference.h"
#include "passes/passes.h"
#include "runtime/program.h"
#include "session/signature.h"
#include "tools/verify/graph_values.h"
#include "tools/verify/precision.h"

namespace pellucid {
namespace {

std::vector<Tensor> run_observed(const Program& program, const Feeds& feeds,
                                 const StepObserver& observer) {
  const Signature signature(program.graph());
  return program.run_observed(signature.bind(feeds), signature.all_output_positions(), observer);
}

/// What the steps compute, and the outputs that are constant.
Values computed_values(const Program& program, const Feeds& feeds) {
  Values values;
  run_observed(program, feeds, [&](const ObservedStep& step) {
    for (const auto& [name, tensor] : step.outputs) values[std::string(name)] = tensor;
  });
  const Graph& graph = program.graph();
  for (const auto& [name, value] : graph.initializers) {
    if (std::ranges::count(graph.outputs, name, &Declaration::name) > 0) values[name] = value;
  }
  return values;
}

/// What is computed from a half type is no more precise for being cast to float32.
Tolerance tolerance_of_halves(const Graph& graph, const Facts& facts) {
  Tolerance widest;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      const auto found = facts.find(name);
      if (found == facts.end() || !kHalfTypes.kSet.contains(found->second.type)) continue;
      widest = std::max(widest.value_or(0), precision_of(found->second.type).value().tolerance);
    }
  }
  return widest;
}

/// Whether a last digit may decide a later value, other than within a product.
bool has_jump(const Graph& graph, const Facts& facts) {
  const auto is_whole = [&](const std::string& name) {
    const auto found = facts.find(name);
    return found != facts.end() && (kIntegers + kBools).kSet.contains(found->second.type);
  };
  const auto may_be_real = [&](const std::string& name) {
    return !name.empty() && !is_whole(name);
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (runs_subgraphs(node)) return true;
    if (std::ranges::none_of(node.inputs, may_be_real) || node.is("Shape")) return false;
    return has_trait(node, Trait::kDiscontinuous | Trait::kSeesTies | Trait::kCasts) ||
           std::ranges::any_of(node.outputs, is_whole);
  });
}

/// Outputs that differ prove nothing about a model that draws other numbers in every run.
void require_repeatable(const Graph& graph, const Feeds& feeds, std::span<const Tensor> outputs) {
  const auto random = std::ranges::find_if(
      graph.nodes, [](const Node& node) { return find_random(node) != nullptr; });
  const auto agree = [](const Tensor& a, const Tensor& b) { return compare(a, b, 0).agrees(); };
  if (random == graph.nodes.end() ||
      std::ranges::equal(outputs, evaluate_graph(graph, feeds), agree)) {
    return;
  }
  fail(ErrorKind::kUnsupported,
       "every step is right, but the outputs cannot be compared: {} draws random numbers",
       find_random(*random)->label());
}

/// For each of `first`, the name that it has among `second`.
std::map<std::string, std::string> pair_names(const std::vector<ValueInfo>& first,
                                              const std::vector<ValueInfo>& second,
                                              std::string_view noun) {
  if (first.size() != second.size()) {
    fail(ErrorKind::kInvalidArgument,
         "the models cannot be compared: the number of {} is {} in the first and {} in the second",
         noun, first.size(), second.size());
  }
  std::set<std::string> in_first;
  for (const ValueInfo& value : first) in_first.insert(value.name);
  std::map<std::string, std::string> pairs;
  std::vector<std::string> left_over;
  for (const ValueInfo& value : second) {
    if (!in_first.contains(value.name) || !pairs.emplace(value.name, value.name).second) {
      left_over.push_back(value.name);
    }
  }
  auto next = left_over.begin();
  for (const ValueInfo& value : first) {
    if (!pairs.contains(value.name)) pairs[value.name] = *next++;
  }
  return pairs;
}

}  // namespace

Verdict verify_program(const Recipe& recipe, const Program& program, const Feeds& feeds,
                       Tolerance tolerance) {
  const Graph& source = recipe.source;
  StepCheck steps(tolerance);
  const auto first_fault = [&] {
    return steps.fault() ? steps.fault() : find_faulty_pass(recipe, feeds, tolerance);
  };

  std::vector<Tensor> actual;
  try {
    actual = run_observed(program, feeds, [&](const ObservedStep& step) { steps.check(step); });
  } catch (const Error&) {
    evaluate_graph(source, feeds);  // Throws if the model or its inputs are at fault.
    std::optional<Fault> fault = first_fault();
    if (!fault) throw;
    return {{}, steps.totals(), std::move(fault)};
  }

  Verdict verdict{{}, steps.totals(), first_fault(), !tolerance};
  const Values reference = evaluate_all(source, feeds);
  const Facts facts = infer_graph(source).facts;
  const Tolerance of_outputs = tolerance ? tolerance : tolerance_of_halves(source, facts);
  std::vector<Tensor> expected;
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    expected.push_back(reference.at(source.outputs[i].name));
    verdict.outputs.push_back(
        {source.outputs[i].name, compare(expected[i], actual[i], of_outputs)});
  }
  if (verdict.fault || verdict.outputs_agree()) return verdict;
  require_repeatable(source, feeds, expected);
  const Values computed = computed_values(program, feeds);
  if (has_jump(source, facts)) verdict.fault = find_inexact_pass(recipe, feeds, computed);
  // Without such a difference, the run has handed on other values than its steps computed.
  if (!verdict.fault) {
    verdict.fault = first_difference(program.graph(), computed, reference, of_outputs);
  }
  return verdict;
}

VerifyResult verify_model(const ModelRequest& request, Tolerance tolerance) {
  auto [engine, setup] = load_model(request);
  const Recipe recipe{engine->source_graph(),
                      {request.options.optimization, request.options.disabled_passes},
                      all_passes()};
  const FloatModeScope scope(float_mode_of(request.options));
  try {
    Verdict verdict = verify_program(recipe, engine->program(), feeds_of(setup.inputs), tolerance);
    return {std::move(setup), std::nullopt, std::move(verdict)};
  } catch (const Error& error) {
    rethrow_in(request.path, error);
  }
}

VerifyResult verify_against(const ModelRequest& request, const std::string& other_path,
                            Tolerance tolerance) {
  auto [engine, setup] = load_model(request);
  const Engine other(other_path, request.options);
  const auto input_names = pair_names(engine->inputs(), other.inputs(), "inputs");
  const auto output_names = pair_names(engine->outputs(), other.outputs(), "outputs");

  const Feeds feeds = feeds_of(setup.inputs);
  Feeds other_feeds;
  for (const auto& [name, tensor] : feeds) {
    other_feeds[input_names.contains(name) ? input_names.at(name) : name] = tensor;
  }
  std::vector<std::string> other_outputs;
  other_outputs.reserve(engine->outputs().size());
  for (const ValueInfo& output : engine->outputs()) {
    other_outputs.push_back(output_names.at(output.name));
  }

  const std::vector<Tensor> expected = engine->run(feeds);
  const std::vector<Tensor> actual = other.run(other_feeds, other_outputs);
  Verdict verdict;
  for (size_t i = 0; i < expected.size(); ++i) {
    verdict.outputs.push_back(
        {engine->outputs()[i].name, compare(expected[i], actual[i], tolerance)});
  }
  return {std::move(setup), other_path, std::move(verdict)};
}

}  // namespace pellucid
