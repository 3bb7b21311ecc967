#include "tools/doctor/examination.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/numeric/float_mode.h"
#include "core/tensor/element_types.h"
#include "graph/model.h"
#include "graph/subgraphs.h"
#include "passes/weights.h"
#include "pellucid/error.h"
#include "runtime/execute/observer.h"
#include "runtime/program.h"
#include "session/signature.h"
#include "tools/bench/bench_models.h"
#include "tools/generate/generation.h"
#include "tools/profile/profile_collector.h"
#include "tools/profile/profile_generation.h"
#include "tools/profile/profile_model.h"
#include "tools/verify/comparison.h"

namespace pellucid {
namespace {

/// Each timing takes about this long, within the bounds on its number of runs.
constexpr Tick kTimingBudget = 500'000'000;
/// Enough for median_interval().
constexpr int kFewestRuns = 8;
constexpr Tick kMostRuns = 200;

using Work = std::function<void()>;

Tick time_of(const Work& work) {
  const Tick start = now();
  work();
  return std::max<Tick>(now() - start, 1);
}

int runs_in_budget(Tick each) {
  return static_cast<int>(std::clamp<Tick>(kTimingBudget / each, kFewestRuns, kMostRuns));
}

/// Both go first equally often, so that neither gains from the caches that the other leaves.
Ratio time_in_turns(const Work& work, const Work& baseline) {
  work();
  baseline();
  const int pairs = runs_in_budget(time_of(work) + time_of(baseline));
  std::vector<double> times;
  std::vector<double> baseline_times;
  for (int pair = 0; pair < pairs; ++pair) {
    if (pair % 2 == 0) times.push_back(static_cast<double>(time_of(work)));
    baseline_times.push_back(static_cast<double>(time_of(baseline)));
    if (pair % 2 == 1) times.push_back(static_cast<double>(time_of(work)));
  }
  return paired_ratio(times, baseline_times, static_cast<double>(clock_resolution()));
}

/// One copy of the loop serves both modes, since its place in memory affects its speed.
[[gnu::noinline]] void multiply_in(FloatMode mode, std::span<const float> weights,
                                   std::span<float> sums) {
  const FloatModeScope scope(mode);
  // Volatile, or the compiler could work out the sums itself.
  const volatile float factor = 0.75F;
  for (int round = 0; round < 32; ++round) {
    const float scale = factor;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = weights[i] * scale + sums[i] * 0.5F;
  }
}

double measure_processor_penalty() {
  const std::vector<float> weights(2048, std::numeric_limits<float>::min() / 8);
  std::vector<float> sums(weights.size());
  return time_in_turns([&] { multiply_in(FloatMode::ieee(), weights, sums); },
                       [&] { multiply_in(FloatMode::flushing(), weights, sums); })
      .value;
}

FloatCounts count_floats_within(const Tensor& value) {
  if (!kContainers.contains(value.type())) return count_floats(value);
  FloatCounts counts;
  for (const Tensor& item : value.items()) counts += count_floats_within(item);
  return counts;
}

void collect_body_inputs(const Graph& graph, std::unordered_set<std::string_view>& names) {
  for (const Node& node : graph.nodes) {
    for_each_subgraph(node, [&](const Graph& body) {
      for (const Declaration& input : body.inputs) names.insert(input.name);
      collect_body_inputs(body, names);
    });
  }
}

std::vector<ExaminedStep> examine_steps(const Engine& engine, const Feeds& feeds, FloatMode mode) {
  std::vector<ExaminedStep> steps;
  std::unordered_map<std::string_view, size_t> producers;
  std::unordered_set<std::string_view> body_inputs;
  collect_body_inputs(engine.graph(), body_inputs);
  // The iterations of a loop add up.
  std::unordered_map<const Node*, size_t> positions;
  const auto observe = [&](const ObservedStep& seen) {
    if (is_copy(seen.kind) || seen.kind == StepKind::kPlanned) return;
    const Origin& origin = seen.node->origin;
    const auto [entry, is_first] = positions.try_emplace(seen.node, steps.size());
    const size_t position = entry->second;
    if (is_first) {
      steps.push_back({origin.name, origin.op_type, seen.kind, origin.source_nodes});
    }
    ExaminedStep& step = steps[position];
    for (const auto& [name, tensor] : seen.inputs) {
      const auto producer = producers.find(name);
      const bool is_computed = producer != producers.end();
      if (is_computed && is_first) steps[producer->second].readers.push_back(position);
      const bool varies =
          is_computed || body_inputs.contains(name) || feeds.contains(std::string(name));
      if (varies || is_first) (varies ? step.inputs : step.weights) += count_floats_within(tensor);
    }
    for (const Tensor& weight : seen.packed_weights) {
      const auto is_same = [&](const ObservedValue& input) {
        return input.tensor.data() == weight.data();
      };
      if (is_first && std::ranges::none_of(seen.inputs, is_same))
        step.packed_weights += count_floats(weight);
    }
    for (const auto& [name, tensor] : seen.outputs) {
      step.outputs += count_floats_within(tensor);
      producers[name] = position;
    }
  };
  const Signature signature(engine.graph());
  const FloatModeScope scope(mode);
  engine.program().run_observed(signature.bind(feeds), signature.all_output_positions(), observe);
  return steps;
}

std::vector<ExaminedStep> examine_unfused(ModelRequest request, const Feeds& feeds) {
  request.options.optimization = OptimizationLevel::kNone;
  request.options.optimized_model_path.clear();
  request.options.enable_profiling = false;
  return examine_steps(*load_engine(request), feeds, float_mode_of(request.options));
}

bool has_subnormals(const Examination& examination) {
  return examination.file_weights.subnormal > 0 ||
         std::ranges::any_of(examination.steps, &ExaminedStep::has_subnormals) ||
         std::ranges::any_of(examination.nodes, &ExaminedStep::has_subnormals);
}

/// Times one program in both modes, since another's memory would lie differently.
FlushTrial time_flushing(const Engine& engine, const Feeds& feeds) {
  const Signature signature(engine.graph());
  const std::vector<const Tensor*> inputs = signature.bind(feeds);
  const auto run = [&](FloatMode mode, ProfileCollector& collector) {
    const FloatModeScope scope(mode);
    RunRecord record{.start = now()};
    engine.program().run(inputs, signature.all_output_positions(), &record);
    record.end = now();
    collector.add_run(record);
  };
  ProfileCollector kept;
  ProfileCollector flushed;
  const Ratio slowdown = time_in_turns([&] { run(FloatMode::ieee(), kept); },
                                       [&] { run(FloatMode::flushing(), flushed); });
  return {slowdown, kept.profile(), flushed.profile(), measure_processor_penalty()};
}

FlushTrial try_flushing(ModelRequest request, const Engine& engine, const Feeds& feeds) {
  FlushTrial trial = time_flushing(engine, feeds);
  request.options.flush_subnormals = true;
  const std::vector<Tensor> kept = engine.run(feeds);
  const std::vector<Tensor> flushed = load_engine(request)->run(feeds);
  const std::vector<Tensor> again = engine.run(feeds);
  for (size_t i = 0; i < kept.size(); ++i) {
    const Comparison repeat = compare(kept[i], again[i], std::nullopt);
    trial.outputs_vary |= !repeat.is_comparable() || repeat.largest_distance > 0;
    Comparison change = compare(kept[i], flushed[i], std::nullopt);
    if (!change.is_comparable()) {
      change.largest_distance = change.largest_error = std::numeric_limits<double>::infinity();
    }
    trial.output_distance = std::max(trial.output_distance, change.largest_distance);
    trial.output_error = std::max(trial.output_error, change.largest_error);
  }
  return trial;
}

ThreadTrial try_one_thread(ModelRequest request, const Engine& engine, const Feeds& feeds) {
  request.options.threads = 1;
  const std::unique_ptr<Engine> alone = load_engine(request);
  return {engine.threads(), time_in_turns([&] { engine.run(feeds); }, [&] { alone->run(feeds); })};
}

Examination examine(const ModelRequest& request, const Engine& engine, const Feeds& feeds,
                    Profile profile) {
  Examination examination{.profile = std::move(profile),
                          .flushes_subnormals = request.options.flush_subnormals,
                          .file_weights = count_weights(engine.source_model().graph),
                          .passes = engine.pass_reports()};
  for (const Tensor& output : engine.run(feeds)) examination.outputs += count_floats_within(output);
  examination.steps = examine_steps(engine, feeds, float_mode_of(request.options));
  try {
    examination.nodes = request.options.optimization == OptimizationLevel::kNone
                            ? examination.steps
                            : examine_unfused(request, feeds);
  } catch (const Error& error) {
    // The optimizer may have removed a node that cannot run.
    examination.unfused_error = error.what();
  }

  // A GPU computes with subnormals at full speed, and has no use for the CPU's threads.
  if (examination.profile.uses_device()) return examination;
  if (!examination.flushes_subnormals && has_subnormals(examination)) {
    examination.flush_trial = try_flushing(request, engine, feeds);
  }
  if (engine.threads() > 1) examination.thread_trial = try_one_thread(request, engine, feeds);
  return examination;
}

}  // namespace

Examination examine_model(const ModelRequest& request) {
  const LoadedModel model = load_model(request);
  Engine& engine = *model.engine;
  const Feeds feeds = feeds_of(model.setup.inputs);
  engine.run(feeds);
  const int runs = runs_in_budget(time_of([&] { engine.run(feeds); }));
  return examine(request, engine, feeds, profile_model(engine, model.setup, {.runs = runs}));
}

GenerationExamination examine_generation(const ModelRequest& request, GenerationLength length) {
  auto [speed, prompt, steps] = profile_generation(request, length, {.runs = kFewestRuns});
  GenerationExamination examination{.speed = std::move(speed)};

  const LoadedDecoder model = load_decoder(request, length);
  Generation generation(model);
  generation.run_prompt();
  examination.prompt = examine(request, *model.engine, generation.feeds(), std::move(prompt));
  for (int step = 0; step < length.steps; ++step) generation.run_step();
  examination.steps = examine(request, *model.engine, generation.feeds(), std::move(steps));
  return examination;
}

}  // namespace pellucid
