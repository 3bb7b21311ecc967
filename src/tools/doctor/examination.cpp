#include "tools/doctor/examination.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/numeric/convert.h"
#include "core/numeric/float_mode.h"
#include "core/tensor/element_types.h"
#include "graph/model.h"
#include "graph/subgraphs.h"
#include "passes/weights.h"
#include "pellucid/error.h"
#include "runtime/execute/observer.h"
#include "runtime/program.h"
#include "session/signature.h"
#include "tools/doctor/paired_timing.h"
#include "tools/generate/generation.h"
#include "tools/profile/profile_collector.h"
#include "tools/profile/profile_generation.h"
#include "tools/profile/profile_model.h"
#include "tools/verify/comparison.h"

namespace pellucid {
namespace {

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
      .ratio.value;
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

FloatCounts count_outputs(const Engine& engine, const Feeds& feeds) {
  FloatCounts counts;
  for (const Tensor& output : engine.run(feeds)) counts += count_floats_within(output);
  return counts;
}

bool is_sound(const FloatCounts& outputs, std::span<const ExaminedStep> steps) {
  return outputs.nan + outputs.infinite == 0 && std::ranges::none_of(steps, &ExaminedStep::spoils);
}

/// The position of the first whose outputs are not finite, or else 0.
size_t telling_sample(const Engine& engine, std::span<const Feeds> samples) {
  const auto found = std::ranges::find_if(samples, [&](const Feeds& feeds) {
    return samples.size() > 1 && !is_sound(count_outputs(engine, feeds), {});
  });
  return found != samples.end() ? found - samples.begin() : 0;
}

/// Moves the generated floats into other ranges: positive, negative, above 1, and near 0.
bool other_inputs_are_sound(const ModelRequest& request, const Engine& engine, Feeds feeds,
                            const Examination& examination) {
  constexpr std::array<std::pair<double, double>, 4> kScalesAndOffsets{
      {{0.4, 0.1}, {-0.4, -0.1}, {1, 1.5}, {1e-3, 1e-4}}};
  for (const auto& [scale, offset] : kScalesAndOffsets) {
    bool has_changed = false;
    for (const PreparedInput& input : examination.profile.setup.value().inputs) {
      const ElementType type = input.tensor.type();
      if (input.generated.empty() || !(kFloats + kHalfTypes).kSet.contains(type)) continue;
      std::vector<double> values = to_doubles(input.tensor);
      for (double& value : values) value = std::abs(value) * scale + offset;
      feeds[input.name] = convert(Tensor::of(input.tensor.shape(), values), type);
      has_changed = true;
    }
    try {
      if (has_changed &&
          is_sound(count_outputs(engine, feeds),
                   examine_steps(engine, feeds, float_mode_of(request.options))) &&
          (examination.unfused_error || is_sound({}, examine_unfused(request, feeds)))) {
        return true;
      }
    } catch (const Error&) {
      continue;  // The model refuses these.
    }
  }
  return false;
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
                                       [&] { run(FloatMode::flushing(), flushed); })
                             .ratio;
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
  return {engine.threads(),
          time_in_turns([&] { engine.run(feeds); }, [&] { alone->run(feeds); }).ratio};
}

Examination examine(const ModelRequest& request, const Engine& engine, const Feeds& feeds,
                    Profile profile) {
  Examination examination{.profile = std::move(profile),
                          .flushes_subnormals = request.options.flush_subnormals,
                          .file_weights = count_weights(engine.source_model().graph),
                          .passes = engine.pass_reports()};
  examination.outputs = count_outputs(engine, feeds);
  examination.steps = examine_steps(engine, feeds, float_mode_of(request.options));
  try {
    examination.nodes = request.options.optimization == OptimizationLevel::kNone
                            ? examination.steps
                            : examine_unfused(request, feeds);
  } catch (const Error& error) {
    // The optimizer may have removed a node that cannot run.
    examination.unfused_error = error.what();
  }
  if (!is_sound(examination.outputs, examination.nodes) || !is_sound({}, examination.steps)) {
    examination.blames_generated_inputs =
        other_inputs_are_sound(request, engine, feeds, examination);
  }

  // A GPU computes with subnormals at full speed, and has no use for the CPU's threads.
  if (examination.profile.uses_device()) return examination;
  if (!examination.flushes_subnormals && has_subnormals(examination)) {
    examination.flush_trial = try_flushing(request, engine, feeds);
  }
  if (engine.threads() > 1) examination.thread_trial = try_one_thread(request, engine, feeds);
  return examination;
}

Examination examine_traffic(const ModelRequest& request, const Engine& engine, Profile profile) {
  const Setup& setup = profile.setup.value();
  const std::vector<Feeds> samples = traffic_of(setup);
  const size_t sample = telling_sample(engine, samples);
  std::string name = setup.samples.empty() ? "" : setup.sample_names.at(sample);
  Examination examination = examine(request, engine, samples[sample], std::move(profile));
  examination.sample = std::move(name);
  return examination;
}

}  // namespace

Examination examine_model(const ModelRequest& request, Tick budget) {
  const LoadedModel model = load_model(request);
  const Engine& engine = *model.engine;
  const std::vector<Feeds> samples = traffic_of(model.setup);
  run_sample(engine, model.setup, samples, 0);
  const int runs = std::max(runs_in_budget(time_of([&] { engine.run(samples.front()); })),
                            static_cast<int>(samples.size()));
  // Of a new engine, whose first run is really one.
  Profile profile = profile_model(*load_engine(request), model.setup, {.runs = runs});
  Examination examination = examine_traffic(request, engine, std::move(profile));
  examination.remedies = try_remedies(request, engine, model.setup, budget);
  return examination;
}

Examination examine_profiled(const ModelRequest& request, Profile profile) {
  return examine_traffic(request, *load_engine(request), std::move(profile));
}

GenerationExamination examine_generation(const ModelRequest& request, GenerationLength length) {
  return examine_profiled(request, profile_generation(request, length, {.runs = kFewestRuns}));
}

GenerationExamination examine_profiled(const ModelRequest& request, GenerationProfile profile) {
  const GenerationLength length = profile.speed.length;
  GenerationExamination examination{.speed = std::move(profile.speed)};
  const LoadedDecoder model = load_decoder(request, length);
  Generation generation(model);
  generation.run_prompt();
  examination.prompt =
      examine(request, *model.engine, generation.feeds(), std::move(profile.prompt));
  for (int step = 0; step < length.steps; ++step) generation.run_step();
  examination.steps = examine(request, *model.engine, generation.feeds(), std::move(profile.steps));
  return examination;
}

}  // namespace pellucid
