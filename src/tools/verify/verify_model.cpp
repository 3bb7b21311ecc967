#include "tools/verify/verify_model.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/numeric/float_mode.h"
#include "graph/model.h"
#include "ops/control/control.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/traits.h"
#include "ops/shapes/inference.h"
#include "passes/passes.h"
#include "runtime/program.h"
#include "tools/run/samples.h"
#include "tools/verify/graph_values.h"
#include "tools/verify/precision.h"
#include "tools/verify/run_values.h"

namespace pellucid {
namespace {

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

OutputComparison compare_output(const std::string& name, const Tensor& expected,
                                const Tensor& actual, Tolerance tolerance) {
  OutputComparison output{name, compare(expected, actual, tolerance)};
  output.deviation.add(expected, actual);
  return output;
}

/// Holds the values of a run against those that have their names in `reference`.
void add_growth(const Program& program, const Feeds& feeds, const Values& reference,
                ErrorGrowth& growth) {
  const RunValues actual = observe_values(program, feeds);
  RunValues expected = actual;
  for (RunValue& value : expected) {
    const auto found = reference.find(value.name);
    const bool is_real =
        value.numbers.size() > 0 && found != reference.end() && precision_of(found->second.type());
    value.numbers = is_real ? convert(found->second, ElementType::kFloat32) : Tensor();
  }
  std::map<std::string, std::string> outputs;
  for (const Declaration& output : program.structure().outputs) outputs[output.name] = output.name;
  growth.add(expected, actual, outputs);
}

/// A model with the inputs to try it on: the user's samples, or else those of the request.
class Subject {
 public:
  Subject(const ModelRequest& request, const VerifyOptions& options) : options_(options) {
    if (!options.data) {
      model_ = load_model(request);
      return;
    }
    require_only_samples(request.inputs);
    model_ = load_without_inputs(request);
    samples_ = Samples::from_files(engine().source_structure().graph, *options.data);
    model_.setup.inputs = samples_->prepared(0);
  }

  const Engine& engine() const { return *model_.engine; }

  /// Joins the verdicts of `judge(feeds, growth)`, up to the first that has a culprit.
  VerifyResult try_each(const std::function<Verdict(const Feeds&, ErrorGrowth&)>& judge) const {
    VerifyResult result{model_.setup};
    if (!samples_) result.verdict = judge(feeds_of(model_.setup.inputs), result.growth);
    while (samples_ && result.samples < samples_->size() && !result.verdict.has_culprit()) {
      const Feeds feeds = samples_->read(result.samples);
      const std::string& name = samples_->name(result.samples);
      Verdict verdict;
      try {
        verdict = judge(feeds, result.growth);
      } catch (const Error& error) {
        rethrow_in(name, error);
      }
      verdict.sample = name;
      verdict.sample_error = verdict.norm_error();
      if (result.samples++ == 0) {
        result.verdict = std::move(verdict);
      } else {
        result.verdict.add(std::move(verdict));
      }
    }
    result.verdict.max_error = options_.max_error;
    return result;
  }

 private:
  const VerifyOptions& options_;
  LoadedModel model_;
  std::optional<Samples> samples_;
};

}  // namespace

void Verdict::add(Verdict next) {
  if (next.has_culprit() || next.sample_error > sample_error) {
    sample = next.sample;
    sample_error = next.sample_error;
  }
  for (size_t i = 0; i < next.outputs.size(); ++i) {
    outputs[i].deviation += next.outputs[i].deviation;
    if (next.outputs[i].comparison.largest_error > outputs[i].comparison.largest_error) {
      outputs[i].comparison = std::move(next.outputs[i].comparison);
    }
  }
  if (steps && next.steps) *steps += *next.steps;
  if (next.has_culprit() || !fault) fault = std::move(next.fault);
}

double Verdict::norm_error() const {
  double largest = 0;
  for (const OutputComparison& each : outputs) largest = std::max(largest, each.deviation.error());
  return largest;
}

bool Verdict::agrees() const {
  if (has_culprit()) return false;
  // A run whose outputs are not those that its steps computed.
  if (steps && !fault && !outputs_agree()) return false;
  if (max_error) return norm_error() <= *max_error;
  const auto is_lost = [](const OutputComparison& each) { return each.deviation.loses_numbers(); };
  if (steps && steps->fast_count > 0 && std::ranges::any_of(outputs, is_lost)) return false;
  return fault ? accepts_rounding : outputs_agree();
}

Verdict verify_program(const Recipe& recipe, const Program& program, const Feeds& feeds,
                       Tolerance tolerance, ErrorGrowth* growth) {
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
        compare_output(source.outputs[i].name, expected[i], actual[i], of_outputs));
  }
  if (verdict.fault || verdict.outputs_agree()) return verdict;
  require_repeatable(source, feeds, expected);
  const Values computed = computed_values(program, feeds);
  if (steps.totals().fast_count > 0) {
    if (growth != nullptr && !growth->has_enough()) add_growth(program, feeds, reference, *growth);
  } else if (has_jump(source, facts)) {
    verdict.fault = find_inexact_pass(recipe, feeds, computed);
  }
  // Without such a difference, the run has handed on other values than its steps computed.
  if (!verdict.fault) {
    verdict.fault = first_difference(program.graph(), computed, reference, of_outputs);
  }
  return verdict;
}

VerifyResult verify_model(const ModelRequest& request, const VerifyOptions& options) {
  const Subject subject(request, options);
  const Engine& engine = subject.engine();
  const Graph source = engine.source_model().graph;
  const Recipe recipe{
      source, {request.options.optimization, request.options.disabled_passes}, all_passes()};
  const FloatModeScope scope(float_mode_of(request.options));
  return subject.try_each([&](const Feeds& feeds, ErrorGrowth& growth) {
    try {
      return verify_program(recipe, engine.program(), feeds, options.tolerance, &growth);
    } catch (const Error& error) {
      rethrow_in(request.path, error);
    }
  });
}

VerifyResult verify_against(const ModelRequest& request, const std::string& other_path,
                            const VerifyOptions& options) {
  const Subject subject(request, options);
  const Engine& engine = subject.engine();
  const Engine other(other_path, request.options);
  const auto input_names = pair_names(engine.inputs(), other.inputs(), "inputs");
  const auto output_names = pair_names(engine.outputs(), other.outputs(), "outputs");
  std::vector<std::string> other_outputs;
  other_outputs.reserve(engine.outputs().size());
  for (const ValueInfo& output : engine.outputs()) {
    other_outputs.push_back(output_names.at(output.name));
  }

  VerifyResult result = subject.try_each([&](const Feeds& feeds, ErrorGrowth& growth) {
    Feeds other_feeds;
    for (const auto& [name, tensor] : feeds) {
      other_feeds[input_names.contains(name) ? input_names.at(name) : name] = tensor;
    }
    const std::vector<Tensor> expected = engine.run(feeds);
    const std::vector<Tensor> actual = other.run(other_feeds, other_outputs);
    Verdict verdict;
    for (size_t i = 0; i < expected.size(); ++i) {
      verdict.outputs.push_back(
          compare_output(engine.outputs()[i].name, expected[i], actual[i], options.tolerance));
    }
    if (!verdict.outputs_agree() && !growth.has_enough()) {
      const FloatModeScope scope(float_mode_of(request.options));
      growth.add(observe_values(engine.program(), feeds),
                 observe_values(other.program(), other_feeds), output_names);
    }
    return verdict;
  });
  result.other_model = other_path;
  return result;
}

}  // namespace pellucid
